package spec

import (
	"reflect"
	"slices"
	"strings"
	"sync"

	"nozzle/runner/source"
	"nozzle/runner/value"
)

// Argument is one declared argument.
type Argument struct {
	Name                   string
	Aliases, Choices       []string
	Default                string
	Required, Path, Secret bool
	// SecretIf names a bool argument that makes this one secret.
	SecretIf string
	// Nullable says that an explicit null suppresses Default.
	Nullable bool
	// NonNull subjects an argument that has no Default to Module.ConvertNulls.
	NonNull bool

	field    []int
	typeName string
}

// signature is a struct's declaration. It is read on first use, to keep reflection out of start-up.
type signature struct {
	arguments []*Argument
	byName    map[string]*Argument
	rest      []int
}

var signatures sync.Map

func signatureOf(t reflect.Type) *signature {
	if known, ok := signatures.Load(t); ok {
		return known.(*signature)
	}
	s := &signature{byName: map[string]*Argument{}}
	for _, field := range reflect.VisibleFields(t) {
		tag, declared := field.Tag.Lookup("arg")
		if !declared {
			continue
		}
		flags := strings.Split(tag, ",")
		name, flags := flags[0], flags[1:]
		if slices.Contains(flags, "rest") {
			s.rest = field.Index
			continue
		}
		argument := &Argument{
			Name:     name,
			Aliases:  commaList(field.Tag.Get("alias")),
			Choices:  commaList(field.Tag.Get("choices")),
			Default:  field.Tag.Get("default"),
			Required: slices.Contains(flags, "required"),
			Path:     slices.Contains(flags, "path"),
			Secret:   slices.Contains(flags, "secret"),
			SecretIf: field.Tag.Get("secret_if"),
			Nullable: slices.Contains(flags, "nullable"),
			NonNull:  slices.Contains(flags, "nonnull"),
			typeName: getTypeName(field.Type),
			field:    field.Index,
		}
		s.arguments = append(s.arguments, argument)
		for _, spelling := range append([]string{name}, argument.Aliases...) {
			s.byName[spelling] = argument
		}
	}
	signatures.Store(t, s)
	return s
}

func commaList(text string) []string {
	if text == "" {
		return nil
	}
	return strings.Split(text, ",")
}

func (s *signature) checkNames(subject string, args *value.Dict) error {
	if s.rest != nil {
		return nil
	}
	for name := range args.Named() {
		if s.byName[name] != nil {
			continue
		}
		var known []string
		for _, argument := range s.arguments {
			known = append(known, argument.Name)
		}
		slices.Sort(known)
		return source.Errorf(args.PositionOf(name), "%s: unknown argument %q", subject, name).
			Hintf("it takes %s", strings.Join(known, ", ")).Suggest(name, known)
	}
	return nil
}

// Arguments lists what the module takes, in declared order.
func (m *Module) Arguments() []*Argument { return signatureOf(m.arguments).arguments }

// TakesFreeForm reports whether the module takes text beside its key=value arguments.
func (m *Module) TakesFreeForm() bool { return signatureOf(m.arguments).byName[FreeForm] != nil }

// CheckNames refuses arguments that the module does not take. Values are not looked at, so they may be templates.
func (m *Module) CheckNames(args *value.Dict) error {
	return signatureOf(m.arguments).checkNames(m.ShortName(), args)
}

func (m *Module) removeUnknown(args *value.Dict) *value.Dict {
	known := args.Copy()
	for name := range args.Named() {
		if signatureOf(m.arguments).byName[name] == nil {
			known.Delete(name)
		}
	}
	return known
}

// IsSecret reports whether the value of the argument name must never be shown, given the task's other args.
func (m *Module) IsSecret(name string, args *value.Dict) bool {
	argument := signatureOf(m.arguments).byName[name]
	if argument == nil || argument.SecretIf == "" {
		return argument != nil && argument.Secret
	}
	condition := args.Value(argument.SecretIf)
	isTrue, isBool := value.ParseBool(condition)
	return isTrue || !isBool && condition != nil // an unevaluated template, or an invalid value
}

// Secrets lists the non-empty values among args that must never be shown.
func (m *Module) Secrets(args *value.Dict) []string {
	var secrets []string
	for name, v := range args.Named() {
		if m.IsSecret(name, args) && value.Truth(v) {
			secrets = append(secrets, value.Strings(v)...)
		}
	}
	return slices.DeleteFunc(secrets, func(secret string) bool { return secret == "" })
}
