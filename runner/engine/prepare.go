package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"nozzle/runner/action"
	"nozzle/runner/compat"
	"nozzle/runner/keyvalue"
	"nozzle/runner/playbook"
	"nozzle/runner/source"
	"nozzle/runner/spec"
	"nozzle/runner/value"
	"nozzle/runner/vars"
)

// prepare evaluates the task's keywords and arguments for this attempt.
func (a *attempt) prepare() error {
	for _, defect := range a.task.Defects {
		if defect.Kind == playbook.InvalidKeyword {
			return defect.Err
		}
	}
	module, program, err := a.findModule()
	if err != nil {
		return err
	}
	a.action = action.For(module)
	if program != nil {
		a.action = action.ForProgram(program.Name, program.Path, program.Style, a.targetScope)
	}
	keywords := reader{scope: a.scope, keywords: &a.task.Keywords}
	a.call = action.Task{
		Module: module, Written: a.task.Args, Name: a.shown.Name, At: a.task.At, Host: a.member.Name, Vars: a.scope, Runner: a, Verbosity: a.config.Verbosity,
		Check: keywords.bool(playbook.CheckMode, a.Check), Diff: keywords.bool(playbook.Diff, a.config.DiffAlways),
		JoinedGroups: a.joinedGroups,
	}
	base := &a.call.Base
	base.Behaviour = a.Store.Config.Behaviour
	base.Check, base.Diff = a.call.Check, a.call.Diff
	base.Timeout = time.Duration(keywords.int(playbook.Timeout, a.config.TaskTimeout)) * time.Second
	if base.Async = time.Duration(keywords.int(playbook.Async, 0)) * time.Second; base.Async > 0 {
		base.Detach = keywords.int(playbook.Poll, a.config.PollInterval) == 0
	}
	a.retry = readRetryPolicy(&keywords)
	if a.task.Kind == playbook.ModuleTask {
		a.readDelegation(&keywords)
	}
	if keywords.err != nil {
		return keywords.err
	}
	if base.Timeout < 0 && a.config.Behaviour.Has(compat.RejectsNegativeTimeout) {
		return source.Errorf(a.task.At, "timeout must not be negative, and is %d", base.Timeout/time.Second)
	}
	if err := a.readArgs(module); vars.IsUndefined(err) {
		return fmt.Errorf("The task includes an option with an undefined variable. The error was: %w", err)
	} else if err != nil {
		return source.Locate(a.task.At, err)
	}
	a.rejectInvalidArguments()
	if !a.action.Instant && a.task.Kind == playbook.ModuleTask {
		base.Env, err = a.environment()
	}
	if err == nil && (base.Async > 0 || module.ShortName() == "async_status") {
		err = a.placeAsyncJobs()
	}
	return err
}

// rejectInvalidArguments replaces the action with one that fails, if the task has an argument that its module does not take.
func (a *attempt) rejectInvalidArguments() {
	if a.task.Defects == nil || a.task.Module == nil || a.task.Program != nil || a.task.Module.IgnoresUnknown {
		return
	}
	if err := playbook.CheckArguments(a.task.Module, a.call.Args, a.config.Behaviour); err != nil {
		a.action = &action.Action{
			Traits: action.Traits{Instant: true},
			Run:    func(context.Context, *action.Task) (*value.Dict, error) { return nil, source.Locate(a.task.At, err) },
		}
	}
}

func (a *attempt) findModule() (*spec.Module, *playbook.Program, error) {
	if a.task.Module != nil {
		return a.task.Module, a.task.Program, nil
	}
	name, err := a.scope.Resolve(a.task.Action)
	if err != nil {
		return nil, nil, err
	}
	module, program, err := a.Loader.FindModule(value.Str(name), &a.task.Surround)
	return module, program, source.Locate(a.task.At, err)
}

