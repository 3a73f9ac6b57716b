package jinja

import (
	"slices"
	"strings"

	"nozzle/runner/value"
)

// parser builds a program from tokens by recursive descent.
type parser struct {
	lexer
	next    int
	program *program
	region
	reads   []*nameNode
	nesting int
	// isInExpression is false where an expression is inside no bracket, and so does not count as nested.
	isInExpression bool
	// embedsTemplates makes a template of each string literal that holds markup.
	embedsTemplates bool
	macros          []*macroNode // those being parsed, outermost first
}

// region is what the parser knows about the scope that it is in.
type region struct {
	scope *scope
	outer *region
	// assigned has the locals that are sure to have a value by now.
	assigned map[string]bool
	// conditional is set inside an `if`, where an unknown filter is an error only if it is reached.
	conditional bool
	inLoop      bool
}

// within parses in a new scope, which it returns.
func (p *parser) within(parse func()) *scope {
	outer := p.region
	inner := &scope{parent: outer.scope}
	p.region = region{scope: inner, outer: &outer, inLoop: outer.inLoop}
	parse()
	p.region = outer
	return inner
}

func (p *parser) declare(name string) int {
	if !p.conditional {
		if p.assigned == nil {
			p.assigned = map[string]bool{}
		}
		p.assigned[name] = true
	}
	return p.scope.declare(name)
}

func (p *parser) read(name string) *nameNode {
	n := &nameNode{name: name, scope: p.scope}
	p.reads = append(p.reads, n)
	for _, m := range p.macros {
		m.notice(name)
	}
	for r := &p.region; r != nil; r = r.outer {
		if r.assigned[name] {
			return n
		}
	}
	if functions[name].code == nil || !p.sees("(") {
		p.program.names = append(p.program.names, name)
	}
	return n
}

func (p *parser) peek() token { return p.tokens[p.next] }

func (p *parser) second() token { return p.tokens[min(p.next+1, len(p.tokens)-1)] }

func (p *parser) take() token {
	t := p.peek()
	p.line = t.line
	if t.kind != tokenEnd {
		p.next++
	}
	return t
}

// is reports whether the token is a given operator or word.
func (t token) is(text string) bool {
	return (t.kind == tokenOperator || t.kind == tokenName) && t.text == text
}

func (p *parser) sees(text string) bool { return p.peek().is(text) }

func (p *parser) skip(text string) bool {
	if !p.sees(text) {
		return false
	}
	p.take()
	return true
}

func (p *parser) expect(text string) {
	if !p.skip(text) {
		p.unexpected(text)
	}
}

func (p *parser) expectKind(kind tokenKind) string {
	if p.peek().kind != kind {
		p.unexpected(token{kind: kind, text: "name"}.String())
	}
	return p.take().text
}

func (p *parser) unexpected(want string) {
	got := p.take()
	if got.kind == tokenEnd {
		failf("unexpected end of template, expected '%s'.", want)
	}
	failf("expected token '%s', got '%s'", want, got)
}

func (p *parser) descend() {
	if p.nesting++; p.nesting > MaxNesting {
		failf("the template is nested deeper than the limit of %d", MaxNesting)
	}
}

func (p *parser) ascend() { p.nesting-- }

// commaList parses items up to a closing bracket.
func (p *parser) commaList(closer string, item func()) {
	for first := true; !p.skip(closer); first = false {
		if !first {
			p.expect(",")
			if p.skip(closer) {
				return
			}
		}
		item()
	}
}

// body parses statements up to a tag that starts with one of the given words, and returns that word.
func (p *parser) body(ends ...string) (body block, end string) {
	if len(ends) > 0 { // the template's own body is inside no statement
		p.descend()
		defer p.ascend()
	}
	for {
		switch t := p.take(); t.kind {
		case tokenText:
			body = append(body, statement{t.line, &textNode{t.text}})
		case tokenPrintStart:
			printed := p.tuple(p.expression)
			p.expectKind(tokenPrintEnd)
			body = append(body, statement{t.line, &printNode{printed, mayKeepText(printed)}})
		case tokenBlockStart:
			if p.peek().kind != tokenName {
				failf("tag name expected")
			}
			word := p.take().text
			if slices.Contains(ends, word) {
				return body, word
			}
			body = append(body, statement{t.line, p.statement(word, ends)})
			p.expectKind(tokenBlockEnd)
		default:
			if len(ends) > 0 {
				failf("Unexpected end of template.%s", lookingFor(ends))
			}
			return body, ""
		}
	}
}

