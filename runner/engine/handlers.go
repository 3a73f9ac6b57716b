package engine

import (
	"context"
	"fmt"
	"slices"

	"nozzle/runner/event"
	"nozzle/runner/playbook"
	"nozzle/runner/source"
	"nozzle/runner/value"
)

// notify notes that a host's task has called for a handler's name or topic. Which handlers that means is decided when
// they run, as a role that is included before then may bring more.
func (b *batch) notify(m *member, name string, at source.Position) {
	topics := b.handlerTopics()
	if topics[name] != nil {
		b.update([]*member{m}, func(m *member) {
			if !slices.Contains(m.notified, name) {
				m.notified = append(m.notified, name)
			}
		})
		return
	}
	fault := source.Errorf(at, "The requested handler '%s' was not found in either the main handlers list nor in the listening handlers list", name)
	if !b.config.ErrorOnMissingHandler {
		b.warn(fault.Error())
		return
	}
	var known []string
	for topic := range topics {
		known = append(known, topic)
	}
	slices.Sort(known)
	b.stop(fault.Suggest(name, known))
}

// handlerTopics maps each name that can be notified to its handlers: the one of that name, and all that listen to it.
// Of handlers with the same name, that of the list loaded last counts.
func (b *batch) handlerTopics() map[string][]*playbook.Task {
	b.mu.Lock()
	topics, lists := b.topics, b.gained.Handlers
	b.mu.Unlock()
	if topics != nil {
		return topics
	}
	topics = map[string][]*playbook.Task{}
	named, listening := map[string]bool{}, map[[2]string]bool{}
	for _, list := range slices.Backward(lists) {
		for _, handler := range list {
			name := b.handlerName(handler)
			if name != "" {
				for _, spelling := range spellings(handler, name) {
					if !named[spelling] {
						named[spelling], topics[spelling] = true, append(topics[spelling], handler)
					}
				}
			} else {
				name = handler.At.String()
			}
			for _, topic := range handler.Listen {
				for _, spelling := range spellings(handler, topic) {
					if key := [2]string{spelling, name}; !listening[key] {
						listening[key], topics[spelling] = true, append(topics[spelling], handler)
					}
				}
			}
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(lists) == len(b.gained.Handlers) {
		b.topics = topics
	}
	return topics
}

// spellings lists the ways to notify a handler's name or topic: alone, or after its role's name.
func spellings(handler *playbook.Task, name string) []string {
	if handler.Role == nil {
		return []string{name}
	}
	return []string{name, handler.Role.Name + " : " + name, handler.Role.FullName() + " : " + name}
}

func (b *batch) handlerName(handler *playbook.Task) string {
	if _, isTemplate := handler.Name.(*value.Template); !isTemplate {
		return handler.WrittenName()
	}
	name, err := staticScope(b.Store, &handler.Surround, b.prompted, nil).Resolve(handler.Name)
	if err == nil {
		return value.Str(name)
	}
	if len(handler.Listen) == 0 {
		b.warn(fmt.Sprintf("Handler '%s' is unusable: it has no listen topic, and its name, which cannot use host variables, fails to render: %v", handler.WrittenName(), err))
	}
	return ""
}

// flushHandlers runs the notified handlers in the order in which they are defined. One that notifies a later one is
// heard in the same flush; an earlier one waits for the next.
func (w *walker) flushHandlers(ctx context.Context, members []*member) {
	if len(w.filter(members, func(m *member) bool { return len(m.notified)+len(m.due) > 0 })) == 0 {
		return
	}
	w.mu.Lock()
	handlers := slices.Concat(w.gained.Handlers...)
	w.mu.Unlock()
	for _, handler := range handlers {
		topics := w.handlerTopics()
		var due []*member
		w.update(w.running(members), func(m *member) {
			w.resolveNotifications(m, topics)
			if m.due[handler] {
				delete(m.due, handler)
				due = append(due, m)
			}
		})
		w.steps(ctx, []playbook.Step{handler}, due)
	}
}

func (w *walker) resolveNotifications(m *member, topics map[string][]*playbook.Task) {
	for _, name := range m.notified {
		for _, handler := range topics[name] {
			if m.due == nil {
				m.due = map[*playbook.Task]bool{}
			}
			if !m.due[handler] {
				m.due[handler] = true
				w.Events.Emit(event.Notified{Handler: handler.Title(handler.WrittenName()), Host: m.Name})
			}
		}
	}
	m.notified = nil
}
