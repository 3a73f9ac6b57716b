package system

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/spec"
)

type sebooleanArgs struct {
	Name               string `arg:"name,required"`
	State              bool   `arg:"state,required"`
	Persistent         bool   `arg:"persistent"`
	IgnoreSELinuxState bool   `arg:"ignore_selinux_state"`
}

func init() {
	module.Register(spec.Module{Name: "ansible.posix.seboolean", Summary: "Turn an SELinux boolean on or off.", CheckMode: true}, seboolean)
}

func seboolean(ctx context.Context, c *module.Call, args *sebooleanArgs) (module.Result, error) {
	if err := plainName("name", args.Name); err != nil {
		return nil, err
	}
	mode, err := selinuxMode(ctx, c)
	if err != nil {
		return nil, err
	}
	if mode == "disabled" && !args.IgnoreSELinuxState {
		return nil, errors.New("SELinux is disabled on this host.")
	}
	wanted, changed := choose(args.State, "on", "off"), false
	if mode != "disabled" {
		answer, err := c.Tool("getsebool", args.Name).Output(ctx)
		if err != nil {
			return nil, fmt.Errorf("SELinux boolean %s does not exist: %w", args.Name, err)
		}
		changed = !strings.HasSuffix(strings.TrimSpace(answer), " "+wanted)
	}
	if args.Persistent && !changed {
		changed = savedBoolean(args.Name) != choose(args.State, "1", "0")
	}
	if changed {
		err = apply(ctx, c, slices.Concat([]string{"setsebool"}, flagIf(args.Persistent, "-P"), flagIf(mode == "disabled", "-N"), []string{args.Name, wanted})...)
	}
	return module.Result{"changed": changed && err == nil, "name": args.Name, "persistent": args.Persistent, "state": args.State}, err
}

// savedBoolean reads what `setsebool -P` has stored. The tool that lists this, semanage, needs Python.
func savedBoolean(name string) string {
	store := assignment(fileLines("/etc/selinux/config"), "SELINUXTYPE") + "/active/booleans.local"
	return assignment(append(fileLines("/var/lib/selinux/"+store), fileLines("/etc/selinux/"+store)...), name)
}
