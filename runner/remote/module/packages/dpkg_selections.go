package packages

import (
	"context"
	"fmt"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/spec"
)

type selectionArgs struct {
	Name      string `arg:"name,required"`
	Selection string `arg:"selection,required" choices:"install,hold,deinstall,purge"`
}

func init() {
	module.Register(spec.Module{Name: "ansible.builtin.dpkg_selections", Summary: "Hold a Debian package, or mark it for removal", CheckMode: true}, setSelection)
}

func setSelection(ctx context.Context, c *module.Call, args *selectionArgs) (module.Result, error) {
	db, err := readDpkg()
	if err != nil {
		return nil, err
	}
	p := db.find(args.Name)
	if p.name == "" {
		return nil, fmt.Errorf("Failed to find package '%s' to perform selection '%s'.", args.Name, args.Selection)
	}
	changed := p.selection != args.Selection
	if changed && !c.Check {
		command := c.Tool("dpkg", "--set-selections")
		command.Transaction = true
		command.Stdin = strings.NewReader(strings.TrimSuffix(p.name+":"+p.architecture, ":") + " " + args.Selection + "\n")
		if err := command.Do(ctx); err != nil {
			return nil, err
		}
	}
	return module.Result{"changed": changed, "before": p.selection, "after": args.Selection}, nil
}
