package report

import (
	"fmt"
	"slices"
	"strings"

	"nozzle/runner/engine"
	"nozzle/runner/playbook"
	"nozzle/runner/value"
)

// Listing is what --list-hosts, --list-tasks and --list-tags ask for.
type Listing struct {
	Hosts, Tasks, Tags bool
	Selection          playbook.Selection
}

// Play shows one play, given its number from 1.
func (l Listing) Play(d *Display, number int, play *playbook.Play, target engine.Target) {
	patterns := strings.Join(target.Patterns, ",")
	d.Println(fmt.Sprintf("\n  play #%d (%s): %s\tTAGS: [%s]", number, patterns, target.Name, strings.Join(sortedSet(play.Around.Tags), ",")))
	if l.Hosts {
		d.Println(fmt.Sprintf("    pattern: %s\n    hosts (%d):", value.Repr(value.ListOf(target.Patterns)), len(target.Hosts)))
		for _, host := range target.Hosts {
			d.Println("      " + host.Name)
		}
	}
	if l.Tasks {
		d.Println("    tasks:")
	}
	var tags []string
	for task := range playbook.Tasks(mainSteps(slices.Concat(play.Sections[:]...))) {
		if task.Kind == playbook.RoleEnd || !l.Selection.Selects(task.Tags) {
			continue
		}
		if tags = append(tags, task.Tags...); l.Tasks {
			title := value.Str(task.Action)
			if task.Name != nil {
				title = task.Title(task.WrittenName())
			}
			d.Println("      " + title + "\tTAGS: [" + strings.Join(sortedSet(task.Tags), ", ") + "]")
		}
	}
	if l.Tags {
		d.Println("      TASK TAGS: [" + strings.Join(sortedSet(tags), ", ") + "]")
	}
}

// mainSteps leaves out `rescue` and `always`, as Ansible's listing does.
func mainSteps(steps []playbook.Step) (main []playbook.Step) {
	for _, step := range steps {
		if block, ok := step.(*playbook.Block); ok {
			main = append(main, mainSteps(block.Main)...)
		} else {
			main = append(main, step)
		}
	}
	return main
}

func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
