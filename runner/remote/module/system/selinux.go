package system

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/spec"
)

type selinuxArgs struct {
	Policy            string `arg:"policy"`
	State             string `arg:"state,required" choices:"disabled,enforcing,permissive"`
	UpdateKernelParam bool   `arg:"update_kernel_param"`
	ConfigFile        string `arg:"configfile,path" alias:"conf,file" default:"/etc/selinux/config"`
}

func init() {
	module.Register(spec.Module{Name: "ansible.posix.selinux", Summary: "Set SELinux's mode and policy.", CheckMode: true}, selinux)
}

func selinux(ctx context.Context, c *module.Call, args *selinuxArgs) (module.Result, error) {
	if !exists(args.ConfigFile) {
		return module.Result{"details": "SELinux is not configured on the host: install its policy package"},
			fmt.Errorf("Unable to find file %s", args.ConfigFile)
	}
	if args.Policy == "" && args.State != "disabled" {
		return nil, errors.New("policy is required, except with state=disabled")
	}
	config := fileLines(args.ConfigFile)
	oldState, oldPolicy := assignment(config, "SELINUX"), assignment(config, "SELINUXTYPE")
	policy := cmp.Or(args.Policy, oldPolicy)
	if policy != oldPolicy && !exists(filepath.Join("/etc/selinux", policy, "policy")) && !exists(filepath.Join(filepath.Dir(args.ConfigFile), policy, "policy")) {
		return nil, fmt.Errorf("policy %s is not installed under /etc/selinux", policy)
	}
	running, err := selinuxMode(ctx, c)
	if err != nil {
		return nil, err
	}

	var changes []string
	// Only a boot turns SELinux on or off. Until then, permissive is as near to off as it gets.
	rebootRequired := (running == "disabled") != (args.State == "disabled")
	if rebootRequired {
		c.Warnf("SELinux becomes '%s' only after a reboot", args.State)
	}
	if mode := choose(args.State == "enforcing", "enforcing", "permissive"); running != "disabled" && running != mode {
		changes = append(changes, fmt.Sprintf("SELinux state changed from '%s' to '%s'", running, mode))
		if err := apply(ctx, c, "setenforce", choose(mode == "enforcing", "1", "0")); err != nil {
			return nil, err
		}
	}
	edited, err := c.Edit(ctx, module.Target{Path: args.ConfigFile}, func(text string, _ bool) (string, error) {
		if policy != oldPolicy {
			changes = append(changes, fmt.Sprintf("changed the SELinux policy in '%s' from '%s' to '%s'", args.ConfigFile, oldPolicy, policy))
			text = assign(text, "SELINUXTYPE", policy)
		}
		if args.State != oldState {
			changes = append(changes, fmt.Sprintf("Config SELinux state changed from '%s' to '%s'", oldState, args.State))
			text = assign(text, "SELINUX", args.State)
		}
		return text, nil
	})
	if err != nil {
		return nil, err
	}
	if args.UpdateKernelParam && c.HasTool("grubby") {
		changed, err := setSELinuxAtBoot(ctx, c, args.State != "disabled")
		if err != nil {
			return nil, err
		}
		changes = append(changes, flagIf(changed, "Kernel SELinux state changed to '"+choose(args.State == "disabled", "disabled", "enabled")+"'")...)
	}
	return withDiff(c, module.Result{
		"changed": len(changes) > 0, "msg": strings.Join(changes, ", "), "configfile": args.ConfigFile, "policy": policy,
		"state": args.State, "reboot_required": rebootRequired,
	}, edited), nil
}

// selinuxMode is enforcing, permissive or disabled.
func selinuxMode(ctx context.Context, c *module.Call) (string, error) {
	if !c.HasTool("getenforce") && !exists("/sys/fs/selinux/enforce") {
		return "disabled", nil
	}
	mode, err := c.Tool("getenforce").Output(ctx)
	return strings.ToLower(strings.TrimSpace(mode)), err
}

func setSELinuxAtBoot(ctx context.Context, c *module.Call, enabled bool) (changed bool, err error) {
	entries, err := c.Tool("grubby", "--info=ALL").Output(ctx)
	for line := range strings.Lines(entries) {
		if strings.HasPrefix(line, "args=") && strings.Contains(line, "selinux=0") == enabled {
			return true, apply(ctx, c, "grubby", "--update-kernel=ALL", choose(enabled, "--remove-args", "--args"), "selinux=0")
		}
	}
	return false, err
}
