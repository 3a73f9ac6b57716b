package jinja

import (
	"slices"

	"nozzle/runner/value"
)

// flow says how a statement ended. It is also the node for `break` and `continue`.
type flow uint8

const (
	flowNext flow = iota
	flowBreak
	flowContinue
)

func (n flow) exec(*frame) flow { return n }

// executable is a node of the syntax tree that is run for its effect.
type executable interface{ exec(f *frame) flow }

type statement struct {
	line int32
	executable
}

type block []statement

func (b block) exec(f *frame) flow {
	for _, s := range b {
		f.line = s.line
		if ending := s.exec(f); ending != flowNext {
			return ending
		}
	}
	return flowNext
}

// textNode holds its string as a value, so that writing it allocates nothing.
type textNode struct{ text any }

func (n *textNode) exec(f *frame) flow {
	if !f.out.muted {
		f.out.write(n.text, false, f.getFormatter())
	}
	return flowNext
}

type printNode struct {
	printed     expression
	mayKeepText bool
}

func (n *printNode) exec(f *frame) flow {
	if f.out.muted {
		return flowNext
	}
	if f.mode == modeTyped {
		n.execTyped(f)
		return flowNext
	}
	v := defined(n.printed.eval(f))
	text, isText := v.(string)
	switch {
	case isText:
	case v == nil && f.mode != modeNative:
		v = ""
	case f.mode == modeText:
		v = str(v)
	case f.mutates:
		v = value.Clone(finished(v)) // what is printed must not follow later changes
	default:
		v = finished(v)
	}
	f.out.write(v, isText && n.mayKeepText && text == f.keptText, str)
	return flowNext
}

type doNode struct{ action expression }

func (n *doNode) exec(f *frame) flow {
	n.action.eval(f)
	return flowNext
}

type ifNode struct {
	branches  []branch
	otherwise block
}

type branch struct {
	line      int32
	condition expression
	body      block
}

func (n *ifNode) exec(f *frame) flow {
	for _, b := range n.branches {
		if f.line = b.line; f.decide(b.condition.eval(f)) {
			return b.body.exec(f)
		}
	}
	return n.otherwise.exec(f)
}

// target is the left side of an assignment: a local, a namespace's attribute, or several targets to unpack into.
type target struct {
	name      string
	slot      int
	namespace expression
	parts     []*target
}

func (t *target) assign(f *frame, v any) {
	switch {
	case t.parts != nil:
		items := iterate(v)
		if len(items) > len(t.parts) {
			failf("too many values to unpack (expected %d)", len(t.parts))
		} else if len(items) < len(t.parts) {
			failf("not enough values to unpack (expected %d, got %d)", len(t.parts), len(items))
		}
		for i, part := range t.parts {
			part.assign(f, items[i])
		}
	case t.namespace != nil:
		holder, ok := t.namespace.eval(f).(*namespace)
		if !ok {
			failf("cannot assign attribute on non-namespace object")
		}
		holder.attributes.Set(t.name, v)
	default:
		f.locals[t.slot] = v
	}
}

type setNode struct {
	target *target
	value  expression
}

func (n *setNode) exec(f *frame) flow {
	n.target.assign(f, n.value.eval(f))
	return flowNext
}

type withNode struct {
	settings []setNode
	scope    *scope
	body     block
}

func (n *withNode) exec(f *frame) flow {
	inner := f.enter(n.scope)
	for _, setting := range n.settings {
		setting.target.assign(inner, setting.value.eval(f))
	}
	return n.body.exec(inner)
}

// captureNode gives the output of a body, for `{% set x %}` and `{% filter %}`.
type captureNode struct {
	scope *scope
	body  block
}

func (n *captureNode) eval(f *frame) any {
	capture := func() any { return f.capture(f.program, func() { n.body.exec(f.enter(n.scope)) }) }
	if f.mode == modeTyped {
		return f.deferFailure(capture)
	}
	return capture()
}

type forNode struct {
	line      int32
	target    *target
	items     expression
	condition expression
	recursive bool
	scope     *scope // its slot 0 is `loop`
	body      block
	otherwise *withNode
}

func (n *forNode) exec(f *frame) flow { return n.visit(f, n.items.eval(f), 0) }

func (n *forNode) visit(f *frame, items any, depth int) flow {
	l := &loop{node: n, outer: f, program: f.program, items: iterate(items), depth: depth}
	if f.mutates {
		l.items = slices.Clone(l.items)
	}
	if n.condition != nil {
		l.items, l.untested, l.testing = nil, l.items, f.enter(n.scope)
	}
	inner := f.enter(n.scope)
	for ; l.has(l.index); l.index++ {
		f.step()
		f.line = n.line
		inner.reset()
		inner.locals[0] = l
		n.target.assign(inner, l.items[l.index])
		if n.body.exec(inner) == flowBreak {
			break
		}
	}
	if len(l.items) == 0 && n.otherwise != nil {
		return n.otherwise.exec(f)
	}
	return flowNext
}

// loop is the `loop` variable.
type loop struct {
	object
	node         *forNode
	outer        *frame
	program      *program
	items        []any
	index, depth int
	// A loop's condition is tested as late as possible, so that it sees what earlier rounds changed.
	untested    []any
	testing     *frame
	lastChanged *value.List
}

func (l *loop) TypeName() string { return "LoopContext" }
func (l *loop) String() string   { return "<LoopContext>" }

func (l *loop) has(index int) bool {
	for index >= len(l.items) && len(l.untested) > 0 {
		item := l.untested[0]
		l.untested = l.untested[1:]
		l.outer.step()
		l.outer.line = l.node.line
		l.node.target.assign(l.testing, item)
		if truth(l.node.condition.eval(l.testing)) {
			l.items = append(l.items, item)
		}
	}
	return index >= 0 && index < len(l.items)
}

func (l *loop) length() int {
	l.has(len(l.items) + len(l.untested))
	return len(l.items)
}

func (l *loop) neighbour(index int, which string) any {
	if !l.has(index) {
		return NewUndefined("there is no " + which + " item")
	}
	return l.items[index]
}

func (l *loop) attribute(name string) (any, bool) {
	switch name {
	case "index":
		return l.index + 1, true
	case "index0":
		return l.index, true
	case "revindex":
		return l.length() - l.index, true
	case "revindex0":
		return l.length() - l.index - 1, true
	case "first":
		return l.index == 0, true
	case "last":
		return !l.has(l.index + 1), true
	case "length":
		return l.length(), true
	case "depth":
		return l.depth + 1, true
	case "depth0":
		return l.depth, true
	case "previtem":
		return l.neighbour(l.index-1, "previous"), true
	case "nextitem":
		return l.neighbour(l.index+1, "next"), true
	case "cycle":
		return &function{name: name, code: l.cycle}, true
	case "changed":
		return &function{name: name, code: l.changed}, true
	}
	return nil, false
}

func (l *loop) cycle(c *Call) any {
	if len(c.Args) == 0 {
		failf("no items for cycling given")
	}
	return c.Args[l.index%len(c.Args)]
}

func (l *loop) changed(c *Call) any {
	last := l.lastChanged
	l.lastChanged = value.NewList(c.Args...)
	return last == nil || !equal(last, l.lastChanged)
}

func (l *loop) call(c *Call) any {
	if !l.node.recursive {
		failf("The loop must have the 'recursive' marker to be called recursively.")
	}
	var items any
	c.Name = "loop"
	c.bind("iterable", &items)
	return c.run.capture(l.program, func() { l.node.visit(l.outer, items, l.depth+1) })
}
