package engine

import (
	"context"
	"strings"

	"nozzle/runner/compat"
	"nozzle/runner/event"
	"nozzle/runner/playbook"
	"nozzle/runner/source"
	"nozzle/runner/value"
	"nozzle/runner/vars"
)

// retryPolicy is a task's `until`, `retries` and `delay`.
type retryPolicy struct {
	tries int
	delay float64
	until []any
}

func readRetryPolicy(keywords *reader) retryPolicy {
	policy := retryPolicy{until: innermost(keywords.keywords[playbook.Until])}
	retries := 0
	if policy.until != nil {
		retries = 3
	}
	if policy.tries = 1 + max(0, keywords.int(playbook.Retries, retries)); policy.tries > 1 {
		if policy.delay = readKeyword(keywords, playbook.Delay, 5.0); policy.delay < 0 {
			policy.delay = 1
		}
	}
	return policy
}

// innermost lists the items of a keyword that does not accumulate.
func innermost(setting *playbook.Setting) []any {
	if setting == nil {
		return nil
	}
	return value.Items(setting.Value)
}

func (a *attempt) runWithRetries(ctx context.Context) {
	for try := 1; ; try++ {
		reply, err := a.runOnce(ctx)
		if err == nil && a.retry.tries > 1 {
			reply = merged(reply, value.DictOf("attempts", try))
		}
		result := a.judge(reply, err)
		status := statusOf(result)
		if a.retry.tries == 1 || status == event.Unreachable || ctx.Err() != nil {
			a.end(result, nil)
			return
		}
		again := status == event.Failed
		if err = nil; a.retry.until != nil {
			_, again, err = a.afterwards(result).FirstFalse(a.retry.until)
			err = source.Locate(a.task.Keywords[playbook.Until].At, err)
		}
		if err != nil {
			a.abortLoop()
		}
		if again && err == nil && try == a.retry.tries {
			result.Update(value.DictOf("attempts", try-1, "failed", true))
		}
		if !again || err != nil || try == a.retry.tries {
			a.end(result, err)
			return
		}
		a.emitRetry(result, try)
		a.sleep(ctx, a.retry.delay)
	}
}

// judge completes what an action returned, and applies changed_when and failed_when.
func (a *attempt) judge(reply *value.Dict, err error) *value.Dict {
	result := reply.Copy()
	if err != nil {
		if result.Update(failure(err)); result.Has("unreachable") {
			return result
		}
	}
	result = a.redactReply(result)
	result.Delete("failed_when_result")
	result.Delete("unreachable") // only the transport can say so
	if !result.Has("failed") {
		rc, exited := result.Get("rc")
		result.Set("failed", exited && value.Str(rc) != "0")
	}
	if !result.Has("changed") {
		result.Set("changed", false)
	}
	if a.resultIsRead() || a.hasResultConditions() || statusOf(result) == event.Failed {
		addLines(result, "stdout")
		addLines(result, "stderr")
	}
	if a.config.Verbosity > 2 && a.action.Prepare != nil && !result.Has("invocation") {
		result.Set("invocation", value.DictOf("module_args", masked(withoutContent(a.call.Args), a.secrets())))
	}
	a.learn(result)
	// Before UniformResultKeys, an action that only returns `failed` gets `exception` after failed_when has been applied.
	if err != nil || a.action.Prepare != nil || a.config.Behaviour.Has(compat.UniformResultKeys) {
		a.addExceptionKeys(result)
	}
	// A call that never ran, as after a wrong sudo password, has no result that failed_when could excuse.
	if !value.Truth(result.Value("skipped")) && (err == nil || a.action.Run != nil) {
		if a.applyCondition(result, playbook.ChangedWhen, "changed") == nil {
			_ = a.applyCondition(result, playbook.FailedWhen, "failed") // the result has the error
		}
	}
	if statusOf(result) == event.Changed {
		a.readNotifications(result)
	}
	return result
}

