package playbook

import (
	"fmt"
	"slices"

	"nozzle/runner/spec"
	"nozzle/runner/value"
)

type legacyIncludeArgs struct {
	importTasksArgs
	Variables *value.Dict `arg:",rest"`
}

var legacyInclude = spec.Declare[legacyIncludeArgs](spec.Module{
	Name: "ansible.builtin.include", Summary: "Import or include a file of tasks (up to ansible-core 2.15)",
	CheckMode: true, Positional: "file",
})

// loadLegacyInclude loads `include` as import_tasks if its file name is literal, it has no loop, and no dynamic include
// of the same role encloses it. Otherwise it loads it as include_tasks, and ignores the keywords which that does not take.
// In both cases `vars` has the precedence of include parameters, and arguments other than `file` that of task variables.
func (u *unit) loadLegacyInclude(task *Task, outer Surround) ([]Step, error) {
	file := task.Args.Value("file")
	switch {
	case !value.Truth(file):
		return nil, fmt.Errorf("No file specified for %s", task.Action)
	case task.Args.Has("apply"):
		return nil, fmt.Errorf("Invalid options for %s: apply", task.Action)
	}
	task.Outer = &outer
	includeVars, inlineVars := task.ownVars(), task.Args.Copy()
	inlineVars.Delete("file")
	task.Args = value.NewDictAt(1, task.At)
	task.Args.Set("file", file)
	if inlineVars.Len() > 0 {
		task.Vars = slices.Insert(slices.Clone(task.Vars), len(outer.Vars), inlineVars)
		outer.Vars = append(slices.Clip(outer.Vars), inlineVars)
	}
	if _, isTemplate := file.(*value.Template); isTemplate || task.Loop != nil || outer.inDynamicInclude {
		task.Module, task.Kind = includeTasks, IncludeTasks
		return []Step{task}, nil
	}
	if includeVars != nil {
		task.Params = append(slices.Clip(task.Params), Params{Vars: includeVars})
	}
	task.Module = importTasks
	return u.expandImport(task)
}
