package playbook

import (
	"errors"
	"fmt"
	"slices"

	"nozzle/runner/source"
	"nozzle/runner/value"
	"nozzle/runner/vault"
)

var blockKeys = []string{"block", "rescue", "always"}

// loadSection loads the list of tasks under a key.
func (u *unit) loadSection(written *value.Dict, key string, around Surround) []Step {
	content, at := written.Value(key), written.PositionOf(key)
	if _, isList := content.(*value.List); !isList && content != nil {
		u.report(at, source.Errorf(at, "A malformed block was encountered while loading %s: %s should be a list or None", key, u.describe(content, at)).
			Hintf("start each task with a dash"))
		return nil
	}
	return u.loadSteps(content, at, around)
}

// loadFile loads a file of tasks.
func (u *unit) loadFile(path string, around Surround) ([]Step, error) {
	around, err := around.inFile(path)
	if err != nil {
		return nil, err
	}
	content, err := u.read(path)
	return u.loadSteps(content, source.Position{File: path, Line: 1}, around), err
}

func (u *unit) loadSteps(content any, at source.Position, around Surround) []Step {
	list, ok := content.(*value.List)
	if !ok {
		if content != nil {
			u.report(at, source.Errorf(at, "A malformed block was encountered: expected a list of tasks, got %s", u.describe(content, at)).
				Hintf("start each task with a dash"))
		}
		return nil
	}
	steps := make([]Step, 0, len(list.Items))
	for _, item := range list.Items {
		written, ok := item.(*value.Dict)
		if !ok {
			u.report(at, source.Errorf(at, "A malformed block was encountered: a task is a mapping, not %s", value.Repr(item)))
			continue
		}
		if !u.admit(written.Position()) {
			break
		}
		load := u.loadTask
		if slices.ContainsFunc(blockKeys, written.Has) {
			load = u.loadBlock
		}
		more, err := load(written, around)
		u.report(written.Position(), err)
		steps = append(steps, more...)
	}
	return steps
}

func (u *unit) loadBlock(written *value.Dict, around Surround) ([]Step, error) {
	if err := checkKeys(written, onBlock, "Block", blockKeys); err != nil {
		return nil, err
	}
	if !written.Has("block") {
		return nil, errors.New("'rescue' and 'always' cannot be used without 'block'")
	}
	if around.Handler && around.inBlock {
		return nil, errors.New("Using a block as a handler is not supported.")
	}
	around.inBlock = true
	around, err := u.enter(around, written, onBlock)
	if err != nil {
		return nil, err
	}
	return []Step{&Block{
		Main:   u.loadSection(written, "block", around),
		Rescue: u.loadSection(written, "rescue", around),
		Always: u.loadSection(written, "always", around),
	}}, nil
}

// describe names what stands where tasks should. It quotes the start of a scalar, unless the file is a vault.
func (u *unit) describe(content any, at source.Position) string {
	if _, isDict := content.(*value.Dict); !isDict {
		if raw, err := source.ReadFile(at.File); err == nil && !vault.IsEncrypted(raw) {
			return fmt.Sprintf("%.40s", value.Repr(content))
		}
	}
	return "a " + value.TypeName(content)
}
