package jinja

import (
	"maps"
	"slices"
	"strings"

	"nozzle/runner/source"
)

// Filter is a filter's code. It must not change its input or arguments, nor keep the Call.
type Filter func(c *Call) (any, error)

// Test is a test's code, under the same rules as a Filter.
type Test func(c *Call) (bool, error)

// Accepts widens what a filter or test is handed. By default its input and arguments are plain data: an Undefined
// anywhere in them is an error, and every value.Lazy has been expanded.
type Accepts uint8

const (
	// AcceptsLazy hands over values unexamined below the top, so they may be or hold a value.Lazy and may hold an
	// Undefined. It also saves a walk over large values.
	AcceptsLazy Accepts = 1 << iota
	// AcceptsUndefined is AcceptsLazy, and the input and arguments themselves may be an Undefined too.
	AcceptsUndefined
	// AcceptsSealed hands over a !vault variable unopened, as a *value.Sealed, if the Context implements Vaults.
	AcceptsSealed
	// HandlesUndefined is for a plugin that has a result of its own for an undefined input or argument. Under
	// compat.NativeTemplates any other plugin is not called with one, and gives an undefined result.
	HandlesUndefined
	// AcceptsDeferred is the default, except that under compat.NativeTemplates an Undefined inside a list or dict is handed
	// over as it is. It is an error only if the plugin's result keeps it and the template uses it.
	AcceptsDeferred
	// KeepsVault is for a filter that returns its input or an argument, so that a vault value stays one.
	KeepsVault
	// readsSingleItems hands over a lazyList unevaluated.
	readsSingleItems
)

type plugin struct {
	name    string
	filter  Filter
	test    Test
	purity  Purity
	accepts Accepts
	// keepsText marks Ansible's string-type filters, whose output is never read back as data.
	keepsText bool
}

type registry struct {
	kind    string
	plugins map[string]*plugin
}

var (
	filters = registry{"filter", map[string]*plugin{}}
	tests   = registry{"test", map[string]*plugin{}}
)

// RegisterFilter adds a filter, from an init function. A collection's "a.b.name" is also "name", unless that is taken.
func RegisterFilter(name string, purity Purity, fn Filter, accepts ...Accepts) {
	filters.add(name, &plugin{filter: fn, purity: purity}, accepts)
}

// RegisterTest adds a test, as RegisterFilter adds a filter.
func RegisterTest(name string, purity Purity, fn Test, accepts ...Accepts) {
	tests.add(name, &plugin{test: fn, purity: purity}, accepts)
}

// HasFilter reports whether a filter exists.
func HasFilter(name string) bool { return filters.find(name) != nil }

// HasTest reports whether a test exists.
func HasTest(name string) bool { return tests.find(name) != nil }

// FilterNames lists the filters, sorted.
func FilterNames() []string { return filters.names() }

// TestNames lists the tests, sorted.
func TestNames() []string { return tests.names() }

func (r registry) add(name string, p *plugin, accepts []Accepts) {
	name = withoutBuiltinPrefix(name)
	p.name = name[strings.LastIndexByte(name, '.')+1:]
	for _, flag := range accepts {
		p.accepts |= flag
	}
	switch p.name {
	case "string", "to_json", "to_nice_json", "to_yaml", "to_nice_yaml":
		p.keepsText = true
	}
	r.plugins[name] = p
	if r.plugins[p.name] == nil {
		r.plugins[p.name] = p
	}
}

func withoutBuiltinPrefix(name string) string {
	return strings.TrimPrefix(strings.TrimPrefix(name, "ansible.builtin."), "ansible.legacy.")
}

func (r registry) find(name string) *plugin { return r.plugins[withoutBuiltinPrefix(name)] }

func (r registry) names() []string { return slices.Sorted(maps.Keys(r.plugins)) }

func (r registry) unknown(name string, at source.Position) error {
	if strings.ContainsAny(name, " \t\n/") { // only a name that is given as text, as to map or select, can be so odd
		return source.Errorf(at, "TemplateSyntaxError: Could not load %q: 'invalid plugin name: ansible.builtin.%s'", name, withoutBuiltinPrefix(name))
	}
	return source.Errorf(at, "No %s named '%s'.", r.kind, name).Suggest(withoutBuiltinPrefix(name), r.names())
}

func (r registry) require(name string) *plugin {
	p := r.find(name)
	if p == nil {
		fail(r.unknown(name, source.Position{}))
	}
	return p
}
