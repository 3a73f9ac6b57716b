package system

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/spec"
)

type ufwArgs struct {
	State            string `arg:"state" choices:"disabled,enabled,reloaded,reset"`
	Default          string `arg:"default" alias:"policy" choices:"allow,deny,reject"`
	Direction        string `arg:"direction" choices:"in,incoming,out,outgoing,routed"`
	Logging          string `arg:"logging" choices:"on,off,low,medium,high,full"`
	Rule             string `arg:"rule" choices:"allow,deny,limit,reject"`
	Insert           *int   `arg:"insert"`
	InsertRelativeTo string `arg:"insert_relative_to" choices:"first-ipv4,first-ipv6,last-ipv4,last-ipv6,zero" default:"zero"`
	Delete           bool   `arg:"delete"`
	Route            bool   `arg:"route"`
	Log              bool   `arg:"log"`
	Interface        string `arg:"interface" alias:"if"`
	InterfaceIn      string `arg:"interface_in" alias:"if_in"`
	InterfaceOut     string `arg:"interface_out" alias:"if_out"`
	FromIP           string `arg:"from_ip" alias:"from,src" default:"any"`
	ToIP             string `arg:"to_ip" alias:"dest,to" default:"any"`
	// The ports and the application are pointers, so that an empty one is an error and not "all of them".
	FromPort *string `arg:"from_port"`
	ToPort   *string `arg:"to_port" alias:"port"`
	App      *string `arg:"name" alias:"app"`
	Proto    string  `arg:"proto" alias:"protocol" choices:"any,tcp,udp,ipv6,esp,ah,gre,igmp,vrrp"`
	Comment  string  `arg:"comment"`
}

func init() {
	module.Register(spec.Module{
		Name: "community.general.ufw", Summary: "Set the Uncomplicated Firewall's state, defaults and rules.", CheckMode: true,
		OneOf:     [][]string{{"state", "default", "rule", "logging"}},
		Exclusive: [][]string{{"name", "proto", "logging"}, {"direction", "interface_in"}, {"direction", "interface_out"}},
	}, ufw)
}

// ufwTask is one call's work. Its steps run with the rule first, so that a task cannot shut itself out half-way.
type ufwTask struct {
	*ufwArgs
	call     *module.Call
	commands []string
	changed  bool
}

func ufw(ctx context.Context, c *module.Call, args *ufwArgs) (module.Result, error) {
	t := &ufwTask{ufwArgs: args, call: c}
	steps := []func(context.Context) error{t.setRule, t.setLogging, t.setDefault, t.setState}
	if args.State == "reset" {
		steps = slices.Insert(steps[:3], 0, t.setState)
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return module.Result{"commands": t.commands, "changed": t.changed}, err
		}
	}
	status, err := t.run(ctx, "status", "verbose")
	return module.Result{"commands": t.commands, "changed": t.changed, "msg": strings.TrimSpace(status)}, err
}

func (t *ufwTask) run(ctx context.Context, words ...string) (string, error) {
	t.commands = append(t.commands, "ufw "+strings.Join(words, " "))
	return t.call.Tool(append([]string{"ufw"}, words...)...).Output(ctx)
}

func (t *ufwTask) changeIf(ctx context.Context, needed bool, words ...string) (err error) {
	if t.changed = t.changed || needed; needed && !t.call.Check {
		_, err = t.run(ctx, words...)
	}
	return err
}

func (t *ufwTask) setState(ctx context.Context) error {
	if t.State == "" {
		return nil
	}
	status, err := t.run(ctx, "status")
	if err != nil {
		return err
	}
	active, atBoot := strings.HasPrefix(status, "Status: active"), assignment(fileLines("/etc/ufw/ufw.conf"), "ENABLED") == "yes"
	settled := t.State == "enabled" && active && atBoot || t.State == "disabled" && !active && !atBoot
	verb := map[string]string{"enabled": "enable", "disabled": "disable", "reloaded": "reload", "reset": "reset"}[t.State]
	return t.changeIf(ctx, !settled, "-f", verb)
}

