package vars

import (
	"fmt"
	"strings"

	"nozzle/runner/compat"
	"nozzle/runner/jinja"
	"nozzle/runner/source"
	"nozzle/runner/value"
)

// ErrForeignCode refuses to evaluate text that a host may have chosen.
var ErrForeignCode error = source.Errorf(source.Position{}, "Conditional is marked as unsafe, and cannot be evaluated.").
	Hintf("its {{ }} bring in text from a host or a lookup, which is never run as code: use the variable without the braces")

const embeddedTemplateHint = "from ansible-core 2.19 on, a template cannot build an expression: use the variable without the braces"

var errBuiltExpression error = source.Errorf(source.Position{}, "Encountered untrusted template or expression.").Hintf(embeddedTemplateHint)

type expressionKey struct {
	text string
	// embedsTemplates selects jinja.ParseCondition.
	embedsTemplates bool
}

type expression struct {
	parsed *jinja.Expression
	memos  memos
}

// Expression evaluates text that the user wrote without braces, as in debug's `var`.
// If written is a template, its result is that text, and must not come from a host.
func (s *Scope) Expression(written any) (any, error) {
	code, err := s.resolveCode(written, useValue)
	text, isText := code.(string)
	if err != nil || !isText {
		return code, err
	}
	v, err := s.evaluateExpression(expressionKey{text: text}, useValue)
	if err == nil && s.sawLazy {
		return jinja.Materialize(v)
	}
	return v, err
}

// DescribeExpression is Expression under compat.NativeTemplates, with a description in place of each undefined part.
func (s *Scope) DescribeExpression(written any) (any, error) {
	code, err := s.resolveCode(written, useValue)
	if err != nil {
		return nil, err
	}
	result, err := jinja.DeferError(s.evaluateExpression(expressionKey{text: value.Str(code)}, useNested))
	if err != nil {
		return nil, err
	}
	errorCount := 0
	result, err = jinja.Finalize(s.bind(result), func(undefined *jinja.Undefined) any {
		errorCount++
		return fmt.Sprintf("<< error %d - %s >>", errorCount, undefined.Err())
	})
	if result == any(jinja.Omit) {
		return jinja.Omit.String(), err
	}
	return result, err
}

// resolveCode resolves something that, if it gives text, is about to be evaluated.
func (s *Scope) resolveCode(written any, use usage) (any, error) {
	template, isTemplate := written.(*value.Template)
	isStrict := isTemplate && s.Behaviour().Has(compat.StrictConditionals)
	if isStrict {
		template = s.store.trimTemplate(template)
	}
	resolved, foreign, err := s.trace(func() (any, error) {
		if isTemplate && use == useCondition {
			return s.evaluate(template, use)
		}
		return s.Resolve(written)
	})
	switch text, _ := resolved.(string); {
	case err != nil || text == "":
	case foreign || isTemplate && s.store.Loader.MarkedUnsafe(text):
		return nil, ErrForeignCode
	case isStrict && !returnsStoredText(template):
		return nil, errBuiltExpression
	}
	return resolved, err
}

// trimTemplate returns the template without leading and trailing whitespace.
func (s *Store) trimTemplate(template *value.Template) *value.Template {
	text := strings.TrimSpace(template.Source)
	if text == template.Source {
		return template
	}
	trimmed, _ := s.trimmedTemplates.LoadOrStore(template, &value.Template{Source: text, At: template.At})
	return trimmed.(*value.Template)
}

func returnsStoredText(written *value.Template) bool {
	t, err := parseTemplate(written)
	return err == nil && t.parsed.ReturnsStoredText()
}

func (s *Scope) evaluateExpression(key expressionKey, use usage) (any, error) {
	e, err := s.store.parseExpression(key)
	if err != nil {
		return nil, err
	}
	return s.remember(&e.memos[use], func() (any, error) {
		if use == useNested {
			return s.unbind(e.parsed.EvaluateNested(s))
		}
		return e.parsed.Evaluate(s.getContext(use))
	})
}

func (s *Store) parseExpression(key expressionKey) (*expression, error) {
	cache, parse := &s.expressions, jinja.ParseExpression
	if key.embedsTemplates {
		cache, parse = &s.embeddingExpressions, jinja.ParseCondition
	}
	if known, cached := cache.Load(key.text); cached {
		return known.(*expression), nil
	}
	parsed, err := parse(key.text, source.Position{})
	if err != nil && key.embedsTemplates {
		return nil, source.Errorf(source.Position{}, "Template delimiters are not supported in expressions: %w", err).
			Hintf(embeddedTemplateHint)
	} else if err != nil {
		return nil, err
	}
	known, _ := cache.LoadOrStore(key.text, &expression{parsed: parsed})
	return known.(*expression), nil
}
