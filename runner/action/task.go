package action

import (
	"cmp"
	"context"

	"nozzle/runner/source"
	"nozzle/runner/spec"
	"nozzle/runner/transport"
	"nozzle/runner/value"
	"nozzle/runner/vars"
	"nozzle/runner/wire"
)

// Task is one task on one host, for one loop item.
type Task struct {
	Module *spec.Module
	// Args are evaluated, with module_defaults added and omitted ones dropped. They are shared: copy before changing.
	Args *value.Dict
	// Foreign says that Args may hold text from a host or a lookup.
	Foreign bool
	// Written are the arguments that stand in the task itself, unevaluated. Only those may be taken for code.
	Written *value.Dict
	// Name is the task's, as shown.
	Name string
	At   source.Position
	// Host is inventory_hostname. Vars are its variables, also under delegate_to; they serve as a lookup.Context.
	Host string
	// Delegate is the host that delegate_to names, or "".
	Delegate    string
	Vars        *vars.Scope
	Check, Diff bool
	Verbosity   int
	// JoinedGroups are the groups that the loop's earlier items have added the host to. The inventory does not have them yet.
	JoinedGroups []string
	// Base holds what the task's keywords say about every call: environment, timeout, async, check and diff.
	Base wire.Call
	Runner
	// Effects are filled in by the action, and applied by the engine if the task succeeds.
	Effects Effects
}

// Runner is what the engine does for an action.
type Runner interface {
	// Conn is the connection on which the task runs: the delegate's, under delegate_to. It dials on first use.
	Conn() (*transport.Conn, error)
	// ConnTo is the connection that the task would get if it were delegated to the named host.
	ConnTo(host string) (*transport.Conn, error)
	// PlayHosts lists the play's hosts that have not failed.
	PlayHosts() []string
	// PlayUsesAgent reports whether the play has a task that needs the agent. One that has only raw tasks leaves none on a host.
	PlayUsesAgent() bool
	// Say shows text at once, as a plan or the progress of a long wait. It is safe for concurrent use.
	Say(text string)
	// Ask prompts on the terminal and returns the line typed. With no terminal it returns ErrNoTerminal at once.
	Ask(ctx context.Context, prompt string, echo bool) (string, error)
}

// Call makes a call to a module on the host, by its fully qualified name, under the task's keywords.
func (t *Task) Call(module string, args *value.Dict) wire.Call {
	call := t.Base
	call.Module, call.Args = module, args
	return call
}

// Send makes one call on the task's connection, and returns its result, which may say "failed".
func (t *Task) Send(ctx context.Context, call wire.Call) (*value.Dict, error) {
	conn, err := t.Conn()
	if err != nil {
		return nil, err
	}
	call.Dir = cmp.Or(call.Dir, t.Base.Dir) // Conn sets Base.Dir, possibly after call was made
	var result *value.Dict
	err = conn.Run(ctx, []wire.Call{call}, func(_ int, reply *value.Dict) { result = reply })
	return result, err
}
