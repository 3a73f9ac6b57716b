package engine

import (
	"cmp"
	"context"

	"nozzle/runner/event"
	"nozzle/runner/source"
	"nozzle/runner/value"
)

// perHostMetaActions test `when` on each host. The others test it on the first, and act on all.
var perHostMetaActions = []string{"noop", "reset_connection", "end_host", "end_role", "flush_handlers"}

func (w *walker) meta(ctx context.Context, r *taskRun, outcomes []*outcome) {
	var chosen []*member
	var attempts []*attempt
	for _, o := range outcomes {
		if w.config.Verbosity > 1 && o.status < event.Failed {
			w.Events.Emit(event.Message{Task: r.shown, Host: o.member.Name, Text: "META: " + o.attempts[0].describeMeta(o.status == event.Skipped)})
		}
		if o.status == event.OK {
			chosen, attempts = append(chosen, o.member), append(attempts, o.attempts[0])
		}
	}
	if chosen == nil {
		return
	}
	action := value.Str(attempts[0].call.Args.Value("free_form"))
	err := r.task.CheckMetaAction(action)
	if err == nil {
		err = w.act(ctx, action, chosen, attempts)
	}
	if err != nil {
		w.stop(source.Locate(r.task.At, err))
	}
}

func (w *walker) act(ctx context.Context, action string, chosen []*member, attempts []*attempt) error {
	switch action {
	case "flush_handlers":
		w.flushHandlers(ctx, chosen)
	case "end_host":
		w.update(chosen, func(m *member) { m.out = true })
	case "end_role":
		for _, m := range chosen {
			w.endedRoles[m] = attempts[0].task.Role
		}
	case "end_batch", "end_play":
		w.update(w.members, func(m *member) { m.out, w.ended = true, w.ended || action == "end_play" })
	case "clear_host_errors":
		w.update(w.playRun.members, func(m *member) {
			m.forgiven, m.failed, m.unreachable = m.failing, false, false
			m.suspended, w.aborted = 0, false
		})
	case "clear_facts":
		for _, m := range w.members {
			if err := w.Store.ClearFacts(m.Host); err != nil {
				return err
			}
		}
	case "refresh_inventory":
		defer w.Store.InventoryChanged()
		return w.Store.Inventory.Refresh(ctx)
	case "reset_connection":
		for _, a := range attempts {
			conn, err := a.Conn()
			if err != nil {
				return err
			}
			conn.Reset()
		}
	}
	return nil
}

// describeMeta says what a meta task has come to, in the words that scripts look for in Ansible's output.
func (a *attempt) describeMeta(skipped bool) string {
	action, host := displayName(a.scope, a.task.MetaAction()), a.member.Name
	if skipped {
		consequence := map[string]string{"end_host": ", continuing execution for " + host, "flush_handlers": ", not running handlers for " + host}
		if role := a.task.Role; role != nil {
			consequence["end_role"] = ", continuing role " + role.FullName() + " for " + host
		}
		return action + " conditional evaluated to False" + consequence[action]
	}
	return cmp.Or(map[string]string{
		"flush_handlers": "triggered running handlers for " + host, "end_host": "ending play for " + host,
		"end_batch": "ending batch", "end_play": "ending play", "clear_host_errors": "cleared host errors",
		"clear_facts": "facts cleared", "refresh_inventory": "inventory successfully refreshed", "reset_connection": "reset connection",
	}[action], action)
}
