// Package packages holds the controller's part of the modules that install software.
package packages

import (
	"context"
	"slices"
	"strings"

	"nozzle/runner/action"
	"nozzle/runner/remote/module/packages"
	"nozzle/runner/value"
	"nozzle/runner/vars"
	"nozzle/runner/wire"
)

func init() {
	action.Precede("ansible.builtin.package", preparePackage)
	action.Precede("ansible.builtin.pip", preparePip)
}

// getTargetScope returns the variables of the host that the task runs on.
func getTargetScope(t *action.Task) *vars.Scope {
	if t.Delegate == "" {
		return t.Vars
	}
	return t.Vars.On(t.Vars.Store().Inventory.HostOrStranger(t.Delegate))
}

// preparePip passes the target host's variable ansible_python_interpreter, unless that asks for discovery.
func preparePip(_ context.Context, t *action.Task) (action.Remote, error) {
	call := t.Call(t.Module.Name, t.Args)
	interpreter, found, err := getTargetScope(t).First("ansible_python_interpreter")
	if found && !strings.HasPrefix(value.Str(interpreter), "auto") {
		call.Env = append(slices.Clip(call.Env), packages.PythonInterpreterVariable+"="+value.Str(interpreter))
	}
	return action.Remote{Calls: []wire.Call{call}}, err
}

// preparePackage passes the target host's variable ansible_package_use as `use`, unless the task names a manager.
func preparePackage(_ context.Context, t *action.Task) (action.Remote, error) {
	args := t.Args
	if use := args.Value("use"); use == nil || use == "auto" {
		manager, _, err := getTargetScope(t).First("ansible_package_use")
		if err != nil {
			return action.Remote{}, err
		}
		if value.Truth(manager) {
			args = value.Merge(args, value.DictOf("use", manager))
		}
	}
	return action.Remote{Calls: []wire.Call{t.Call(t.Module.Name, args)}}, nil
}
