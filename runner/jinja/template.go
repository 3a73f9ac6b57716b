package jinja

import (
	"math/big"
	"slices"
	"strings"

	"nozzle/runner/compat"
	"nozzle/runner/source"
	"nozzle/runner/value"
)

// Template is parsed text with markup.
type Template struct {
	program
	trailingNewlines int
	// loneVariable is the name, if the whole template is `{{ name }}`.
	loneVariable string
}

// Expression is a parsed condition, or any other expression without braces.
type Expression struct {
	program
	root expression
}

// Use is a filter, test or lookup that a template names.
type Use struct {
	Kind string // "filter", "test" or "lookup"
	Name string
	At   source.Position
}

type use struct {
	Use
	conditional bool
}

type textKind uint8

const (
	fileText textKind = iota
	inlineText
	expressionText
)

// program is what a Template and an Expression share.
type program struct {
	at     source.Position
	kind   textKind
	syntax Syntax
	scope  *scope
	body   block
	blocks map[string]*blockNode
	names  []string
	uses   []use
	// unknown is the error for a filter or test that does not exist and that no `if` guards.
	unknown        error
	mutates, loads bool
}

// Names lists, sorted, the variables that may be read from the Context. It does not look into other templates.
func (p *program) Names() []string { return p.names }

// Loads reports whether the template includes, imports or extends another, which may read variables beyond Names.
func (p *program) Loads() bool { return p.loads }

// Plugins lists the filters, tests and lookups that are named, in order.
func (p *program) Plugins() []Use {
	uses := make([]Use, len(p.uses))
	for i, u := range p.uses {
		uses[i] = u.Use
	}
	return uses
}

// position places a line of the text. YAML folds lines, so all of a string from there has the string's position.
func (p *program) position(line int32) source.Position {
	if p.kind != fileText {
		return p.at
	}
	return source.Position{File: p.at.File, Line: max(p.at.Line, 1) + int(line) - 1}
}

func (p *program) absorb(inner *program, conditional bool) {
	p.names, p.loads = append(p.names, inner.names...), p.loads || inner.loads
	for _, u := range inner.uses {
		p.uses = append(p.uses, use{u.Use, u.conditional || conditional})
	}
}

// build runs a parser for the program, and then completes it.
func (p *program) build(parse func(*parser)) error {
	p.scope = &scope{}
	reader := &parser{lexer: lexer{line: 1, syntax: &p.syntax}, program: p, region: region{scope: p.scope}}
	if _, err := try(func() any { parse(reader); return nil }); err != nil {
		return source.Errorf(p.position(reader.line), "template error while templating string: %w", err)
	}
	for _, n := range reader.reads {
		n.resolve()
	}
	slices.Sort(p.names)
	p.names = slices.Clip(slices.Compact(p.names))
	for _, u := range p.uses {
		for _, kinds := range [...]registry{filters, tests} {
			if p.unknown == nil && !u.conditional && u.Kind == kinds.kind && kinds.find(u.Name) == nil {
				p.unknown = kinds.unknown(u.Name, u.At)
			}
		}
	}
	return nil
}

// ParseFile parses a template file. A `#jinja2:` first line overrides syntax.
func ParseFile(text string, at source.Position, syntax Syntax) (*Template, error) {
	return parseTemplate(text, at, syntax, fileText)
}

// ParseInline parses a string from YAML, where backslashes in the string literals of a `{{ }}` are not escapes.
func ParseInline(text string, at source.Position) (*Template, error) {
	return parseTemplate(text, at, DefaultSyntax(), inlineText)
}

func parseTemplate(text string, at source.Position, syntax Syntax, kind textKind) (*Template, error) {
	t := &Template{}
	if err := t.parse(text, at, syntax, kind, 0); err != nil {
		return nil, err
	}
	return t, nil
}

