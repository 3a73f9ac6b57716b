package engine

import (
	"errors"
	"path"
	"slices"

	"nozzle/inventory"
	"nozzle/runner/action"
	"nozzle/runner/event"
	"nozzle/runner/playbook"
	"nozzle/runner/source"
	"nozzle/runner/value"
	"nozzle/runner/vars"
)

// settle applies outcomes to the run: variables, groups, notifications, counts and failures. Nothing else does.
func (r *taskRun) settle(outcomes []*outcome) {
	for _, o := range outcomes {
		// With run_once, every host of the batch gets what the one that ran has got.
		sharing := []*member{o.member}
		if r.once {
			sharing = r.members
		}
		if o.status == event.OK || o.status == event.Changed {
			for _, a := range o.attempts {
				r.applyEffects(a, sharing)
			}
		}
		if o.registered != nil {
			for _, m := range sharing {
				r.Store.Set(m.Host, o.registered, nil, true)
			}
		}
		r.count(o)
	}
}

func (r *taskRun) applyEffects(a *attempt, sharing []*member) {
	var owners []*inventory.Host
	if a.delegateFacts {
		owners = []*inventory.Host{a.delegate}
	} else {
		for _, m := range sharing {
			owners = append(owners, m.Host)
		}
	}
	effects, facts := &a.call.Effects, a.facts
	if effects.Cacheable {
		facts = effects.Variables
	}
	if path.Ext("."+value.Str(r.task.Action)) == ".gather_facts" && facts != nil {
		facts = merged(facts, value.DictOf(vars.GatheredMark, true))
	}
	variables := effects.Variables
	if variables != nil && (r.task.Loop == nil || r.task.Loop.Lookup == "") { // a lookup's items make all that they touch plain text
		variables = r.Store.WithDeferredTemplates(variables)
	}
	for _, owner := range owners {
		if facts != nil {
			r.Store.AddFacts(owner, facts, a.noLog)
		}
		if variables != nil {
			r.Store.Set(owner, variables, a.call.Written, a.call.Foreign)
		}
		if effects.Included != nil {
			r.Store.Include(owner, effects.Included)
		}
	}
	for _, membership := range effects.Groups {
		if _, err := r.Store.Inventory.AddToGroup(a.member.Host, membership.Group, membership.Parents); err != nil {
			if a.noLog {
				err = errors.New("group_by cannot add the group; the cause is hidden, because the task has no_log")
			}
			r.stop(source.Locate(r.task.At, err))
		}
		r.Store.InventoryChanged()
	}
	if effects.Stats != nil && a.noLog {
		r.recordStats(hideStats(effects.Stats), sharing)
	} else if effects.Stats != nil {
		r.recordStats(effects.Stats, sharing)
	}
	for _, name := range a.notifies {
		r.notify(a.member, name, r.task.Keywords[playbook.Notify].At)
	}
}

func (r *taskRun) recordStats(stats *action.Stats, sharing []*member) {
	owners := []string{"_run"}
	if stats.PerHost {
		owners = nil
		for _, m := range sharing {
			owners = append(owners, m.Name)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, owner := range owners {
		r.custom.Set(owner, r.Store.Reseal(stats.AddTo(value.Field[*value.Dict](r.custom, owner))))
	}
}

func (r *taskRun) count(o *outcome) {
	if r.task.Kind == playbook.MetaTask && o.status < event.Failed {
		return
	}
	rescued := false
	r.update([]*member{o.member}, func(m *member) {
		switch {
		case o.status == event.Skipped:
			m.tally.Skipped++
			return
		case o.status == event.Unreachable && !o.ignored:
			m.tally.Unreachable++
			m.unreachable, m.out = true, true
			return
		case o.status == event.Failed && !o.ignored:
			if m.failing, rescued = true, m.rescues > 0; rescued {
				m.tally.Rescued++
			} else {
				m.tally.Failed++
			}
		case r.task.Kind == playbook.ModuleTask || o.ignored: // an include counts once it has loaded
			m.tally.OK++
			if o.ignored {
				m.tally.Ignored++
			}
			if value.Truth(o.result.Value("changed")) {
				m.tally.Changed++
			}
		}
		if role := r.task.Role; role != nil && m.roles[role.Key] == 0 && o.status != event.Unreachable {
			if m.roles == nil {
				m.roles = map[string]roleProgress{}
			}
			m.roles[role.Key] = roleStarted
		}
	})
	if rescued {
		r.describeFailure(o)
	}
}

// describeFailure sets the variables that a rescue reads, for each host that the failure sends there.
func (r *taskRun) describeFailure(o *outcome) {
	task := value.DictOf("name", r.task.WrittenName(), "action", value.Str(r.task.Action), "args", &value.Dict{}, "tags", r.task.Tags)
	if len(o.attempts) > 0 { // an empty loop fails only by a register projection
		task.Set("args", o.attempts[0].redactReply(o.attempts[0].call.Args.Copy()))
	}
	for keyword, setting := range r.task.Keywords {
		if setting != nil && playbook.Keyword(keyword) != playbook.ModuleDefaults && vars.IsPlain(setting.Value) {
			task.Set(playbook.Keyword(keyword).String(), setting.Value)
		}
	}
	members := []*member{o.member}
	if r.fatal {
		members = r.members
	}
	for _, m := range members {
		r.Store.Set(m.Host, value.DictOf("ansible_failed_task", task, "ansible_failed_result", o.result), nil, true)
	}
}

// checkSurvivors spreads a failure to the other hosts, where any_errors_fatal, run_once or max_fail_percentage says so.
// It spares every host that Ansible spares, also where Ansible's reason is odd.
func (r *taskRun) checkSurvivors(outcomes []*outcome) {
	var failed map[*member]bool
	fatal := false
	for _, o := range outcomes {
		if o.status == event.Failed && !o.ignored {
			if failed == nil {
				failed = map[*member]bool{}
			}
			failed[o.member] = true
		}
		// Only ignore_errors makes a task less than fatal: ignore_unreachable does not.
		lostAnyway := slices.ContainsFunc(o.attempts, func(a *attempt) bool { return statusOf(a.result) == event.Unreachable && !a.ignoreErrors })
		fatal = fatal || r.fatal && (failed[o.member] || lostAnyway)
	}
	if failed == nil && !fatal || !r.linear() {
		return
	}
	if fatal {
		// The others go through rescue and always too, but no rescue clears them for the next play.
		r.update(r.members, func(m *member) {
			if !failed[m] && !m.out {
				m.failsAgain = r.once && failed != nil
				m.failing, m.failed = true, true
			}
		})
	}
	lost := r.filter(r.members, func(m *member) bool { return m.failed || m.failing && m.rescues == 0 })
	tooMany := float64(len(lost))*100 > r.maxFailPercent*float64(len(r.members))
	if !fatal && !tooMany {
		return
	}
	over := true
	r.update(r.members, func(m *member) {
		if tooMany {
			m.failing, m.out = m.failing || !m.out, true
		}
		over = over && m.lost()
	})
	if r.aborted = r.aborted || over; tooMany {
		r.Events.Emit(event.NoHostsLeft{})
	}
}
