package playbook

import (
	"fmt"
	"slices"
	"strings"

	"nozzle/runner/compat"
	"nozzle/runner/source"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

// checkSetting refuses a keyword's value that is wrong as it stands. Templates are checked when they are evaluated.
func checkSetting(keyword Keyword, v any) error {
	if _, later := v.(*value.Template); later {
		return nil
	}
	switch keyword {
	case AnyErrorsFatal, Become, CheckMode, DelegateFacts, Diff, IgnoreErrors, IgnoreUnreachable, NoLog, RunOnce:
		_, err := ConvertSetting[bool](keyword.String(), v)
		return err
	case Async, Poll, Port, Retries, Throttle, Timeout:
		_, err := ConvertSetting[int](keyword.String(), v)
		return err
	case Debugger:
		if choices := []string{"always", "on_failed", "on_unreachable", "on_skipped", "never"}; !slices.Contains(choices, value.Str(v)) {
			return fmt.Errorf("unknown debugger setting '%s': use one of %s", value.Str(v), strings.Join(choices, ", "))
		}
	}
	return nil
}

// ConvertSetting returns a keyword's evaluated value as a T, by the loose rules of module arguments.
func ConvertSetting[T bool | int | float64 | string](keyword string, v any) (T, error) {
	var zero T
	typeName := value.TypeName(zero)
	converted, ok := spec.Convert(v, typeName)
	if !ok {
		return zero, fmt.Errorf("the field '%s' has an invalid value (%s), and could not be converted to a %s: it is not a valid %s",
			keyword, value.Repr(v), typeName, strings.Replace(typeName, "bool", "boolean", 1))
	}
	return converted.(T), nil
}

var pythonKeywords = []string{
	"False", "None", "True", "and", "as", "assert", "async", "await", "break", "class", "continue", "def", "del", "elif",
	"else", "except", "finally", "for", "from", "global", "if", "import", "in", "is", "lambda", "nonlocal", "not", "or",
	"pass", "raise", "return", "try", "while", "with", "yield",
}

var jinjaKeywords = []string{"False", "None", "True", "false", "none", "not", "true"}

// CheckIdentifier rejects a variable name that a template could not use.
func CheckIdentifier(name string, behaviour compat.Behaviour) error {
	keywords := pythonKeywords
	if behaviour.Has(compat.KeywordVariableNames) {
		keywords = jinjaKeywords
	}
	odd := strings.ContainsFunc(name, func(r rune) bool {
		return r != '_' && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9')
	})
	if name == "" || odd || name[0] <= '9' || slices.Contains(keywords, name) {
		return source.Errorf(source.Position{}, "The variable name '%s' is not valid. Variables must start with a letter or underscore character, "+
			"and contain only letters, numbers and underscores.", name).Hintf("a keyword cannot be a name either")
	}
	return nil
}
