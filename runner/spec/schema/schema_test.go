package schema

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"nozzle/runner/value"
)

func newRequest(data, criteria any) Request {
	return Request{Data: data, Criteria: criteria, Engine: Engine, GetVariable: func(string) (any, bool, error) { return nil, false, nil }}
}

// Each expected line is json_path, schema_path and message.
var violationCases = []struct {
	name, data, criteria string
	expected             []string
}{
	{"valid", `{"a": 18446744073709551615}`, `{"properties": {"a": {"type": "integer"}}}`, nil},
	{"type list", `1`, `{"type": ["string", "null"]}`, []string{"$ type 1 is not of type 'string', 'null'"}},
	{"each missing property", `{}`, `{"required": ["z", "y"], "properties": {"z": {"type": "string"}}}`, []string{
		"$ required 'z' is a required property", "$ required 'y' is a required property",
	}},
	{"data order, then keyword order", `{"b": 1, "a": [1]}`,
		`{"properties": {"b": {"multipleOf": 2, "minimum": 3}, "a": {"items": {"const": 2}}}}`, []string{
			"$.a[0] properties.a.items.const 2 was expected",
			"$.b properties.b.multipleOf 1 is not a multiple of 2",
			"$.b properties.b.minimum 1 is less than the minimum of 3",
		}},
	{"additional properties", `{"w": 1, "q": 2}`, `{"additionalProperties": false}`, []string{
		"$ additionalProperties Additional properties are not allowed ('q', 'w' were unexpected)",
	}},
	{"pattern properties", `{"a/x": 1, "b": 2}`, `{"patternProperties": {"^a": {"type": "string"}}, "additionalProperties": false}`, []string{
		"$ additionalProperties 'b' does not match any of the regexes: '^a'",
		"$.a/x patternProperties.^a.type 1 is not of type 'string'",
	}},
	{"property named title", `{"title": 1}`, `{"properties": {"title": {"$ref": "#/$defs/s"}}, "$defs": {"s": {"type": "string"}}}`, []string{
		"$.title properties.title.type 1 is not of type 'string'",
	}},
	{"several alternatives", `1`, `{"oneOf": [{"type": "integer"}, {"type": "number"}]}`, []string{
		"$ oneOf 1 is valid under each of {'type': 'number'}, {'type': 'integer'}",
	}},
	{"no alternative", `1`, `{"anyOf": [{"type": "string"}]}`, []string{"$ anyOf 1 is not valid under any of the given schemas"}},
	{"else", `{}`, `{"if": {"required": ["u"]}, "else": {"minProperties": 1}}`, []string{"$ else.minProperties {} should be non-empty"}},
	{"format", `"x"`, `{"format": "ipv4"}`, []string{"$ format 'x' is not a 'ipv4'"}},
	{"unevaluated properties", `{"c": 1, "b": 1}`, `{"unevaluatedProperties": false}`, []string{
		"$ unevaluatedProperties Unevaluated properties are not allowed ('b', 'c' were unexpected)",
	}},
	{"draft 4", `[5, 2]`, `{"$schema": "http://json-schema.org/draft-04/schema#",
		"items": [{"maximum": 5, "exclusiveMaximum": true}], "additionalItems": false}`, []string{
		"$ additionalItems Additional items are not allowed (2 was unexpected)",
		"$[0] items.0.maximum 5 is greater than or equal to the maximum of 5",
	}},
}

func TestValidateListsViolations(t *testing.T) {
	for _, test := range violationCases {
		t.Run(test.name, func(t *testing.T) {
			violations, err := Validate(newRequest(test.data, test.criteria))
			var actual []string
			for _, item := range DescribeViolations(violations).Items {
				entry := item.(*value.Dict)
				fields := value.NewList(entry.Value("json_path"), entry.Value("schema_path"), entry.Value("message"))
				actual = append(actual, strings.Join(value.Strings(fields), " "))
			}
			if err != nil || !slices.Equal(actual, test.expected) {
				t.Errorf("expected %q, actual %q, error %v", test.expected, actual, err)
			}
		})
	}
}

func TestValidateRejectsBadInput(t *testing.T) {
	for _, test := range []struct{ name, data, criteria, engine, draft, expected string }{
		{"data", "abc", "{}", Engine, "draft7", "'data' option value is invalid"},
		{"criteria", "{}", "abc", Engine, "draft7", "'criteria' option value is invalid"},
		{"engine", "{}", "{}", "a.b.c", "draft7", "engine 'a.b.c' is not supported"},
		{"draft", "{}", "{}", Engine, "draft3", "got: draft3"},
		{"reference", "{}", `{"$ref": "#/missing"}`, Engine, "draft7", "not a usable JSON Schema"},
	} {
		t.Run(test.name, func(t *testing.T) {
			request := newRequest(test.data, test.criteria)
			request.Engine, request.Options = test.engine, value.DictOf("draft", test.draft)
			if _, actual := Validate(request); actual == nil || !strings.Contains(actual.Error(), test.expected) {
				t.Errorf("expected an error with %q, actual %v", test.expected, actual)
			}
		})
	}
}

func TestValidateLoadsNoExternalSchema(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		t.Errorf("expected no request, actual %s", request.URL)
	}))
	defer server.Close()
	path := filepath.Join(t.TempDir(), "schema.json")
	if err := os.WriteFile(path, []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, url := range []string{server.URL + "/schema.json", "file://" + path} {
		if _, err := Validate(newRequest("{}", value.DictOf("$ref", url))); err == nil {
			t.Errorf("expected an error for a $ref to %s", url)
		}
	}
	if _, err := Validate(newRequest("{}", value.DictOf("$schema", server.URL+"/meta.json"))); err != nil {
		t.Errorf("expected an unknown $schema to select the default draft, actual %v", err)
	}
}

func FuzzValidate(f *testing.F) {
	for _, test := range violationCases {
		f.Add(test.data, test.criteria)
	}
	f.Fuzz(func(t *testing.T, data, criteria string) {
		violations, _ := Validate(newRequest(data, criteria))
		if slices.ContainsFunc(violations, func(v Violation) bool { return v.Message == "" }) {
			t.Errorf("expected a message in each violation, actual %s", value.Repr(DescribeViolations(violations)))
		}
	})
}
