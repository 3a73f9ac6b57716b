package engine

import (
	"context"
	"slices"
	"sync"

	"nozzle/runner/playbook"
	"nozzle/runner/value"
)

const (
	// defaultForks and builtinForks are how many hosts a task that can change them runs on at once, unless forks is set.
	defaultForks, builtinForks = 5, 50
	// maxWidth is how many hosts dial, gather or evaluate at once, unless forks is set.
	maxWidth = 256
)

// batch is a play on one `serial` share of its hosts. Engine.mu guards its fields and its members'.
type batch struct {
	*playRun
	members []*member
	cancel  context.CancelCauseFunc
	fault   error
	// slots holds one token for each host that is being changed.
	slots chan struct{}
	// stepping is held while the user is asked, under --step or in the debugger.
	stepping sync.Mutex

	gained    playbook.Gained
	topics    map[string][]*playbook.Task // built on demand from gained.Handlers
	hostLists map[string]*value.List
	// throttles holds, under the free strategies, the tokens of each task that has `throttle`.
	throttles map[*playbook.Task]chan struct{}
	// startAt is the task up to which --start-at-task skips.
	startAt *playbook.Task
}

func newBatch(p *playRun, members []*member, cancel context.CancelCauseFunc) *batch {
	forks := defaultForks
	if p.config.Forks != nil {
		forks = *p.config.Forks
	} else if p.Builtin {
		forks = builtinForks
	}
	return &batch{
		playRun: p, members: members, cancel: cancel, slots: make(chan struct{}, forks),
		gained:    playbook.Gained{Roles: slices.Clip(p.Roles), Handlers: slices.Clip(p.Handlers)},
		hostLists: map[string]*value.List{}, throttles: map[*playbook.Task]chan struct{}{},
	}
}

// stop ends the run with a fault that is no single host's.
func (b *batch) stop(fault error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.fault == nil {
		b.fault = fault
		b.cancel(fault)
	}
}

// update changes members' state under the lock.
func (b *batch) update(members []*member, change func(*member)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, m := range members {
		wasLost := m.lost()
		if change(m); m.lost() != wasLost {
			clear(b.hostLists)
		}
	}
}

// filter returns the members for which keep holds.
func (b *batch) filter(members []*member, keep func(*member) bool) []*member {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !slices.ContainsFunc(members, func(m *member) bool { return !keep(m) }) {
		return members
	}
	return slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return !keep(m) })
}

func (b *batch) running(members []*member) []*member { return b.filter(members, (*member).running) }

func (b *batch) exposedRoles() []*playbook.Role {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.gained.Roles
}

func (b *batch) linear() bool { return b.strategy == "linear" }

// run takes the members through the play, by its strategy.
func (b *batch) run(ctx context.Context, members []*member) error {
	gather, err := b.gathering()
	if err != nil || !b.findStart() {
		return err
	}
	if b.linear() {
		b.walk(ctx, members, gather)
		return nil
	}
	pinned := make(chan struct{}, len(members))
	if b.strategy == "host_pinned" {
		pinned = make(chan struct{}, cap(b.slots))
	}
	var walkers sync.WaitGroup
	for i := range members {
		pinned <- struct{}{}
		walkers.Go(func() {
			b.walk(ctx, members[i:i+1], gather)
			<-pinned
		})
	}
	walkers.Wait()
	return nil
}

// gathering returns the test for whether a host's facts are to be gathered.
func (b *batch) gathering() (func(*member) bool, error) {
	wanted, err := playSetting(b.playRun, "gather_facts", b.config.Gathering != "explicit")
	return func(m *member) bool { return wanted && (b.config.Gathering != "smart" || !b.Store.Gathered(m.Host)) }, err
}

// findStart reports whether any of the play runs, given --start-at-task.
func (b *batch) findStart() bool {
	if b.StartAt == "" {
		return true
	}
	for task := range playbook.Tasks(slices.Concat(b.Sections[:]...)) {
		if task.IsNamed(b.StartAt) {
			b.StartAt, b.startAt = "", task
			return true
		}
	}
	return false
}
