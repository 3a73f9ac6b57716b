package spec

import (
	"strings"
	"testing"

	"nozzle/runner/compat"
	"nozzle/runner/value"
)

// The expected messages are those of each release of ansible-core.
func TestValidateOptionsByRelease(t *testing.T) {
	const prefix = "argument 'a' is of type "
	for name, test := range map[string]struct {
		minor    int
		typeName string
		given    any
		expected string
	}{
		"integral float in 2.17": {
			17, "int", 1.0, prefix + "<class 'float'> and we were unable to convert to int: <class 'float'> cannot be converted to an int",
		},
		"integral float":  {18, "int", 1.0, ""},
		"integral string": {18, "int", "2.0", ""},
		"fraction":        {19, "int", 1.5, prefix + `float and we were unable to convert to int: "1.5" cannot be converted to an int`},
		"null string in 2.18": {
			18, "str", nil,
			prefix + "<class 'NoneType'> and we were unable to convert to str: 'None' is not a string and conversion is not allowed",
		},
		"null string": {19, "str", nil, ""},
		"null list": {
			19, "list", nil, prefix + "NoneType and we were unable to convert to list: <class 'NoneType'> cannot be converted to a list",
		},
	} {
		t.Run(name, func(t *testing.T) {
			behaviour := compat.SelectBehaviour(compat.Version{Major: 2, Minor: test.minor})
			options := value.DictOf("a", value.DictOf("type", test.typeName, "required", true))
			if actual := strings.Join(ValidateOptions(behaviour, options, value.DictOf("a", test.given)), "\n"); actual != test.expected {
				t.Errorf("expected %q, actual %q", test.expected, actual)
			}
		})
	}
}
