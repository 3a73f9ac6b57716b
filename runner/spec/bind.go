package spec

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"nozzle/runner/value"
)

// Bind checks args against the module's declaration and returns them as its struct A. A null argument counts as not
// given. expandPath is applied to arguments flagged "path", and may be nil.
func Bind[A any](m *Module, args *value.Dict, expandPath func(string) string) (*A, error) {
	bound := new(A)
	if m.IgnoresUnknown {
		args = m.removeUnknown(args)
	}
	b := binder{subject: m.ShortName(), expandPath: expandPath}
	given, err := b.bindStruct(reflect.ValueOf(bound).Elem(), args)
	if err != nil {
		return nil, err
	}
	return bound, m.checkSets(given)
}

type binder struct {
	subject    string
	expandPath func(string) string
}

// bindStruct fills target, and returns the main names of the arguments that were given.
func (b binder) bindStruct(target reflect.Value, args *value.Dict) (map[string]any, error) {
	s := signatureOf(target.Type())
	if err := s.checkNames(b.subject, args); err != nil {
		return nil, err
	}
	given, rest := make(map[string]any, args.Len()), &value.Dict{}
	for name, v := range args.Named() {
		switch argument := s.byName[name]; {
		case argument == nil:
			rest.Set(name, v)
		case v != nil && (name != argument.Name || given[name] == nil): // an alias wins, as under Ansible
			given[argument.Name] = v
		}
	}
	if s.rest != nil {
		target.FieldByIndex(s.rest).Set(reflect.ValueOf(rest))
	}
	var missing []string
	for _, argument := range s.arguments {
		v := given[argument.Name]
		if v == nil && argument.Default != "" && (!argument.Nullable || !args.Has(argument.Name)) {
			v = argument.Default
		}
		if v != nil {
			if err := b.assign(target.FieldByIndex(argument.field), argument, v); err != nil {
				return nil, err
			}
		} else if argument.Required {
			missing = append(missing, argument.Name)
		}
	}
	if missing != nil {
		slices.Sort(missing)
		return nil, fmt.Errorf("missing required arguments: %s", strings.Join(missing, ", "))
	}
	return given, nil
}

// fieldTypes gives Ansible's name for the type that each kind of field holds.
var fieldTypes = map[reflect.Kind]string{
	reflect.String: "str", reflect.Bool: "bool", reflect.Int: "int", reflect.Float64: "float",
	reflect.Slice: "list", reflect.Struct: "dict", reflect.Pointer: "dict", reflect.Interface: "raw",
}

// getTypeName returns Ansible's name for the type that a field holds.
func getTypeName(fieldType reflect.Type) string {
	if fieldType.Kind() == reflect.Pointer {
		fieldType = fieldType.Elem()
	}
	return fieldTypes[fieldType.Kind()]
}

func (b binder) assign(field reflect.Value, argument *Argument, v any) error {
	if field.Kind() == reflect.Pointer && field.Type() != reflect.TypeFor[*value.Dict]() {
		field.Set(reflect.New(field.Type().Elem()))
		field = field.Elem()
	}
	typeName := fieldTypes[field.Kind()]
	converted, ok := Convert(v, typeName)
	if !ok {
		return newConversionError(argument.Name, v, typeName)
	}
	switch field.Kind() {
	case reflect.Slice:
		items := converted.(*value.List).Items
		field.Set(reflect.MakeSlice(field.Type(), len(items), len(items)))
		for i, item := range items {
			if err := b.assign(field.Index(i), argument, item); err != nil {
				return err
			}
		}
	case reflect.Struct:
		_, err := b.bindStruct(field, converted.(*value.Dict))
		return err
	case reflect.String:
		text, err := argument.choose(converted.(string), v)
		if argument.Path && b.expandPath != nil {
			text = b.expandPath(text)
		}
		field.SetString(text)
		return err
	default:
		if converted != nil {
			field.Set(reflect.ValueOf(converted))
		}
	}
	return nil
}

// choose checks text against the choices. YAML reads a bare yes or no as a bool, so a bool picks the choice that spells it.
func (a *Argument) choose(text string, original any) (string, error) {
	if a.Choices == nil || slices.Contains(a.Choices, text) {
		return text, nil
	}
	for _, choice := range a.Choices {
		if truth, ok := value.ParseBool(choice); ok && original == truth {
			return choice, nil
		}
	}
	return "", fmt.Errorf("value of %s must be one of: %s, got: %s", a.Name, strings.Join(a.Choices, ", "), text)
}

func (m *Module) checkSets(given map[string]any) error {
	count := func(names []string) (n int) {
		for _, name := range names {
			if given[name] != nil {
				n++
			}
		}
		return n
	}
	for _, names := range m.Exclusive {
		if count(names) > 1 {
			return fmt.Errorf("parameters are mutually exclusive: %s", strings.Join(names, "|"))
		}
	}
	for _, names := range m.OneOf {
		if count(names) == 0 {
			return fmt.Errorf("one of the following is required: %s", strings.Join(names, ", "))
		}
	}
	for _, names := range m.Together {
		if n := count(names); n > 0 && n < len(names) {
			return fmt.Errorf("parameters are required together: %s", strings.Join(names, ", "))
		}
	}
	return nil
}
