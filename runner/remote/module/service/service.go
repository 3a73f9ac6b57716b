// Package service holds the modules that start, stop, enable and list services, under systemd or SysV init.
//
// Each asks the init system as little as it can, since a reset is mostly made of these calls.
package service

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/spec"
)

// serviceArgs are those of every init system's own module, since service hands them on.
type serviceArgs struct {
	systemdArgs
	scriptArgs
	Use      string `arg:"use" default:"auto"`
	Runlevel string `arg:"runlevel"`
}

func init() {
	module.Register(spec.Module{
		Name: "ansible.builtin.service", Summary: "Control a service with whichever init system the host has.", CheckMode: true,
		OneOf: [][]string{{"state", "enabled", "masked", "daemon_reload", "daemon_reexec"}},
	}, runService)
}

func runService(ctx context.Context, c *module.Call, args *serviceArgs) (module.Result, error) {
	use := strings.TrimPrefix(strings.TrimPrefix(strings.ToLower(args.Use), "ansible.builtin."), "ansible.legacy.")
	if use == "auto" || use == "service" {
		use = initSystem(c)
	}
	switch use {
	case "systemd", "systemd_service":
		for _, unused := range []struct {
			name  string
			given bool
		}{{"pattern", args.Pattern != ""}, {"runlevel", args.Runlevel != ""}, {"sleep", args.Sleep != nil}, {"arguments", args.Arguments != ""}} {
			if unused.given {
				c.Warnf("%s is ignored: it means nothing to systemd", unused.name)
			}
		}
		return runSystemd(ctx, c, &args.systemdArgs)
	case "sysvinit":
		if args.Masked != nil || args.DaemonReload || args.DaemonReexec || args.Scope != "system" {
			return nil, errors.New("masked, daemon_reload, daemon_reexec and scope need systemd, and this task uses sysvinit")
		}
		return runSysvinit(ctx, c, &sysvinitArgs{Name: args.Name, State: args.State, Enabled: args.Enabled, scriptArgs: args.scriptArgs})
	}
	return nil, fmt.Errorf("the init system %s is not supported: only systemd and sysvinit are", use)
}

func initSystem(c *module.Call) string {
	switch {
	case systemdRuns():
		return "systemd"
	case exists("/run/openrc"):
		return "openrc"
	}
	// In a chroot or an image being built, systemd is installed as init and does not run.
	if target, _ := os.Readlink("/sbin/init"); strings.HasSuffix(target, "systemd") && c.HasTool("systemctl") {
		return "systemd"
	}
	return "sysvinit"
}

// systemdRuns is the test that sd_booted(3) documents.
func systemdRuns() bool { return exists("/run/systemd/system") }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func missingService(name string) error {
	return fmt.Errorf("Could not find the requested service %s: host", name)
}
