package jinja

import "nozzle/runner/value"

// scope is a region of a template with locals of its own: the top level, or the body of a loop, macro, block or with.
// As in Jinja, an `if` makes none.
type scope struct {
	parent *scope
	slots  map[string]int
}

func (s *scope) declare(name string) int {
	slot, known := s.slots[name]
	if !known {
		if s.slots == nil {
			s.slots = map[string]int{}
		}
		slot = len(s.slots)
		s.slots[name] = slot
	}
	return slot
}

// unset fills the slot of a local that has no value yet, so that a read falls through to the enclosing scopes.
type unset struct{}

// frame holds a scope's locals while it runs. Its parents are the enclosing scopes' frames and, beyond the template's
// top level, those of whatever included or extended it.
type frame struct {
	*run
	unit   *unit
	parent *frame
	scope  *scope
	locals []any
}

func (f *frame) enter(s *scope) *frame {
	inner := &frame{run: f.run, unit: f.unit, parent: f, scope: s, locals: make([]any, len(s.slots))}
	inner.reset()
	return inner
}

func (f *frame) reset() {
	for i := range f.locals {
		f.locals[i] = unset{}
	}
}

// local finds a name by searching, for the frames that were not known when the template was parsed.
func (f *frame) local(name string) (any, bool) {
	for ; f != nil; f = f.parent {
		if slot, ok := f.scope.slots[name]; ok && isSet(f.locals[slot]) {
			return f.locals[slot], true
		}
	}
	return nil, false
}

func isSet(v any) bool {
	_, empty := v.(unset)
	return !empty
}

// nameNode reads a variable.
type nameNode struct {
	name  string
	scope *scope
	// slots has, for each enclosing scope from the innermost, the name's slot there or -1.
	slots []int
}

// resolve fills in slots, once every scope is complete.
func (n *nameNode) resolve() {
	depth := 0
	for s := n.scope; s != nil; s, depth = s.parent, depth+1 {
		if slot, ok := s.slots[n.name]; ok {
			for len(n.slots) < depth {
				n.slots = append(n.slots, -1)
			}
			n.slots = append(n.slots, slot)
		}
	}
}

func (n *nameNode) eval(f *frame) any { return forceList(n.evalLazily(f)) }

func (n *nameNode) evalLazily(f *frame) any {
	holder := f
	for _, slot := range n.slots {
		if slot >= 0 && isSet(holder.locals[slot]) {
			return holder.locals[slot]
		}
		holder = holder.parent
	}
	if f.unit.nested {
		if v, ok := holder.local(n.name); ok {
			return v
		}
	}
	if n.name == "self" && len(f.unit.blocks) > 0 {
		return &blockSet{f}
	}
	if f.unit.isolated {
		return global(n.name)
	}
	return f.variable(n.name)
}

// variable asks the Context for a name, once in a run.
func (r *run) variable(name string) any {
	for _, known := range r.firstVariables[:r.variableCount] {
		if known.name == name {
			return known.value
		}
	}
	if v, ok := r.moreVariables[name]; ok {
		return v
	}
	v, found, err := r.readVariable(name)
	switch {
	case err != nil && r.mode == modeTyped:
		undefined := deferError(nil, err).(*Undefined)
		undefined.Name, v = name, undefined
	case err != nil:
		v = undefinedFrom(name, err)
	case !found:
		v = global(name)
	default:
		v = r.own(v)
	}
	if r.variableCount < len(r.firstVariables) {
		r.firstVariables[r.variableCount] = variable{name, v}
		r.variableCount++
		return v
	}
	if r.moreVariables == nil {
		r.moreVariables = map[string]any{}
	}
	r.moreVariables[name] = v
	return v
}

func (r *run) readVariable(name string) (any, bool, error) {
	if r.mode == modeTyped {
		if context, isLazy := r.context.(LazyContext); isLazy {
			return context.LazyVar(name)
		}
	}
	return r.context.Var(name)
}

type variable struct {
	name  string
	value any
}

// own makes a value from outside safe for this run to change, if the run may change anything.
func (r *run) own(v any) any {
	if !r.mutates {
		return v
	}
	return privateCopy(v)
}

func privateCopy(v any) any {
	switch v := v.(type) {
	case *value.List:
		list := &value.List{Items: make([]any, len(v.Items)), Tuple: v.Tuple, Range: v.Range, Group: v.Group}
		for i, item := range v.Items {
			list.Items[i] = privateCopy(item)
		}
		return list
	case *value.Dict:
		dict := v.Copy()
		for i := range dict.Len() {
			_, item := dict.Entry(i)
			dict.SetEntry(i, privateCopy(item))
		}
		return dict
	case *lazyList:
		return privateCopy(forceList(v))
	case *lazyDict:
		return privateCopy(v.resolveAll())
	case value.Lazy:
		return &copyingLazy{v}
	}
	return v
}

// copyingLazy hands out copies of a Lazy's values.
type copyingLazy struct{ value.Lazy }

func (l *copyingLazy) Fetch(name string) (v any, found bool, err error) {
	defer catch(&err)
	v, found, err = l.Lazy.Fetch(name)
	return privateCopy(v), found, err
}
