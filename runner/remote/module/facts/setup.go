// Package facts is the setup module: it describes the host, in Ansible's words.
//
// Each collector is one self-registering file that reads /proc, /sys, /etc or netlink. Those that gather_subset selects
// and the filter can match run at once. None changes the host, and what one cannot read is left out or "NA".
package facts

import (
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"time"

	"nozzle/runner/compat"
	"nozzle/runner/remote/module"
	"nozzle/runner/spec"
)

type setupArgs struct {
	Subset   []string `arg:"gather_subset" default:"all"`
	Timeout  int      `arg:"gather_timeout" default:"10"`
	Filter   []string `arg:"filter"`
	FactPath string   `arg:"fact_path,path" default:"/etc/ansible/facts.d"`
	// Parallel is gather_facts' choice of how to run several fact modules, and there is only this one.
	Parallel bool `arg:"parallel"`
}

// facts are keyed by name without the "ansible_" prefix, and hold plain Go data.
type facts = map[string]any

type collector struct {
	subset string
	// names lists, between spaces, every fact that it can return. It is empty if they depend on the host.
	names string
	// portable says that it also works on systems other than Linux.
	portable bool
	// prefix replaces "ansible_".
	prefix string
	gather func(context.Context, *host) facts
}

var collectors []collector

func register(c collector) { collectors = append(collectors, c) }

func init() {
	module.Register(spec.Module{
		Name: "ansible.builtin.setup", Aliases: []string{"ansible.builtin.gather_facts"},
		Summary: "Gather facts about a host", ReadOnly: true, ReturnsFacts: true,
	}, setup)
}

func setup(ctx context.Context, c *module.Call, args *setupArgs) (module.Result, error) {
	selected, err := selectSubsets(args.Subset)
	if err != nil {
		return nil, err
	}
	if !c.Behaviour.Has(compat.ExtendedFacts) && !slices.Contains(args.Subset, "systemd") {
		delete(selected, "systemd")
	}
	if args.Timeout <= 0 {
		return nil, fmt.Errorf("gather_timeout must be at least 1 second, got %d", args.Timeout)
	}
	h := newHost(c, "")
	h.factPath, h.timeout = args.FactPath, time.Duration(args.Timeout)*time.Second
	if h.filter, err = newFilter(args.Filter); err != nil {
		return nil, err
	}
	var chosen []collector
	for _, candidate := range collectors {
		useful := candidate.names == "" || slices.ContainsFunc(strings.Fields(candidate.names), h.wants)
		if selected[candidate.subset] && useful && (candidate.portable || runtime.GOOS == "linux") {
			chosen = append(chosen, candidate)
		}
	}
	all, err := h.gather(ctx, chosen)
	if err != nil {
		return nil, err
	}
	all["gather_subset"], all["module_setup"] = args.Subset, true
	maps.DeleteFunc(all, func(name string, _ any) bool { return !h.filter.matches(name) })
	return module.Result{"ansible_facts": all}, nil
}

// gather runs collectors at once, and returns their facts under full names.
func (h *host) gather(ctx context.Context, chosen []collector) (map[string]any, error) {
	type outcome struct {
		facts facts
		fault any
	}
	outcomes := make([]chan outcome, len(chosen))
	for i, c := range chosen {
		outcomes[i] = make(chan outcome, 1)
		go func() {
			var found facts
			// Nothing above this goroutine could keep a panic from ending the agent.
			defer func() { outcomes[i] <- outcome{found, recover()} }()
			found = c.gather(ctx, h)
		}()
	}
	all := map[string]any{}
	for i, c := range chosen {
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case done := <-outcomes[i]:
			if done.fault != nil {
				return nil, fmt.Errorf("gathering %s facts crashed: %v", c.subset, done.fault)
			}
			for name, fact := range done.facts {
				key := fullName(c.prefix, name)
				// An interface may be named like a fact, which it must not replace.
				if _, taken := all[key]; !taken || c.names != "" {
					all[key] = fact
				}
			}
		}
	}
	for _, warning := range h.warnings {
		h.call.Warnf("%s", warning)
	}
	return all, nil
}

func fullName(prefix, name string) string {
	if prefix == "" {
		prefix = "ansible_"
	}
	return prefix + strings.ReplaceAll(name, "-", "_")
}
