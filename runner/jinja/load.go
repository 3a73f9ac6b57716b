package jinja

import (
	"errors"
	"io/fs"
	"strings"

	"nozzle/runner/value"
)

// unit is one template being run, together with those that it extends.
type unit struct {
	// nested is set if frames may have parents that the parser did not see; isolated, if variables are out of sight.
	nested, isolated bool
	// blocks has each block's versions, the most derived first.
	blocks map[string][]*blockNode
	top    *frame
	parent *program
}

// start runs a program, and then whatever it extends, in a frame whose run, unit and parent are set.
func (f *frame) start(p *program) {
	u := f.unit
	f.program, f.scope, f.locals, u.top = p, p.scope, make([]any, len(p.scope.slots)), f
	f.reset()
	if p.unknown != nil {
		fail(p.unknown)
	}
	for name, b := range p.blocks {
		if u.blocks == nil {
			u.blocks = map[string][]*blockNode{}
		}
		u.blocks[name], u.nested = append(u.blocks[name], b), true
	}
	p.body.exec(f)
	if parent := u.parent; parent != nil {
		u.parent, u.nested, f.out.muted = nil, true, false
		f.nest(parent, func() { (&frame{run: f.run, unit: u, parent: f}).start(parent) })
	}
}

// runOther runs an included or imported program, and returns its top frame.
func (f *frame) runOther(p *program, withContext bool) *frame {
	top := &frame{run: f.run, unit: &unit{nested: true, isolated: f.unit.isolated || !withContext}}
	if withContext {
		top.parent = f
	}
	top.start(p)
	return top
}

// load parses the first of the named templates that exists. If none does it fails, unless that is allowed.
func (r *run) load(names any, optional bool) *program {
	candidates := value.Strings(plain(names))
	for _, name := range candidates {
		if p := r.loaded[name]; p != nil {
			return p
		}
		text, at, err := r.context.Load(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		check(err)
		if r.loaded == nil {
			r.loaded = map[string]*program{}
		}
		r.loaded[name] = &must(ParseFile(text, at, r.program.syntax)).program
		return r.loaded[name]
	}
	if !optional {
		failf("template not found: %s", strings.Join(candidates, ", "))
	}
	return nil
}

type includeNode struct {
	name                  expression
	optional, withContext bool
}

func (n *includeNode) exec(f *frame) flow {
	if f.out.muted {
		return flowNext
	}
	if p := f.load(n.name.eval(f), n.optional); p != nil {
		f.nest(p, func() { f.runOther(p, n.withContext) })
	}
	return flowNext
}

type importNode struct {
	name        expression
	withContext bool
}

func (n *importNode) eval(f *frame) any {
	m := &module{}
	p := f.load(n.name.eval(f), false)
	m.output = f.capture(p, func() { m.top = f.runOther(p, n.withContext) })
	return m
}

// module is an imported template.
type module struct {
	object
	top    *frame
	output any
}

func (m *module) TypeName() string { return "TemplateModule" }
func (m *module) String() string   { return str(m.output) }

func (m *module) attribute(name string) (any, bool) {
	slot, ok := m.top.scope.slots[name]
	if !ok || name[0] == '_' || !isSet(m.top.locals[slot]) {
		return nil, false
	}
	return m.top.locals[slot], true
}

type fromNode struct {
	module  importNode
	imports []target
}

func (n *fromNode) exec(f *frame) flow {
	m := n.module.eval(f).(*module)
	for _, wanted := range n.imports {
		v, ok := m.attribute(wanted.name)
		if !ok {
			v = NewUndefined("the template does not export the requested name '" + wanted.name + "'")
		}
		f.locals[wanted.slot] = v
	}
	return flowNext
}

type extendsNode struct{ name expression }

func (n *extendsNode) exec(f *frame) flow {
	if f != f.unit.top {
		failf("cannot use extend from a non top-level scope")
	}
	if f.unit.parent != nil {
		failf("extended multiple times")
	}
	f.unit.parent, f.out.muted = f.load(n.name.eval(f), false), true
	return flowNext
}

type blockNode struct {
	name             string
	scoped, required bool
	program          *program
	scope            *scope // its slot 0 is `super`
	body             block
}

func (n *blockNode) exec(f *frame) flow {
	if f.out.muted {
		return flowNext
	}
	outer := f.unit.top
	if n.scoped {
		outer = f
	}
	versions := f.unit.blocks[n.name]
	if versions[0].required {
		failf("Required block '%s' not found", n.name)
	}
	f.nest(versions[0].program, func() { runBlock(outer, versions) })
	return flowNext
}

func runBlock(outer *frame, versions []*blockNode) {
	f := outer.enter(versions[0].scope)
	f.locals[0] = blockFunction(outer, versions[0].name, versions[1:])
	versions[0].body.exec(f)
}

// blockReference is `super` or `self.name`: calling it gives the output of the first of versions.
type blockReference struct {
	object
	outer    *frame
	versions []*blockNode
}

func blockFunction(outer *frame, name string, versions []*blockNode) any {
	if len(versions) == 0 {
		return NewUndefined("there is no parent block called '" + name + "'.")
	}
	return &blockReference{outer: outer, versions: versions}
}

func (b *blockReference) TypeName() string { return "BlockReference" }
func (b *blockReference) String() string   { return "<BlockReference>" }

func (b *blockReference) attribute(name string) (any, bool) {
	return blockFunction(b.outer, b.versions[0].name, b.versions[1:]), name == "super"
}

func (b *blockReference) call(c *Call) any {
	return c.run.capture(b.versions[0].program, func() { runBlock(b.outer, b.versions) })
}

// blockSet is `self`.
type blockSet struct{ frame *frame }

func (b *blockSet) transient()       {}
func (b *blockSet) TypeName() string { return "TemplateReference" }
func (b *blockSet) String() string   { return "<TemplateReference>" }

func (b *blockSet) attribute(name string) (any, bool) {
	u := b.frame.unit
	return blockFunction(u.top, name, u.blocks[name]), u.blocks[name] != nil
}
