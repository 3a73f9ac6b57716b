package playbook

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"nozzle/runner/keyvalue"
	"nozzle/runner/source"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

// readAction reads a task's module and arguments, in any of the ways that they can be written.
func (u *unit) readAction(task *Task, written *value.Dict) error {
	key, err := u.actionKey(written, &task.Surround)
	if err != nil {
		return err
	}
	at, given := written.PositionOf(key), written.Value(key)
	task.Action = key
	if key == "local_action" {
		task.Keywords.Set(DelegateTo, "localhost", at)
	}
	if key == "action" || key == "local_action" {
		if task.Action, given, err = splitAction(given, at); err != nil {
			return source.Locate(at, err)
		}
	}
	if name, known := task.Action.(string); known {
		if task.Module, task.Program, err = u.FindModule(name, &task.Surround); err != nil {
			return source.Locate(at, err)
		}
	}
	task.Args = value.NewDictAt(0, at)
	more := written.Value("args")
	if template, ok := more.(*value.Template); ok {
		task.BaseArgs, more = []any{template}, nil
	}
	for _, args := range []any{more, given} {
		if err := task.addArgs(args, at); err != nil {
			return source.Locate(at, err)
		}
	}
	if task.Module == nil || task.Program != nil {
		return nil
	}
	if slices.Contains([]*spec.Module{importTasks, importRole, includeTasks, includeRole, legacyInclude}, task.Module) {
		return task.Module.CheckNames(task.Args) // Ansible checks these while loading too
	}
	u.findArgumentDefect(task)
	return nil
}

// splitAction reads `action: module a=1` and `action: {module: module, a: 1}`.
func splitAction(given any, at source.Position) (action, args any, err error) {
	dict, isDict := given.(*value.Dict)
	if isDict {
		given = dict.Value("module")
	}
	if value.TypeName(given) != "str" {
		return nil, nil, errors.New("no module/action detected in task")
	}
	text := strings.TrimSpace(value.Str(given))
	end := findActionEnd(text)
	action, rest := value.Trust(text[:end], at), strings.TrimSpace(text[end:])
	if !isDict {
		return action, value.Trust(rest, at), nil
	}
	merged, err := keyvalue.Parse(rest, false, at)
	if err != nil {
		return nil, nil, err
	}
	merged.Update(dict)
	merged.Delete("module")
	if nested, ok := merged.Value("args").(*value.Dict); ok {
		merged.Delete("args")
		merged.Update(nested)
	}
	return action, merged, nil
}

// findActionEnd returns the length of the first word of text. White space inside {{ }} does not end a word.
func findActionEnd(text string) int {
	for i, r := range text {
		if unicode.IsSpace(r) && strings.Count(text[:i], "{{") <= strings.Count(text[:i], "}}") {
			return i
		}
	}
	return len(text)
}

// addArgs puts arguments on top of those that the task has.
func (t *Task) addArgs(given any, at source.Position) error {
	args, err := t.parseArgs(given, at)
	if err != nil {
		return err
	}
	for name, v := range args.Named() {
		where := args.PositionOf(name)
		if where.File == "" {
			where = at
		}
		if strings.HasPrefix(name, "_ansible_") {
			return source.Errorf(where, "Invalid parameter '%s': the prefix '_ansible_' is reserved for internal use only.", name)
		}
		_, isTemplate := v.(*value.Template)
		switch {
		case name != spec.FreeForm || t.takesFreeForm():
		case t.Module != nil && t.Module.Positional != "":
			name = t.Module.Positional
		case isTemplate:
			t.BaseArgs = append(t.BaseArgs, v)
			continue
		case t.Module != nil && t.Module.ShortName() == "add_host": // it takes any name, and fails when it runs
		case t.Module != nil:
			return source.Errorf(at, "'%s' takes only named arguments, unlike command and shell, but has extra params: %s",
				t.Action, t.quoteArgument(v)).Hintf("write each argument as name=value, or as a mapping")
		}
		t.Args.SetAt(name, v, where)
	}
	return nil
}

// quoteArgument returns v for an error message, or a placeholder if v may be part of a secret.
func (t *Task) quoteArgument(v any) string {
	hasSecret := slices.ContainsFunc(t.Module.Arguments(), func(argument *spec.Argument) bool {
		return argument.Secret || argument.SecretIf != ""
	})
	if hasSecret || t.Keywords[NoLog] != nil {
		return "(hidden)"
	}
	return value.Repr(v)
}

func (t *Task) takesFreeForm() bool { return t.Module != nil && t.Module.TakesFreeForm() }

func (t *Task) parseArgs(given any, at source.Position) (*value.Dict, error) {
	switch given := given.(type) {
	case nil:
		return nil, nil
	case *value.Dict:
		return given, nil
	case *value.Template:
		return keyvalue.Parse(given.Source, t.takesFreeForm(), given.At)
	case string: // it may be marked !unsafe, so it stays text
		return keyvalue.ParseData(given, t.takesFreeForm())
	case *value.Sealed:
		return value.DictOf(spec.FreeForm, given), nil
	}
	return nil, fmt.Errorf("unexpected parameter type in action: %s", value.TypeName(given))
}
