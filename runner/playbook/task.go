package playbook

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"nozzle/runner/source"
	"nozzle/runner/value"
)

var taskKeys = []string{"action", "args", "listen", "local_action", "loop", "loop_control"}

func (u *unit) loadTask(written *value.Dict, around Surround) ([]Step, error) {
	task := &Task{At: written.Position(), Name: written.Value("name")}
	var err error
	if task.Surround, err = u.enter(around, written, onTask); err != nil {
		return nil, err
	}
	if err := u.readAction(task, written); err != nil {
		return nil, err
	}
	if task.Loop, err = readLoop(written); err != nil {
		return nil, err
	}
	if written.Has("listen") && !around.Handler {
		return nil, source.Errorf(written.PositionOf("listen"), "'listen' is not a valid attribute for a Task").
			Hintf("only handlers listen")
	}
	task.Listen = value.Strings(written.Value("listen"))
	task.findKeywordDefects(written)

	switch task.Module {
	case importTasks, importRole:
		if task.Defects != nil {
			return nil, task.Defects[0].Err
		}
		return u.expandImport(task)
	case includeTasks, includeRole:
		task.Outer = &around
		err = readInclude(task, written)
	case legacyInclude:
		return u.loadLegacyInclude(task, around)
	case meta:
		err = readMeta(task)
	}
	if err != nil {
		return nil, err
	}
	return []Step{task}, nil
}

// actionKey finds the one key of a task that is not a keyword: the module's name.
func (u *unit) actionKey(written *value.Dict, around *Surround) (string, error) {
	var keys []string
	for name := range written.Named() {
		if name == "action" || name == "local_action" ||
			!isKeyword(name, onTask) && !slices.Contains(taskKeys, name) && !strings.HasPrefix(name, "with_") {
			keys = append(keys, name)
		}
	}
	switch len(keys) {
	case 0:
		return "", errors.New("no module/action detected in task")
	case 1:
		return keys[0], nil
	}
	for _, key := range keys {
		if _, _, err := u.FindModule(key, around); err != nil && !slices.Contains(taskKeys, key) {
			return "", source.Errorf(written.PositionOf(key), "conflicting action statements: %s", strings.Join(keys, ", ")).
				Hintf("%q is no module and no keyword; if it is an argument, indent it under the module", key).
				Suggest(key, KeywordNames())
		}
	}
	return "", fmt.Errorf("conflicting action statements: %s", strings.Join(keys, ", "))
}

// Loop is a task's `loop` or `with_...`, and its loop_control.
type Loop struct {
	Items any
	At    source.Position
	// Lookup names the lookup of a `with_` loop.
	Lookup  string
	Control *value.Dict
	// BreakWhen holds the conditions of loop_control.break_when, in the form of `when`, or is nil.
	BreakWhen *Setting
}

var loopControlKeys = []string{"loop_var", "index_var", "label", "pause", "extended", "extended_allitems", "break_when"}

func readLoop(written *value.Dict) (*Loop, error) {
	control, ok := written.Value("loop_control").(*value.Dict)
	if !ok && written.Has("loop_control") {
		return nil, source.Errorf(written.PositionOf("loop_control"),
			"loop_control must be written out as a dictionary; only its values can be variables")
	}
	for name := range control.Named() {
		if !slices.Contains(loopControlKeys, name) {
			return nil, source.Errorf(control.PositionOf(name), "'%s' is not a valid attribute for a LoopControl", name).
				Suggest(name, loopControlKeys)
		}
	}
	var loop *Loop
	for name, items := range written.Named() {
		lookup, isWith := strings.CutPrefix(name, "with_")
		at := written.PositionOf(name)
		switch {
		case !isWith && (name != "loop" || items == nil):
			continue
		case loop != nil:
			return nil, source.Errorf(at, "duplicate loop in task: %s", name)
		case items == nil:
			return nil, source.Errorf(at, "%s needs a value", name)
		case !isWith:
			lookup = ""
		}
		loop = &Loop{Items: items, At: at, Lookup: lookup, Control: control}
		if conditions := control.Value("break_when"); conditions != nil {
			loop.BreakWhen = &Setting{Value: conditions, At: control.PositionOf("break_when")}
		}
	}
	return loop, nil
}
