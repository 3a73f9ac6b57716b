// Package playbook turns playbook files into trees of plays, blocks and tasks.
//
// Roles and static imports are resolved while loading, and each task carries all that it inherits, so the tree is never
// changed afterwards. A dynamic include stays a task until it runs; the engine then loads it as a tree of its own.
// Loading goes on past a faulty task, so that one run reports every fault, each with its file and line.
package playbook

import (
	"io/fs"
	"iter"
	"path"
	"slices"

	"nozzle/runner/compat"
	"nozzle/runner/source"
	"nozzle/runner/spec"
	"nozzle/runner/value"
	"nozzle/runner/yamldoc"
)

// Loader loads playbooks and includes. It is safe for concurrent use.
type Loader struct {
	YAML      *yamldoc.Loader
	Behaviour compat.Behaviour
	// BuiltinPlaybooks and BuiltinRoles hold the content of the collection nozzle.kube.
	BuiltinPlaybooks, BuiltinRoles fs.FS
	// RolesPath, CollectionsPath and LibraryPath are searched after the folders beside the playbook.
	RolesPath, CollectionsPath, LibraryPath []string
	// RejectedModules are the short names of the ansible.builtin modules that no task may use.
	RejectedModules []string
	// PrivateRoleVars keeps a role's variables from the rest of the play.
	PrivateRoleVars bool
	// PublicIncludes shows them also after an include_role that does not say `public`.
	PublicIncludes bool
	// Evaluate resolves templates that must be known while loading, such as an import's file name. It sees no host.
	Evaluate func(v any, around *Surround) (any, error)
	Warn     func(message string)

	disk disk
}

// Playbook is a file named on the command line, with its imports spliced in.
type Playbook struct {
	Path  string
	Plays []*Play
}

// Step is a *Task or a *Block.
type Step interface{ step() }

// Block is a group of steps, with those that follow a failure in it and those that follow it in any case.
type Block struct{ Main, Rescue, Always []Step }

// Task is one task or handler.
type Task struct {
	// Surround is what the task inherits, with its own keywords and variables on top.
	Surround
	// Outer is the same without them. It is set on includes, whose own keywords do not reach the included tasks.
	Outer *Surround
	At    source.Position
	Kind  Kind
	// Name is nil, text or a template.
	Name any
	// Action is the module's name as written: text, or a template if Module is nil.
	Action any
	Module *spec.Module
	// Program is the file of a user's own module, or nil.
	Program *Program
	Args    *value.Dict
	// BaseArgs are templates that each give more arguments, below Args.
	BaseArgs []any
	Loop     *Loop
	// Listen holds the further names to which a handler answers.
	Listen  []string
	Defects []Defect
}

// Kind tells the tasks that steer the run from those that call a module.
type Kind uint8

// The kinds of task.
const (
	ModuleTask Kind = iota
	MetaTask
	IncludeTasks
	IncludeRole
	// RoleEnd is not written by users. It marks where a role has run to its end, and so need not run again.
	RoleEnd
)

func (*Task) step()  {}
func (*Block) step() {}

// Title is the task's name as shown, given its name with templates evaluated, which may be empty.
func (t *Task) Title(name string) string {
	if name == "" {
		name = value.Str(t.Action)
		if t.Kind == IncludeRole {
			return name + " : " + value.Str(t.Args.Value("name"))
		}
	}
	if t.Role != nil && t.Kind != IncludeRole {
		return t.Role.FullName() + " : " + name
	}
	return name
}

// WrittenName is the task's name with its templates unevaluated.
func (t *Task) WrittenName() string {
	if t.Name == nil {
		return ""
	}
	return value.Str(t.Name)
}

// IsNamed reports whether a name or glob, as --start-at-task takes, means this task.
func (t *Task) IsNamed(pattern string) bool {
	return pattern != "" && t.Kind != RoleEnd && slices.ContainsFunc([]string{t.WrittenName(), t.Title(t.WrittenName())}, func(name string) bool {
		matched, _ := path.Match(pattern, name)
		return matched || name == pattern
	})
}

// Tasks yields every task in some steps, in order.
func Tasks(steps []Step) iter.Seq[*Task] {
	return func(yield func(*Task) bool) { walk(steps, yield) }
}

func walk(steps []Step, yield func(*Task) bool) bool {
	return !slices.ContainsFunc(steps, func(step Step) bool {
		if block, ok := step.(*Block); ok {
			return !walk(block.Main, yield) || !walk(block.Rescue, yield) || !walk(block.Always, yield)
		}
		return !yield(step.(*Task))
	})
}
