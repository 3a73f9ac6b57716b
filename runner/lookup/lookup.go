// Package lookup holds Ansible's lookup plugins, which serve lookup(), query() and with_NAME loops, and the search
// for a play's files.
//
// A lookup takes terms and options and returns a list. It runs on the controller, for many hosts at once, and never
// changes its arguments. What it reads is returned as plain text, which is never evaluated.
package lookup

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"nozzle/runner/jinja"
	"nozzle/runner/source"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

// Context is what a lookup can see of the task that uses it.
type Context interface {
	jinja.Context
	jinja.LazyContext
	jinja.Vaults
	jinja.Interruptible
	// VarNames lists the variables in scope.
	VarNames() []string
	// Resolve evaluates each *value.Template and opens each *value.Sealed in v, at any depth.
	Resolve(v any) (any, error)
	// With returns the context with vars on top.
	With(vars *value.Dict) Context
	// SearchPath is ansible_search_path: the roles' directories, the task's, and last the playbook's.
	SearchPath() []string
	// ReadFile reads a file, and decrypts it if it is a vault.
	ReadFile(path string) ([]byte, error)
	// MatchHosts lists the hosts of a pattern, whatever --limit says.
	MatchHosts(pattern string) ([]string, error)
	// Setting finds a setting by the name of Ansible's constant.
	Setting(name string) (any, bool)
	// SettingOrigin returns where a setting came from: "env: NAME", a file's path, or "default".
	SettingOrigin(name string) string
}

// ImpureVariable may be a value in the argument of Context.With. Reading the variable is impure, and gives the function's result.
type ImpureVariable func() any

// purity declares what a lookup reads besides its terms, options and variables. See jinja.Purity.
type purity uint8

const (
	pure purity = iota
	// readsEnvironment lookups read the controller's environment variables or settings, which are constant during a run.
	readsEnvironment
	// impure lookups read the clock, files, the network or a source of randomness.
	impure
)

type plugin struct {
	run    func(*call) ([]any, error)
	purity purity
	// resolvesTerms says that the terms are passed unevaluated.
	resolvesTerms bool
}

var plugins = map[string]*plugin{}

// register adds a lookup. A collection's "a.b.name" is also "name".
func register(name string, purity purity, run func(*call) ([]any, error)) *plugin {
	registered := &plugin{run: run, purity: purity}
	plugins[name], plugins[name[strings.LastIndexByte(name, '.')+1:]] = registered, registered
	return registered
}

func shortName(name string) string {
	return strings.TrimPrefix(strings.TrimPrefix(name, "ansible.builtin."), "ansible.legacy.")
}

// Exists reports whether there is a lookup of that name.
func Exists(name string) bool { return plugins[shortName(name)] != nil }

// Names lists the lookups, sorted.
func Names() []string { return slices.Sorted(maps.Keys(plugins)) }

// Run runs a lookup. For a with_NAME loop, terms are the items of its list, or else its one value; with_first_found
// also needs LoopOptions. Only first_found takes terms that still hold a *value.Template or a *jinja.Undefined.
func Run(ctx context.Context, c Context, name string, terms []any, options *value.Dict) ([]any, error) {
	p := plugins[shortName(name)]
	if p == nil {
		return nil, source.Errorf(source.Position{}, "%w", unknownError(name)).Suggest(shortName(name), Names())
	}
	if p.purity == impure {
		c.Impure()
	}
	if !p.resolvesTerms {
		plain, err := jinja.Materialize(value.NewList(terms...))
		if err != nil {
			return nil, err
		}
		terms = value.Items(plain)
	}
	return p.run(&call{Context: c, ctx: ctx, name: shortName(name), terms: terms, options: options})
}

// call is one use of a lookup.
type call struct {
	Context
	ctx     context.Context
	name    string
	terms   []any
	options *value.Dict
}

// read stores options in targets, given as alternating names and pointers. A target keeps its value if its option is
// absent or None.
func (c *call) read(namesAndTargets ...any) error {
	for pair := range slices.Chunk(namesAndTargets, 2) {
		name := pair[0].(string)
		given, err := jinja.Materialize(c.options.Value(name))
		if err != nil {
			return err
		}
		if given == nil {
			continue
		}
		ok := false
		switch target := pair[1].(type) {
		case *string:
			ok = convert(given, "str", target)
		case *bool:
			ok = convert(given, "bool", target)
		case *int:
			ok = convert(given, "int", target)
		case *float64:
			ok = convert(given, "float", target)
		case **value.Dict:
			ok = convert(given, "dict", target)
		}
		if !ok {
			return fmt.Errorf("Invalid type for option %s of the %s lookup: %s", name, c.name, value.Repr(given))
		}
	}
	return nil
}

func convert[T any](v any, typeName string, target *T) bool {
	converted, ok := spec.Convert(v, typeName)
	if ok {
		*target, ok = converted.(T)
	}
	return ok
}

// withOptions returns the call with a term's own options on top.
func (c *call) withOptions(options *value.Dict) *call {
	derived := *c
	derived.options = c.options.Copy()
	derived.options.Update(options)
	return &derived
}

// eachTerm joins the results for each term, which is taken as text.
func (c *call) eachTerm(find func(term string) ([]any, error)) ([]any, error) {
	var results []any
	for _, term := range c.terms {
		found, err := find(value.Str(term))
		if err != nil {
			return nil, err
		}
		results = append(results, found...)
	}
	return results, nil
}

// requireNames refuses terms that are not text.
func (c *call) requireNames() error {
	for _, term := range c.terms {
		if _, ok := term.(string); !ok {
			return fmt.Errorf(`Invalid setting identifier, "%s" is not a string, it is a %s`, value.Str(term), value.TypeName(term))
		}
	}
	return nil
}

// lines splits text at line ends, which it drops.
func lines(text string) []any {
	var found []any
	for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)) {
		found = append(found, strings.TrimSuffix(line, "\n"))
	}
	return found
}

// unknownError is jinja.ErrUnknownLookup in Ansible's words.
type unknownError string

func (name unknownError) Error() string { return "lookup plugin (" + string(name) + ") not found" }
func (unknownError) Unwrap() error      { return jinja.ErrUnknownLookup }