// hasUTF16Markup reports whether text has a UTF-16 byte order mark, and {{ or {% in that encoding.
func hasUTF16Markup(text string) bool {
	return (strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff")) &&
		(strings.Contains(text, "{\x00{") || strings.Contains(text, "{\x00%"))
}

func withUnixNewlines(text string) string {
	return strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
}

func countTrailing(text, newline string) int {
	count := 0
	for ; strings.HasSuffix(text, newline); count++ {
		text = text[:len(text)-len(newline)]
	}
	return count
}

func (t *Template) parse(text string, at source.Position, syntax Syntax, kind textKind, nesting int) error {
	t.program = program{at: at, kind: kind, syntax: syntax}
	return t.build(func(p *parser) {
		if hasUTF16Markup(text) {
			fail(source.Errorf(at, "the template is UTF-16 text, so its markup would be copied unevaluated").
				Hintf("save the file with the UTF-8 encoding; the template module can convert its result with output_encoding"))
		}
		text = withUnixNewlines(text)
		if settings, ok := strings.CutPrefix(strings.TrimPrefix(text, "\ufeff"), headerPrefix); ok {
			settings, text, _ = strings.Cut(settings, "\n")
			t.syntax.applyHeader(settings)
			p.line++
		}
		t.syntax.validate()
		t.trailingNewlines = countTrailing(text, "\n")
		if !t.syntax.keepTrailingNewline {
			text = strings.TrimSuffix(text, "\n")
		}
		p.text, p.literalBackslashes, p.nesting = text, kind == inlineText, nesting
		p.tokens = make([]token, 0, 8+len(text)/16)
		p.template()
		p.emit(tokenEnd, "")
		t.body, _ = p.body()
		if len(p.tokens) == 4 && p.tokens[0].kind == tokenPrintStart && len(p.reads) == 1 {
			t.loneVariable = p.reads[0].name
		}
	})
}

// ParseExpression parses a condition, or any other expression without braces.
func ParseExpression(text string, at source.Position) (*Expression, error) {
	return parseExpression(text, at, false)
}

// ParseCondition is ParseExpression, but a string literal that holds markup is a template, as in `'{{ name }}' in names`.
func ParseCondition(text string, at source.Position) (*Expression, error) {
	return parseExpression(text, at, true)
}

func parseExpression(text string, at source.Position, embedsTemplates bool) (*Expression, error) {
	e := &Expression{program: program{at: at, kind: expressionText, syntax: DefaultSyntax()}}
	err := e.build(func(p *parser) {
		// Ansible puts a condition in an `if`.
		p.text, p.conditional, p.embedsTemplates = withUnixNewlines(text), true, embedsTemplates
		p.code("", tokenEnd)
		p.emit(tokenEnd, "")
		e.root = p.tuple(p.expression)
		p.expectKind(tokenEnd)
	})
	if err != nil {
		return nil, err
	}
	return e, nil
}

// Evaluate gives the expression's value, with its type.
func (e *Expression) Evaluate(context Context) (result any, err error) {
	if usesTypedMode(context) {
		return e.evaluateTyped(context, stageFinal)
	}
	f := newRun(context, &e.program, modeConvert)
	defer f.locate(&err)
	defer catch(&err)
	return f.detachOutput(finished(e.root.eval(f))), nil
}

// Render gives the template's text.
func (t *Template) Render(context Context) (string, error) {
	if usesTypedMode(context) {
		return t.renderTyped(context)
	}
	result, err := t.result(context, modeText)
	text, _ := result.(string)
	return text, err
}

// Evaluate gives the template's value. Under compat.NativeTemplates that is the finalized EvaluateNested. Otherwise the
// result is text, except that a lone variable keeps its type, and that output which looks like a list, dict or bool is
// read as one, unless a string-type filter such as to_json made it.
func (t *Template) Evaluate(context Context) (any, error) { return t.result(context, modeConvert) }

// EvaluateNative gives the template's value as Ansible does with jinja2_native.
func (t *Template) EvaluateNative(context Context) (any, error) { return t.result(context, modeNative) }

// Definitions may be implemented by a Context, to follow Ansible exactly where a lone variable is itself a template:
// a number or None then arrives as text, and a string that stayed one there stays one.
type Definitions interface {
	// IsTemplate reports whether the variable's own definition is a *value.Template.
	IsTemplate(name string) bool
}

func (t *Template) result(context Context, m mode) (result any, err error) {
	if usesTypedMode(context) {
		return t.evaluateTyped(context, stageFinal)
	}
	f := newRun(context, &t.program, m)
	defer f.locate(&err)
	defer catch(&err)
	if t.loneVariable != "" && m == modeConvert {
		definitions, ok := context.(Definitions)
		switch v := f.variable(t.loneVariable).(type) {
		case nil, int, float64, *big.Int:
			if !ok || !definitions.IsTemplate(t.loneVariable) {
				return v, nil
			}
		case string:
			if ok && looksLikeData(v) && definitions.IsTemplate(t.loneVariable) {
				f.keptText = v
			}
		case bool, *value.List, *value.Dict, value.Lazy:
			if readsBack(v) {
				return f.detachOutput(v), nil
			}
		}
	}
	f.start(&t.program)
	result = f.detachOutput(f.out.result(m))
	mayBeListSum := m == modeConvert && f.out.pieces > 1 && context.Behaviour().Has(compat.ListConcatenation)
	if text, isText := result.(string); isText && mayBeListSum {
		if list, isSum := value.ParseListSum(withPythonNames(text)); isSum {
			return list, nil
		}
	}
	return t.restoreTrailingNewlines(result), nil
}

func (t *Template) restoreTrailingNewlines(result any) any {
	if text, ok := result.(string); ok && t.trailingNewlines > 0 {
		newline := t.syntax.NewlineSequence
		return text + strings.Repeat(newline, max(0, t.trailingNewlines-countTrailing(text, newline)))
	}
	return result
}
