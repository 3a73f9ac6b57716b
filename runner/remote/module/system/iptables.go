// Package system holds the modules that change a host's settings: its firewall, kernel parameters, mounts, accounts,
// name, clock and schedule. They work through the host's own tools, and never through a shell.
package system

import (
	"context"
	"errors"
	"slices"
	"strings"

	"nozzle/runner/compat"
	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
	"nozzle/runner/spec"
)

// iptablesArgs holds its optional text as pointers: an empty value must not pass for an absent one, which would widen a
// rule or flush a whole table.
type iptablesArgs struct {
	Table           string  `arg:"table" choices:"filter,nat,mangle,raw,security" default:"filter"`
	State           string  `arg:"state" choices:"absent,present" default:"present"`
	Action          string  `arg:"action" choices:"append,insert" default:"append"`
	IPVersion       string  `arg:"ip_version" choices:"ipv4,ipv6,both" default:"ipv4"`
	Chain           *string `arg:"chain,nonnull"`
	RuleNum         string  `arg:"rule_num"`
	Flush           bool    `arg:"flush"`
	Policy          string  `arg:"policy" choices:"ACCEPT,DROP,QUEUE,RETURN"`
	ChainManagement bool    `arg:"chain_management"`
	Wait            *string `arg:"wait"`
	Numeric         bool    `arg:"numeric"`

	Protocol    *string  `arg:"protocol"`
	Source      *string  `arg:"source"`
	Destination *string  `arg:"destination"`
	Match       []string `arg:"match"`
	TCPFlags    *struct {
		Flags    []string `arg:"flags"`
		FlagsSet []string `arg:"flags_set"`
	} `arg:"tcp_flags"`
	Jump             *string  `arg:"jump"`
	Gateway          *string  `arg:"gateway"`
	LogPrefix        *string  `arg:"log_prefix"`
	LogLevel         *string  `arg:"log_level" choices:"0,1,2,3,4,5,6,7,emerg,alert,crit,error,warning,notice,info,debug"`
	Goto             *string  `arg:"goto"`
	InInterface      *string  `arg:"in_interface"`
	OutInterface     *string  `arg:"out_interface"`
	Fragment         *string  `arg:"fragment"`
	SetCounters      *string  `arg:"set_counters"`
	SourcePort       *string  `arg:"source_port"`
	DestinationPort  *string  `arg:"destination_port"`
	DestinationPorts []string `arg:"destination_ports,nonnull"`
	ToPorts          *string  `arg:"to_ports"`
	ToDestination    *string  `arg:"to_destination"`
	ToSource         *string  `arg:"to_source"`
	Syn              string   `arg:"syn" choices:"ignore,match,negate" default:"ignore"`
	SetDSCPMark      *string  `arg:"set_dscp_mark"`
	SetDSCPMarkClass *string  `arg:"set_dscp_mark_class"`
	Comment          string   `arg:"comment"`
	CTState          []string `arg:"ctstate,nonnull"`
	SrcRange         *string  `arg:"src_range"`
	DstRange         *string  `arg:"dst_range"`
	MatchSet         *string  `arg:"match_set"`
	MatchSetFlags    string   `arg:"match_set_flags"`
	Limit            *string  `arg:"limit"`
	LimitBurst       *string  `arg:"limit_burst"`
	UIDOwner         *string  `arg:"uid_owner"`
	GIDOwner         *string  `arg:"gid_owner"`
	RejectWith       *string  `arg:"reject_with"`
	ICMPType         *string  `arg:"icmp_type"`
}

func init() {
	module.Register(spec.Module{
		Name: "ansible.builtin.iptables", Summary: "Change the running firewall's rules, chains and policies.", CheckMode: true,
		Exclusive: [][]string{{"set_dscp_mark", "set_dscp_mark_class"}, {"flush", "policy"}},
		Together:  [][]string{{"match_set", "match_set_flags"}},
	}, iptables)
}

