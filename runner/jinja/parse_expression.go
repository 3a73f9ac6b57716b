package jinja

import (
	"slices"
	"strings"

	"nozzle/runner/value"
)

// checkChain bounds how deep a left-leaning tree, and so the evaluator's stack, can grow.
func checkChain(links int) {
	if links > MaxChain {
		failf("the expression chains more than the limit of %d operations", MaxChain)
	}
}

// tuple parses one item, or several with commas and no brackets.
func (p *parser) tuple(item func() expression) expression {
	atEnd := func() bool {
		kind := p.peek().kind
		return kind == tokenPrintEnd || kind == tokenBlockEnd || kind == tokenEnd || p.sees(")")
	}
	if atEnd() {
		failf("Expected an expression, got '%s'", p.take())
	}
	first := item()
	if !p.sees(",") {
		return first
	}
	n := &listNode{items: []expression{first}, tuple: true}
	for p.skip(",") && !atEnd() {
		n.items = append(n.items, item())
	}
	return n
}

func (p *parser) expression() expression {
	if p.isInExpression {
		p.descend()
		defer p.ascend()
	} else {
		p.isInExpression = true
		defer func() { p.isInExpression = false }()
	}
	firstUse := len(p.program.uses)
	result := p.or()
	for links := 0; p.skip("if"); links++ {
		checkChain(links)
		n := &choiceNode{chosen: result, condition: p.or()}
		if p.skip("else") {
			n.otherwise = p.expression()
		}
		for ; firstUse < len(p.program.uses); firstUse++ {
			p.program.uses[firstUse].conditional = true
		}
		result = n
	}
	return result
}

// chain parses operands joined by operators of one precedence, from the left.
func (p *parser) chain(operand func() expression, operators ...string) expression {
	left := operand()
	for links := 0; slices.ContainsFunc(operators, p.sees); links++ {
		checkChain(links)
		switch operator := p.take().text; operator {
		case "or", "and":
			left = &logicNode{left, operand(), operator == "or"}
		case "~":
			joined, ok := left.(*concatNode)
			if !ok {
				joined = &concatNode{[]expression{left}}
			}
			joined.parts = append(joined.parts, operand())
			left = joined
		default:
			left = &binaryNode{operator, left, operand()}
		}
	}
	return left
}

func (p *parser) or() expression      { return p.chain(p.and, "or") }
func (p *parser) and() expression     { return p.chain(p.not, "and") }
func (p *parser) sum() expression     { return p.chain(p.concat, "+", "-") }
func (p *parser) concat() expression  { return p.chain(p.product, "~") }
func (p *parser) product() expression { return p.chain(p.power, "*", "/", "//", "%") }
func (p *parser) power() expression   { return p.chain(p.filtered, "**") }

func (p *parser) not() expression {
	if !p.skip("not") {
		return p.comparison()
	}
	p.descend()
	defer p.ascend()
	return &notNode{p.not()}
}

func (p *parser) comparison() expression {
	first := p.sum()
	var links []comparisonLink
	for {
		var operator string
		switch {
		case slices.ContainsFunc([]string{"==", "!=", "<", "<=", ">", ">=", "in"}, p.sees):
			operator = p.take().text
		case p.sees("not") && p.second().is("in"):
			p.next += 2
			operator = "not in"
		case links == nil:
			return first
		default:
			return &comparisonNode{first, links}
		}
		links = append(links, comparisonLink{operator, p.sum()})
	}
}

// filtered parses an operand with its filters and tests, which bind tighter than any binary operator.
func (p *parser) filtered() expression {
	n := p.unary()
	for links := 0; ; links++ {
		checkChain(links)
		switch {
		case p.skip("|"):
			n = p.filter(n)
		case p.skip("is"):
			n = p.test(n)
		case p.sees("("):
			n = p.call(n)
		default:
			return n
		}
	}
}

func (p *parser) unary() expression {
	if !p.sees("-") && !p.sees("+") {
		return p.postfix(p.primary())
	}
	p.descend()
	defer p.ascend()
	return &signNode{p.take().text, p.unary()}
}

func isKeywordConstant(name string) bool {
	switch name {
	case "true", "True", "false", "False", "none", "None":
		return true
	}
	return false
}

func (p *parser) primary() expression {
	switch t := p.take(); {
	case t.kind == tokenName && !isKeywordConstant(t.text):
		return p.read(t.text)
	case t.kind == tokenName && strings.EqualFold(t.text, "none"):
		return &constant{nil}
	case t.kind == tokenName:
		return &constant{strings.EqualFold(t.text, "true")}
	case t.kind == tokenString:
		parts := []string{t.text}
		for p.peek().kind == tokenString {
			parts = append(parts, p.take().text)
		}
		text := strings.Join(parts, "")
		if p.embedsTemplates && value.HasMarkup(text) {
			return must(p.parseNestedTemplate(text, false))
		}
		return &constant{text}
	case t.kind == tokenNumber:
		return number(t)
	case t.is("("):
		if p.skip(")") {
			return &listNode{tuple: true}
		}
		inner := p.tuple(p.expression)
		p.expect(")")
		return inner
	case t.is("["):
		n := &listNode{}
		p.commaList("]", func() { n.items = append(n.items, p.expression()) })
		return n
	case t.is("{"):
		n := &dictNode{}
		p.commaList("}", func() {
			n.keys = append(n.keys, p.expression())
			p.expect(":")
			n.values = append(n.values, p.expression())
		})
		return n
	default:
		panic(errorf("unexpected '%s'", t))
	}
}

func number(t token) *constant {
	if value.HasTooManyDigits(t.text) {
		fail(value.ErrTooManyDigits)
	}
	n, ok := value.ParseLiteral(t.text)
	if !ok {
		failf("'%s' is not a valid number", t.text)
	}
	return &constant{n}
}

