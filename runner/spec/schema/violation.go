package schema

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/kaptinlin/jsonschema"

	"nozzle/runner/value"
)

// Violation is one keyword of a schema that one value of the data does not satisfy.
type Violation struct {
	location
	Message string
	// keyword is empty, and schema nil, for the schema `false`.
	keyword string
	schema  *value.Dict
}

// location is a value of the data, and the path through the schema by which it was reached.
type location struct {
	instance any
	// dataPath holds property names and list indexes.
	dataPath   []any
	schemaPath []string
}

// FormatSchemaPath returns the dotted path of the violated keyword.
func (v Violation) FormatSchemaPath() string { return strings.Join(v.schemaPath, ".") }

// DescribeViolations returns the `errors` list of ansible.utils.validate.
func DescribeViolations(violations []Violation) *value.List {
	descriptions := value.NewList()
	for _, v := range violations {
		jsonPath := "$"
		for _, segment := range v.dataPath {
			if name, isName := segment.(string); isName {
				jsonPath += "." + name
			} else {
				jsonPath += "[" + value.Str(segment) + "]"
			}
		}
		description := value.DictOf(
			"message", v.Message, "data_path", strings.Join(value.Strings(value.NewList(v.dataPath...)), "."), "json_path", jsonPath,
			"schema_path", v.FormatSchemaPath(), "relative_schema", false, "expected", nil, "validator", nil, "found", v.instance,
		)
		if v.schema != nil {
			description.Update(value.DictOf("relative_schema", v.schema, "expected", v.schema.Value(v.keyword), "validator", v.keyword))
		}
		descriptions.Items = append(descriptions.Items, description)
	}
	return descriptions
}

func compareDataPaths(a, b Violation) int {
	return slices.CompareFunc(a.dataPath, b.dataPath, func(a, b any) int {
		order, _ := value.Compare(a, b) // after equal prefixes, both are names or both are indexes
		return order
	})
}

// transparentKeywords report the violations of their subschemas instead of one of their own.
var transparentKeywords = []string{
	"$ref", "$dynamicRef", "additionalItems", "additionalProperties", "allOf", "dependencies", "dependentSchemas", "else", "items",
	"patternProperties", "prefixItems", "properties", "propertyNames", "then",
}

// collectViolations flattens the result of one subschema, in the order of its keywords.
func (index subschemaIndex) collectViolations(result *jsonschema.EvaluationResult, at location) []Violation {
	if result.Valid {
		return nil
	}
	schema := index.getSchema(result)
	if result.Errors["schema"] != nil {
		return []Violation{{location: at, Message: "False schema does not allow " + value.Repr(at.instance)}}
	}
	if result.Errors["else"] != nil { // the library leaves its path empty, like that of a $ref, which it evaluates earlier
		for _, detail := range slices.Backward(result.Details) {
			if detail.EvaluationPath == "" {
				detail.SetEvaluationPath("/else")
				break
			}
		}
	}
	byKeyword := map[string][]Violation{}
	for _, detail := range result.Details {
		if keyword, inner, ok := at.enterDetail(detail, schema); ok {
			byKeyword[keyword] = append(byKeyword[keyword], index.collectViolations(detail, inner)...)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(result.Errors)) {
		keyword := getWrittenKeyword(key, schema)
		if strings.HasPrefix(result.Errors[key].Code, "unevaluated_propert") {
			keyword = "unevaluatedProperties"
		}
		if isTransparent(keyword, schema) && key != "dependentRequired" && schema != nil {
			continue
		}
		for _, message := range formatMessages(keyword, schema, at.instance, result) {
			violation := Violation{location: at, Message: cmp.Or(message, result.Errors[key].Error()), keyword: keyword, schema: schema}
			violation.schemaPath = append(slices.Clip(at.schemaPath), keyword)
			byKeyword[keyword] = append(byKeyword[keyword], violation)
		}
	}
	keywords, writtenOrder := slices.Sorted(maps.Keys(byKeyword)), schema.Names()
	slices.SortStableFunc(keywords, func(a, b string) int { return slices.Index(writtenOrder, a) - slices.Index(writtenOrder, b) })
	var violations []Violation
	for _, keyword := range keywords {
		violations = append(violations, byKeyword[keyword]...)
	}
	if violations == nil { // an invalid result must never read as a valid one
		violations = []Violation{{location: at, Message: value.Repr(at.instance) + " is not valid under the given schema", schema: schema}}
	}
	return violations
}

func isTransparent(keyword string, schema *value.Dict) bool {
	forbidsRest := schema.Value(keyword) == false && slices.Contains([]string{"additionalProperties", "additionalItems", "items"}, keyword)
	return !forbidsRest && slices.Contains(transparentKeywords, keyword)
}

// getWrittenKeyword undoes the library's translation of the keywords of older drafts to those of 2020-12.
func getWrittenKeyword(keyword string, schema *value.Dict) string {
	_, hasItemsList := schema.Value("items").(*value.List)
	switch {
	case keyword == "prefixItems" && hasItemsList:
		return "items"
	case keyword == "items" && hasItemsList:
		return "additionalItems"
	case strings.HasPrefix(keyword, "dependent") && !schema.Has(keyword):
		return "dependencies"
	case keyword == "minContains" && !schema.Has(keyword):
		return "contains"
	case strings.HasPrefix(keyword, "exclusiveM") && schema.Value(keyword) == true:
		return "m" + strings.TrimPrefix(keyword, "exclusiveM")
	}
	return keyword
}

// enterDetail returns the keyword of schema that produced detail, and the location that its subschema was applied to.
// ok is false if the violations of that subschema are not reported.
func (at location) enterDetail(detail *jsonschema.EvaluationResult, schema *value.Dict) (keyword string, inner location, ok bool) {
	key, argument, _ := strings.Cut(strings.TrimPrefix(detail.EvaluationPath, "/"), "/")
	keyword, inner = getWrittenKeyword(cmp.Or(key, "$ref"), schema), at
	if detail.Valid || !isTransparent(keyword, schema) {
		return keyword, inner, false
	}
	schemaSegments, ok := []string{keyword, argument}, true
	switch key {
	case "":
		schemaSegments = nil
	case "then", "else":
		schemaSegments = schemaSegments[:1]
	case "propertyNames":
		schemaSegments, inner.instance = schemaSegments[:1], argument
	case "items", "prefixItems":
		i, _ := strconv.Atoi(argument)
		inner.instance, inner.dataPath = value.Items(at.instance)[i], append(slices.Clip(at.dataPath), i)
		if key == "items" {
			schemaSegments = schemaSegments[:1]
		}
	case "properties", "patternProperties", "additionalProperties":
		object, _ := at.instance.(*value.Dict)
		inner.instance, ok = object.Get(argument) // the library also evaluates a required property that is absent
		inner.dataPath = append(slices.Clip(at.dataPath), argument)
		switch key {
		case "patternProperties":
			schemaSegments[1] = findMatchingPattern(schema, argument)
		case "additionalProperties":
			schemaSegments = schemaSegments[:1]
		}
	}
	inner.schemaPath = slices.Concat(at.schemaPath, schemaSegments)
	return keyword, inner, ok
}
