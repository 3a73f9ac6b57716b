package spec

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"nozzle/runner/compat"
	"nozzle/runner/value"
)

// ValidateOptions checks values against a declaration that is data, as a role's argument_specs is, and lists every error.
func ValidateOptions(behaviour compat.Behaviour, options, given *value.Dict) []string {
	c := &optionCheck{behaviour: behaviour}
	c.options(options, given, nil)
	if c.unknown != nil {
		slices.Sort(c.unknown)
		c.faultf(nil, "%s. Supported parameters include: %s.", strings.Join(c.unknown, ", "), strings.Join(c.supported, ", "))
	}
	return c.faults
}

type optionCheck struct {
	behaviour                  compat.Behaviour
	faults, unknown, supported []string
}

func (c *optionCheck) faultf(path []string, format string, args ...any) {
	c.faults = append(c.faults, fmt.Sprintf(format, args...)+foundIn(path))
}

func foundIn(path []string) string {
	if path == nil {
		return ""
	}
	return " found in " + strings.Join(path, " -> ")
}

func foundInQuoted(path []string) string {
	if path == nil {
		return ""
	}
	return " found in '" + strings.Join(path, " -> ") + "'."
}

// convertOption is Convert, with the types and the strictness that only roles' declarations have.
func (c *optionCheck) convertOption(v any, typeName string) (any, bool) {
	switch typeName {
	case "bytes", "bits":
		_, err := strconv.ParseFloat(strings.TrimSpace(strings.TrimRightFunc(value.Str(v), unicode.IsLetter)), 64)
		return v, err == nil
	case "int":
		if !c.behaviour.Has(compat.RevisedNumberParsing) && strings.Contains(value.Str(v), ".") {
			return v, false
		}
	}
	return Convert(v, typeName)
}

func (c *optionCheck) options(options, given *value.Dict, path []string) {
	known, values := options.Names(), &value.Dict{}
	var missing []string
	for name, declared := range options.Named() {
		option, _ := declared.(*value.Dict)
		aliases := value.Strings(option.Value("aliases"))
		known = append(known, aliases...)
		for _, spelling := range append([]string{name}, aliases...) {
			if v, found := given.Get(spelling); found {
				values.Set(name, v)
			}
		}
		if !values.Has(name) && value.Truth(option.Value("required")) {
			missing = append(missing, name)
		} else if !values.Has(name) && option.Value("default") != nil {
			values.Set(name, option.Value("default"))
		}
	}
	if missing != nil {
		slices.Sort(missing)
		c.faultf(path, "missing required arguments: %s", strings.Join(missing, ", "))
	}
	for name, v := range values.Named() {
		c.option(name, value.Field[*value.Dict](options, name), v, path)
	}
	for name := range given.Named() {
		if !slices.Contains(known, name) {
			c.unknown = append(c.unknown, strings.Join(append(slices.Clip(path), name), "."))
			c.supported = slices.Sorted(slices.Values(options.Names()))
		}
	}
}

func (c *optionCheck) option(name string, option *value.Dict, v any, path []string) {
	if v == nil && !value.Truth(option.Value("required")) && option.Value("default") == nil {
		return
	}
	typeName := cmp.Or(value.Field[string](option, "type"), "str")
	converted, ok := c.convertOption(v, typeName)
	acceptsNull := typeName == "raw" || c.behaviour.Has(compat.NullArguments)
	if !ok || v == nil && !acceptsNull {
		c.faultf(nil, "argument '%s' is of type %s%s and we were unable to convert to %s: %s",
			name, c.formatType(v), foundInQuoted(path), typeName, c.explainFailure(v, typeName))
		if typeName == "dict" && option.Has("options") && v != nil {
			c.faultf(nil, "value of '%s' must be of type dict or list of dicts", name)
			c.faultf(nil, "%s", c.explainFailure(v, typeName))
		}
		return
	}
	items := []any{converted}
	if typeName == "list" {
		items = nil
		for _, item := range value.Items(converted) {
			elementType := cmp.Or(value.Field[string](option, "elements"), "raw")
			if element, ok := c.convertOption(item, elementType); ok {
				items = append(items, element)
			} else {
				c.faultf(nil, "Elements value for option '%s'%s is of type %s and we were unable to convert to %s: %s",
					name, foundIn(path), c.formatType(item), elementType, c.explainFailure(item, elementType))
			}
		}
	}
	choices := value.Items(option.Value("choices"))
	for _, item := range items {
		if choices != nil && !slices.ContainsFunc(choices, func(choice any) bool { return value.Equal(choice, item) }) {
			c.faultf(path, "value of %s must be one of: %s, got: %s", name, strings.Join(value.Strings(option.Value("choices")), ", "), value.Str(item))
		}
		if nested, isDict := item.(*value.Dict); isDict && option.Has("options") {
			c.options(value.Field[*value.Dict](option, "options"), nested, append(slices.Clip(path), name))
		}
	}
}

func (c *optionCheck) formatType(v any) string {
	if c.behaviour.Has(compat.RevisedMessages) {
		return value.TypeName(v)
	}
	return "<class '" + value.TypeName(v) + "'>"
}

// explainFailure says why a value does not convert, as Ansible does, since roles' tests compare argument_errors whole.
func (c *optionCheck) explainFailure(v any, typeName string) string {
	article, revised := "a", c.behaviour.Has(compat.RevisedMessages)
	switch typeName {
	case "str":
		return "'" + value.Str(v) + "' is not a string and conversion is not allowed"
	case "dict":
		if value.TypeName(v) == "str" {
			return "dictionary requested, could not parse JSON or key=value"
		}
	case "bool":
		if v != nil {
			separator := "  "
			if revised {
				separator = " "
			}
			return "The value '" + value.Str(v) + "' is not a valid boolean." + separator +
				"Valid booleans include: yes, no, true, false, on, off, y, n, t, f, 1, 0"
		}
	case "bytes":
		typeName = "Byte value"
	case "bits":
		typeName = "Bit value"
	case "int":
		if revised {
			return `"` + value.Repr(v) + `" cannot be converted to an int`
		}
		article = "an"
	}
	return fmt.Sprintf("<class '%s'> cannot be converted to %s %s", value.TypeName(v), article, typeName)
}
