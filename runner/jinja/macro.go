package jinja

import (
	"slices"

	"nozzle/runner/value"
)

// macroNode makes a macro, which sees the locals of the place where it was made. Its parameters take the first slots.
type macroNode struct {
	name       string
	parameters []string
	defaults   []expression
	scope      *scope
	body       block
	// A macro accepts a caller and extra arguments only if its body mentions them.
	usesCaller, usesVarargs, usesKwargs bool
}

func (n *macroNode) notice(name string) {
	if !slices.Contains(n.parameters, name) {
		n.usesCaller = n.usesCaller || name == "caller"
		n.usesVarargs = n.usesVarargs || name == "varargs"
		n.usesKwargs = n.usesKwargs || name == "kwargs"
	}
}

func (n *macroNode) eval(f *frame) any { return &macro{macroNode: n, closure: f, program: f.program} }

type macro struct {
	object
	*macroNode
	closure *frame
	program *program
}

func (m *macro) TypeName() string { return "Macro" }
func (m *macro) String() string   { return "<Macro '" + m.name + "'>" }

func (m *macro) attribute(name string) (any, bool) {
	switch name {
	case "name":
		return m.name, true
	case "arguments":
		return value.NewTuple(stringList(m.parameters).Items...), true
	case "caller":
		return m.usesCaller, true
	case "catch_varargs":
		return m.usesVarargs, true
	case "catch_kwargs":
		return m.usesKwargs, true
	}
	return nil, false
}

func (m *macro) call(c *Call) any {
	f := m.closure.enter(m.scope)
	m.bind(f, c)
	return f.capture(m.program, func() {
		for i, name := range m.parameters {
			switch {
			case isSet(f.locals[i]):
			case m.defaults[i] != nil:
				f.locals[i] = m.defaults[i].eval(f)
			default:
				f.locals[i] = NewUndefined("parameter '" + name + "' was not provided")
			}
		}
		m.body.exec(f)
	})
}

func (m *macro) bind(f *frame, c *Call) {
	given := copy(f.locals[:len(m.parameters)], c.Args)
	if m.usesVarargs {
		f.locals[m.scope.slots["varargs"]] = value.NewTuple(c.Args[given:]...)
	} else if given < len(c.Args) {
		failf("macro '%s' takes not more than %d argument(s)", m.name, len(m.parameters))
	}
	var extra *value.Dict
	if m.usesKwargs {
		extra = value.NewDict(0)
		f.locals[m.scope.slots["kwargs"]] = extra
	}
	if m.usesCaller {
		f.locals[m.scope.slots["caller"]] = NewUndefined("No caller defined")
	}
	for name, v := range c.Keywords.Named() {
		switch {
		case slices.Contains(m.parameters[given:], name), name == "caller" && m.usesCaller:
			f.locals[m.scope.slots[name]] = v
		case m.usesKwargs:
			extra.Set(name, v)
		default:
			failf("macro '%s' takes no keyword argument '%s'", m.name, name)
		}
	}
}
