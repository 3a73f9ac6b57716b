package packages

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/spec"
)

type packageFactsArgs struct {
	Managers []string `arg:"manager" default:"auto"`
	Strategy string   `arg:"strategy" choices:"first,all" default:"first"`
}

// listing holds the installed versions of each package.
type listing map[string][]map[string]any

func init() {
	module.Register(spec.Module{Name: "ansible.builtin.package_facts", Summary: "List the installed packages", ReadOnly: true, ReturnsFacts: true}, packageFacts)
}

func packageFacts(ctx context.Context, c *module.Call, args *packageFactsArgs) (module.Result, error) {
	listers := map[string]struct {
		tool string
		list func(context.Context, *module.Call, listing) error
	}{"apt": {"dpkg", listDebs}, "rpm": {"rpm", listRPMs}}
	rpmAliases := []string{"dnf", "dnf5", "yum", "zypper"}
	var managers []string
	for _, name := range args.Managers {
		if name = strings.ToLower(strings.TrimSpace(name)); name == "auto" {
			managers = append(managers, "apt", "rpm")
		} else if slices.Contains(rpmAliases, name) {
			managers = append(managers, "rpm")
		} else if _, known := listers[name]; known {
			managers = append(managers, name)
		} else {
			return nil, fmt.Errorf("Unsupported package managers requested: %s", name)
		}
	}
	packages := listing{}
	for i, name := range managers {
		if slices.Index(managers, name) < i || !c.HasTool(listers[name].tool) || args.Strategy == "first" && len(packages) > 0 {
			continue
		}
		if err := listers[name].list(ctx, c, packages); err != nil {
			c.Warnf("Failed to retrieve packages with %s: %v", name, err)
		}
	}
	if len(packages) == 0 {
		return nil, fmt.Errorf("none of these package managers works on the host: %s", strings.Join(managers, ", "))
	}
	return module.Result{"ansible_facts": map[string]any{"packages": packages}}, nil
}

func listDebs(_ context.Context, _ *module.Call, packages listing) error {
	db, err := readDpkg()
	for name, p := range db.packages {
		if p.hasFiles() {
			// Only apt's lists, which are hundreds of times larger than dpkg's, could tell the origin.
			packages[name] = append(packages[name], map[string]any{
				"name": name, "version": p.version, "arch": p.architecture, "category": p.section, "origin": "", "source": "apt",
			})
		}
	}
	return err
}

func listRPMs(ctx context.Context, c *module.Call, packages listing) error {
	db, err := readRPM(ctx, c, "/")
	for _, p := range db.packages {
		entry := map[string]any{"name": p.name, "version": p.version, "release": p.release, "epoch": nil, "arch": nil, "source": "rpm"}
		if epoch, err := strconv.Atoi(p.epoch); err == nil {
			entry["epoch"] = epoch
		}
		if p.architecture != "" {
			entry["arch"] = p.architecture
		}
		packages[p.name] = append(packages[p.name], entry)
	}
	return err
}
