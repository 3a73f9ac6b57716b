package jinja

import (
	"strings"

	"nozzle/runner/value"
)

// expression is a node of the syntax tree that gives a value.
type expression interface{ eval(f *frame) any }

type constant struct{ value any }

func (n *constant) eval(*frame) any { return n.value }

type listNode struct {
	items []expression
	tuple bool
}

func (n *listNode) eval(f *frame) any { return &value.List{Items: evalAll(f, n.items), Tuple: n.tuple} }

func evalAll(f *frame, nodes []expression) []any {
	values := make([]any, len(nodes))
	for i, n := range nodes {
		values[i] = n.eval(f)
	}
	return values
}

type dictNode struct{ keys, values []expression }

func (n *dictNode) eval(f *frame) any {
	dict := value.NewDict(len(n.keys))
	for i, key := range n.keys {
		dict.Set(hashable(key.eval(f)), n.values[i].eval(f))
	}
	return dict
}

type attributeNode struct {
	owner expression
	name  string
}

func (n *attributeNode) eval(f *frame) any { return forceList(n.evalLazily(f)) }

func (n *attributeNode) evalLazily(f *frame) any {
	owner := n.owner.eval(f)
	if f.mode == modeTyped && isPrivateAttribute(n.name) {
		return getPrivateAttribute(owner, n.name)
	}
	return getAttr(owner, n.name)
}

type itemNode struct{ owner, key expression }

func (n *itemNode) eval(f *frame) any { return forceList(n.evalLazily(f)) }

func (n *itemNode) evalLazily(f *frame) any {
	return getItemLazily(evalLazily(f, n.owner), n.key.eval(f))
}

type sliceNode struct {
	owner  expression
	bounds [3]expression
}

func (n *sliceNode) eval(f *frame) any {
	owner := n.owner.eval(f)
	var bounds [3]any
	for i, bound := range n.bounds {
		if bound != nil {
			bounds[i] = bound.eval(f)
		}
	}
	return f.detachText(getSlice(owner, bounds))
}

type notNode struct{ operand expression }

func (n *notNode) eval(f *frame) any { return !f.decide(n.operand.eval(f)) }

type signNode struct {
	sign    string
	operand expression
}

func (n *signNode) eval(f *frame) any { return signed(n.sign, defined(n.operand.eval(f))) }

type binaryNode struct {
	operator    string
	left, right expression
}

func (n *binaryNode) eval(f *frame) any {
	return f.detachText(operate(n.operator, n.left.eval(f), n.right.eval(f)))
}

// logicNode is `or`, which stops at a true left side, or `and`, which stops at a false one.
type logicNode struct {
	left, right expression
	stopsAt     bool
}

func (n *logicNode) eval(f *frame) any {
	// `or` hands a true left side on, to be judged by whatever uses it. `and` drops it.
	if left := n.left.eval(f); n.stopsAt && truth(left) || !n.stopsAt && !f.decide(left) {
		return left
	}
	return n.right.eval(f)
}

type concatNode struct{ parts []expression }

func (n *concatNode) eval(f *frame) any {
	var text strings.Builder
	for _, part := range n.parts {
		text.WriteString(str(part.eval(f)))
		checkTextSize(text.Len())
	}
	return text.String()
}

type comparisonNode struct {
	first expression
	links []comparisonLink
}

type comparisonLink struct {
	operator string
	operand  expression
}

func (n *comparisonNode) eval(f *frame) any {
	left := n.first.eval(f)
	for _, link := range n.links {
		right := link.operand.eval(f)
		if !holds(link.operator, left, right) {
			return false
		}
		left = right
	}
	return true
}

// choiceNode is `chosen if condition else otherwise`.
type choiceNode struct{ chosen, condition, otherwise expression }

func (n *choiceNode) eval(f *frame) any {
	switch {
	case f.decide(n.condition.eval(f)):
		return n.chosen.eval(f)
	case n.otherwise != nil:
		return n.otherwise.eval(f)
	}
	return &Undefined{message: "the inline if-expression evaluated to false and no else section was defined.", lenient: true}
}

type arguments struct {
	positional                   []expression
	keywords                     []keyword
	morePositional, moreKeywords expression // *args and **kwargs
}

type keyword struct {
	name  string
	value expression
}

func (a *arguments) constantText(index int) (text string, ok bool) {
	if index < len(a.positional) {
		if c, isConstant := a.positional[index].(*constant); isConstant {
			text, ok = c.value.(string)
		}
	}
	return text, ok
}

func (a *arguments) newCall(f *frame, input any) *Call {
	c := &Call{Context: f.context, Input: input, Args: evalAll(f, a.positional), run: f.run}
	if a.morePositional != nil {
		c.Args = append(c.Args, iterate(a.morePositional.eval(f))...)
	}
	if a.keywords == nil && a.moreKeywords == nil {
		return c
	}
	c.Keywords = value.NewDict(len(a.keywords))
	for _, k := range a.keywords {
		c.Keywords.Set(k.name, k.value.eval(f))
	}
	if a.moreKeywords != nil {
		more, ok := asDict(defined(a.moreKeywords.eval(f)))
		if !ok {
			failf("argument after ** must be a mapping")
		}
		c.Keywords.Update(more)
	}
	return c
}

type callNode struct {
	callee expression
	arguments
}

// callable is an object that a template can call.
type callable interface{ call(c *Call) any }

func (n *callNode) eval(f *frame) any {
	callee := n.callee.eval(f)
	if f.mode == modeTyped && isDeferredError(callee) {
		return callee
	}
	target, ok := defined(callee).(callable)
	if !ok {
		failf("'%s' object is not callable", value.TypeName(callee))
	}
	if f.mode == modeTyped {
		return n.newCall(f, nil).callDeferring(target)
	}
	return target.call(n.newCall(f, nil))
}

// pluginNode applies a filter or a test.
type pluginNode struct {
	name   string
	isTest bool
	plugin *plugin // nil if there is none of that name
	input  expression
	arguments
}

func (n *pluginNode) eval(f *frame) any {
	if n.plugin == nil {
		kinds := filters
		if n.isTest {
			kinds = tests
		}
		fail(kinds.unknown(n.name, f.position()))
	}
	result := n.newCall(f, n.evalInput(f)).apply(n.plugin)
	if n.plugin.keepsText {
		f.keptText, _ = result.(string)
	}
	return result
}

// mayKeepText reports whether an expression can hand on the very string that a string-type filter made. Ansible marks
// that string by its Python class, which any operation on it loses.
func mayKeepText(e expression) bool {
	switch n := e.(type) {
	case *concatNode, *binaryNode, *sliceNode, *constant:
		return false
	case *pluginNode:
		if n.plugin == nil || n.plugin.keepsText {
			return true
		}
		switch n.plugin.name {
		case "default", "d", "ternary", "mandatory", "first", "last":
			return true
		}
		return false
	case *callNode:
		_, isMethod := n.callee.(*attributeNode)
		return !isMethod
	}
	return true
}

// nestedTemplate is a string literal with markup in a lookup's argument or a condition. It sees variables, but no locals.
type nestedTemplate struct {
	template *Template
	text     string
	// isOperand is set if `+` or `~` is applied to the literal, which then stays text under compat.NativeTemplates.
	isOperand bool
}

func (n *nestedTemplate) eval(f *frame) any {
	switch {
	case f.mode != modeTyped:
		return f.own(must(n.template.result(f.context, max(f.mode, modeConvert))))
	case n.isOperand:
		return n.text
	}
	return f.own(forceList(deferError(n.template.EvaluateNested(f.context))))
}
