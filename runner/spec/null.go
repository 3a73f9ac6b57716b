package spec

import (
	"fmt"

	"nozzle/runner/value"
)

// ConvertNulls keeps a null from counting as not given, for the arguments that are required, have a default or are
// flagged "nonnull". It returns args with "" for each such null string. A null of another type is an error.
func (m *Module) ConvertNulls(args *value.Dict) (*value.Dict, error) {
	converted := args
	for name, v := range args.Named() {
		if v != nil {
			continue
		}
		argument := signatureOf(m.arguments).byName[name]
		if argument == nil || !argument.Required && argument.Default == "" && !argument.NonNull || argument.typeName == "raw" {
			continue
		}
		if argument.typeName != "str" {
			return nil, newConversionError(argument.Name, nil, argument.typeName)
		}
		converted = converted.Copy()
		converted.Set(name, "")
	}
	return converted, nil
}

func newConversionError(name string, v any, typeName string) error {
	return fmt.Errorf("argument '%s' is of type %s and we were unable to convert to %s", name, value.TypeName(v), typeName)
}
