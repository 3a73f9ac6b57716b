package engine

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"
	"slices"

	"nozzle/runner/compat"
	"nozzle/runner/event"
	"nozzle/runner/playbook"
	"nozzle/runner/value"
	"nozzle/runner/vars"
)

// job is one task on one host.
type job struct {
	*taskRun
	crew   *crew
	index  int
	member *member

	// latest is the result of the last item that has ended, which the task's `register` variable stands for.
	latest *value.Dict
	// items are the loop's attempts so far, or nil without a loop. loopResult is their summary, once the loop has ended.
	items      []*attempt
	loopResult *value.Dict
	// learnt holds the variables that items have set so far, for the items after them.
	learnt vars.Layer
	// joinedGroups are the groups that items have added the host to so far.
	joinedGroups []string
	// queued are the items whose calls have not been sent yet, and warming their connection's login.
	queued    []*attempt
	warming   <-chan error
	slotsHeld []chan struct{}
	waited    bool
	outcome   *outcome
	// abortedBy is the item whose evaluation error ended the loop, or nil.
	abortedBy *attempt
	// edits are what the user has changed in the debugger, or nil.
	edits *edits

	// The crew's lock guards these two.
	yielded bool
	held    []event.Event
}

// outcome is what a job leaves for settle to apply.
type outcome struct {
	member *member
	// attempts are the loop's items, or the one run of a task that has no loop.
	attempts []*attempt
	result   *value.Dict
	status   event.Status
	ignored  bool
	// registered holds the variables that `register` sets, or is nil.
	registered *value.Dict
}

func (j *job) run(ctx context.Context) {
	defer func() {
		for _, queue := range j.slotsHeld {
			<-queue
		}
		if fault := recover(); fault != nil {
			j.stop(fmt.Errorf("%s: a fault in Nozzle stopped this task on %s: %v\n%s", j.task.At, j.member.Name, fault, debug.Stack()))
		}
	}()
	j.member.latest = event.Stop{Host: j.member.Name, Task: j.shown}
	if j.config.ShowPerHostStart && j.task.Kind != playbook.MetaTask {
		j.emit(event.HostStart{Task: j.shown, Host: j.member.Name})
	}
	for j.perform(ctx); j.outcome != nil && j.debug(ctx); j.perform(ctx) {
		j.outcome, j.latest, j.learnt, j.joinedGroups = nil, nil, vars.Layer{}, nil
		j.items, j.loopResult, j.abortedBy = nil, nil, nil
	}
}

// perform runs the task and reports its result. It leaves no outcome if it is interrupted.
func (j *job) perform(ctx context.Context) {
	scope, err := j.scopeOf(j.member)
	if j.edits != nil {
		scope = scope.Push(vars.Layer{Vars: j.edits.vars, Evaluated: true, Foreign: true})
	}
	barrier := &vars.Barrier{
		Name:   j.getRegisterName(),
		Task:   taskVariable{j},
		Latest: func() *value.Dict { return j.latest },
		CatchUp: func() {
			j.sendQueued(ctx)
			j.crew.widen() // a lookup can be slow
		},
	}
	if j.task.Projections != nil {
		barrier.FindProjection = j.findProjection
	}
	mayBeNoLog := j.config.NoLog || j.task.Keywords[playbook.NoLog] != nil
	if mayBeNoLog {
		barrier.Warn = j.warnUnlessNoLog
	}
	if mayBeNoLog || j.mayQueueItems() {
		barrier.ExtendToHostvars()
	}
	scope.SetBarrier(barrier)
	if err == nil {
		err = cmp.Or(j.fault, j.Store.Inventory.Locked(j.member.Host))
	}
	var items []any
	var foreign bool
	var loopFault error
	if err == nil && j.task.Loop != nil {
		items, foreign, loopFault = j.loopItems(scope)
	}

	o := &outcome{member: j.member}
	var summary event.Result
	if j.task.Loop != nil && err == nil && loopFault == nil {
		j.runLoop(ctx, scope, items, foreign)
		j.loopResult = j.summarizeLoop(j.listItemResults())
		o.attempts, o.result, summary = j.items, j.loopResult, j.describeLoop(j.items)
		if a := j.abortedBy; a != nil {
			o.attempts, o.result, summary = []*attempt{a}, a.result, a.describe()
		}
	} else {
		a := j.newAttempt(scope)
		if err != nil {
			a.end(nil, err)
		} else {
			a.start(ctx, loopFault)
			j.sendQueued(ctx)
		}
		o.attempts, o.result, summary = []*attempt{a}, a.result, a.describe()
	}
	if o.status = statusOf(o.result); ctx.Err() != nil && (o.status >= event.Failed || j.task.Loop != nil) {
		return
	}
	o.ignored = j.isFailureIgnored(o)
	j.registerResult(scope, o)
	summary.Status, summary.Ignored, summary.Data = o.status, o.ignored, j.censor(o.result, o.attempts)
	j.emit(summary)
	j.member.latest.Finished, j.outcome = true, o
}

// abortLoop is called before an attempt ends with an error in a template or condition. Before ansible-core 2.19, the
// later items do not run, and that error is the result of the whole task: the attempt no longer reports as an item.
func (a *attempt) abortLoop() {
	if a.item.Vars != nil && !a.config.Behaviour.Has(compat.LoopContinuesAfterError) {
		a.abortedBy, a.item = a, vars.Layer{}
	}
}

// isFailureIgnored reports whether the task failed or was unreachable, and ignore_errors or ignore_unreachable covers that.
func (j *job) isFailureIgnored(o *outcome) bool {
	if o.status < event.Failed {
		return false
	}
	var anyIgnoresErrors, anyIgnoresUnreachable bool
	if j.config.Behaviour.Has(compat.AnyItemIgnoresErrors) {
		for _, a := range o.attempts {
			anyIgnoresErrors, anyIgnoresUnreachable = anyIgnoresErrors || a.ignoreErrors, anyIgnoresUnreachable || a.ignoreUnreachable
		}
	}
	return !slices.ContainsFunc(o.attempts, func(a *attempt) bool {
		status := statusOf(a.result)
		return status == event.Failed && !a.ignoreErrors && !anyIgnoresErrors ||
			status == event.Unreachable && !a.ignoreUnreachable && !anyIgnoresUnreachable
	})
}
