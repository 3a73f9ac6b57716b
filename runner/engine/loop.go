package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"nozzle/runner/action"
	"nozzle/runner/compat"
	"nozzle/runner/event"
	"nozzle/runner/lookup"
	"nozzle/runner/playbook"
	"nozzle/runner/source"
	"nozzle/runner/value"
	"nozzle/runner/vars"
)

// loopItems evaluates what the task loops over, and reports whether that may hold a host's text.
func (j *job) loopItems(scope *vars.Scope) (items []any, foreign bool, err error) {
	loop := j.task.Loop
	if loop.Lookup != "" && j.config.Behaviour.Has(compat.NativeTemplates) {
		items, err = scope.EvaluateLookupLoop(loop.Lookup, loop.Items, j.getLookupOptions())
		return items, scope.Foreign() && loop.Lookup != "first_found", source.Locate(loop.At, err)
	}
	if loop.Lookup == "first_found" { // it skips candidates that are undefined, so it evaluates them itself
		items, err = scope.Lookup(loop.Lookup, value.Items(loop.Items), j.getLookupOptions())
		return items, false, source.Locate(loop.At, err)
	}
	terms, foreign, err := scope.Trace(loop.Items)
	if err != nil {
		return nil, false, err
	}
	list, isList := terms.(*value.List)
	switch {
	case loop.Lookup != "" && isList:
		items, err = scope.Lookup(loop.Lookup, list.Items, nil)
	case loop.Lookup == "list" && value.TypeName(terms) == "dict":
		err = errors.New("with_list expects a list")
	case loop.Lookup != "":
		items, err = scope.Lookup(loop.Lookup, []any{terms}, nil)
	case isList:
		items = list.Items
	default:
		err = source.Errorf(loop.At, "loop needs a list, not a %s", value.TypeName(terms)).
			Hintf("for a lookup use query() or wantlist=True, and for a mapping dict2items")
	}
	return items, foreign || scope.Foreign(), source.Locate(loop.At, err)
}

func (j *job) getLookupOptions() *value.Dict {
	if j.task.Loop.Lookup != "first_found" {
		return nil
	}
	return lookup.LoopOptions(j.shown.Module)
}

// loopControl is a task's loop_control, evaluated.
type loopControl struct {
	variable, indexVariable string
	pause                   float64
	extended, allItems      bool
}

func controlSetting[T bool | float64 | string](scope *vars.Scope, control *value.Dict, name string, fallback T, fault *error) T {
	v, err := setting(scope, name, &playbook.Setting{Value: control.Value(name), At: control.PositionOf(name)}, fallback)
	if *fault == nil {
		*fault = err
	}
	return v
}

func readLoopControl(scope *vars.Scope, written *value.Dict) (control loopControl, err error) {
	control.variable = controlSetting(scope, written, "loop_var", "item", &err)
	control.indexVariable = controlSetting(scope, written, "index_var", "", &err)
	control.pause = controlSetting(scope, written, "pause", 0.0, &err)
	control.extended = controlSetting(scope, written, "extended", false, &err)
	control.allItems = controlSetting(scope, written, "extended_allitems", true, &err)
	return control, err
}

// variables are what the loop sets for its i-th item.
func (c loopControl) variables(items *value.List, i int) *value.Dict {
	set := value.NewDict(2)
	set.Set(c.variable, items.Items[i])
	set.Set("ansible_loop_var", c.variable)
	if c.indexVariable != "" {
		set.Set(c.indexVariable, i)
		set.Set("ansible_index_var", c.indexVariable)
	}
	if !c.extended {
		return set
	}
	n := len(items.Items)
	about := value.DictOf("index", i+1, "index0", i, "first", i == 0, "last", i == n-1, "length", n, "revindex", n-i, "revindex0", n-i-1)
	if c.allItems {
		about.Set("allitems", items)
	}
	if i > 0 {
		about.Set("previtem", items.Items[i-1])
	}
	if i < n-1 {
		about.Set("nextitem", items.Items[i+1])
	}
	set.Set("ansible_loop", about)
	return set
}

// mayQueueItems reports whether the task has a loop whose calls may be queued.
func (j *job) mayQueueItems() bool {
	return j.task.Loop != nil && j.task.Kind == playbook.ModuleTask && (j.task.Module == nil || action.For(j.task.Module).Prepare != nil)
}

