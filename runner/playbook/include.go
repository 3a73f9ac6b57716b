package playbook

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"nozzle/runner/compat"
	"nozzle/runner/source"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

type (
	importTasksArgs struct {
		File string `arg:"file,required"`
	}
	includeTasksArgs struct {
		importTasksArgs
		Apply *value.Dict `arg:"apply"`
	}
	importRoleArgs struct {
		Name            string `arg:"name,required" alias:"role"`
		TasksFrom       string `arg:"tasks_from"`
		VarsFrom        string `arg:"vars_from"`
		DefaultsFrom    string `arg:"defaults_from"`
		HandlersFrom    string `arg:"handlers_from"`
		AllowDuplicates bool   `arg:"allow_duplicates" default:"true"`
		Validate        bool   `arg:"rolespec_validate" default:"true"`
		Public          *bool  `arg:"public"`
	}
	includeRoleArgs struct {
		importRoleArgs
		Apply     *value.Dict `arg:"apply"`
		Rescuable *bool       `arg:"rescuable"`
	}
)

var (
	importTasks = spec.Declare[importTasksArgs](spec.Module{
		Name: "ansible.builtin.import_tasks", Summary: "Splice in a file of tasks while loading", CheckMode: true, Positional: "file",
	})
	includeTasks = spec.Declare[includeTasksArgs](spec.Module{
		Name: "ansible.builtin.include_tasks", Summary: "Run a file of tasks", CheckMode: true, Positional: "file",
	})
	importRole = spec.Declare[importRoleArgs](spec.Module{
		Name: "ansible.builtin.import_role", Summary: "Splice in a role while loading", CheckMode: true,
	})
	includeRole = spec.Declare[includeRoleArgs](spec.Module{
		Name: "ansible.builtin.include_role", Summary: "Run a role", CheckMode: true,
	})
)

// expandImport replaces import_tasks or import_role with what it names, which inherits all of the import's keywords.
func (u *unit) expandImport(task *Task) ([]Step, error) {
	if task.Loop != nil {
		name := task.Module.ShortName()
		return nil, fmt.Errorf("You cannot use loops on '%s' statements. You should use '%s' instead.", name, strings.Replace(name, "import", "include", 1))
	}
	evaluated, err := u.Evaluate(task.Args, &task.Surround)
	if task.isUnknownUntilRun(err) {
		return nil, nil
	}
	if err != nil {
		return nil, source.Errorf(task.At, "the path to import cannot be rendered: %w", err).
			Hintf("an import sees the variables of the play, its roles and -e, but not the inventory or facts: use an include for those")
	}
	if task.Module == importRole {
		args, err := spec.Bind[importRoleArgs](importRole, evaluated.(*value.Dict), nil)
		if err != nil {
			return nil, err
		}
		return u.loadRoleTask(task, args, task.Surround, !u.PrivateRoleVars)
	}
	args, err := spec.Bind[importTasksArgs](importTasks, evaluated.(*value.Dict), nil)
	if err != nil {
		return nil, err
	}
	path, err := u.findTasks(args.File, &task.Surround)
	if err != nil {
		return nil, err
	}
	steps, err := u.loadFile(path, task.Surround)
	for imported := range Tasks(steps) {
		imported.Listen = append(imported.Listen, task.Listen...)
	}
	return steps, err
}

func readInclude(task *Task, written *value.Dict) error {
	task.Kind = IncludeTasks
	subject := "TaskInclude"
	if task.Module == includeRole {
		task.Kind, subject = IncludeRole, "IncludeRole"
		if task.Handler {
			return fmt.Errorf("Using '%s' as a handler is not supported.", task.Action)
		}
	}
	for name := range written.Named() {
		if isKeyword(name, onTask) && !isKeyword(name, onInclude) && (name != "notify" || !task.Handler) {
			return source.Errorf(written.PositionOf(name), "'%s' is not a valid attribute for a %s", name, subject).
				Hintf("to give it to the included tasks, put it under `apply`")
		}
	}
	if apply, ok := task.Args.Get("apply"); ok && value.TypeName(apply) != "dict" {
		return fmt.Errorf("apply must be a dictionary, not %s", value.TypeName(apply))
	}
	if task.Kind == IncludeTasks && !value.Truth(task.Args.Value("file")) && task.BaseArgs == nil {
		return fmt.Errorf("No file specified for %s", task.Action)
	}
	return nil
}