func lookingFor(ends []string) string {
	if len(ends) == 0 {
		return ""
	}
	return " Jinja was looking for the following tags: '" + strings.Join(ends, "' or '") + "'."
}

// suite ends the current tag, and parses the body after it.
func (p *parser) suite(ends ...string) (block, string) {
	p.skip(":")
	p.expectKind(tokenBlockEnd)
	return p.body(ends...)
}

func (p *parser) statement(word string, ends []string) executable {
	switch word {
	case "if":
		return p.ifStatement()
	case "for":
		return p.forStatement()
	case "set":
		return p.setStatement()
	case "with":
		return p.withStatement()
	case "macro":
		name := p.expectKind(tokenName)
		slot := p.declare(name)
		m := p.macro(name, func() {}, "endmacro")
		return &setNode{&target{slot: slot}, m}
	case "call":
		return p.callStatement()
	case "filter":
		return &printNode{printed: p.capture(true, "endfilter")}
	case "do":
		return &doNode{p.tuple(p.expression)}
	case "print":
		return &printNode{printed: p.expression()}
	case "break", "continue":
		if !p.inLoop {
			failf("'%s' outside loop", word)
		}
		if word == "break" {
			return flowBreak
		}
		return flowContinue
	case "autoescape":
		if setting, ok := p.expression().(*constant); !ok || value.Truth(setting.value) {
			failf("autoescape is not supported: use the escape filter")
		}
		n := &withNode{}
		n.scope = p.within(func() { n.body, _ = p.suite("endautoescape") })
		return n
	case "block":
		return p.blockStatement()
	case "extends", "include", "import", "from":
		// The other template may change what this one has already read.
		p.program.mutates, p.program.loads = true, true
		return p.loadStatement(word)
	}
	panic(errorf("Encountered unknown tag '%s'.%s", word, lookingFor(ends)))
}

func (p *parser) ifStatement() executable {
	defer func(was bool) { p.conditional = was }(p.conditional)
	p.conditional = true
	n := &ifNode{}
	end := "elif"
	for end == "elif" {
		b := branch{line: p.line, condition: p.tuple(p.or)}
		b.body, end = p.suite("elif", "else", "endif")
		n.branches = append(n.branches, b)
	}
	if end == "else" {
		n.otherwise, _ = p.suite("endif")
	}
	return n
}

func (p *parser) forStatement() executable {
	n := &forNode{line: p.line, target: p.targets()}
	p.expect("in")
	n.items = p.tuple(p.or)
	var end string
	n.scope = p.within(func() {
		p.declare("loop")
		p.bindTarget(n.target)
		if p.skip("if") {
			n.condition = p.expression()
		}
		n.recursive = p.skip("recursive")
		p.inLoop = true
		n.body, end = p.suite("endfor", "else")
	})
	if end == "else" {
		n.otherwise = &withNode{}
		n.otherwise.scope = p.within(func() { n.otherwise.body, _ = p.suite("endfor") })
	}
	return n
}

// targets parses the left side of an assignment. Its names have no slots until bindTarget.
func (p *parser) targets() *target {
	p.descend()
	defer p.ascend()
	var parts []*target
	for {
		part := &target{}
		if p.skip("(") {
			part = p.targets()
			p.expect(")")
		} else if part.name = p.expectKind(tokenName); isKeywordConstant(part.name) {
			failf("can't assign to '%s'", part.name)
		} else if p.skip(".") {
			part.namespace, part.name = p.read(part.name), p.expectKind(tokenName)
		}
		if parts == nil && !p.sees(",") {
			return part
		}
		parts = append(parts, part)
		if !p.skip(",") || p.sees(")") || p.sees("in") {
			return &target{parts: parts}
		}
	}
}

func (p *parser) bindTarget(t *target) *target {
	for _, part := range t.parts {
		p.bindTarget(part)
	}
	if t.parts == nil && t.namespace == nil {
		t.slot = p.declare(t.name)
	}
	return t
}

func (p *parser) setStatement() executable {
	n := &setNode{target: p.targets()}
	if p.skip("=") {
		n.value = p.tuple(p.expression)
	} else {
		n.value = p.capture(false, "endset")
	}
	p.bindTarget(n.target)
	return n
}

