// Package spec is the registry of what a task can call, and of the arguments that each takes.
//
// Arguments are declared once, as a struct, and that drives validation, aliases, secrecy and the reference page:
//
//	type args struct {
//		Path   string  `arg:"path,required,path" alias:"dest,name"`
//		State  string  `arg:"state" choices:"present,absent" default:"present"`
//		Follow *bool   `arg:"follow"`          // a pointer tells "not given" from the zero value
//		Token  string  `arg:"token,secret"`    // never shown
//		Opts   string  `arg:"opts" secret_if:"hide"` // never shown if the bool argument "hide" is true
//		Raw    string  `arg:"_raw_params"`     // the free-form text
//		Rest   *value.Dict `arg:",rest"`       // takes every undeclared argument
//		Shared                                 // embedded structs add their arguments
//	}
//
// A field is a string, bool, int, float64, any, *value.Dict, a struct of further arguments, or a pointer to or slice
// of these. The flag "path" expands ~ and $VARIABLES. For "nullable" and "nonnull", see Argument.
package spec

import (
	"maps"
	"reflect"
	"slices"
	"strings"
)

// FreeForm is the name under which a task's free-form text travels, as in `command: ls -l`.
const FreeForm = "_raw_params"

// Module describes something that a task can call, whether it runs on the host or on the controller.
type Module struct {
	// Name is fully qualified, such as ansible.builtin.file. Its last part works too, except in the nozzle namespace.
	Name string
	// Aliases are other fully qualified names.
	Aliases []string
	Summary string
	// CheckMode says that it honours --check; otherwise --check skips it.
	CheckMode bool
	// ReadOnly says that it never changes a host, so it may run on all hosts at once. It implies CheckMode.
	ReadOnly bool
	// ReturnsFacts says that its result may set variables, so that a loop's next item can depend on it.
	ReturnsFacts bool
	// Positional names the argument that takes text without a key, as `file` in `include_vars: x.yml`.
	Positional string
	// IgnoresUnknown says that an undeclared argument has no effect and is no error, as in Ansible's action plugin.
	IgnoresUnknown bool
	// Internal hides it from playbooks: it is the host's half of an action.
	Internal bool
	// Exclusive, OneOf and Together list sets of arguments of which at most one, at least one, and all or none are given.
	Exclusive, OneOf, Together [][]string

	arguments reflect.Type
}

var registry = map[string]*Module{}

// Declare adds a module whose arguments are the struct A. Call it from init.
func Declare[A any](m Module) *Module {
	m.arguments = reflect.TypeFor[A]()
	m.CheckMode = m.CheckMode || m.ReadOnly
	for _, name := range append([]string{m.Name}, m.Aliases...) {
		register(name, &m)
		if !strings.HasPrefix(name, "nozzle.") {
			register(shortName(name), &m)
		}
	}
	return &m
}

func register(name string, m *Module) {
	if other := registry[name]; other != nil && other != m {
		panic("spec: two modules are named " + name)
	}
	registry[name] = m
}

func shortName(name string) string { return name[strings.LastIndexByte(name, '.')+1:] }

// Find returns the module with a short or fully qualified name, or nil.
func Find(name string) *Module { return registry[strings.TrimPrefix(name, "ansible.legacy.")] }

// ShortName is the name without its collection.
func (m *Module) ShortName() string { return shortName(m.Name) }

// Names lists every name that a playbook can use, sorted.
func Names() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(registry)), func(name string) bool { return registry[name].Internal })
}

// All lists the modules that a playbook can use, sorted by name.
func All() []*Module {
	var modules []*Module
	for _, name := range Names() {
		if m := registry[name]; m.Name == name {
			modules = append(modules, m)
		}
	}
	return modules
}
