package playbook

import (
	"errors"
	"slices"

	"nozzle/runner/source"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

// MetaActions lists what `meta` can do.
var MetaActions = []string{
	"clear_facts", "clear_host_errors", "end_batch", "end_host", "end_play", "end_role", "flush_handlers", "noop",
	"refresh_inventory", "reset_connection",
}

type metaArgs struct {
	Action string `arg:"free_form,required"`
}

var meta = spec.Declare[metaArgs](spec.Module{
	Name: "ansible.builtin.meta", Summary: "Steer the run: flush handlers, end a play, and the like",
	CheckMode: true, Positional: "free_form",
})

// MetaAction is what a meta task does. It may be a template.
func (t *Task) MetaAction() any { return t.Args.Value("free_form") }

func readMeta(task *Task) error {
	task.Kind = MetaTask
	if _, later := task.MetaAction().(*value.Template); later {
		return nil
	}
	action := value.Str(task.MetaAction())
	err := task.CheckMetaAction(action)
	if action == "end_role" { // Ansible checks its position while loading
		return err
	}
	task.addDefect(InvalidMetaAction, err)
	return nil
}

// CheckMetaAction rejects an unknown meta action, and one that is not allowed at the task's position.
func (t *Task) CheckMetaAction(action string) error {
	switch {
	case !slices.Contains(MetaActions, action):
		return source.Errorf(source.Position{}, "invalid meta action requested: %s", action).Suggest(action, MetaActions)
	case t.Handler && action == "flush_handlers":
		return errors.New("flush_handlers cannot be used as a handler")
	case t.Handler && action == "end_role":
		return errors.New("Cannot execute 'end_role' from a handler")
	case t.Role == nil && action == "end_role":
		return errors.New("Cannot execute 'end_role' from outside of a role")
	}
	return nil
}