// capture parses optional filters and then a body, as an expression that passes the body's output through them.
func (p *parser) capture(startsWithFilter bool, end string) expression {
	body := &captureNode{}
	var result expression = body
	if startsWithFilter {
		result = p.filter(result)
	}
	for links := 0; p.skip("|"); links++ {
		checkChain(links)
		result = p.filter(result)
	}
	body.scope = p.within(func() {
		p.inLoop = false
		body.body, _ = p.suite(end)
	})
	return result
}

func (p *parser) withStatement() executable {
	n := &withNode{}
	for p.peek().kind != tokenBlockEnd {
		if len(n.settings) > 0 {
			p.expect(",")
		}
		t := p.targets()
		p.expect("=")
		n.settings = append(n.settings, setNode{t, p.expression()})
	}
	n.scope = p.within(func() {
		for _, setting := range n.settings {
			p.bindTarget(setting.target)
		}
		n.body, _ = p.suite("endwith")
	})
	return n
}

// macro parses parameters, whatever `between` reads, and a body.
func (p *parser) macro(name string, between func(), end string) *macroNode {
	m := &macroNode{name: name}
	m.scope = p.within(func() {
		p.inLoop = false
		if end == "endmacro" || p.sees("(") {
			p.expect("(")
			p.commaList(")", func() { p.parameter(m) })
		}
		inner := p.region
		p.region = *inner.outer
		between()
		p.region = inner
		for _, special := range [...]string{"caller", "varargs", "kwargs"} {
			p.declare(special)
		}
		p.macros = append(p.macros, m)
		m.body, _ = p.suite(end)
		p.macros = p.macros[:len(p.macros)-1]
	})
	return m
}

func (p *parser) parameter(m *macroNode) {
	name := p.expectKind(tokenName)
	if p.declare(name) != len(m.parameters) {
		failf("duplicate argument '%s' in macro definition", name)
	}
	var fallback expression
	if p.skip("=") {
		fallback = p.expression()
	} else if len(m.defaults) > 0 && m.defaults[len(m.defaults)-1] != nil {
		failf("non-default argument follows default argument")
	}
	m.parameters, m.defaults = append(m.parameters, name), append(m.defaults, fallback)
}

func (p *parser) callStatement() executable {
	var call *callNode
	caller := p.macro("caller", func() {
		if call, _ = p.expression().(*callNode); call == nil {
			failf("expected call")
		}
	}, "endcall")
	call.keywords = append(call.keywords, keyword{"caller", caller})
	return &printNode{printed: call}
}

func (p *parser) blockStatement() executable {
	n := &blockNode{name: p.expectKind(tokenName), program: p.program, scoped: p.skip("scoped"), required: p.skip("required")}
	if p.program.blocks[n.name] != nil {
		failf("block '%s' defined twice", n.name)
	}
	if p.program.blocks == nil {
		p.program.blocks = map[string]*blockNode{}
	}
	p.program.blocks[n.name] = n
	n.scope = p.within(func() {
		// A block may run in another template, so it finds outer names by searching.
		p.scope.parent, p.inLoop = nil, false
		p.declare("super")
		n.body, _ = p.suite("endblock")
	})
	p.skip(n.name)
	return n
}

func (p *parser) loadStatement(word string) executable {
	name := p.expression()
	switch word {
	case "extends":
		return &extendsNode{name}
	case "include":
		n := &includeNode{name: name}
		if n.optional = p.skip("ignore"); n.optional {
			p.expect("missing")
		}
		n.withContext = p.contextClause(true)
		return n
	case "import":
		p.expect("as")
		slot := p.declare(p.expectKind(tokenName))
		return &setNode{&target{slot: slot}, &importNode{name, p.contextClause(false)}}
	}
	p.expect("import")
	n := &fromNode{module: importNode{name: name}}
	for more := true; more && !p.second().is("context"); more = p.skip(",") {
		exported := p.expectKind(tokenName)
		if exported[0] == '_' {
			failf("names starting with an underline can not be imported")
		}
		alias := exported
		if p.skip("as") {
			alias = p.expectKind(tokenName)
		}
		n.imports = append(n.imports, target{name: exported, slot: p.declare(alias)})
	}
	n.module.withContext = p.contextClause(false)
	return n
}

func (p *parser) contextClause(byDefault bool) bool {
	if !p.sees("with") && !p.sees("without") {
		return byDefault
	}
	with := p.take().text == "with"
	p.expect("context")
	return with
}
