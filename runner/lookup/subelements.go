package lookup

import (
	"errors"
	"fmt"
	"strings"

	"nozzle/runner/value"
)

func init() { register("subelements", pure, subelements) }

func subelements(c *call) (pairs []any, err error) {
	const usage = "subelements lookup expects a list of two or three items"
	if len(c.terms) < 2 || len(c.terms) > 3 {
		return nil, errors.New(usage)
	}
	path, ok := c.terms[1].(string)
	if !ok {
		return nil, errors.New(usage + ", first a dict or a list, second a string pointing to the subkey")
	}
	if len(c.terms) == 3 {
		flags, ok := c.terms[2].(*value.Dict)
		if !ok {
			return nil, errors.New(usage + ", the optional third item must be a dict with flags skip_missing")
		}
		c = c.withOptions(flags)
	}
	skipMissing := false
	if err := c.read("skip_missing", &skipMissing); err != nil {
		return nil, err
	}
	elements := spread(c.terms[:1])
	if entries, ok := c.terms[0].(*value.Dict); ok {
		if value.Truth(entries.Value("skipped")) {
			return nil, nil
		}
		elements = nil
		for _, element := range entries.All() {
			elements = append(elements, element)
		}
	}
	for _, element := range elements {
		parent, ok := element.(*value.Dict)
		if !ok {
			return nil, fmt.Errorf("subelements lookup expects a dictionary, got a %s", value.TypeName(element))
		}
		if value.Truth(parent.Value("skipped")) {
			continue
		}
		parent, children, err := detach(parent, strings.Split(path, "."), skipMissing)
		if err != nil {
			return nil, err
		}
		for _, child := range children {
			pairs = append(pairs, value.NewTuple(parent, child))
		}
	}
	return pairs, nil
}

// detach returns a copy of parent without the list at path, and that list's items.
func detach(parent *value.Dict, path []string, skipMissing bool) (*value.Dict, []any, error) {
	key, rest := path[0], parent.Copy()
	child, found := parent.Get(key)
	if found && len(path) == 1 {
		list, ok := child.(*value.List)
		if !ok {
			return nil, nil, fmt.Errorf("the key %s should point to a list, got a %s", key, value.TypeName(child))
		}
		rest.Delete(key)
		return rest, list.Items, nil
	}
	switch inner, ok := child.(*value.Dict); {
	case ok:
		inner, items, err := detach(inner, path[1:], skipMissing)
		rest.Set(key, inner)
		return rest, items, err
	case skipMissing:
		return nil, nil, nil
	case found:
		return nil, nil, fmt.Errorf("the key %s should point to a dictionary, got a %s", key, value.TypeName(child))
	}
	return nil, nil, fmt.Errorf("could not find '%s' key in iterated item", key)
}
