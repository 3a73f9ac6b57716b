package engine

import (
	"context"
	"slices"

	"nozzle/runner/action"
	"nozzle/runner/event"
	"nozzle/runner/playbook"
	"nozzle/runner/source"
	"nozzle/runner/value"
	"nozzle/runner/vars"
)

// taskRun is one task on the hosts that reach it together.
type taskRun struct {
	*batch
	task   *playbook.Task
	shown  *event.Task
	layers *taskLayers
	when   []any
	// taskName is the `name` keyword as evaluated for the banner, without the role's name.
	taskName string
	// reached are the hosts that came to the task. With once, only the first runs it.
	reached     []*member
	once, fatal bool
	throttle    int
	// fault is an error in the keywords above, with which the task fails on every host.
	fault error
}

func (b *batch) newTaskRun(task *playbook.Task, members []*member) *taskRun {
	r := &taskRun{batch: b, task: task, reached: members, when: task.Keywords[playbook.When].All()}
	r.layers = layersFor(&task.Surround, b.exposedRoles(), b.prompted, &magic{&task.Surround, b})
	r.layers.Fallback = r.connectionDefault
	// What must be the same for all hosts is taken from the first, as under Ansible.
	scope, _ := r.scopeOf(members[0])
	keywords := reader{scope: scope, keywords: &task.Keywords}
	r.once = keywords.bool(playbook.RunOnce, false) || task.Module != nil && action.For(task.Module).Once
	r.fatal = keywords.bool(playbook.AnyErrorsFatal, b.config.AnyErrorsFatal) || r.once
	r.throttle, r.fault = keywords.int(playbook.Throttle, 0), keywords.err
	if !b.linear() && r.fatal {
		b.warn("run_once and any_errors_fatal have no effect under the " + b.strategy + " strategy")
		r.once, r.fatal = false, false
	}
	if task.Kind == playbook.MetaTask {
		r.once = !slices.Contains(perHostMetaActions, displayName(scope, task.MetaAction()))
	}

	lenient := reader{scope: scope, keywords: &task.Keywords}
	r.taskName = displayName(scope, task.Name)
	r.shown = &event.Task{
		ID: task, Name: task.Title(r.taskName), Module: value.Str(task.Action), At: task.At, Hosts: len(members),
		Handler: task.Handler, Check: lenient.bool(playbook.CheckMode, b.Check), Interleaved: !b.linear(),
	}
	if task.Module != nil {
		r.shown.Module = task.Module.ShortName()
	}
	if b.config.DisplayArgsToStdout && !lenient.bool(playbook.NoLog, b.config.NoLog) && lenient.err == nil {
		r.shown.Args = task.Args
	}
	if r.once {
		r.shown.Hosts = 1
	}
	return r
}

// displayName evaluates a name for showing. One that cannot be evaluated, as when it uses the loop's item, is shown as written.
func displayName(scope *vars.Scope, written any) string {
	name, err := scope.Resolve(written)
	if err != nil {
		name = written
	}
	if name == nil {
		return ""
	}
	return value.Str(name)
}

func (r *taskRun) scopeOf(m *member) (*vars.Scope, error) {
	return r.layers.withFiles(func(layers *vars.Layers) *vars.Scope { return r.Store.Scope(m.Host, layers) })
}

// run runs the task and applies its outcomes.
func (r *taskRun) run(ctx context.Context) []*outcome {
	r.Events.Emit(r.shown)
	members, width := r.reached[:r.shown.Hosts], maxWidth
	if r.config.Forks != nil {
		width = *r.config.Forks
	}
	if r.throttle > 0 {
		width = min(width, r.throttle)
	}
	// Hosts that run together all see the variables as they were before the task. One at a time, each sees the last's.
	together := len(members)
	if width == 1 {
		together = 1
	}
	var outcomes []*outcome
	for group := range slices.Chunk(members, together) {
		ended := r.runCrew(ctx, group, width)
		r.settle(ended)
		outcomes = append(outcomes, ended...)
	}
	r.checkSurvivors(outcomes)
	return outcomes
}

// setting evaluates a keyword. Where it is `omit`, the one further out counts.
func setting[T bool | int | float64 | string](scope *vars.Scope, name string, s *playbook.Setting, fallback T) (T, error) {
	for ; s != nil; s = s.Outer {
		v, err := scope.Resolve(s.Value)
		if err != nil {
			return fallback, source.Errorf(source.Position{}, "The field '%s' has an invalid value: %w", name, err)
		}
		if v != vars.Omit && v != nil {
			converted, err := playbook.ConvertSetting[T](name, v)
			return converted, source.Locate(s.At, err)
		}
	}
	return fallback, nil
}

// reader evaluates a task's keywords, and keeps the first error.
type reader struct {
	scope    *vars.Scope
	keywords *playbook.Keywords
	err      error
}

func readKeyword[T bool | int | float64 | string](r *reader, keyword playbook.Keyword, fallback T) T {
	v, err := setting(r.scope, keyword.String(), r.keywords[keyword], fallback)
	if r.err == nil {
		r.err = err
	}
	return v
}

func (r *reader) bool(k playbook.Keyword, fallback bool) bool     { return readKeyword(r, k, fallback) }
func (r *reader) int(k playbook.Keyword, fallback int) int        { return readKeyword(r, k, fallback) }
func (r *reader) text(k playbook.Keyword, fallback string) string { return readKeyword(r, k, fallback) }
