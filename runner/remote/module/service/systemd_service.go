package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

type systemdArgs struct {
	Name         string `arg:"name" alias:"service,unit"`
	State        string `arg:"state" choices:"reloaded,restarted,started,stopped"`
	Enabled      *bool  `arg:"enabled"`
	Masked       *bool  `arg:"masked"`
	Force        bool   `arg:"force"`
	DaemonReload bool   `arg:"daemon_reload" alias:"daemon-reload"`
	DaemonReexec bool   `arg:"daemon_reexec" alias:"daemon-reexec"`
	Scope        string `arg:"scope" choices:"system,user,global" default:"system"`
	NoBlock      bool   `arg:"no_block"`
}

func init() {
	// No OneOf: with only a name it returns the unit's status, which playbooks rely on.
	module.Register(spec.Module{
		Name: "ansible.builtin.systemd_service", Aliases: []string{"ansible.builtin.systemd"},
		Summary: "Start, stop, enable or mask a systemd unit, or reload systemd.", CheckMode: true,
	}, runSystemd)
}

// unitTask is one call's work on one unit.
type unitTask struct {
	*systemdArgs
	call       *module.Call
	result     module.Result
	status     *value.Dict
	found      bool
	initScript bool
	// filePath is the name argument if that is the path of a unit file. Name is then the file's base name.
	filePath string
}

// isUnitFilePath tells a unit file from the other paths that systemctl takes: mount points, devices and init scripts.
func isUnitFilePath(name string) bool {
	suffixes := []string{".service", ".socket", ".timer", ".target", ".path", ".mount", ".automount", ".swap", ".slice"}
	if !filepath.IsAbs(name) || !slices.Contains(suffixes, filepath.Ext(name)) {
		return false
	}
	info, err := os.Stat(name)
	return err == nil && info.Mode().IsRegular()
}

