package engine

import (
	"context"
	"runtime"
	"slices"
	"sync"

	"nozzle/runner/event"
)

// crew runs one task's jobs. Most jobs never wait (they are skipped, or only set a fact), so it starts with a worker
// a core and adds one only when a job is about to wait. Jobs that do not wait report in host order.
type crew struct {
	ctx     context.Context
	events  event.Sink
	jobs    []job
	width   int
	workers sync.WaitGroup

	mu      sync.Mutex
	started int // workers
	taken   int // jobs
	// turn is the first job that has neither ended nor begun to wait. Those after it hold their events back.
	turn int
}

// jobsPerWorker is how many quick jobs it takes to be worth another core.
const jobsPerWorker = 8

// runCrew returns the outcomes in host order. A job that was interrupted has none.
func (r *taskRun) runCrew(ctx context.Context, members []*member, width int) []*outcome {
	c := &crew{ctx: ctx, events: r.Events, jobs: make([]job, len(members)), width: width, started: 1}
	for i, m := range members {
		c.jobs[i] = job{taskRun: r, crew: c, index: i, member: m}
	}
	for range min(runtime.GOMAXPROCS(0)-1, len(members)/jobsPerWorker) {
		c.widen()
	}
	c.work()
	c.workers.Wait()
	outcomes := make([]*outcome, len(members))
	for i := range c.jobs {
		outcomes[i] = c.jobs[i].outcome
	}
	return slices.DeleteFunc(outcomes, func(o *outcome) bool { return o == nil })
}

func (c *crew) work() {
	for {
		c.mu.Lock()
		i := c.taken
		c.taken++
		c.mu.Unlock()
		if i >= len(c.jobs) {
			return
		}
		if c.ctx.Err() == nil {
			c.jobs[i].run(c.ctx)
		}
		c.yield(&c.jobs[i])
	}
}

// widen adds a worker, if one is allowed and has something to do.
func (c *crew) widen() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.started < c.width && c.taken < len(c.jobs) {
		c.started++
		c.workers.Go(c.work)
	}
}

// yield lets the jobs after this one report.
func (c *crew) yield(j *job) {
	c.mu.Lock()
	defer c.mu.Unlock()
	j.yielded = true
	for c.turn < len(c.jobs) && c.jobs[c.turn].yielded {
		if c.turn++; c.turn < len(c.jobs) {
			next := &c.jobs[c.turn]
			for _, e := range next.held {
				c.events.Emit(e)
			}
			next.held = nil
		}
	}
}

func (j *job) emit(e event.Event) {
	j.crew.mu.Lock()
	defer j.crew.mu.Unlock()
	if j.index > j.crew.turn {
		j.held = append(j.held, e)
	} else {
		j.crew.events.Emit(e)
	}
}

// willWait must be called before a job waits for a host, the clock or the user.
func (j *job) willWait() {
	if !j.waited {
		j.waited = true
		j.crew.yield(j)
		j.crew.widen()
	}
}

// takeSlot waits until this host may be changed, and keeps that right to the end of the job.
func (j *job) takeSlot(ctx context.Context, limited bool) error {
	if j.slotsHeld != nil {
		return nil
	}
	j.slotsHeld = []chan struct{}{}
	var queues []chan struct{}
	if j.throttle > 0 && !j.linear() {
		j.mu.Lock()
		if j.throttles[j.task] == nil {
			j.throttles[j.task] = make(chan struct{}, j.throttle)
		}
		queues = append(queues, j.throttles[j.task])
		j.mu.Unlock()
	}
	if limited || j.config.Forks != nil {
		queues = append(queues, j.slots)
	}
	for _, queue := range queues {
		select {
		case queue <- struct{}{}:
			j.slotsHeld = append(j.slotsHeld, queue)
		case <-ctx.Done():
		}
	}
	j.emit(event.Working{Task: j.shown, Host: j.member.Name})
	return context.Cause(ctx)
}
