package filter

import (
	"cmp"
	"fmt"
	"slices"

	"nozzle/runner/jinja"
	"nozzle/runner/value"
)

func init() { jinja.RegisterFilter("community.general.version_sort", jinja.Pure, sortVersions) }

func sortVersions(c *jinja.Call) (any, error) {
	var reverse bool
	if err := c.Bind("reverse?", &reverse); err != nil {
		return nil, err
	}
	input, isList := c.Input.(*value.List)
	if !isList {
		return nil, fmt.Errorf("%s expects a list, got %s", c.Name, value.TypeName(c.Input))
	}
	var firstError error
	sorted := slices.SortedStableFunc(slices.Values(input.Items), func(a, b any) int {
		if reverse {
			a, b = b, a
		}
		left, leftError := looseVersion(value.Str(a))
		right, rightError := looseVersion(value.Str(b))
		order, err := value.Compare(left, right)
		firstError = cmp.Or(firstError, leftError, rightError, err)
		return order
	})
	return value.NewList(sorted...), firstError
}
