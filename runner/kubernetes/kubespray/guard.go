// Package kubespray refuses, before the first task, a command that would make kubespray's reset or removal do more or
// other than was asked. It recognizes those playbooks by their roles and variables, so one that imports them is covered too.
package kubespray

import (
	"iter"
	"slices"

	"nozzle/runner/engine"
	"nozzle/runner/playbook"
	"nozzle/runner/source"
)

// Check returns the reason not to run a playbook, or nil. interactive says whether someone can answer a prompt.
func Check(e *engine.Engine, book *playbook.Playbook, interactive bool) error {
	warnOfVersionGate(e, book)
	return checkKubespray(e, book, interactive)
}

// tasksOf lists a playbook's tasks in the order in which they run.
func tasksOf(book *playbook.Playbook) iter.Seq2[*playbook.Play, *playbook.Task] {
	return func(yield func(*playbook.Play, *playbook.Task) bool) {
		for _, play := range book.Plays {
			for task := range playbook.Tasks(slices.Concat(play.Sections[:]...)) {
				if !yield(play, task) {
					return
				}
			}
		}
	}
}

func refusal(format string, args ...any) *source.Error {
	return source.Errorf(source.Position{}, format, args...)
}