// applyCondition sets result[key] to whether the keyword's conditions hold. An error in one fails the result.
func (a *attempt) applyCondition(result *value.Dict, keyword playbook.Keyword, key string) error {
	conditions := innermost(a.task.Keywords[keyword])
	if len(conditions) == 0 {
		return nil
	}
	isUniform := a.config.Behaviour.Has(compat.UniformResultKeys)
	_, someFalse, err := a.afterwards(result).FirstFalse(conditions)
	if err != nil && isUniform || err == nil && someFalse && keyword == playbook.FailedWhen {
		a.suppressException(result, keyword.String())
	}
	if err != nil {
		result.Update(value.DictOf("failed", true, keyword.String()+"_result", err.Error(), "at", a.task.Keywords[keyword].At.String()))
		return err
	}
	result.Set(key, !someFalse)
	if keyword == playbook.FailedWhen || isUniform {
		result.Set(keyword.String()+"_result", !someFalse)
	}
	return nil
}

// afterwards is the scope in which a result is judged: it has the result under its `register` name, and what it set.
func (a *attempt) afterwards(result *value.Dict) *vars.Scope {
	a.latest = result.Copy() // evaluations are remembered by the identity of what they read, and result is still changing
	a.provisionalResult = a.latest
	return a.scope.Push(a.learnt)
}

// hasResultConditions reports whether the task evaluates a condition once it has a result.
func (a *attempt) hasResultConditions() bool {
	return a.retry.until != nil || a.task.Keywords[playbook.ChangedWhen] != nil || a.task.Keywords[playbook.FailedWhen] != nil
}

// learn notes the variables that a result sets, for its own conditions and the loop's later items.
func (a *attempt) learn(result *value.Dict) {
	effects := &a.call.Effects
	for _, membership := range effects.Groups {
		a.joinedGroups = append(append(a.joinedGroups, membership.Group), membership.Parents...)
	}
	learnt := effects.Variables
	if learnt == nil {
		learnt = effects.Included
	}
	if learnt == nil && !effects.Shown { // what debug shows under that name is no fact
		a.facts = value.Field[*value.Dict](result, "ansible_facts")
	}
	if a.task.Loop == nil && a.task.Projections == nil && !a.hasResultConditions() {
		return
	}
	if a.facts != nil {
		learnt = a.scope.WithFacts(a.facts)
	}
	if learnt != nil && !a.delegateFacts {
		if a.learnt.Vars == nil {
			a.learnt.Vars = &value.Dict{}
		}
		a.learnt.Vars.Update(learnt)
		a.learnt.Evaluated, a.learnt.Foreign = effects.Included == nil, a.learnt.Foreign || a.call.Foreign || a.facts != nil
	}
}

func (a *attempt) readNotifications(result *value.Dict) {
	if written := a.task.Keywords[playbook.Notify]; written != nil {
		names, err := a.scope.Resolve(written.Value)
		if err != nil {
			markFailed(result, err)
		}
		a.notifies = nil
		for _, name := range value.Items(names) {
			if name != vars.Omit {
				a.notifies = append(a.notifies, value.Strings(name)...)
			}
		}
	}
}

func addLines(result *value.Dict, key string) {
	text, ok := result.Value(key).(string)
	if !ok || result.Has(key+"_lines") {
		return
	}
	lines := &value.List{Items: make([]any, 0, strings.Count(text, "\n")+1)}
	for text != "" {
		end := strings.IndexAny(text, "\r\n")
		if end < 0 {
			lines.Items = append(lines.Items, text)
			break
		}
		lines.Items = append(lines.Items, text[:end])
		if strings.HasPrefix(text[end:], "\r\n") {
			end++
		}
		text = text[end+1:]
	}
	result.Set(key+"_lines", lines)
}

func statusOf(result *value.Dict) event.Status {
	switch {
	case value.Truth(result.Value("unreachable")):
		return event.Unreachable
	// A task that has run out of retries says "failed", and goes on all the same if its failed_when is false.
	case value.Truth(result.Value("failed")) && result.Value("failed_when_result") != false:
		return event.Failed
	case value.Truth(result.Value("skipped")):
		return event.Skipped
	case value.Truth(result.Value("changed")):
		return event.Changed
	}
	return event.OK
}
