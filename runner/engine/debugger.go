package engine

import (
	"context"
	"errors"
	"io"
	"strings"

	"nozzle/runner/action"
	"nozzle/runner/event"
	"nozzle/runner/playbook"
	"nozzle/runner/value"
	"nozzle/runner/vars"
)

// ErrQuit ends a run from the debugger.
var ErrQuit = errors.New("User interrupted execution")

const debuggerHelp = `p EXPRESSION                 print; knows task, task_vars, host, result and the task's variables
task.args['NAME'] = VALUE    change an argument; del task.args['NAME'] drops it
task_vars['NAME'] = VALUE    change a variable, for this task
r(edo), c(ontinue), q(uit)   expressions and values are Jinja`

// edits are arguments and variables that were changed in the debugger. A dropped argument is vars.Omit.
type edits struct{ args, vars *value.Dict }

func (j *job) wantsDebugger() bool {
	status := j.outcome.status
	if setting := j.task.Keywords[playbook.Debugger]; setting != nil {
		switch displayName(j.firstAttempt().scope, setting.Value) {
		case "always":
			return true
		case "on_failed":
			return status == event.Failed && !j.outcome.ignored
		case "on_unreachable":
			return status == event.Unreachable
		case "on_skipped":
			return status == event.Skipped
		}
		return false
	}
	return j.debugs && status >= event.Failed && !j.outcome.ignored
}

// firstAttempt is one that stands for the job, even if its loop was empty.
func (j *job) firstAttempt() *attempt {
	if len(j.outcome.attempts) > 0 {
		return j.outcome.attempts[0]
	}
	scope, _ := j.scopeOf(j.member)
	return j.newAttempt(scope)
}

// debug talks with the user about the job's outcome, if the task asks for that, and reports whether to run it again.
func (j *job) debug(ctx context.Context) bool {
	if j.task.Kind != playbook.ModuleTask || !j.wantsDebugger() {
		return false
	}
	j.willWait()
	j.stepping.Lock()
	defer j.stepping.Unlock()
	if j.edits == nil {
		j.edits = &edits{&value.Dict{}, &value.Dict{}}
	}
	for {
		line, err := j.Ask(ctx, "["+j.member.Name+"] TASK: "+j.shown.Name+" (debug)> ", true)
		switch line = strings.TrimSpace(line); {
		case errors.Is(err, action.ErrNoTerminal):
			j.warn("Not starting the debugger as stdin is not interactive")
			return false
		case errors.Is(err, io.EOF), line == "q", line == "quit":
			j.stop(ErrQuit)
			return false
		case err != nil:
			j.stop(err)
			return false
		case line == "c", line == "continue":
			return false
		case line == "r", line == "redo":
			return true
		}
		answer, err := j.obey(line)
		if err != nil {
			answer = "*** " + err.Error()
		}
		if answer != "" {
			j.Events.Emit(event.Message{Text: answer})
		}
	}
}

// obey carries out a debugger command that prints or assigns.
func (j *job) obey(line string) (string, error) {
	command, rest, _ := strings.Cut(line, " ")
	switch command {
	case "", "u", "update_task": // a redo always evaluates the task anew
		return "", nil
	case "p", "pprint":
		// Other names for these are not needed in a Jinja expression, but are what users of Ansible type.
		v, err := j.debuggerScope().Expression(strings.NewReplacer("result._result", "result", "task_vars", "vars").Replace(rest))
		return value.Repr(v), err
	case "del":
		line = rest + " = omit"
	}
	left, right, assigns := strings.Cut(line, "=")
	owner, key, _ := strings.Cut(strings.TrimSpace(left), "[")
	target := map[string]*value.Dict{"task.args": j.edits.args, "task_vars": j.edits.vars}[owner]
	if !assigns || target == nil {
		return debuggerHelp, nil
	}
	v, err := j.debuggerScope().Expression(right)
	if err == nil {
		target.Set(strings.Trim(key, `'"]`), v)
	}
	return "", err
}

func (j *job) debuggerScope() *vars.Scope {
	a := j.firstAttempt()
	args := a.call.Args
	if args == nil {
		args = vars.AsWritten(j.task.Args).(*value.Dict)
	}
	args = j.censor(vars.DropOmitted(merged(args, j.edits.args)).(*value.Dict), j.outcome.attempts)
	return a.scope.Push(vars.Layer{Evaluated: true, Foreign: true, Vars: merged(j.edits.vars, value.DictOf(
		"host", j.member.Name, "result", j.censor(j.outcome.result, j.outcome.attempts),
		"task", value.DictOf("name", j.shown.Name, "action", j.shown.Module, "args", args),
	))})
}
