package system

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ruleWords builds a rule's arguments. A match extension has to come before its options, and a target before its own.
type ruleWords struct {
	words []string
	err   error
}

func (r *ruleWords) add(words ...string) { r.words = append(r.words, words...) }

// option adds a flag with its value, if given. A leading ! negates it.
func (r *ruleWords) option(flag string, given *string) {
	if given == nil {
		return
	}
	text, negated := strings.CutPrefix(*given, "!")
	if negated {
		r.add("!")
		text = strings.TrimSpace(text)
	}
	if text == "" {
		r.err = fmt.Errorf("the value for iptables' %s is empty", flag)
	}
	r.add(flag, text)
}

func (r *ruleWords) list(flag string, items []string) {
	if len(items) > 0 {
		r.add(flag, strings.Join(items, ","))
	}
}

func (r *ruleWords) match(extension string, needed bool) {
	if needed {
		r.add("-m", extension)
	}
}

// rule puts the words in the order in which Ansible's result shows them.
func (args *iptablesArgs) rule() ([]string, error) {
	jump := args.Jump
	if args.LogPrefix != nil || args.LogLevel != nil {
		if jump == nil {
			jump = new("LOG")
		} else if *jump != "LOG" {
			return nil, errors.New("log_prefix and log_level need jump=LOG")
		}
	}
	listed := func(extension string) bool { return slices.Contains(args.Match, extension) }
	r := &ruleWords{}
	r.option("-p", args.Protocol)
	r.option("-s", args.Source)
	r.option("-d", args.Destination)
	for _, extension := range args.Match {
		r.add("-m", extension)
	}
	if flags := args.TCPFlags; flags != nil && flags.Flags != nil && flags.FlagsSet != nil {
		r.add("--tcp-flags", strings.Join(flags.Flags, ","), strings.Join(flags.FlagsSet, ","))
	}
	r.option("-j", jump)
	if jump != nil && strings.EqualFold(*jump, "tee") {
		r.option("--gateway", args.Gateway)
	}
	r.option("--log-prefix", args.LogPrefix)
	r.option("--log-level", args.LogLevel)
	r.option("--to-destination", args.ToDestination)
	r.match("multiport", len(args.DestinationPorts) > 0 && !listed("multiport"))
	r.list("--dports", args.DestinationPorts)
	r.option("--to-source", args.ToSource)
	r.option("-g", args.Goto)
	r.option("-i", args.InInterface)
	r.option("-o", args.OutInterface)
	r.option("-f", args.Fragment)
	r.option("-c", args.SetCounters)
	r.option("--source-port", args.SourcePort)
	r.option("--destination-port", args.DestinationPort)
	r.option("--to-ports", args.ToPorts)
	if jump == nil && (args.SetDSCPMark != nil || args.SetDSCPMarkClass != nil) {
		r.add("-j", "DSCP")
	}
	r.option("--set-dscp", args.SetDSCPMark)
	r.option("--set-dscp-class", args.SetDSCPMarkClass)
	r.add(map[string][]string{"match": {"--syn"}, "negate": {"!", "--syn"}}[args.Syn]...)
	if listed("state") && !listed("conntrack") {
		r.list("--state", args.CTState)
	} else {
		r.match("conntrack", len(args.CTState) > 0 && !listed("conntrack"))
		r.list("--ctstate", args.CTState)
	}
	r.match("iprange", (args.SrcRange != nil || args.DstRange != nil) && !listed("iprange"))
	r.option("--src-range", args.SrcRange)
	r.option("--dst-range", args.DstRange)
	if args.MatchSet != nil {
		r.match("set", !listed("set"))
		r.option("--match-set", args.MatchSet)
		r.add(args.MatchSetFlags)
	}
	r.match("limit", (args.Limit != nil || args.LimitBurst != nil) && !listed("limit"))
	r.option("--limit", args.Limit)
	r.option("--limit-burst", args.LimitBurst)
	r.match("owner", args.UIDOwner != nil && !listed("owner"))
	r.option("--uid-owner", args.UIDOwner)
	r.match("owner", args.GIDOwner != nil && !listed("owner"))
	r.option("--gid-owner", args.GIDOwner)
	if jump == nil && args.RejectWith != nil {
		r.add("-j", "REJECT")
	}
	r.option("--reject-with", args.RejectWith)
	r.option(map[string]string{"ipv4": "--icmp-type", "ipv6": "--icmpv6-type"}[args.IPVersion], args.ICMPType)
	if args.Comment != "" {
		r.match("comment", !listed("comment"))
		r.add("--comment", args.Comment)
	}
	return r.words, r.err
}
