package lookup

import (
	"errors"
	"fmt"
	"strings"

	"nozzle/runner/jinja"
	"nozzle/runner/pypath"
	"nozzle/runner/source"
	"nozzle/runner/value"
)

func init() { register("first_found", impure, firstFound).resolvesTerms = true }

const subdirOption = "_subdir"

// LoopOptions are the options for a with_NAME loop of a task that runs module: with_first_found looks in templates/
// for template, in vars/ for include_vars, and otherwise in files/.
func LoopOptions(module string) *value.Dict {
	switch {
	case strings.Contains(module, "template"):
		return value.DictOf(subdirOption, "templates")
	case strings.Contains(module, "var"):
		return value.DictOf(subdirOption, "vars")
	}
	return nil
}

// candidates gathers the names that first_found tries. As under Ansible, a dict's options hold for later terms too.
type candidates struct {
	*call
	names []string
}

func firstFound(c *call) ([]any, error) {
	found, terms := &candidates{call: c}, c.terms
	if len(terms) == 0 {
		terms = []any{c.options.Copy()}
	}
	subdir, skip := "files", false
	if err := found.add(terms); err != nil {
		return nil, err
	}
	if err := found.read(subdirOption, &subdir, "skip", &skip); err != nil {
		return nil, err
	}
	for _, name := range found.names {
		if path, err := Find(c.SearchPath(), subdir, name); err == nil {
			return []any{path}, nil
		}
	}
	if skip {
		return nil, nil
	}
	return nil, source.Errorf(source.Position{}, "first_found found none of the files: set skip=true if that is fine").
		Hintf("it tried %s; skip=true allows for none", value.Repr(value.ListOf(found.names)))
}

func (c *candidates) add(terms []any) error {
	terms, err := c.defined(terms)
	for _, term := range terms {
		switch term := term.(type) {
		case string:
			err = c.addFiles(term)
		case *value.Dict:
			err = c.addDict(term)
		default:
			err = fmt.Errorf("a first_found term must be a string, a list or a dictionary, not %s", value.TypeName(term))
		}
		if err != nil {
			break
		}
	}
	return err
}

func (c *candidates) addDict(term *value.Dict) error {
	c.call = c.withOptions(term)
	skip, err := c.Resolve(c.options.Value("skip"))
	if err != nil {
		return err
	}
	c.options.Set("skip", skip)
	return c.addFiles(c.options.Value("files"))
}

func (c *candidates) addFiles(given any) error {
	files, err := c.split(given, ",;")
	if err != nil {
		return err
	}
	dirs, err := c.split(c.options.Value("paths"), ",;:")
	if !value.Truth(c.options.Value("paths")) {
		dirs = []string{""}
	}
	for _, dir := range dirs {
		for _, file := range files {
			c.names = append(c.names, pypath.Join(dir, file))
		}
	}
	return err
}

func (c *candidates) split(v any, separators string) (names []string, err error) {
	items, err := c.defined(value.Items(v))
	for _, item := range items {
		names = append(names, strings.FieldsFunc(value.Str(item), func(r rune) bool { return strings.ContainsRune(separators, r) })...)
	}
	return names, err
}

// defined flattens and resolves items, but not the dicts among them, and leaves out those that are undefined.
func (c *candidates) defined(items []any) (flat []any, err error) {
	for _, item := range items {
		switch item.(type) {
		case *value.Template, *value.Sealed:
			item, err = c.Resolve(item)
		}
		if _, undefined := errors.AsType[*jinja.UndefinedError](err); undefined || jinja.IsUndefined(item) {
			err = nil
			continue
		}
		more := []any{item}
		if list, ok := item.(*value.List); ok {
			more, err = c.defined(list.Items)
		}
		if err != nil {
			return nil, err
		}
		flat = append(flat, more...)
	}
	return flat, nil
}
