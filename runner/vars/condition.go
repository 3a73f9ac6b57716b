package vars

import (
	"errors"
	"fmt"
	"strings"

	"nozzle/runner/compat"
	"nozzle/runner/source"
	"nozzle/runner/value"
)

// conditionScope is a scope in which a condition is evaluated.
type conditionScope struct{ *Scope }

// CheckTruth implements jinja.Wary.
func (conditionScope) CheckTruth(text string) error {
	if ReadsAsFalse(text) {
		return newMisleadingTextError(text)
	}
	return nil
}

// Holds evaluates one condition: a bool, an expression, or a template that gives either.
func (s *Scope) Holds(condition any) (bool, error) {
	isStrict := s.Behaviour().Has(compat.StrictConditionals)
	if condition == nil || condition == "" && (!isStrict || s.store.Config.AllowBrokenConditionals) {
		return true, nil
	}
	result, err := s.evaluateCondition(condition)
	if err == nil && ReadsAsFalse(result) {
		err = newMisleadingTextError(result.(string))
	}
	if err == nil && isStrict && !is[bool](result) {
		err = s.reportBrokenCondition(condition, result)
	}
	if err != nil {
		return false, fmt.Errorf("The conditional check '%s' failed. The error was: %w", value.Str(condition), err)
	}
	return value.Truth(result), nil
}

func (s *Scope) evaluateCondition(condition any) (any, error) {
	if template, isTemplate := condition.(*value.Template); isTemplate {
		if !s.Behaviour().Has(compat.StrictConditionals) {
			s.Warn("conditional statements should not include jinja2 templating delimiters such as {{ }} or {% %}. " +
				"Found: " + template.Source)
		} else if text := strings.TrimSpace(template.Source); !isDelimited(text) {
			return s.evaluateExpression(expressionKey{text: text, embedsTemplates: true}, useCondition)
		}
	}
	code, err := s.resolveCode(condition, useCondition)
	if text, isText := code.(string); err == nil && isText && text != "" {
		return s.evaluateExpression(expressionKey{text: text}, useCondition)
	}
	return code, err
}

// isDelimited reports whether text starts and ends with Jinja markup.
func isDelimited(text string) bool {
	return (strings.HasPrefix(text, "{{") || strings.HasPrefix(text, "{%")) &&
		(strings.HasSuffix(text, "}}") || strings.HasSuffix(text, "%}"))
}

// reportBrokenCondition returns the error for a result that is not a bool, or only warns under allow_broken_conditionals.
func (s *Scope) reportBrokenCondition(condition, result any) error {
	cause := fmt.Sprintf("Conditional result (%s) was derived from value of type '%s'. Conditionals must have a boolean result.",
		value.Str(value.Truth(result)), value.TypeName(result))
	if s.store.Config.AllowBrokenConditionals {
		s.Warn(fmt.Sprintf("the condition '%s' is broken: %s", value.Str(condition), cause))
		return nil
	}
	return &source.Error{Cause: errors.New(cause), Hint: "write an explicit test, such as | bool, | length > 0 or is truthy"}
}

// ReadsAsFalse reports whether v is text that a person means as false, and Python takes for true.
func ReadsAsFalse(v any) bool {
	text, _ := v.(string)
	return strings.EqualFold(text, "false") || strings.EqualFold(text, "no") || strings.EqualFold(text, "off")
}

func newMisleadingTextError(text string) error {
	return source.Errorf(source.Position{}, "it takes the truth of the text %q, and any text counts as true", text).
		Hintf(`add | bool to the variable, or give it a real boolean, as in -e '{"name": false}'`)
}

// FirstFalse evaluates conditions in order, and returns the first that does not hold.
func (s *Scope) FirstFalse(conditions []any) (condition any, found bool, err error) {
	for _, condition := range conditions {
		if holds, err := s.Holds(condition); err != nil || !holds {
			return condition, true, err
		}
	}
	return nil, false, nil
}
