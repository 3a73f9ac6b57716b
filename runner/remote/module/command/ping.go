package command

import (
	"context"
	"errors"

	"nozzle/runner/remote/module"
	"nozzle/runner/spec"
)

type pingArgs struct {
	Data string `arg:"data" default:"pong"`
}

func init() {
	module.Register(spec.Module{Name: "ansible.builtin.ping", Summary: "Check that a host can run modules.", ReadOnly: true}, ping)
}

func ping(_ context.Context, _ *module.Call, args *pingArgs) (module.Result, error) {
	if args.Data == "crash" { // the documented way to see what a failing module looks like
		return module.Result{"rc": 1, "module_stdout": "", "module_stderr": "Exception: boom\n"}, errors.New("MODULE FAILURE: asked to crash")
	}
	return module.Result{"ping": args.Data}, nil
}
