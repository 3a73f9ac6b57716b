package system

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

type sysctlArgs struct {
	Name         string `arg:"name,required" alias:"key"`
	Value        string `arg:"value" alias:"val"`
	State        string `arg:"state" choices:"present,absent" default:"present"`
	IgnoreErrors bool   `arg:"ignoreerrors"`
	Reload       bool   `arg:"reload" default:"true"`
	File         string `arg:"sysctl_file,path" default:"/etc/sysctl.conf"`
	Set          bool   `arg:"sysctl_set"`
}

func init() {
	module.Register(spec.Module{Name: "ansible.posix.sysctl", Summary: "Set a kernel parameter, in a file and in the kernel.", CheckMode: true}, sysctl)
}

func sysctl(ctx context.Context, c *module.Call, args *sysctlArgs) (module.Result, error) {
	args.Name, args.Value = strings.TrimSpace(args.Name), strings.TrimSpace(args.Value)
	if truth, ok := value.ParseBool(args.Value); ok {
		args.Value = choose(truth, "1", "0")
	}
	present := args.State == "present"
	switch {
	case args.Name == "":
		return nil, errors.New("name cannot be blank")
	case present && args.Value == "":
		return nil, errors.New("value cannot be blank")
	}
	if err := oneLine("name and value", args.Name, args.Value); err != nil {
		return nil, err
	}
	live, err := os.ReadFile(kernelParameterPath(args.Name))
	known := err == nil
	stale := present && (!known || !slices.Equal(strings.Fields(string(live)), strings.Fields(args.Value)))
	// The kernel goes first, so that a value which it refuses is not saved.
	if stale && known && args.Set && !c.Check {
		if err := args.run(ctx, c, "setting "+args.Name+" failed", "-w", "--", args.Name+"="+args.Value); err != nil {
			return nil, err
		}
	}
	edited, err := c.Edit(ctx, module.Target{Path: args.File}, func(old string, _ bool) (string, error) { return args.rewrite(old), nil })
	if err != nil {
		return nil, err
	}
	changed := edited.Content || stale && (args.Reload || args.Set)
	if changed && args.Reload && !c.Check {
		err = args.run(ctx, c, "Failed to reload sysctl", "-p", args.File)
	}
	return withDiff(c, module.Result{"changed": changed && err == nil}, edited), err
}

// kernelParameterPath follows sysctl.d(5): if the first separator is a dot, dots and slashes change places.
func kernelParameterPath(name string) string {
	if i := strings.IndexAny(name, "./"); i >= 0 && name[i] == '.' {
		name = strings.NewReplacer(".", "/", "/", ".").Replace(name)
	}
	return "/proc/sys/" + name
}

// rewrite leaves a file that already says the right thing alone. Otherwise settings come out as name=value, as under Ansible.
func (args *sysctlArgs) rewrite(old string) string {
	var lines []string
	current, found := "", false
	for _, line := range splitLines(old) {
		line = strings.TrimSpace(line)
		name, setting, isSetting := strings.Cut(line, "=")
		name, setting = strings.TrimSpace(name), strings.TrimSpace(setting)
		switch {
		case !isSetting || line[0] == '#' || line[0] == ';':
			lines = append(lines, line)
		case name != args.Name:
			lines = append(lines, name+"="+setting)
		default:
			if !found && args.State == "present" {
				lines = append(lines, name+"="+args.Value)
			}
			current, found = setting, true
		}
	}
	if args.State == "present" && current == args.Value || args.State == "absent" && !found {
		return old
	}
	if !found {
		lines = append(lines, args.Name+"="+args.Value)
	}
	return joinLines(lines)
}

func (args *sysctlArgs) run(ctx context.Context, c *module.Call, failure string, words ...string) error {
	outcome, err := c.Tool(slices.Concat([]string{"sysctl"}, flagIf(args.IgnoreErrors, "-e"), words)...).Run(ctx)
	// Some releases of sysctl exit with 0 after these.
	refused := strings.Contains(outcome.Stderr, `": Invalid argument`) || strings.Contains(outcome.Stderr, `": Read-only file system`)
	if err == nil && (outcome.Status != 0 || refused) {
		return fmt.Errorf("%s: %s%s", failure, outcome.Stdout, outcome.Stderr)
	}
	return err
}
