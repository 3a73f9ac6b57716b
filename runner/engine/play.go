package engine

import (
	"cmp"
	"context"
	"strings"
	"sync"

	"nozzle/runner/event"
	"nozzle/runner/playbook"
	"nozzle/runner/source"
	"nozzle/runner/value"
	"nozzle/runner/vars"
)

// playRun is a play while it runs.
type playRun struct {
	*Engine
	*playbook.Play
	name      string
	prompted  *value.Dict
	usesAgent func() bool
	// members are the play's hosts in all its batches.
	members []*member
	// ended is set by `meta: end_play`, and aborted by a failure that stops the whole run.
	ended, aborted bool

	strategy       string
	forceHandlers  bool
	debugs         bool // a task that fails enters the debugger, unless it says otherwise
	maxFailPercent float64
}

// member is a host in a play.
type member struct {
	*host
	// failing says that a failure is on its way out through the blocks. It is cleared by a rescue, and for the time of
	// an `always`. rescues counts the blocks around the host that would catch one.
	failing bool
	rescues int
	// suspended counts the failures that wait for an `always` to end. clear_host_errors drops them.
	suspended int
	// failsAgain says that another host's run_once task has failed. As under Ansible, this host then fails the first
	// rescue or always that it comes to, without running it.
	failsAgain bool
	// out says that the host takes no further part in this play, and forgiven that its failure ends with the play.
	out, forgiven bool

	roles    map[string]roleProgress
	notified []string
	due      map[*playbook.Task]bool
}

type roleProgress uint8

const (
	roleStarted roleProgress = iota + 1
	roleDone
)

func (m *member) running() bool { return !m.failing && !m.out }

// lost reports whether the host has failed for good.
func (m *member) lost() bool { return m.out || m.failing && m.rescues == 0 }

// Enter brings in the group_vars and host_vars beside a play's playbook.
func (e *Engine) Enter(play *playbook.Play) error {
	if play.Builtin {
		return e.Store.EnterPlaybook(play.Dir)
	}
	return e.Store.EnterPlaybook(play.Dir, play.Dir)
}

func (e *Engine) newPlayRun(play *playbook.Play) (*playRun, error) {
	return &playRun{Engine: e, Play: play, usesAgent: sync.OnceValue(func() bool { return usesAgent(play) })}, e.Enter(play)
}

// scope is the play's variables, for no host.
func (p *playRun) scope() *vars.Scope { return staticScope(p.Store, &p.Around, p.prompted, nil) }

// playSetting evaluates a keyword that only plays have.
func playSetting[T bool | int | float64 | string](p *playRun, name string, fallback T) (T, error) {
	written := p.Written.Value(name)
	if written == nil {
		return fallback, nil
	}
	if text, ok := written.(string); ok && name == "max_fail_percentage" {
		written = strings.TrimSuffix(text, "%")
	}
	return setting(p.scope(), name, &playbook.Setting{Value: written, At: p.Written.PositionOf(name)}, fallback)
}

// runPlay reports whether the next play should run.
func (e *Engine) runPlay(ctx context.Context, play *playbook.Play) (bool, error) {
	p, err := e.newPlayRun(play)
	if err != nil {
		return false, err
	}
	if task := findOperationTask(play); task != nil {
		return p.runOperation(ctx, task)
	}
	if err := p.prompt(ctx); err != nil {
		return false, err
	}
	target, err := p.target()
	if err != nil {
		return false, err
	}
	p.name = target.Name
	check, _ := playSetting(p, "check_mode", e.Check) // an error, such as for a host's variable, is left to the tasks
	start := event.PlayStart{Name: target.Name, At: play.At(), Check: check}
	if len(target.Hosts) == 0 {
		e.Events.Emit(start)
		e.Events.Emit(event.NoHostsMatched{})
		return true, nil
	}
	if err := cmp.Or(p.readSettings(), p.checkVarsFiles()); err != nil {
		return false, err
	}
	sizes, err := batchSizes(p.scope(), play.Written.Value("serial"), len(target.Hosts))
	if err != nil {
		return false, source.Locate(play.Written.PositionOf("serial"), err)
	}
	for _, h := range target.Hosts {
		if err := e.Store.Inventory.Locked(h); err != nil {
			return false, err
		}
		known := e.hostFor(h)
		p.members = append(p.members, &member{host: known, out: known.failed || known.unreachable})
	}
	left := p.members
	for _, size := range sizes {
		e.Events.Emit(start)
		if err := p.runBatch(ctx, left[:size]); err != nil || p.aborted || p.ended || ctx.Err() != nil {
			return !p.aborted, err
		}
		left = left[size:]
	}
	return true, nil
}

func (p *playRun) readSettings() (err error) {
	if p.strategy, err = playSetting(p, "strategy", p.config.Strategy); err != nil {
		return err
	}
	if err := CheckStrategy(p.strategy); err != nil {
		return source.Locate(p.Written.PositionOf("strategy"), err)
	}
	p.strategy = strategyName(p.strategy)
	if p.debugs = p.strategy == "debug" || p.config.EnableTaskDebugger; p.strategy == "debug" {
		p.strategy = "linear"
	}
	if p.forceHandlers, err = playSetting(p, "force_handlers", p.config.ForceHandlers); err != nil {
		return err
	}
	p.maxFailPercent, err = playSetting(p, "max_fail_percentage", 100.0)
	return err
}

func (p *playRun) runBatch(ctx context.Context, members []*member) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	b := newBatch(p, members, fail)
	entered := b.running(members)
	if err := b.run(ctx, entered); err != nil {
		return err
	}
	lost := 0
	for _, m := range entered {
		if m.failed = m.failed || m.failing && !m.forgiven; m.failed || m.unreachable {
			lost++
		}
	}
	p.aborted = p.aborted || lost == len(members)
	return b.fault
}
