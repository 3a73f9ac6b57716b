package jinja

import "nozzle/runner/value"

// This file implements lazy containers for compat.NativeTemplates. A variable's list or dict that holds templates is
// evaluated member by member on access, so one member may refer to another, and an unused member cannot fail.

// LazyContext may be implemented by a Context that supports lazy containers.
type LazyContext interface {
	// LazyVar is Var, but its result may be or hold a lazy container, an Undefined or Omit.
	LazyVar(name string) (v any, found bool, err error)
}

// Resolver evaluates one member of a lazy container. Its result is like LazyVar's.
type Resolver interface{ ResolveMember(stored any) (any, error) }

// NewLazyContainer wraps a *value.List or *value.Dict whose members need resolver. The result caches its members, so it
// must be used by one evaluation only.
func NewLazyContainer(stored any, resolver Resolver) any {
	if list, isList := stored.(*value.List); isList {
		return &lazyList{lazyMembers: lazyMembers{resolver: resolver}, stored: list}
	}
	return &lazyDict{lazyMembers: lazyMembers{resolver: resolver}, stored: stored.(*value.Dict)}
}

// UnwrapLazyContainer returns the arguments of NewLazyContainer, or nil and nil if v is no lazy container.
func UnwrapLazyContainer(v any) (stored any, resolver Resolver) {
	switch v := v.(type) {
	case *lazyList:
		return v.stored, v.resolver
	case *lazyDict:
		return v.stored, v.resolver
	}
	return nil, nil
}

type lazyMembers struct {
	resolver Resolver
	// cache makes a member such as `{{ 10 | random }}` give the same value on each access.
	cache map[any]any
}

func (m *lazyMembers) resolveMember(stored any) any {
	switch stored.(type) {
	case *value.Template, *value.Sealed, *value.List, *value.Dict:
	default:
		return stored
	}
	resolved, cached := m.cache[stored]
	if !cached {
		if m.cache == nil {
			m.cache = map[any]any{}
		}
		resolved = deferError(m.resolver.ResolveMember(stored))
		m.cache[stored] = resolved
	}
	return resolved
}

// lazyDict is a value.Lazy, so every filter that can read hostvars can read it.
type lazyDict struct {
	lazyMembers
	stored *value.Dict
}

func (d *lazyDict) Names() []string { return d.stored.Names() }

func (d *lazyDict) Fetch(name string) (v any, found bool, err error) {
	defer catch(&err)
	v, found = d.lookUp(name)
	return forceList(v), found, nil
}

func (d *lazyDict) lookUp(key any) (any, bool) {
	stored, found := d.stored.Lookup(key)
	return d.resolveMember(stored), found
}

// resolveAll evaluates one level of members.
func (d *lazyDict) resolveAll() *value.Dict {
	dict := d.stored.Copy()
	for index := range dict.Len() {
		_, stored := dict.Entry(index)
		dict.SetEntry(index, forceList(d.resolveMember(stored)))
	}
	return dict
}

// lazyList exists only along an access path such as a.b[0], and as the input of a filter that reads single items.
// Everywhere else forceList has replaced it with a *value.List.
type lazyList struct {
	lazyMembers
	stored   *value.List
	resolved *value.List
}

// forceList evaluates the items of a lazyList, and returns any other value unchanged.
func forceList(v any) any {
	list, isLazy := v.(*lazyList)
	if !isLazy {
		return v
	}
	if list.resolved == nil {
		items := mapped(list.stored.Items, func(stored any) any { return forceList(list.resolveMember(stored)) })
		list.resolved = &value.List{Items: items, Tuple: list.stored.Tuple}
	}
	return list.resolved
}

// accessPath is an expression that reads a variable, an attribute or an item.
type accessPath interface {
	// evalLazily is eval, but may return a lazyList.
	evalLazily(f *frame) any
}

func evalLazily(f *frame, e expression) any {
	if f.mode == modeTyped {
		if path, isPath := e.(accessPath); isPath {
			return path.evalLazily(f)
		}
	}
	return e.eval(f)
}