func iptables(ctx context.Context, c *module.Call, args *iptablesArgs) (module.Result, error) {
	if args.Chain == nil && !args.Flush {
		return nil, errors.New("give chain or flush")
	}
	if args.Chain != nil && *args.Chain == "" {
		return nil, errors.New("chain is empty")
	}
	if args.IPVersion != "both" {
		return args.applyRule(ctx, c)
	}
	var result module.Result
	changed := false
	for _, version := range []string{"ipv4", "ipv6"} {
		single := *args
		single.IPVersion = version
		var err error
		if result, err = single.applyRule(ctx, c); err != nil {
			return module.Result{"changed": changed}, err
		}
		changed = changed || result["changed"] == true
	}
	result["changed"], result["ip_version"] = changed, args.IPVersion
	return result, nil
}

// applyRule updates the firewall of one IP version.
func (args *iptablesArgs) applyRule(ctx context.Context, c *module.Call) (module.Result, error) {
	rule, err := args.rule()
	if err != nil {
		return nil, err
	}
	change, err := args.plan(ctx, c, rule)
	for _, command := range change.commands {
		if err == nil && !c.Check {
			err = command.Do(ctx)
		}
	}
	if err != nil {
		return nil, err
	}
	result := module.Result{
		"changed": change.differs, "failed": false, "ip_version": args.IPVersion, "table": args.Table, "chain": args.Chain,
		"flush": args.Flush, "rule": strings.Join(rule, " "), "state": args.State, "chain_management": args.ChainManagement,
	}
	if c.Behaviour.Has(compat.RevisedResultKeys) {
		result["wait"] = args.Wait
	}
	return result, nil
}

// firewallChange can differ and yet hold no command: a chain is made or deleted only under chain_management.
type firewallChange struct {
	differs  bool
	commands []sys.Command
}

func (args *iptablesArgs) plan(ctx context.Context, c *module.Call, rule []string) (change firewallChange, err error) {
	command := func(operation string, rest ...string) sys.Command {
		argv := []string{map[string]string{"ipv4": "iptables", "ipv6": "ip6tables"}[args.IPVersion]}
		if args.Wait != nil {
			argv = slices.Concat(argv, []string{"-w"}, strings.Fields(*args.Wait))
		}
		argv = append(argv, "-t", args.Table, operation)
		if args.Chain != nil {
			argv = append(argv, *args.Chain)
		}
		return c.Tool(append(argv, rest...)...)
	}
	if args.Flush {
		return firewallChange{true, []sys.Command{command("-F")}}, nil
	}
	if args.Policy != "" {
		listing, err := command("-S").Output(ctx)
		first, _, _ := strings.Cut(listing, "\n")
		if err == nil && !strings.HasPrefix(first, "-P ") {
			err = errors.New("Can't detect current policy")
		}
		if err != nil || strings.HasSuffix(first, " "+args.Policy) {
			return change, err
		}
		return firewallChange{true, []sys.Command{command("-P", args.Policy)}}, nil
	}

	wanted := args.State == "present"
	probe, apply := command("-C", rule...), command("-D", rule...)
	switch {
	case len(rule) == 0 && wanted:
		probe, apply = command("-S"), command("-N")
	case len(rule) == 0:
		probe, apply = command("-S"), command("-X")
	case wanted && args.Action == "insert":
		apply = command("-I", append(strings.Fields(args.RuleNum), rule...)...)
	case wanted:
		apply = command("-A", rule...)
	}
	present, err := firewallHas(ctx, probe)
	if err != nil || present == wanted {
		return change, err
	}
	change.differs = true
	if len(rule) > 0 && wanted && args.ChainManagement {
		if present, err = firewallHas(ctx, command("-S")); !present {
			change.commands = append(change.commands, command("-N"))
		}
	}
	if len(rule) > 0 || args.ChainManagement {
		change.commands = append(change.commands, apply)
	}
	return change, err
}

// firewallHas fails when iptables could not look, for want of permission or of its lock, so that a rule which is still
// there is never reported as gone.
func firewallHas(ctx context.Context, probe sys.Command) (bool, error) {
	const resourceProblem = 4
	outcome, err := probe.Run(ctx)
	if err == nil && (outcome.Status == resourceProblem || strings.Contains(outcome.Stderr, "Permission denied")) {
		err = &sys.ExitError{Argv: probe.Argv, Outcome: outcome}
	}
	return outcome.Status == 0, err
}
