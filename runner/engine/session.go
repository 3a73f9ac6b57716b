package engine

import (
	"context"
	"slices"

	"nozzle/inventory"
	"nozzle/runner/event"
	"nozzle/runner/playbook"
	"nozzle/runner/source"
	"nozzle/runner/spec"
	"nozzle/runner/transport"
	"nozzle/runner/value"
	"nozzle/runner/vars"
)

// operationModule names the operation of a built-in play, which the engine passes to Options.RunOperation.
var operationModule = spec.Declare[struct {
	Name string `arg:"name,required"`
}](spec.Module{Name: "nozzle.kube.operation", Internal: true})

// Session gives an operation, which is Go code that replaces a built-in play's tasks, the play's variables, connections and
// output. It exposes no host list and no strategy. Its methods are safe for concurrent use unless they state otherwise.
type Session struct {
	// OperationName identifies the operation.
	OperationName string
	Store         *vars.Store
	// Check is the flag --check, and Forks the number of hosts to change concurrently.
	Check bool
	Forks int
	// PlaybookPath is the playbook named on the command line, which may import the built-in one.
	PlaybookPath string

	run *taskRun
}

// findOperationTask returns the task that names a built-in play's operation, or nil for any other play.
func findOperationTask(play *playbook.Play) *playbook.Task {
	for task := range playbook.Tasks(play.Sections[1]) {
		if !play.Builtin {
			break
		}
		if task.Module == operationModule {
			return task
		}
	}
	return nil
}

// runOperation runs a built-in play, and reports whether later plays run. Tags, --start-at-task and --step select the
// operation as a whole, since it is a single task.
func (p *playRun) runOperation(ctx context.Context, task *playbook.Task) (bool, error) {
	p.name, p.strategy, p.maxFailPercent = displayName(p.scope(), p.Written.Value("name")), "linear", 100
	p.Events.Emit(event.PlayStart{Name: p.name, At: p.At(), Check: p.Check})
	p.members = []*member{{host: &host{Host: p.Store.Inventory.Host("localhost")}}}
	b := newBatch(p, p.members, func(error) {})
	if task.IsNamed(p.StartAt) {
		p.StartAt = ""
	}
	if p.StartAt != "" || !p.Tags.Selects(task.Tags) {
		const reason = "--tags, --skip-tags and --start-at-task select a built-in playbook only as a whole"
		if slices.Contains(p.Loader.BuiltinNames(), p.playbookPath) {
			return false, source.Errorf(source.Position{}, "%s was not run: %s", p.playbookPath, reason).
				Hintf("leave the option out; the playbook is safe to run again from its start")
		}
		p.Events.Emit(event.Message{Text: "skipping: " + reason})
		return true, nil
	}
	if !b.stepInto(ctx, p.name) || b.fault != nil {
		return true, b.fault
	}
	return p.RunOperation(ctx, &Session{
		OperationName: value.Field[string](task.Args, "name"), Store: p.Store, Check: p.Check, Forks: cap(b.slots),
		PlaybookPath: p.playbookPath, run: b.newTaskRun(task, p.members),
	}), nil
}

// ExposeRoleVariables adds a role's defaults and variables to every scope. It is not safe for concurrent use.
func (s *Session) ExposeRoleVariables(roleName string) error {
	play, err := s.run.Loader.LoadPlay(value.DictOf("hosts", "all", "roles", value.NewList(roleName)), s.run.Dir)
	if err != nil {
		return err
	}
	s.run.gain(playbook.Gained{Roles: play.Roles})
	s.run = s.run.newTaskRun(s.run.task, s.run.reached)
	return nil
}

// NewScope returns the variables of the named host, or those that belong to no host if hostName is empty.
func (s *Session) NewScope(hostName string) *vars.Scope {
	var member *inventory.Host
	if hostName != "" {
		member = s.Store.Inventory.HostOrStranger(hostName)
	}
	return s.Store.Scope(member, &s.run.layers.Layers)
}

// EvaluateCondition evaluates for one host the `when` of the import_playbook entries around the play.
func (s *Session) EvaluateCondition(hostName string) (bool, error) {
	_, isFalse, err := s.NewScope(hostName).FirstFalse(s.run.when)
	return !isFalse, err
}

// ApplyLimit returns the hosts that --limit admits.
func (s *Session) ApplyLimit(hosts []*inventory.Host) ([]*inventory.Host, error) {
	return s.run.limit(hosts)
}

// HasLimit reports whether --limit was given.
func (s *Session) HasLimit() bool { return s.run.Limit != nil }

// HasFailed reports whether the named host has failed or been unreachable in this run.
func (s *Session) HasFailed(hostName string) bool {
	s.run.mu.Lock()
	defer s.run.mu.Unlock()
	state := s.run.hosts[hostName]
	return state != nil && (state.failed || state.unreachable)
}

// Connect returns the connection that a task of the play would have to the named host. It dials on first use.
func (s *Session) Connect(hostName string) (*transport.Conn, error) {
	return (&job{taskRun: s.run}).newAttempt(s.NewScope(hostName)).ConnTo(hostName)
}

// Ask prompts on the terminal, or returns action.ErrNoTerminal.
func (s *Session) Ask(ctx context.Context, prompt string) (string, error) {
	return s.run.Ask(ctx, prompt, true)
}

// Emit sends an event to the callbacks.
func (s *Session) Emit(e event.Event) { s.run.Events.Emit(e) }

// StartTask emits and returns the start of a task with the given name.
func (s *Session) StartTask(name string, hostCount int) *event.Task {
	task := &event.Task{Name: name, Module: s.OperationName, At: s.run.task.At, Hosts: hostCount, Check: s.Check}
	task.ID = task
	s.Emit(task)
	return task
}

// ReportResult emits a result and counts it in the recap. Its host need not be in the inventory.
func (s *Session) ReportResult(result event.Result) {
	s.run.mu.Lock()
	state := s.run.hostFor(s.Store.Inventory.HostOrStranger(result.Host))
	switch result.Status {
	case event.Unreachable:
		state.tally.Unreachable++
		state.unreachable = true
	case event.Failed:
		state.tally.Failed++
		state.failed = true
	case event.Changed:
		state.tally.OK++
		state.tally.Changed++
	case event.OK:
		state.tally.OK++
	case event.Skipped:
		state.tally.Skipped++
	}
	s.run.mu.Unlock()
	s.Emit(result)
}

// AddSummary queues text for display after the playbook's recap. It is not safe for concurrent use.
func (s *Session) AddSummary(text string) { s.run.summaries = append(s.run.summaries, text) }
