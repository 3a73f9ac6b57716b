// Package schema validates data against JSON Schemas, for the four forms of ansible.utils.validate.
//
// github.com/kaptinlin/jsonschema decides what is valid. This package turns its result tree into the flat list of
// violations that ansible.utils returns. A $ref never reads a file or opens a connection.
package schema

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/kaptinlin/jsonschema"

	"nozzle/runner/value"
)

// Engine is the only validation engine.
const Engine = "ansible.utils.jsonschema"

// Request holds the arguments of ansible.utils.validate.
type Request struct {
	// Data is a value or JSON text. Criteria is a schema, its JSON text, or a list of those.
	Data, Criteria any
	Engine         string
	// Options may hold draft and check_format. One that is absent is read from GetVariable, then from the environment.
	Options     *value.Dict
	GetVariable func(name string) (v any, found bool, err error)
}

var dialects = map[string]jsonschema.Dialect{
	"draft4": jsonschema.Draft4, "draft6": jsonschema.Draft6, "draft7": jsonschema.Draft7,
	"2019-09": jsonschema.Draft201909, "2020-12": jsonschema.Draft202012,
}

// Validate returns the violations of each schema in turn, ordered by their path in the data.
func Validate(request Request) ([]Violation, error) {
	if request.Engine != Engine {
		return nil, fmt.Errorf("the validation engine '%s' is not supported: use %s", request.Engine, Engine)
	}
	options, err := request.readOptions()
	if err != nil {
		return nil, err
	}
	data, err := normalizeJSON("data", request.Data)
	if err != nil {
		return nil, err
	}
	var violations []Violation
	for _, criterion := range value.Items(request.Criteria) {
		document, err := normalizeJSON("criteria", criterion)
		if err != nil {
			return nil, err
		}
		found, err := validateDocument(data, document, options)
		if err != nil {
			return nil, err
		}
		violations = append(violations, found...)
	}
	return violations, nil
}

type engineOptions struct {
	// dialect overrides $schema, unless it is empty.
	dialect     jsonschema.Dialect
	checkFormat bool
}

func (r Request) readOptions() (engineOptions, error) {
	options := engineOptions{checkFormat: true}
	draft, err := r.getOption("draft")
	if err != nil {
		return options, err
	}
	if options.dialect = dialects[value.Str(draft)]; draft != nil && options.dialect == "" {
		choices := strings.Join(slices.Sorted(maps.Keys(dialects)), ", ")
		return options, fmt.Errorf("value of draft must be one of: %s, got: %s", choices, value.Str(draft))
	}
	checkFormat, err := r.getOption("check_format")
	if err != nil || checkFormat == nil {
		return options, err
	}
	var isBool bool
	if options.checkFormat, isBool = value.ParseBool(checkFormat); !isBool {
		return options, fmt.Errorf("check_format must be a boolean, got: %s", value.Str(checkFormat))
	}
	return options, nil
}

func (r Request) getOption(name string) (any, error) {
	if option := r.Options.Value(name); option != nil {
		return option, nil
	}
	variable := "ansible_validate_jsonschema_" + name
	if option, found, err := r.GetVariable(variable); found || err != nil {
		return option, err
	}
	if option := os.Getenv(strings.ToUpper(variable)); option != "" {
		return option, nil
	}
	return nil, nil
}

// normalizeJSON parses JSON text, and reduces any other value to JSON's types. argument is its name in the error.
func normalizeJSON(argument string, v any) (normalized any, err error) {
	text, isText := v.(string)
	if !isText {
		text, err = value.JSON(v, value.JSONStyle{})
	}
	if err == nil {
		normalized, err = value.ParseJSON([]byte(text))
	}
	if err != nil {
		return nil, fmt.Errorf("'%s' option value is invalid, value should a valid JSON. Failed to read with error '%w'", argument, err)
	}
	return normalized, nil
}

func validateDocument(data, document any, options engineOptions) ([]Violation, error) {
	compiler := jsonschema.NewCompiler().SetAssertFormat(options.checkFormat)
	clear(compiler.Loaders)
	var index subschemaIndex
	labelled := index.labelSchema(document)
	if root, isDict := labelled.(*value.Dict); isDict && options.dialect != "" {
		root.Set("$schema", string(options.dialect))
	}
	schemaText, err := value.JSON(labelled, value.JSONStyle{})
	if err != nil {
		return nil, err
	}
	compiled, err := compiler.Compile([]byte(schemaText))
	if err != nil {
		return nil, fmt.Errorf("'criteria' is not a usable JSON Schema: %w", err)
	}
	dataText, err := value.JSON(data, value.JSONStyle{})
	if err != nil {
		return nil, err
	}
	violations := index.collectViolations(compiled.ValidateJSON([]byte(dataText)), location{instance: data})
	slices.SortStableFunc(violations, compareDataPaths)
	return violations, nil
}

// subschemaIndex lists the schema objects of a document. The library's results do not expose the subschema that they
// belong to, but do carry its title, so the compiled copy has each subschema's index as its title.
type subschemaIndex []*value.Dict

var (
	// schemaKeywords hold a schema or a list of them, and schemaMapKeywords a mapping of names to schemas.
	schemaKeywords = []string{
		"additionalItems", "additionalProperties", "allOf", "anyOf", "contains", "else", "if", "items", "not", "oneOf", "prefixItems",
		"propertyNames", "then", "unevaluatedItems", "unevaluatedProperties",
	}
	schemaMapKeywords = []string{"$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"}
)

// labelSchema returns a copy of a schema, or of a list of them, with the titles replaced.
func (index *subschemaIndex) labelSchema(schema any) any {
	switch schema := schema.(type) {
	case *value.List:
		labelled := value.NewList()
		for _, item := range schema.Items {
			labelled.Items = append(labelled.Items, index.labelSchema(item))
		}
		return labelled
	case *value.Dict:
		labelled := schema.Copy()
		labelled.Set("title", strconv.Itoa(len(*index)))
		*index = append(*index, schema)
		for keyword, content := range schema.Named() {
			if slices.Contains(schemaKeywords, keyword) {
				labelled.Set(keyword, index.labelSchema(content))
			} else if schemas, isDict := content.(*value.Dict); isDict && slices.Contains(schemaMapKeywords, keyword) {
				labelledSchemas := value.NewDict(schemas.Len())
				for name, subschema := range schemas.Named() {
					labelledSchemas.Set(name, index.labelSchema(subschema))
				}
				labelled.Set(keyword, labelledSchemas)
			}
		}
		return labelled
	}
	return schema
}

// getSchema returns the subschema that result belongs to, or nil for a boolean schema.
func (index subschemaIndex) getSchema(result *jsonschema.EvaluationResult) *value.Dict {
	if title, ok := result.Annotations["title"].(*string); ok {
		if i, err := strconv.Atoi(*title); err == nil && i >= 0 && i < len(index) {
			return index[i]
		}
	}
	return nil
}