func (p *parser) postfix(n expression) expression {
	for links := 0; ; links++ {
		checkChain(links)
		switch {
		case p.skip("."):
			switch t := p.take(); t.kind {
			case tokenName:
				p.program.mutates = p.program.mutates || isMutator(t.text) && p.sees("(")
				n = &attributeNode{n, t.text}
			case tokenNumber:
				n = &itemNode{n, number(t)}
			default:
				failf("expected name or number")
			}
		case p.skip("["):
			n = p.subscript(n)
		case p.sees("("):
			n = p.call(n)
		default:
			return n
		}
	}
}

func (p *parser) subscript(owner expression) expression {
	var bounds [3]expression
	colons := 0
	for ; ; colons++ {
		if !p.sees(":") && (colons == 0 || !p.sees("]")) {
			bounds[colons] = p.expression()
		}
		if colons == 2 || !p.skip(":") {
			break
		}
	}
	if colons > 0 {
		p.expect("]")
		return &sliceNode{owner, bounds}
	}
	if !p.skip(",") {
		p.expect("]")
		return &itemNode{owner, bounds[0]}
	}
	key := &listNode{items: []expression{bounds[0]}, tuple: true}
	p.commaList("]", func() { key.items = append(key.items, p.expression()) })
	return &itemNode{owner, key}
}

func (p *parser) arguments() (a arguments) {
	p.expect("(")
	p.commaList(")", func() {
		switch {
		case a.moreKeywords != nil:
			failf("invalid syntax for function call expression")
		case p.skip("**"):
			a.moreKeywords = p.expression()
		case a.morePositional == nil && p.skip("*"):
			a.morePositional = p.expression()
		case p.peek().kind == tokenName && p.second().is("="):
			name := p.take().text
			p.take()
			if slices.ContainsFunc(a.keywords, func(k keyword) bool { return k.name == name }) {
				failf("keyword argument repeated: %s", name)
			}
			a.keywords = append(a.keywords, keyword{name, p.expression()})
		case a.morePositional != nil || a.keywords != nil:
			failf("invalid syntax for function call expression")
		default:
			a.positional = append(a.positional, p.expression())
		}
	})
	return a
}

func (p *parser) call(callee expression) expression {
	n := &callNode{callee, p.arguments()}
	if name, ok := callee.(*nameNode); ok && isLookupFunction(name.name) {
		if plugin, ok := n.constantText(0); ok {
			p.use("lookup", plugin)
		}
		for i := range n.positional {
			n.positional[i] = p.lookupArgument(n.positional[i], false)
		}
		for i := range n.keywords {
			n.keywords[i].value = p.lookupArgument(n.keywords[i].value, false)
		}
	}
	return n
}

// lookupArgument makes templates of the string literals in a lookup's argument that hold valid markup.
func (p *parser) lookupArgument(argument expression, isOperand bool) expression {
	var parts []expression
	switch n := argument.(type) {
	case *listNode:
		parts = n.items
	case *dictNode:
		parts = n.values
	case *concatNode:
		parts, isOperand = n.parts, true
	case *binaryNode:
		if n.operator == "+" {
			n.left, n.right = p.lookupArgument(n.left, true), p.lookupArgument(n.right, true)
		}
	case *constant:
		if text, ok := n.value.(string); ok && value.HasMarkup(text) {
			if nested, err := p.parseNestedTemplate(text, isOperand); err == nil {
				return nested
			}
		}
	}
	for i, part := range parts {
		parts[i] = p.lookupArgument(part, isOperand)
	}
	return argument
}

func (p *parser) parseNestedTemplate(text string, isOperand bool) (expression, error) {
	inner := &Template{}
	if err := inner.parse(text, p.program.position(p.line), DefaultSyntax(), inlineText, p.nesting); err != nil {
		return nil, err
	}
	p.program.absorb(&inner.program, p.conditional)
	return &nestedTemplate{template: inner, text: text, isOperand: isOperand}, nil
}

func (p *parser) use(kind, name string) {
	p.program.uses = append(p.program.uses, use{Use{kind, name, p.program.position(p.line)}, p.conditional})
}

func (p *parser) plugin(kinds registry, input expression) *pluginNode {
	parts := []string{p.expectKind(tokenName)}
	for p.skip(".") {
		parts = append(parts, p.expectKind(tokenName))
	}
	name := strings.Join(parts, ".")
	p.use(kinds.kind, name)
	return &pluginNode{name: name, isTest: kinds.kind == "test", plugin: kinds.find(name), input: input}
}

func (p *parser) filter(input expression) expression {
	n := p.plugin(filters, input)
	if p.sees("(") {
		n.arguments = p.arguments()
	}
	// These filters name another, which Jinja looks for only when there is an item to apply it to.
	kind, index := "test", 0
	switch withoutBuiltinPrefix(n.name) {
	case "map":
		kind = "filter"
	case "selectattr", "rejectattr":
		index = 1
	case "select", "reject":
	default:
		return n
	}
	if name, ok := n.constantText(index); ok {
		p.use(kind, name)
		p.program.uses[len(p.program.uses)-1].conditional = true
	}
	return n
}

func (p *parser) test(input expression) expression {
	negated := p.skip("not")
	n := p.plugin(tests, input)
	switch t := p.peek(); {
	case t.is("("):
		n.arguments = p.arguments()
	case t.is("is"):
		failf("You cannot chain multiple tests with is")
	case t.is("else") || t.is("or") || t.is("and"):
	case t.kind == tokenName || t.kind == tokenString || t.kind == tokenNumber || t.is("[") || t.is("{"):
		n.positional = []expression{p.postfix(p.primary())}
	}
	if negated {
		return &notNode{n}
	}
	return n
}