// readArgs stacks module_defaults, arguments given as one variable, and the task's own.
func (a *attempt) readArgs(module *spec.Module) error {
	written, verbatim := a.task.Args, a.action.Verbatim
	if a.edits != nil {
		written = merged(written, a.edits.args)
	}
	if a.task.Kind != playbook.ModuleTask {
		verbatim = []string{"apply"}
	}
	for _, name := range verbatim {
		if written.Has(name) {
			written = written.Copy()
			written.Delete(name)
		}
	}
	var args *value.Dict
	defaults := removeOverridden(a.moduleDefaults(module), written)
	for _, layer := range slices.Concat(defaults, a.task.BaseArgs, []any{written}) {
		resolved, foreign, err := a.scope.Trace(layer)
		if err != nil {
			return err
		}
		a.call.Foreign = a.call.Foreign || foreign
		if text, isText := resolved.(string); isText && !foreign && text != vars.Omit {
			if resolved, err = keyvalue.ParseData(text, module.TakesFreeForm()); err != nil {
				return err
			}
			if stray := resolved.(*value.Dict).Value(spec.FreeForm); stray != nil && !module.TakesFreeForm() {
				return fmt.Errorf("invalid or malformed argument: '%s'", stray)
			}
		}
		dict, isDict := resolved.(*value.Dict)
		if !isDict && resolved != vars.Omit {
			return fmt.Errorf("the arguments must be a mapping, and %s gives a %s", value.Str(layer), value.TypeName(resolved))
		}
		if dict, _ = vars.DropOmitted(dict).(*value.Dict); args == nil {
			args = dict
		} else {
			args = merged(args, dict)
		}
	}
	for _, name := range a.action.Verbatim {
		if v, given := a.task.Args.Get(name); given {
			args = merged(args, value.DictOf(name, v))
		}
	}
	a.call.Args = args
	return nil
}

// removeOverridden returns the layers of module_defaults without the arguments that the task gives itself, even as `omit`.
func removeOverridden(layers []any, taskArgs *value.Dict) []any {
	layers = slices.Clone(layers)
	for index, layer := range layers {
		if defaults, isDict := layer.(*value.Dict); isDict {
			defaults = defaults.Copy()
			for name := range taskArgs.All() {
				defaults.Delete(name)
			}
			layers[index] = defaults
		}
	}
	return layers
}

// moduleDefaults returns the layers of arguments that lie below the task's own, unevaluated.
func (a *attempt) moduleDefaults(module *spec.Module) (found []any) {
	if a.task == a.Gather {
		configured := &value.Dict{}
		for name, v := range value.DictOf("gather_subset", a.config.GatherSubset, "gather_timeout", a.config.GatherTimeout, "fact_path", a.config.FactPath).All() {
			if value.Truth(v) {
				configured.Set(name, v)
			}
		}
		found = []any{configured}
	}
	if a.task.Keywords[playbook.ModuleDefaults] == nil {
		return found
	}
	if a.task.Program != nil {
		return a.task.DefaultsFor(a.task.Program.Name)
	}
	// package and service stand for the host's own manager, and take its defaults below their own.
	if fact, generic := map[string]string{"package": "pkg_mgr", "service": "service_mgr"}[module.ShortName()]; generic {
		facts, _, _ := a.targetScope().Var("ansible_facts")
		known, _ := facts.(*value.Dict)
		found = a.task.DefaultsFor(value.Field[string](known, fact))
	}
	return append(found, a.task.DefaultsFor(module.Name)...)
}

// environment evaluates the task's `environment`, from the play's inwards.
func (a *attempt) environment() ([]string, error) {
	var entries []string
	for _, written := range a.task.Keywords[playbook.Environment].All() {
		resolved, err := a.resolveEnvironment(written)
		if err != nil {
			return nil, fmt.Errorf("The field 'environment' has an invalid value: %w", err)
		}
		for _, item := range value.Items(resolved) {
			variables, isDict := item.(*value.Dict)
			if !isDict && item != vars.Omit {
				a.scope.Warn("could not parse environment value, skipping: " + value.Str(written))
			}
			for name, v := range variables.Named() {
				if v != vars.Omit {
					entries = append(entries, name+"="+value.Str(v))
				}
			}
		}
	}
	return entries, nil
}

// resolveEnvironment leaves out what is built on ansible_env, while that is only about to be gathered.
func (a *attempt) resolveEnvironment(written any) (any, error) {
	resolved, err := a.scope.Resolve(written)
	if !vars.IsUndefined(err) || a.shown.Module != "setup" {
		return resolved, err
	}
	if variables, isDict := written.(*value.Dict); isDict {
		each := &value.Dict{}
		for name, v := range variables.Named() {
			if v, err = a.resolveEnvironment(v); err != nil {
				return nil, err
			}
			each.Set(name, v)
		}
		return each, nil
	}
	if strings.Contains(err.Error(), "ansible_env") || strings.Contains(err.Error(), "'env'") {
		return vars.Omit, nil
	}
	return nil, err
}

// placeAsyncJobs tells the agent where the state of jobs is kept. The task's own environment may say otherwise.
func (a *attempt) placeAsyncJobs() error {
	r := &connectionReader{host: a.targetScope()}
	dir := r.variable(a.config.AsyncDir, "ansible_async_dir")
	a.call.Base.Env = append([]string{"ANSIBLE_ASYNC_DIR=" + dir}, a.call.Base.Env...)
	return r.err
}