func runSystemd(ctx context.Context, c *module.Call, args *systemdArgs) (module.Result, error) {
	if i := strings.IndexAny(args.Name, "*?["); i >= 0 {
		return nil, fmt.Errorf("glob patterns are not supported, and there is a '%c' in the name %s", args.Name[i], args.Name)
	}
	t := &unitTask{systemdArgs: args, call: c, status: &value.Dict{}}
	t.result = module.Result{"name": nil, "changed": false, "status": t.status}
	steps := []func(context.Context) error{t.refreshDaemon}
	switch {
	case args.Name != "":
		t.result["name"] = args.Name
		if isUnitFilePath(args.Name) {
			t.filePath, t.Name = args.Name, filepath.Base(args.Name)
		}
		steps = append(steps, t.inspect, t.setMasked, t.setEnabled, t.setState)
	case args.State != "":
		return nil, errors.New("missing parameter(s) required by 'state': name")
	case args.Enabled != nil:
		return nil, errors.New("missing parameter(s) required by 'enabled': name")
	case args.Masked != nil:
		return nil, errors.New("missing parameter(s) required by 'masked': name")
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	return t.result, nil
}

// systemctl runs a verb with its own options, on the unit if one is given.
func (t *unitTask) systemctl(ctx context.Context, verb string, unit ...string) (sys.Outcome, error) {
	command := t.call.Tool(append([]string{"systemctl", "--" + t.Scope}, strings.Fields(verb)...)...)
	if t.NoBlock {
		command.Argv = append(command.Argv, "--no-block")
	}
	if t.Force {
		command.Argv = append(command.Argv, "--force")
	}
	command.Argv = slices.Concat(command.Argv, []string{"--"}, unit)
	if _, set := command.Env.Lookup("XDG_RUNTIME_DIR"); !set { // sudo drops it, and --user finds its manager by it
		command.Env = command.Env.With("XDG_RUNTIME_DIR=/run/user/" + strconv.Itoa(os.Geteuid()))
	}
	return command.Run(ctx)
}

// offline reports whether systemctl works on files alone, with no manager to talk to.
func (t *unitTask) offline() bool {
	if t.call.Env.Get("SYSTEMD_OFFLINE") == "1" || t.call.Env.Get("debian_chroot") != "" {
		return true
	}
	ours, err := os.Stat("/")
	inits, initErr := os.Stat("/proc/1/root/.")
	return err == nil && initErr == nil && !os.SameFile(ours, inits)
}

func (t *unitTask) refreshDaemon(ctx context.Context) error {
	for verb, wanted := range map[string]bool{"daemon-reload": t.DaemonReload && !t.DaemonReexec, "daemon-reexec": t.DaemonReexec} {
		if !wanted || t.call.Check { // re-executing reloads as well
			continue
		}
		switch outcome, err := t.systemctl(ctx, verb); {
		case err != nil:
			return err
		case outcome.Status != 0 && t.offline():
			t.call.Warnf("%s failed, which is ignored in a chroot or while systemd is offline: %s", verb, outcome.Stderr)
		case outcome.Status != 0:
			return fmt.Errorf("failure %d during %s: %s", outcome.Status, verb, outcome.Stderr)
		}
	}
	return nil
}

// inspect fills in the unit's status, and whether it exists.
func (t *unitTask) inspect(ctx context.Context) error {
	shown, err := t.systemctl(ctx, "show", t.Name)
	if err != nil {
		return err
	}
	if shown.Status == 0 {
		parseProperties(shown.Stdout, t.status)
	}
	if state, loaded := t.status.Get("LoadState"); loaded {
		t.found = state != "not-found"
		if fault, faulty := t.status.Get("LoadError"); faulty && t.found && state != "masked" {
			return fmt.Errorf("Error loading unit file '%s': %s", t.Name, fault)
		}
	} else { // a template, or no manager: only the unit's file can be asked about
		state, _, err := t.fileState(ctx)
		if err != nil {
			return err
		}
		t.found = state != "" && state != "not-found"
		if !t.found && shown.Status != 0 && !t.offline() && !strings.Contains(t.Name, "@.") {
			return &sys.ExitError{Argv: []string{"systemctl show"}, Outcome: shown}
		}
	}
	t.found = t.found || t.filePath != ""
	if t.initScript = isInitScript(t.Name); t.initScript && !t.found {
		t.found = true
		t.call.Warnf("service %s is an init script, on a host that runs systemd", t.Name)
	}
	return nil
}

// parseProperties reads `systemctl show`. Only the braces of an Exec property can span lines.
func parseProperties(text string, into *value.Dict) {
	for text != "" {
		line, rest, _ := strings.Cut(text, "\n")
		if strings.HasPrefix(line, "Exec") && strings.Contains(line, "={") && !strings.HasSuffix(line, "}") {
			if end := strings.Index(text, "}\n"); end >= 0 {
				line, rest = text[:end+1], text[end+2:]
			}
		}
		if name, v, ok := strings.Cut(line, "="); ok {
			into.Set(name, strings.TrimSpace(v))
		}
		text = rest
	}
}

// fileState asks afresh, since the UnitFileState that systemd shows is cached until its next reload. The state is
// followed by the links that enable the unit, if any.
func (t *unitTask) fileState(ctx context.Context) (state string, status int, err error) {
	outcome, err := t.systemctl(ctx, "is-enabled --full", t.Name)
	return strings.TrimSpace(outcome.Stdout), outcome.Status, err
}

// change runs a verb that changes the unit, except in check mode.
func (t *unitTask) change(ctx context.Context, verb string) error {
	t.result["changed"] = true
	if t.call.Check {
		return nil
	}
	operand := t.Name
	if verb == "enable" { // given a path, it also links the file into the search path
		operand = cmp.Or(t.filePath, t.Name)
	}
	outcome, err := t.systemctl(ctx, verb, operand)
	switch {
	case err != nil || outcome.Status == 0:
		return err
	case !t.found:
		return missingService(t.Name)
	}
	return fmt.Errorf("Unable to %s service %s: %s", verb, t.Name, cmp.Or(outcome.Stderr, outcome.Stdout))
}

func (t *unitTask) setMasked(ctx context.Context) error {
	if t.Masked == nil {
		return nil
	}
	state, _, err := t.fileState(ctx)
	if err != nil || (firstLine(state) == "masked") == *t.Masked {
		return err
	}
	return t.change(ctx, choose(*t.Masked, "mask", "unmask"))
}

func (t *unitTask) setEnabled(ctx context.Context) error {
	if t.Enabled == nil {
		return nil
	}
	if !t.found {
		return missingService(t.Name)
	}
	state, status, err := t.fileState(ctx)
	if err != nil {
		return err
	}
	enabled := status == 0 && !slices.Contains([]string{"enabled-runtime", "indirect", "alias"}, state)
	if status == 1 && t.Scope == "system" && t.initScript && firstLine(state) != "disabled" {
		enabled = startsAt(t.Name, "")
	}
	if loadedPath := value.Field[string](t.status, "FragmentPath"); t.filePath != "" && loadedPath != "" {
		enabled = enabled && sys.Resolve(loadedPath) == sys.Resolve(t.filePath)
	}
	t.result["enabled"] = *t.Enabled
	if enabled == *t.Enabled {
		return nil
	}
	return t.change(ctx, choose(*t.Enabled, "enable", "disable"))
}

func (t *unitTask) setState(ctx context.Context) error {
	if t.State == "" {
		return nil
	}
	if !t.found {
		return missingService(t.Name)
	}
	t.result["state"] = t.State
	active, known := t.status.Get("ActiveState")
	if !known && t.offline() {
		t.call.Warnf("the state of %s was left alone: this is a chroot, or systemd is offline", t.Name)
		return nil
	}
	if !known {
		return errors.New("Service is in unknown state")
	}
	if t.State == "stopped" {
		if active == "inactive" || active == "failed" {
			return nil
		}
		return t.change(ctx, "stop")
	}
	t.result["state"] = "started"
	switch {
	case active != "active" && active != "activating" && active != "reloading":
		return t.change(ctx, "start")
	case t.State == "started":
		return nil
	}
	return t.change(ctx, strings.TrimSuffix(t.State, "ed"))
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}

func choose(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}