func (t *ufwTask) setLogging(ctx context.Context) error {
	level := assignment(fileLines("/etc/ufw/ufw.conf"), "LOGLEVEL")
	return t.changeIf(ctx, t.Logging != "" && t.Logging != level && (t.Logging != "on" || level == "off"), "logging", t.Logging)
}

func (t *ufwTask) setDefault(ctx context.Context) error {
	if t.Default == "" {
		return nil
	}
	direction := cmp.Or(t.Direction, "incoming")
	chain, known := map[string]string{"incoming": "INPUT", "outgoing": "OUTPUT", "routed": "FORWARD"}[direction]
	if !known {
		return errors.New("with default, direction can only be incoming, outgoing or routed")
	}
	policy := map[string]string{"allow": "ACCEPT", "deny": "DROP", "reject": "REJECT"}[t.Default]
	return t.changeIf(ctx, assignment(fileLines("/etc/default/ufw"), "DEFAULT_"+chain+"_POLICY") != policy, "default", t.Default, direction)
}

func (t *ufwTask) setRule(ctx context.Context) error {
	switch {
	case t.Rule == "":
		return nil
	case t.Direction != "" && t.Direction != "in" && t.Direction != "out":
		return errors.New("with rule, direction can only be in or out")
	case t.Interface != "" && t.Direction == "":
		return errors.New("missing parameter(s) required by 'interface': direction")
	}
	given := func(keyword string, text *string) []string {
		return flagIf(text != nil, keyword, *cmp.Or(text, new("")))
	}
	words := slices.Concat(flagIf(t.call.Check, "--dry-run"), flagIf(t.Route, "route"), flagIf(t.Delete, "delete"), t.position(), []string{t.Rule},
		flagIf(t.Direction != "", t.Direction), flagIf(t.Interface != "", "on", t.Interface),
		flagIf(t.InterfaceIn != "", "in", "on", t.InterfaceIn), flagIf(t.InterfaceOut != "", "out", "on", t.InterfaceOut), flagIf(t.Log, "log"),
		[]string{"from", t.FromIP}, given("port", t.FromPort), []string{"to", t.ToIP}, given("port", t.ToPort),
		flagIf(t.Proto != "", "proto", t.Proto), given("app", t.App), flagIf(t.Comment != "", "comment", t.Comment))
	if slices.Contains(words, "") {
		return fmt.Errorf("a part of the rule is empty: %q", words)
	}
	before := savedRules()
	output, err := t.run(ctx, words...)
	if !t.call.Check {
		t.changed = t.changed || !slices.Equal(before, savedRules())
		return err
	}
	// A dry run prints each file as it would be, unless it has nothing to do there.
	for file := range strings.SplitSeq(output, "*filter") {
		if planned := ruleTuples(splitLines(file)); strings.Contains(file, "### RULES ###") {
			saved := choose(strings.Contains(file, "ufw6-"), "/etc/ufw/user6.rules", "/etc/ufw/user.rules")
			t.changed = t.changed || !slices.Equal(planned, ruleTuples(fileLines(saved)))
		}
	}
	return err
}

func savedRules() []string {
	return ruleTuples(append(fileLines("/etc/ufw/user.rules"), fileLines("/etc/ufw/user6.rules")...))
}

// ruleTuples picks the comments in which ufw records its rules.
func ruleTuples(lines []string) []string {
	return slices.DeleteFunc(lines, func(line string) bool { return !strings.HasPrefix(line, "### tuple ###") })
}

// position is "insert N", or nothing for the end. ufw numbers its IPv4 rules first.
func (t *ufwTask) position() []string {
	if t.Insert == nil || t.Delete {
		return nil
	}
	four, all := len(ruleTuples(fileLines("/etc/ufw/user.rules"))), len(savedRules())
	origin := map[string]int{"first-ipv4": 1, "last-ipv4": max(four, 1), "first-ipv6": four + 1, "last-ipv6": max(all, four+1)}[t.InsertRelativeTo]
	return flagIf(origin+*t.Insert <= all, "insert", strconv.Itoa(origin+*t.Insert))
}
