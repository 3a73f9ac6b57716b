package schema

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/kaptinlin/jsonschema"

	"nozzle/runner/value"
)

// messageFormats holds the messages that ansible.utils reports, which playbooks match on. Argument 1 is the instance,
// and argument 2 the keyword's value.
var messageFormats = map[string]string{
	"anyOf":            "%[1]s is not valid under any of the given schemas",
	"const":            "%[2]s was expected",
	"contains":         "%[1]s does not contain items matching the given schema",
	"enum":             "%s is not one of %s",
	"exclusiveMaximum": "%s is greater than or equal to the maximum of %s",
	"exclusiveMinimum": "%s is less than or equal to the minimum of %s",
	"format":           "%s is not a %s",
	"maxItems":         "%[1]s is too long",
	"maxLength":        "%[1]s is too long",
	"maxProperties":    "%[1]s has too many properties",
	"maximum":          "%s is greater than the maximum of %s",
	"minItems":         "%[1]s is too short",
	"minLength":        "%[1]s is too short",
	"minProperties":    "%[1]s does not have enough properties",
	"minimum":          "%s is less than the minimum of %s",
	"multipleOf":       "%s is not a multiple of %s",
	"not":              "%s should not be valid under %s",
	"pattern":          "%s does not match %s",
	"uniqueItems":      "%[1]s has non-unique elements",
}

// formatMessages returns one message for each violation of keyword. An empty message stands for the library's own.
func formatMessages(keyword string, schema *value.Dict, instance any, result *jsonschema.EvaluationResult) (messages []string) {
	object, _ := instance.(*value.Dict)
	switch keyword {
	case "required":
		for _, name := range value.Strings(schema.Value(keyword)) {
			if !object.Has(name) {
				messages = append(messages, value.Repr(name)+" is a required property")
			}
		}
		return messages
	case "dependentRequired", "dependencies":
		for name, dependencies := range value.Field[*value.Dict](schema, keyword).Named() {
			for _, dependency := range value.Items(dependencies) {
				if dependency, isName := dependency.(string); isName && object.Has(name) && !object.Has(dependency) {
					messages = append(messages, value.Repr(dependency)+" is a dependency of "+value.Repr(name))
				}
			}
		}
		return messages
	}
	return []string{formatMessage(keyword, schema, instance, result)}
}

func formatMessage(keyword string, schema *value.Dict, instance any, result *jsonschema.EvaluationResult) string {
	expected, found := schema.Value(keyword), value.Repr(instance)
	switch keyword {
	case "type":
		return found + " is not of type " + joinReprs(value.Items(expected))
	case "additionalProperties":
		return formatAdditionalProperties(schema, instance)
	case "unevaluatedProperties":
		var names []string
		for _, detail := range result.Details {
			if !detail.Valid && detail.EvaluationPath == "/"+keyword {
				names = append(names, strings.TrimPrefix(detail.InstanceLocation, "/"))
			}
		}
		slices.Sort(names)
		return formatUnexpected("Unevaluated properties", value.ListOf(names).Items)
	case "additionalItems":
		return formatUnexpected("Additional items", value.Items(instance)[len(value.Items(schema.Value("items"))):])
	case "items":
		limit := len(value.Items(schema.Value("prefixItems")))
		extra := value.Items(instance)[limit:]
		shown := selectByCount(len(extra), joinReprs(extra), value.Repr(value.NewList(extra...)))
		return fmt.Sprintf("Expected at most %d %s but found %d extra: %s", limit, selectByCount(limit, "item", "items"), len(extra), shown)
	case "oneOf":
		if matching := listMatchingAlternatives(value.Items(expected), result); matching != nil {
			return found + " is valid under each of " + joinReprs(append(matching[1:], matching[0]))
		}
		keyword = "anyOf"
	case "minItems", "minLength", "minProperties":
		if expected == 1 {
			return found + " should be non-empty"
		}
	case "maxItems", "maxLength", "maxProperties":
		if expected == 0 {
			return found + " is expected to be empty"
		}
	case "minimum", "maximum":
		if exclusive := "exclusiveM" + keyword[1:]; schema.Value(exclusive) == true {
			keyword = exclusive
		}
	}
	if format := messageFormats[keyword]; format != "" {
		return fmt.Sprintf(format, found, value.Repr(expected))
	}
	return ""
}

func listMatchingAlternatives(alternatives []any, result *jsonschema.EvaluationResult) (matching []any) {
	for i, alternative := range alternatives {
		path := fmt.Sprint("/oneOf/", i)
		if slices.ContainsFunc(result.Details, func(d *jsonschema.EvaluationResult) bool { return d.Valid && d.EvaluationPath == path }) {
			matching = append(matching, alternative)
		}
	}
	return matching
}

func formatAdditionalProperties(schema *value.Dict, instance any) string {
	object, _ := instance.(*value.Dict)
	var extra []any
	for _, name := range slices.Sorted(slices.Values(object.Names())) {
		if !value.Field[*value.Dict](schema, "properties").Has(name) && findMatchingPattern(schema, name) == "" {
			extra = append(extra, name)
		}
	}
	if !schema.Has("patternProperties") {
		return formatUnexpected("Additional properties", extra)
	}
	patterns := value.ListOf(slices.Sorted(slices.Values(value.Field[*value.Dict](schema, "patternProperties").Names())))
	verb := selectByCount(len(extra), "does", "do")
	return fmt.Sprintf("%s %s not match any of the regexes: %s", joinReprs(extra), verb, joinReprs(patterns.Items))
}

func formatUnexpected(noun string, extra []any) string {
	return fmt.Sprintf("%s are not allowed (%s %s unexpected)", noun, joinReprs(extra), selectByCount(len(extra), "was", "were"))
}

// findMatchingPattern returns the first key of patternProperties that matches name, or "".
func findMatchingPattern(schema *value.Dict, name string) string {
	for pattern := range value.Field[*value.Dict](schema, "patternProperties").Named() {
		if matched, _ := regexp.MatchString(pattern, name); matched { // the library has rejected an invalid pattern
			return pattern
		}
	}
	return ""
}

func joinReprs(items []any) string {
	reprs := make([]string, len(items))
	for i, item := range items {
		reprs[i] = value.Repr(item)
	}
	return strings.Join(reprs, ", ")
}

func selectByCount(count int, singular, plural string) string {
	if count == 1 {
		return singular
	}
	return plural
}
