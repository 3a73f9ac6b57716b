package engine

import (
	"context"
	"errors"
	"time"

	"nozzle/runner/action"
	"nozzle/runner/compat"
	"nozzle/runner/event"
	"nozzle/runner/playbook"
	"nozzle/runner/remote/module"
	"nozzle/runner/source"
	"nozzle/runner/transport"
	"nozzle/runner/value"
	"nozzle/runner/vars"
)

// attempt is one item of a job, or the whole of a job that has no loop, with its retries.
type attempt struct {
	*job
	scope *vars.Scope
	// item holds the loop's variables, if there is a loop.
	item  vars.Layer
	label any

	noLog, ignoreErrors, ignoreUnreachable bool
	retry                                  retryPolicy
	delegation
	conn *transport.Conn

	action *action.Action
	call   action.Task
	remote action.Remote

	result *value.Dict
	// provisionalResult is the result as the task's own conditions saw it.
	provisionalResult *value.Dict
	breaksLoop        bool
	// facts are those that a host reported, and notifies the handlers that the result calls for.
	facts    *value.Dict
	notifies []string
}

func (j *job) newAttempt(scope *vars.Scope) *attempt { return &attempt{job: j, scope: scope} }

// start carries the attempt out, or queues its calls. loopFault is why the task's loop could not be evaluated, which
// does not matter if the task is skipped anyway.
func (a *attempt) start(ctx context.Context, loopFault error) {
	condition, skipped, err := a.scope.FirstFalse(a.when)
	if err != nil {
		err = source.Locate(a.task.Keywords[playbook.When].Find(condition), err)
	}
	if loopFault != nil && (err != nil || !skipped || !vars.IsUndefined(loopFault)) {
		err = loopFault
	}
	if err == nil && skipped {
		err = a.checkSkippedDelegation()
	}
	if err == nil && skipped {
		reason := "Conditional result was False"
		if a.task.Kind == playbook.MetaTask {
			reason = a.describeMeta(true)
		}
		result := value.DictOf("changed", false, "skipped", true, "skip_reason", reason, "false_condition", vars.AsWritten(condition))
		a.addUniformKeys(result)
		a.finish(result, nil)
		return
	}
	if err == nil {
		err = a.prepare()
	}
	switch {
	case err != nil:
		a.abortLoop()
		a.finish(nil, err)
	case a.task.Kind != playbook.ModuleTask:
		a.finish(value.DictOf("changed", false), nil)
	case a.canQueue():
		a.queue(ctx)
	default:
		a.sendQueued(ctx)
		a.runWithRetries(ctx)
	}
}

// finish ends an attempt that needs nothing of the host, in its turn.
func (a *attempt) finish(result *value.Dict, err error) {
	if len(a.queued) == 0 {
		a.end(result, err)
		return
	}
	a.remote = action.Remote{Finish: func([]*value.Dict) (*value.Dict, error) { return result, err }}
	a.conn, a.action = a.queued[0].conn, nil
	a.queued = append(a.queued, a)
}

// end records the attempt's result. An error fails it, beside whatever result there is.
func (a *attempt) end(result *value.Dict, err error) {
	if err != nil {
		result = result.Copy()
		markFailed(result, err)
	}
	if a.result = result; a.item.Vars != nil {
		a.evaluateBreakWhen()
		a.readLabel()
	}
	a.addExceptionKeys(result)
	// These keywords are read last and leniently, since they apply even when nothing else could be evaluated.
	status := statusOf(result)
	if err := a.readNoLog(); err != nil && status != event.Skipped {
		a.warn(a.task.Keywords[playbook.NoLog].At.String() + ": no_log cannot be evaluated to a boolean, so the result is hidden")
	}
	if status >= event.Failed || a.item.Vars != nil && a.config.Behaviour.Has(compat.AnyItemIgnoresErrors) {
		keywords := reader{scope: a.scope, keywords: &a.task.Keywords}
		a.ignoreErrors = keywords.bool(playbook.IgnoreErrors, false)
		a.ignoreUnreachable = keywords.bool(playbook.IgnoreUnreachable, false)
	}
	if !a.noLog {
		for _, warning := range value.Strings(result.Value("warnings")) {
			a.warn(a.mask(warning))
		}
	}
	if a.item.Vars != nil {
		a.endItem()
	}
	a.latest = a.result
}

// runOnce carries the action out one time.
func (a *attempt) runOnce(ctx context.Context) (*value.Dict, error) {
	a.call.Effects = action.Effects{}
	if a.action.Prepare != nil {
		return a.prepareAndSend(ctx)
	}
	if !a.action.Instant {
		a.willWait()
		if err := a.takeSlot(ctx, !a.call.Module.ReadOnly); err != nil {
			return nil, err
		}
	}
	if timeout := a.call.Base.Timeout; timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, &module.TimeoutError{
			Module: a.shown.Module, Seconds: int(timeout / time.Second), Behaviour: a.config.Behaviour,
		})
		defer cancel()
	}
	result, err := a.action.Run(ctx, &a.call)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if timeout, timedOut := errors.AsType[*module.TimeoutError](err); timedOut {
		result = result.Copy()
		timeout.AnnotateResult(result)
	}
	return result, err
}

// failure is the result that stands for an error.
func failure(err error) *value.Dict {
	if _, unreachable := errors.AsType[*transport.UnreachableError](err); unreachable {
		return value.DictOf("changed", false, "unreachable", true, "msg", err.Error())
	}
	// Playbooks match on msg, so the place and the hint, which Ansible does not give, have keys of their own.
	cause, at, hint := source.Split(err)
	result := value.DictOf("failed", true, "msg", cause)
	if at.File != "" {
		result.Set("at", at.String())
	}
	if hint != "" {
		result.Set("hint", hint)
	}
	return result
}

// markFailed fails a result, whatever its failed_when has said.
func markFailed(result *value.Dict, err error) {
	result.Delete("failed_when_result")
	result.Update(failure(err))
}

func merged(base, top *value.Dict) *value.Dict {
	both := base.Copy()
	both.Update(top)
	return both
}

func (a *attempt) describe() event.Result {
	described := event.Result{
		Task: a.shown, Host: a.member.Name, Shown: a.call.Effects.Shown && !a.noLog, Diff: a.call.Diff && !a.noLog,
		Silent: a.task.Kind != playbook.ModuleTask,
	}
	if a.delegate != nil && a.delegate.Name != a.member.Name {
		described.Delegate, described.DelegateAddress = a.delegate.Name, a.delegateAddress()
	}
	return described
}
