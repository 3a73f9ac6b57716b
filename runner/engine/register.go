package engine

import (
	"cmp"
	"fmt"
	"slices"

	"nozzle/runner/event"
	"nozzle/runner/playbook"
	"nozzle/runner/source"
	"nozzle/runner/value"
	"nozzle/runner/vars"
)

// This file implements `register`, in both its forms, and the variable `_task`.

func (j *job) getRegisterName() string {
	if setting := j.task.Keywords[playbook.Register]; setting != nil {
		return value.Str(setting.Value)
	}
	return ""
}

// taskVariable is `_task`.
type taskVariable struct{ job *job }

func (taskVariable) Names() []string { return []string{"result", "loop_result", "polymorphic_result"} }

func (v taskVariable) Fetch(name string) (any, bool, error) {
	j := v.job
	var result *value.Dict
	switch name {
	case "result":
		result = j.latest
	case "polymorphic_result":
		result = cmp.Or(j.loopResult, j.latest)
	case "loop_result":
		if result = j.loopResult; result == nil && j.items != nil {
			result = j.summarizeLoop(j.listItemResults())
		}
	}
	return result, result != nil, nil
}

// listItemResults returns the results of the loop's items so far, with that of the item whose conditions are being evaluated.
func (j *job) listItemResults() []*value.Dict {
	results := make([]*value.Dict, 0, len(j.items))
	for _, a := range j.items {
		if result := cmp.Or(a.result, a.provisionalResult); result != nil {
			results = append(results, result)
		}
	}
	return results
}

// registerResult sets o.registered. An error in a projection fails a task that has not failed already.
func (j *job) registerResult(scope *vars.Scope, o *outcome) {
	if len(o.attempts) > 0 {
		scope = o.attempts[len(o.attempts)-1].scope // projections see the last item
	}
	registered, err := j.evaluateRegistered(scope, o.result)
	o.registered = registered
	if err != nil && o.status < event.Failed {
		keywords := reader{scope: scope, keywords: &j.task.Keywords}
		o.result = o.result.Copy()
		markFailed(o.result, err)
		j.addExceptionKeys(o.result)
		o.status, o.ignored = event.Failed, keywords.bool(playbook.IgnoreErrors, false)
	}
}

// evaluateRegistered returns the variables that the task registers. Those that can be evaluated are returned with an error too.
func (j *job) evaluateRegistered(scope *vars.Scope, result *value.Dict) (registered *value.Dict, firstError error) {
	if name := j.getRegisterName(); name != "" {
		return value.DictOf(name, result), nil
	}
	if j.task.Projections == nil {
		return nil, nil
	}
	j.latest = cmp.Or(j.latest, result) // an empty loop has no item
	registered, scope = value.NewDict(len(j.task.Projections)), scope.Push(j.learnt)
	for _, projection := range j.task.Projections {
		switch v, _, err := scope.Var(projection.Variable); {
		case err != nil:
			err = source.Locate(projection.At, fmt.Errorf("Register projection '%s' failed: %w", projection.Variable, err))
			firstError = cmp.Or(firstError, err)
		case v != vars.Omit:
			registered.Set(projection.Variable, v)
		}
	}
	return registered, firstError
}

// findProjection returns the expression that the mapping form of `register` gives for a variable.
func (j *job) findProjection(name string) (expression string, found bool) {
	index := slices.IndexFunc(j.task.Projections, func(p playbook.Projection) bool { return p.Variable == name })
	if index < 0 {
		return "", false
	}
	return j.task.Projections[index].Expression, true
}