// Included is a dynamic include, loaded.
type Included struct {
	// Name is the file's path, or the role's name.
	Name  string
	Steps []Step
	Gained
	// Rescuable says that the error beside it fails the including task. Any other error ends the run.
	Rescuable bool

	rescuableArgument *bool
}

// Include loads a dynamic include. args are its evaluated arguments, without `apply`; item holds the loop's variables.
func (l *Loader) Include(task *Task, args *value.Dict, item Params) (*Included, error) {
	included := &Included{}
	u := l.newUnit()
	u.gained = &included.Gained
	err := u.include(included, task, args, item)
	u.report(task.At, err)
	err = errors.Join(u.faults...)
	included.Rescuable = l.isRescuable(err, included.rescuableArgument)
	return included, err
}

// isRescuable reports whether err is about a missing file or role, unless include_role's argument `rescuable` is false.
func (l *Loader) isRescuable(err error, argument *bool) bool {
	if argument != nil && !*argument {
		return false
	}
	return errors.Is(err, ErrNoTaskFile) || errors.Is(err, ErrNoRole) ||
		errors.Is(err, errNoRoleFile) && (argument != nil || l.Behaviour.Has(compat.RescuableIncludes))
}

// PreviewInclude is Include before the run, when loopVars holds at most the literal part of a loop's item. If the task
// has a loop, tags and imports that need an undefined variable are left out instead of reported.
func (l *Loader) PreviewInclude(task *Task, args, loopVars *value.Dict) (*Included, error) {
	preview, outer := *task, *task.Outer
	preview.Outer, outer.hasPartialItem = &outer, outer.hasPartialItem || task.Loop != nil
	return l.Include(&preview, args, Params{Vars: loopVars, Evaluated: true})
}

func (u *unit) include(included *Included, task *Task, args *value.Dict, item Params) error {
	around := *task.Outer
	around.staticFrom, around.inDynamicInclude = len(around.files), true
	if own := task.ownVars(); own != nil {
		around.Params = append(slices.Clip(around.Params), Params{Vars: own})
	}
	if item.Vars.Len() > 0 {
		around.Params = append(slices.Clip(around.Params), item)
	}
	apply := value.Field[*value.Dict](task.Args, "apply")
	if err := checkKeys(apply, onBlock, "Block", nil); err != nil {
		return err
	}
	around, err := u.enter(around, apply, onBlock)
	if err != nil {
		return err
	}
	if task.Kind == IncludeRole {
		role, err := spec.Bind[includeRoleArgs](includeRole, args, nil)
		if err != nil {
			return err
		}
		included.Name, included.rescuableArgument = role.Name, role.Rescuable
		included.Steps, err = u.loadRoleTask(task, &role.importRoleArgs, around, u.PublicIncludes)
		return err
	}
	file, err := spec.Bind[includeTasksArgs](includeTasks, args, nil)
	if err != nil {
		return err
	}
	if included.Name, err = u.findTasks(file.File, &around); err == nil {
		included.Steps, err = u.loadFile(included.Name, around)
	}
	return err
}

// ownVars is the `vars` written on an include itself, or nil.
func (t *Task) ownVars() *value.Dict {
	if len(t.Vars) == len(t.Outer.Vars) {
		return nil
	}
	return t.Vars[len(t.Vars)-1]
}

// ErrNoTaskFile is in the error of an include or import whose file does not exist.
var ErrNoTaskFile = errors.New("Could not find or access")

// findTasks looks beside the files around here, innermost first, then in the role, then beside the playbook.
func (l *Loader) findTasks(name string, around *Surround) (string, error) {
	var dirs []string
	for _, file := range slices.Backward(around.files) {
		dirs = append(dirs, filepath.Dir(file))
	}
	if role := around.Role; role != nil {
		dirs = slices.Insert(dirs, min(1, len(dirs)), role.Path+"/tasks", role.Path)
	}
	dirs = slices.Compact(append(dirs, around.Play.Dir, around.Play.Dir+"/tasks"))
	for _, dir := range dirs {
		if path := within(dir, name); l.isFile(path) {
			return path, nil
		}
	}
	return "", source.Errorf(source.Position{}, "%w '%s' on the controller", ErrNoTaskFile, name).
		Hintf("looked in %s", strings.Join(dirs, ", "))
}
