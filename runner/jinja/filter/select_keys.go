package filter

import (
	"fmt"
	"slices"
	"strings"

	"nozzle/runner/jinja"
	"nozzle/runner/pyregex"
	"nozzle/runner/value"
)

func init() {
	jinja.RegisterFilter("community.general.keep_keys", jinja.Pure, func(c *jinja.Call) (any, error) { return selectKeys(c, true) })
	jinja.RegisterFilter("community.general.remove_keys", jinja.Pure, func(c *jinja.Call) (any, error) { return selectKeys(c, false) })
}

// selectKeys copies each dict of the input list with only the keys that match `target`, or only those that do not.
func selectKeys(c *jinja.Call, keepMatches bool) (any, error) {
	var target any
	method := "equal"
	if err := c.Bind("target matching_parameter?", &target, &method); err != nil {
		return nil, err
	}
	matchKey, err := buildKeyMatcher(method, value.Strings(target))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.Name, err)
	}
	input, isList := c.Input.(*value.List)
	if !isList {
		return nil, fmt.Errorf("%s expects a list of dicts, got %s", c.Name, value.TypeName(c.Input))
	}
	output := value.NewList()
	for _, item := range input.Items {
		dict, isDict := item.(*value.Dict)
		if !isDict {
			return nil, fmt.Errorf("%s expects a list of dicts, got an item of type %s", c.Name, value.TypeName(item))
		}
		selected := &value.Dict{}
		for key, v := range dict.All() {
			matches, err := matchKey(value.Str(key))
			if err != nil {
				return nil, err
			}
			if matches == keepMatches {
				selected.Set(key, v)
			}
		}
		output.Items = append(output.Items, selected)
	}
	return output, nil
}

func buildKeyMatcher(method string, targets []string) (func(key string) (bool, error), error) {
	compare := map[string]func(key, target string) bool{
		"equal": func(key, target string) bool { return key == target }, "starts_with": strings.HasPrefix, "ends_with": strings.HasSuffix,
	}[method]
	switch {
	case len(targets) == 0 || method == "regex" && len(targets) > 1:
		return nil, fmt.Errorf("target has %d items, which matching_parameter=%s does not accept", len(targets), method)
	case compare != nil:
		return func(key string) (bool, error) {
			return slices.ContainsFunc(targets, func(target string) bool { return compare(key, target) }), nil
		}, nil
	case method != "regex":
		return nil, fmt.Errorf("matching_parameter must be equal, starts_with, ends_with or regex, got %s", method)
	}
	re, err := pyregex.Compile(targets[0], 0)
	return func(key string) (bool, error) {
		match, err := re.Match(key)
		return match != nil, err
	}, err
}
