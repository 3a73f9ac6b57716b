package command

import (
	"context"
	"errors"

	"nozzle/runner/remote/module"
	"nozzle/runner/spec"
)

func init() {
	module.Register(spec.Module{
		Name: "ansible.builtin.shell", Summary: "Run a command line through a shell.", CheckMode: true,
		Exclusive: [][]string{{spec.FreeForm, "cmd"}},
	}, func(ctx context.Context, c *module.Call, args *commandArgs) (module.Result, error) {
		if args.ExpandArgumentVars != nil {
			return nil, errors.New("Unsupported parameters for (shell) module: expand_argument_vars")
		}
		args.UsesShell = true
		return runCommand(ctx, c, args)
	})
}
