package engine

import (
	"cmp"
	"context"

	"nozzle/runner/compat"
	"nozzle/runner/event"
	"nozzle/runner/playbook"
	"nozzle/runner/value"
)

// inclusion is a file or role, with one set of arguments and loop variables, and the hosts that asked for it.
type inclusion struct {
	first   *attempt
	members []*member
	loaded  *playbook.Included
}

// includeKey identifies an inclusion: its arguments and loop variables, and how often the host has requested them before.
type includeKey struct {
	parameters string
	repetition int
}

type includeRequest struct {
	key     includeKey
	attempt *attempt
}

// groupInclusions merges the hosts' sequences of requests into one. Hosts with an equal request share the inclusion, as in
// Ansible, so that a run_once task in it runs once. An inclusion is split only if hosts request it in conflicting orders.
func groupInclusions(outcomes []*outcome) (inclusions []*inclusion) {
	queues := make([][]includeRequest, len(outcomes))
	pendingCounts, headCounts := map[includeKey]int{}, map[includeKey]int{}
	countHead := func(queue []includeRequest) {
		if len(queue) > 0 {
			headCounts[queue[0].key]++
		}
	}
	for i, o := range outcomes {
		queues[i] = listIncludeRequests(o)
		countHead(queues[i])
		for _, request := range queues[i] {
			pendingCounts[request.key]++
		}
	}
	for {
		key, found := selectNextInclude(queues, pendingCounts, headCounts)
		if !found {
			return inclusions
		}
		shared := &inclusion{}
		for i, queue := range queues {
			if len(queue) == 0 || queue[0].key != key {
				continue
			}
			shared.first = cmp.Or(shared.first, queue[0].attempt)
			shared.first.item.Foreign = shared.first.item.Foreign || queue[0].attempt.item.Foreign
			shared.members, queues[i] = append(shared.members, outcomes[i].member), queue[1:]
			countHead(queues[i])
		}
		pendingCounts[key] -= len(shared.members)
		delete(headCounts, key) // a queue contains a key at most once
		inclusions = append(inclusions, shared)
	}
}

func listIncludeRequests(o *outcome) (requests []includeRequest) {
	repetitions := map[string]int{}
	for _, a := range o.attempts {
		if o.status == event.OK && statusOf(a.result) == event.OK {
			parameters := value.Repr(a.call.Args) + value.Repr(a.item.Vars)
			requests = append(requests, includeRequest{includeKey{parameters, repetitions[parameters]}, a})
			repetitions[parameters]++
		}
	}
	return requests
}

// selectNextInclude returns the first key that heads every queue that contains it, or else the head of the first non-empty queue.
func selectNextInclude(queues [][]includeRequest, pendingCounts, headCounts map[includeKey]int) (key includeKey, found bool) {
	for _, queue := range queues {
		switch {
		case len(queue) == 0:
		case headCounts[queue[0].key] == pendingCounts[queue[0].key]:
			return queue[0].key, true
		case !found:
			key, found = queue[0].key, true
		}
	}
	return key, found
}

// include loads what an include task came to on each host, and then runs one inclusion after another.
func (w *walker) include(ctx context.Context, r *taskRun, outcomes []*outcome) {
	inclusions := groupInclusions(outcomes)
	for _, in := range inclusions {
		loaded, err := w.Loader.Include(r.task, in.first.call.Args, playbook.Params(in.first.item))
		if loaded.Rescuable {
			r.failInclusion(in, err)
			continue
		}
		if err != nil {
			w.stop(&PlaybookError{err})
			return
		}
		in.loaded = loaded
		for task := range playbook.Tasks(loaded.Steps) {
			for _, defect := range task.Defects {
				w.warn(defect.FormatWarning())
			}
		}
		if r.task.Kind == playbook.IncludeRole && w.config.Behaviour.Has(compat.UncountedRoleInclude) {
			continue
		}
		announcement := event.Included{Task: r.shown, Name: loaded.Name, Label: in.first.shownLabel()}
		w.update(in.members, func(m *member) {
			m.tally.OK++
			announcement.Hosts = append(announcement.Hosts, m.Name)
		})
		w.Events.Emit(announcement)
	}
	for _, in := range inclusions {
		if in.loaded != nil {
			w.gain(in.loaded.Gained)
			w.steps(ctx, in.loaded.Steps, in.members)
		}
	}
}

func (r *taskRun) failInclusion(in *inclusion, err error) {
	var failed []*outcome
	result := value.DictOf("failed", true, "reason", err.Error())
	if r.config.Behaviour.Has(compat.RescuableIncludes) {
		result = value.DictOf("failed", true, "changed", false, "msg", err.Error())
	}
	for _, m := range r.running(in.members) {
		failed = append(failed, &outcome{member: m, attempts: []*attempt{in.first}, result: result, status: event.Failed})
		r.Events.Emit(event.Result{Task: r.shown, Host: m.Name, Status: event.Failed, Data: r.censor(result, []*attempt{in.first})})
	}
	r.settle(failed)
	r.checkSurvivors(failed)
}

// gain adds an included role's handlers, and its variables if it is public, to the play.
func (b *batch) gain(gained playbook.Gained) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.gained.Roles = append(b.gained.Roles, gained.Roles...)
	if gained.Handlers != nil {
		b.gained.Handlers, b.topics = append(b.gained.Handlers, gained.Handlers...), nil
	}
}
