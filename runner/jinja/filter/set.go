package filter

import (
	"cmp"
	"slices"

	"nozzle/runner/jinja"
	"nozzle/runner/value"
)

// Set filters give each item once, in the order first seen.
func init() {
	jinja.RegisterFilter("union", jinja.Pure, ofSets(func(a, b []any) any { return distinct(slices.Concat(a, b), nil, false) }))
	jinja.RegisterFilter("intersect", jinja.Pure, ofSets(func(a, b []any) any { return distinct(a, b, true) }))
	jinja.RegisterFilter("difference", jinja.Pure, ofSets(func(a, b []any) any { return distinct(a, b, false) }))
	jinja.RegisterFilter("symmetric_difference", jinja.Pure, ofSets(func(a, b []any) any {
		return value.NewList(append(distinct(a, b, false).Items, distinct(b, a, false).Items...)...)
	}))
	for _, prefix := range []string{"", "is"} {
		jinja.RegisterTest(prefix+"subset", jinja.Pure, ofSets(isSubset))
		jinja.RegisterTest(prefix+"superset", jinja.Pure, ofSets(func(a, b []any) bool { return isSubset(b, a) }))
	}
	jinja.RegisterTest("contains", jinja.Pure, func(c *jinja.Call) (bool, error) {
		var item any
		if err := c.Bind("value", &item); err != nil {
			return false, err
		}
		return c.Test("in", item, []any{c.Input}, nil)
	}, jinja.AcceptsLazy)
}

// set holds values by value.HashKey.
type set map[any]struct{}

func (s set) has(item any) bool {
	_, ok := s[value.HashKey(item)]
	return ok
}

func (s set) addAll(items []any) {
	for _, item := range items {
		s[value.HashKey(item)] = struct{}{}
	}
}

func ofSets[T any](fn func(a, b []any) T) func(*jinja.Call) (T, error) {
	return func(c *jinja.Call) (result T, err error) {
		var b []any
		a, err := jinja.Iterate(c.Input)
		if err = cmp.Or(err, c.Bind("b", &b)); err != nil {
			return result, err
		}
		return fn(a, b), nil
	}
}

// distinct keeps the items that are in other, or those that are not.
func distinct(items, other []any, inOther bool) *value.List {
	others, seen := make(set, len(other)), make(set, len(items))
	others.addAll(other)
	kept := value.NewList()
	for _, item := range items {
		key := value.HashKey(item)
		_, shared := others[key]
		if _, repeated := seen[key]; shared == inOther && !repeated {
			seen[key] = struct{}{}
			kept.Items = append(kept.Items, item)
		}
	}
	return kept
}

func isSubset(a, b []any) bool { return len(distinct(a, b, false).Items) == 0 }
