// Package action is the part of a task that runs on the controller.
//
// Every task goes through one Action. A plain module's only sends the call. Others prepare calls (template renders,
// then sends the text), or do all their work here (set_fact, pause). Each is a self-registering file in a family's
// package below this one.
package action

import (
	"context"

	"nozzle/runner/spec"
	"nozzle/runner/value"
	"nozzle/runner/wire"
)

// Action says how the engine carries out a module. Exactly one of Run and Prepare is set.
type Action struct {
	Traits
	// Run does the whole task. An error fails it with that message, and a result returned beside it is kept; a
	// *transport.UnreachableError marks the host unreachable.
	Run func(context.Context, *Task) (*value.Dict, error)
	// Prepare turns the task into calls without touching the host, so that a loop's calls can travel together.
	Prepare func(context.Context, *Task) (Remote, error)
}

// Traits tell the engine how to schedule and show an action.
type Traits struct {
	// Instant actions never wait for a host or the user. They ignore `forks`, and report in host order.
	Instant bool
	// Once actions run on the first host only, which shares its result, as pause and add_host do.
	Once bool
	// Verbatim names arguments that reach the action as written, templates unevaluated, as assert's `that` does.
	Verbatim []string
}

// Remote is a task's work on its host.
type Remote struct {
	Calls []wire.Call
	// Finish makes the task's result from the calls' results. If it is nil, there is one call, whose result that is.
	// Once calls were prepared it always runs: with fewer results than calls if the connection failed.
	Finish func(results []*value.Dict) (*value.Dict, error)
}

var actions = map[*spec.Module]*Action{}

// Register adds a module that runs on the controller, with the struct A as its arguments. Call it from init.
func Register[A any](declaration spec.Module, traits Traits, run func(context.Context, *Task, *A) (*value.Dict, error)) {
	m := spec.Declare[A](declaration)
	actions[m] = &Action{Traits: traits, Run: bound(m, run)}
}

// RegisterRemote adds a module that is prepared on the controller and carried out on the host. Call it from init.
func RegisterRemote[A any](declaration spec.Module, prepare func(context.Context, *Task, *A) (Remote, error)) {
	m := spec.Declare[A](declaration)
	actions[m] = &Action{Prepare: bound(m, prepare)}
}

// Precede puts a preparing step in front of a module that a package under runner/remote/module declares, and which the
// caller imports. The step reads Task.Args.
func Precede(name string, prepare func(context.Context, *Task) (Remote, error)) {
	actions[spec.Find(name)] = &Action{Prepare: prepare}
}

func bound[A, R any](m *spec.Module, run func(context.Context, *Task, *A) (R, error)) func(context.Context, *Task) (R, error) {
	return func(ctx context.Context, t *Task) (R, error) {
		args, err := spec.Bind[A](m, t.Args, nil)
		if err != nil {
			var none R
			return none, err
		}
		return run(ctx, t, args)
	}
}

var sendAsIs = &Action{Prepare: func(_ context.Context, t *Task) (Remote, error) {
	return Remote{Calls: []wire.Call{t.Call(t.Module.Name, t.Args)}}, nil
}}

// For returns the action that carries out a module.
func For(m *spec.Module) *Action {
	if a := actions[m]; a != nil {
		return a
	}
	return sendAsIs
}
