package service

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
	"nozzle/runner/shellwords"
	"nozzle/runner/spec"
)

const initScripts = "/etc/init.d/"

// scriptArgs mean something only to an init script.
type scriptArgs struct {
	Sleep     *int     `arg:"sleep"`
	Pattern   string   `arg:"pattern"`
	Arguments string   `arg:"arguments" alias:"args"`
	Runlevels []string `arg:"runlevels"`
	// Daemonize needs no code: every command has a session of its own, and a daemon that keeps its pipes holds nothing up.
	Daemonize bool `arg:"daemonize"`
}

type sysvinitArgs struct {
	Name    string `arg:"name,required" alias:"service"`
	State   string `arg:"state" choices:"started,stopped,restarted,reloaded"`
	Enabled *bool  `arg:"enabled"`
	scriptArgs
}

func init() {
	module.Register(spec.Module{
		Name: "ansible.builtin.sysvinit", Summary: "Control a service through its SysV init script.", CheckMode: true,
		OneOf: [][]string{{"state", "enabled"}},
	}, runSysvinit)
}

func isInitScript(name string) bool {
	return name != "" && name[0] != '.' && !strings.Contains(name, "/") && exists(initScripts+name)
}

// startsAt reports whether a script is linked to start in a runlevel; "" means in any.
func startsAt(name, runlevel string) bool {
	if runlevel == "" {
		runlevel = "?"
	}
	return slices.ContainsFunc([]string{"/etc", "/etc/init.d"}, func(root string) bool {
		links, _ := filepath.Glob(root + "/rc" + runlevel + ".d/S??" + name) // a bad pattern matches nothing
		return len(links) > 0
	})
}

func runSysvinit(ctx context.Context, c *module.Call, args *sysvinitArgs) (module.Result, error) {
	if !isInitScript(args.Name) {
		return nil, missingService(args.Name)
	}
	status := map[string]any{}
	result := module.Result{"name": args.Name, "changed": false, "status": status}
	record := func(key string, changed bool, outcome sys.Outcome) map[string]any {
		entry := map[string]any{"changed": changed, "rc": nil, "stdout": nil, "stderr": nil}
		if changed && !c.Check {
			entry["rc"], entry["stdout"], entry["stderr"] = outcome.Status, outcome.Stdout, outcome.Stderr
		}
		status[key], result["changed"] = entry, changed || result["changed"] == true
		return entry
	}
	if args.Enabled != nil {
		changed, outcome, err := args.setEnabled(ctx, c)
		if err != nil {
			return nil, err
		}
		if entry := record("enabled", changed, outcome); args.Runlevels != nil {
			entry["runlevels"] = args.Runlevels
		}
		result["enabled"] = *args.Enabled
	}
	if args.State != "" {
		changed, outcome, err := args.setState(ctx, c)
		if err != nil {
			return nil, err
		}
		record(args.State, changed, outcome)
		result["state"] = choose(args.State == "stopped", "stopped", "started")
	}
	return result, nil
}

func (args *sysvinitArgs) setEnabled(ctx context.Context, c *module.Call) (changed bool, outcome sys.Outcome, err error) {
	levels := args.Runlevels
	if len(levels) == 0 {
		levels = []string{""}
	}
	changed = slices.ContainsFunc(levels, func(level string) bool { return startsAt(args.Name, level) != *args.Enabled })
	if !changed || c.Check {
		return changed, outcome, nil
	}
	var steps [][]string
	switch {
	case c.HasTool("update-rc.d"): // enable and disable only rename links, which defaults makes
		steps = [][]string{
			{"update-rc.d", args.Name, "defaults"},
			append([]string{"update-rc.d", args.Name, choose(*args.Enabled, "enable", "disable")}, args.Runlevels...),
		}
	case !c.HasTool("chkconfig"):
		return false, outcome, errors.New("enabling a service needs update-rc.d or chkconfig")
	case len(args.Runlevels) > 0:
		steps = [][]string{{"chkconfig", "--level", strings.Join(args.Runlevels, ""), args.Name, choose(*args.Enabled, "on", "off")}}
	default:
		steps = [][]string{{"chkconfig", args.Name, choose(*args.Enabled, "on", "off")}}
	}
	for _, argv := range steps {
		if outcome.Stdout, err = c.Tool(argv...).Output(ctx); err != nil {
			break
		}
	}
	return true, outcome, err
}

func (args *sysvinitArgs) setState(ctx context.Context, c *module.Call) (changed bool, outcome sys.Outcome, err error) {
	extra, err := shellwords.Split(args.Arguments)
	if err != nil {
		return false, outcome, fmt.Errorf("arguments: %w", err)
	}
	verbs := map[string][]string{"started": {"start"}, "stopped": {"stop"}, "reloaded": {"reload"}, "restarted": {"stop", "start"}}[args.State]
	if args.State == "started" || args.State == "stopped" {
		if running, err := args.isRunning(ctx, c); err != nil || running == (args.State == "started") {
			return false, outcome, err
		}
	}
	if c.Check {
		return true, outcome, nil
	}
	for i, verb := range verbs {
		if i > 0 {
			pause := time.Second
			if args.Sleep != nil {
				pause = time.Duration(*args.Sleep) * time.Second
			}
			if err := sys.Sleep(ctx, pause); err != nil {
				return true, outcome, err
			}
		}
		if outcome, err = c.Tool(append([]string{initScripts + args.Name, verb}, extra...)...).Run(ctx); err != nil {
			return true, outcome, err
		}
		if outcome.Status != 0 {
			return true, outcome, fmt.Errorf("Failed to %s service: %s: %w", verb, args.Name, &sys.ExitError{Argv: []string{"its script"}, Outcome: outcome})
		}
	}
	return true, outcome, nil
}

func (args *sysvinitArgs) isRunning(ctx context.Context, c *module.Call) (bool, error) {
	if args.Pattern != "" {
		processes, err := c.Tool("ps", "auxww").Output(ctx)
		return strings.Contains(processes, args.Pattern), err
	}
	outcome, err := c.Tool(initScripts+args.Name, "status").Run(ctx)
	// Some scripts exit with 0 whatever they find, so a one-line answer is read too.
	said := strings.ToLower(strings.TrimSpace(strings.ReplaceAll(outcome.Stdout, args.Name, "")))
	denies := !strings.Contains(said, "\n") && slices.ContainsFunc([]string{"stopped", "not running", "is dead", "dead but"},
		func(phrase string) bool { return strings.Contains(said, phrase) })
	return outcome.Status == 0 && !denies, err
}
