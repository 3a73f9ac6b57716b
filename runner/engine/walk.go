package engine

import (
	"context"
	"slices"

	"nozzle/runner/playbook"
)

// walker takes some hosts through a play together.
type walker struct {
	*batch
	// skipping is true until the task that --start-at-task names.
	skipping bool
	// endedRoles holds the role in which each host last ran `meta: end_role`. The host skips every later task that it encloses.
	endedRoles map[*member]*playbook.Role
}

func (b *batch) walk(ctx context.Context, members []*member, gather func(*member) bool) {
	w := &walker{batch: b, endedRoles: map[*member]*playbook.Role{}}
	w.steps(ctx, []playbook.Step{b.Gather}, slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return !gather(m) }))
	w.skipping = b.startAt != nil
	for _, section := range b.Sections {
		w.steps(ctx, section, members)
		if b.forceHandlers {
			w.despiteFailure(members, func(members []*member) { w.flushHandlers(ctx, members) })
		} else {
			w.flushHandlers(ctx, members)
		}
	}
}

func (w *walker) steps(ctx context.Context, steps []playbook.Step, members []*member) {
	for _, step := range steps {
		if members = w.running(members); len(members) == 0 || ctx.Err() != nil {
			return
		}
		switch step := step.(type) {
		case *playbook.Block:
			w.block(ctx, step, members)
		case *playbook.Task:
			w.skipping = w.skipping && step != w.startAt
			if !w.skipping && (step.Handler || step.Kind == playbook.RoleEnd || w.Tags.Selects(step.Tags)) {
				w.task(ctx, step, members)
			}
		}
	}
}

func (w *walker) block(ctx context.Context, block *playbook.Block, members []*member) {
	if len(block.Rescue) == 0 {
		w.steps(ctx, block.Main, members)
	} else {
		w.update(members, func(m *member) { m.rescues++ })
		w.steps(ctx, block.Main, members)
		var rescued []*member
		w.update(members, func(m *member) {
			m.rescues--
			if m.failsAgain {
				m.failsAgain = false
			} else if m.failing && !m.out {
				m.failing, rescued = false, append(rescued, m)
			}
		})
		w.steps(ctx, block.Rescue, rescued)
	}
	if len(block.Always) > 0 {
		var entering []*member
		w.update(members, func(m *member) {
			if !m.failsAgain {
				entering = append(entering, m)
			}
			m.failsAgain = false
		})
		w.despiteFailure(entering, func(members []*member) { w.steps(ctx, block.Always, members) })
	}
}

// despiteFailure lets failing hosts take part in something, and then go on failing.
func (w *walker) despiteFailure(members []*member, do func([]*member)) {
	failing := w.filter(members, func(m *member) bool { return m.failing })
	w.update(failing, func(m *member) { m.failing, m.suspended = false, m.suspended+1 })
	do(members)
	w.update(failing, func(m *member) {
		if m.suspended > 0 {
			m.failing, m.suspended = true, m.suspended-1
		}
	})
}

func (w *walker) task(ctx context.Context, task *playbook.Task, members []*member) {
	if role := task.Role; role != nil && !task.Handler {
		if task.Kind == playbook.RoleEnd {
			w.update(members, func(m *member) {
				if m.roles[role.Key] == roleStarted {
					m.roles[role.Key] = roleDone
				}
			})
			return
		}
		if len(w.endedRoles) > 0 {
			members = w.filter(members, func(m *member) bool { return !w.endedRoles[m].Encloses(role) })
		}
		if !role.AllowDuplicates {
			members = w.filter(members, func(m *member) bool { return m.roles[role.Key] != roleDone })
		}
	}
	if len(members) == 0 {
		return
	}
	r := w.newTaskRun(task, members)
	if !w.stepInto(ctx, r.shown.Name) {
		return
	}
	outcomes := r.run(ctx)
	switch task.Kind {
	case playbook.MetaTask:
		w.meta(ctx, r, outcomes)
	case playbook.IncludeTasks, playbook.IncludeRole:
		w.include(ctx, r, outcomes)
	}
}