// runLoop starts each item in turn. Their calls queue up and travel together, until one needs an earlier one's result.
func (j *job) runLoop(ctx context.Context, scope *vars.Scope, items []any, foreign bool) {
	control, err := readLoopControl(scope, j.task.Loop.Control)
	all := vars.WithoutTuples(value.NewList(items...)).(*value.List)
	j.items = make([]*attempt, 0, len(items))
	var setter *attempt
	for i := 0; i < len(items) && ctx.Err() == nil && j.abortedBy == nil; i++ {
		if i > 0 && control.pause > 0 {
			j.sendQueued(ctx)
			j.sleep(ctx, control.pause)
		}
		item := vars.Layer{Vars: control.variables(all, i), Evaluated: true, Foreign: foreign}
		a := j.newAttempt(scope.Push(j.learnt).Push(item))
		a.item, a.label = item, all.Items[i]
		j.items = append(j.items, a)
		if err != nil {
			a.finish(nil, err)
		} else {
			a.start(ctx, nil)
		}
		if j.task.Loop.BreakWhen != nil {
			if j.sendQueued(ctx); a.breaksLoop {
				break
			}
		}
		if i > 0 && a.call.Effects.Variables != nil { // the first item stays whole, for the debugger and a rescue
			if setter != nil {
				setter.giveWayTo(a)
			}
			setter = a
		}
	}
	j.sendQueued(ctx)
}

// evaluateBreakWhen sets a.breaksLoop. An error in a condition fails the item and ends the loop.
func (a *attempt) evaluateBreakWhen() {
	conditions := a.task.Loop.BreakWhen.All()
	if len(conditions) == 0 {
		return
	}
	_, someFalse, err := a.afterwards(a.result).FirstFalse(conditions)
	a.breaksLoop = !someFalse || err != nil
	var reported any = a.breaksLoop
	if err != nil {
		reported = err.Error()
		markFailed(a.result, source.Locate(a.task.Loop.BreakWhen.At, err))
	}
	if a.config.Behaviour.Has(compat.UniformResultKeys) {
		a.result.Set("break_when_result", reported)
	}
}

// giveWayTo lets go of the variables that an item has set, if a later one has set them all again and nobody will read
// its result. A loop that builds up a list would otherwise keep every stage of it.
func (a *attempt) giveWayTo(later *attempt) {
	own, newer := &a.call.Effects, &later.call.Effects
	if a.resultIsRead() || a.delegateFacts || later.delegateFacts || own.Cacheable != newer.Cacheable ||
		!slices.Equal(own.Variables.Names(), newer.Variables.Names()) {
		return
	}
	a.result = a.result.Copy()
	a.result.Delete("ansible_facts")
	a.scope, a.call = nil, action.Task{}
}

// resultIsRead reports whether more is wanted of a successful result than its status.
func (j *job) resultIsRead() bool {
	return j.getRegisterName() != "" || j.task.Projections != nil || j.task.Loop != nil && j.task.Loop.BreakWhen != nil ||
		j.config.Verbosity > 0 || j.config.StdoutCallback != "default"
}

// readLabel evaluates loop_control's label, which sees the item's own result.
func (a *attempt) readLabel() {
	if written := a.task.Loop.Control.Value("label"); written != nil {
		var err error
		if a.label, err = a.afterwards(a.result).Resolve(written); err != nil {
			a.label = nil
			markFailed(a.result, fmt.Errorf("Failed to template loop_control.label: %w", err))
		}
	}
}

// endItem reports an item's result.
func (a *attempt) endItem() {
	a.result.Update(a.item.Vars)
	report := a.describe()
	report.Item, report.Status, report.Data = true, statusOf(a.result), a.censor(a.result, []*attempt{a})
	report.Label = a.shownLabel()
	a.emit(report)
}

// summarizeLoop makes the result of a whole loop from those of its items.
func (j *job) summarizeLoop(itemResults []*value.Dict) *value.Dict {
	summary := combineItemResults(itemResults)
	j.addUniformKeys(summary)
	return summary
}

func combineItemResults(itemResults []*value.Dict) *value.Dict {
	if len(itemResults) == 0 {
		return value.DictOf("changed", false, "skipped", true, "skipped_reason", "No items in the list", "results", value.NewList())
	}
	results := &value.List{Items: make([]any, len(itemResults))}
	worst, changed := event.Skipped, false
	for i, result := range itemResults {
		results.Items[i] = result
		worst, changed = max(worst, statusOf(result)), changed || value.Truth(result.Value("changed"))
	}
	summary := value.DictOf("results", results, "skipped", worst == event.Skipped, "changed", changed, "msg", "All items completed")
	switch worst {
	case event.Skipped:
		summary.Set("msg", "All items skipped")
	case event.Failed:
		summary.Update(value.DictOf("failed", true, "msg", "One or more items failed"))
	case event.Unreachable:
		summary.Set("unreachable", true)
	}
	return summary
}

func (j *job) describeLoop(attempts []*attempt) event.Result {
	return event.Result{Task: j.shown, Host: j.member.Name, Looped: len(attempts) > 0, Silent: j.task.Kind != playbook.ModuleTask}
}

func (j *job) sleep(ctx context.Context, seconds float64) {
	j.willWait()
	select {
	case <-time.After(time.Duration(seconds * float64(time.Second))):
	case <-ctx.Done():
	}
}
