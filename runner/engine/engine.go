// Package engine runs loaded playbooks on hosts, and tells what happens as events.
//
// A play is a walk over its tree with a set of hosts. Under the linear strategy one walk carries all hosts, so no task
// starts before the previous one has ended everywhere; under the free strategies each host walks alone. A task runs on
// each host as a job, which changes nothing shared: it returns an outcome, and batch.settle applies those.
package engine

import (
	"context"
	"maps"
	"slices"
	"sync"

	"nozzle/inventory"
	"nozzle/runner/config"
	"nozzle/runner/event"
	"nozzle/runner/playbook"
	"nozzle/runner/transport"
	"nozzle/runner/value"
	"nozzle/runner/vars"
)

// Options are the inputs of a run. Flags that have a setting of their own arrive through Store.Config.
type Options struct {
	Store  *vars.Store
	Loader *playbook.Loader
	Pool   *transport.Pool
	Events event.Sink
	// Ask prompts on the terminal, or returns action.ErrNoTerminal.
	Ask func(ctx context.Context, prompt string, echo bool) (string, error)
	// RunOperation runs the operation of a built-in play, and reports whether later plays run.
	RunOperation func(context.Context, *Session) bool

	// Limit is the text of --limit, or nil.
	Limit *string
	Tags  playbook.Selection
	// StartAt is --start-at-task, and Step is --step.
	StartAt     string
	Step, Check bool
	// Password is the SSH password from -k or a file.
	Password string
}

// Engine runs playbooks, one after another, on the same hosts.
type Engine struct {
	Options
	config *config.Config
	// playbookPath is the running playbook, and summaries are the texts that follow its recap.
	playbookPath string
	summaries    []string

	mu     sync.Mutex // guards hosts and custom, and every batch's state
	hosts  map[string]*host
	custom *value.Dict
}

// host is what outlives a play.
type host struct {
	*inventory.Host
	tally               event.Tally
	failed, unreachable bool
	latest              event.Stop
}

// Verdict is how the hosts fared. The worst one counts.
type Verdict int

// The verdicts, with the exit statuses that Ansible gives them.
const (
	Succeeded       Verdict = 0
	HostFailed      Verdict = 2
	HostUnreachable Verdict = 4
)

// PlaybookError is an error in a playbook's text that is found only while it runs. Ansible gives it the exit status of a
// syntax error.
type PlaybookError struct{ Cause error }

func (e *PlaybookError) Error() string { return e.Cause.Error() }
func (e *PlaybookError) Unwrap() error { return e.Cause }

// New makes an engine.
func New(options Options) *Engine {
	if c := options.Store.Config; c.PrivateRoleVarsGiven != "" {
		options.Loader.PublicIncludes = !c.PrivateRoleVars
	}
	return &Engine{Options: options, config: options.Store.Config, hosts: map[string]*host{}, custom: &value.Dict{}}
}

// Run runs a playbook and emits its recap, also when ctx ends. An error is a fault that is no single host's.
func (e *Engine) Run(ctx context.Context, book *playbook.Playbook) (Verdict, error) {
	e.Events.Emit(event.PlaybookStart{Path: book.Path, Plays: len(book.Plays), Check: e.Check})
	e.playbookPath, e.summaries = book.Path, nil
	var err error
	for _, play := range book.Plays {
		var proceed bool
		proceed, err = e.runPlay(ctx, play)
		if fault := e.Store.SaveFacts(); fault != nil {
			e.warn(fault.Error())
		}
		if !proceed || err != nil || ctx.Err() != nil {
			break
		}
	}
	if err == nil || len(e.hosts) > 0 {
		e.Events.Emit(e.recap(ctx.Err() != nil))
	}
	for _, summary := range e.summaries {
		e.Events.Emit(event.Report{Text: summary})
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return e.verdict(), err
}

// FailedHosts lists the hosts that failed or could not be reached.
func (e *Engine) FailedHosts() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(e.hosts)), func(name string) bool {
		return !e.hosts[name].failed && !e.hosts[name].unreachable
	})
}

func (e *Engine) verdict() Verdict {
	verdict := Succeeded
	for _, h := range e.hosts {
		if h.unreachable {
			return HostUnreachable
		}
		if h.failed {
			verdict = HostFailed
		}
	}
	return verdict
}

func (e *Engine) recap(interrupted bool) event.Recap {
	recap := event.Recap{Custom: e.custom, Check: e.Check}
	for _, name := range slices.Sorted(maps.Keys(e.hosts)) {
		h := e.hosts[name]
		if h.tally != (event.Tally{Host: name}) {
			recap.Hosts = append(recap.Hosts, h.tally)
		}
		if interrupted && h.latest.Task != nil {
			recap.Stopped = append(recap.Stopped, h.latest)
		}
	}
	return recap
}

func (e *Engine) hostFor(member *inventory.Host) *host {
	h := e.hosts[member.Name]
	if h == nil {
		h = &host{tally: event.Tally{Host: member.Name}}
		e.hosts[member.Name] = h
	}
	h.Host = member
	return h
}

func (e *Engine) warn(text string) { e.Events.Emit(event.Warning{Text: text}) }
