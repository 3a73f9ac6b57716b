package vars

import (
	"errors"
	"fmt"

	"nozzle/runner/compat"
	"nozzle/runner/jinja"
	"nozzle/runner/source"
	"nozzle/runner/value"
)

// This file resolves variables under compat.NativeTemplates. A variable's value stays in the evaluator's nested form
// (see jinja.Template.EvaluateNested), and is finalized only when it reaches a task.

// unresolved is a list or dict whose members hold templates. Unlike the lazy container that bind makes of it, it belongs
// to no scope, so it can be memoized. What its members read is recorded for the template that accesses them.
type unresolved struct{ container any }

func (s *Store) usesNativeTemplates() bool { return s.Config.Behaviour.Has(compat.NativeTemplates) }

// LazyVar implements jinja.LazyContext.
func (s *Scope) LazyVar(name string) (any, bool, error) {
	v := s.read(name)
	return s.bind(v.value), v.found, v.err
}

// ResolveMember implements jinja.Resolver.
func (s *Scope) ResolveMember(stored any) (any, error) {
	if template, isTemplate := stored.(*value.Template); isTemplate && s.depth > maxVariableDepth {
		return nil, source.Locate(template.At, newDepthError("a member of a list or dict"))
	}
	resolved, err := s.resolveNested(stored)
	return s.bind(resolved), err
}

func (s *Scope) bind(v any) any {
	if v, isUnresolved := v.(unresolved); isUnresolved {
		return jinja.NewLazyContainer(v.container, s)
	}
	return v
}

// unbind removes every reference to a scope from the result of a nested evaluation.
func (s *Scope) unbind(v any, err error) (any, error) {
	stored, resolver := jinja.UnwrapLazyContainer(v)
	switch {
	case stored == nil:
		return v, err
	case resolver == jinja.Resolver(s):
		return unresolved{stored}, nil
	}
	return jinja.ResolveNested(v) // it belongs to another host, through hostvars
}

// resolveNested evaluates a stored value without looking inside a list or dict.
func (s *Scope) resolveNested(stored any) (any, error) {
	switch stored := stored.(type) {
	case *value.List, *value.Dict:
		if !s.store.isPlainContainer(stored) {
			return unresolved{stored}, nil
		}
	case *value.Sealed:
		return s.resolveLeaf(stored)
	case *value.Template:
		resolved, err := s.evaluate(stored, useNested)
		return resolved, source.Locate(stored.At, err)
	}
	return stored, nil
}

// isPlainContainer is IsPlain with a cache, so that a large container without templates is walked once.
func (s *Store) isPlainContainer(container any) bool {
	if s.mergesDicts() { // a merged dict is new each time, so the cache would grow without bound
		return IsPlain(container)
	}
	isPlain, cached := s.plainContainers.Load(container)
	if !cached {
		isPlain = IsPlain(container)
		s.plainContainers.Store(container, isPlain)
	}
	return isPlain.(bool)
}

// finalize converts a variable's value to what a task sees.
func (s *Scope) finalize(v variable) (any, error) {
	if v.err != nil || !s.store.usesNativeTemplates() || !v.templated && !is[unresolved](v.value) {
		return v.value, v.err
	}
	return convertOmit(jinja.Finalize(s.bind(v.value), nil))
}

// convertOmit replaces the evaluator's omit with the one that the engine compares against.
func convertOmit(v any, err error) (any, error) {
	if v == any(jinja.Omit) {
		return Omit, err
	}
	return v, err
}

// EvaluateLookupLoop returns the items of a with_NAME loop. The lookup gets its terms unfinalized, so `omit` keeps its
// index for with_together, and first_found can skip an undefined candidate.
func (s *Scope) EvaluateLookupLoop(name string, written any, options *value.Dict) ([]any, error) {
	terms, err := jinja.DeferError(s.ResolveMember(written))
	if err == nil {
		terms, err = jinja.ResolveNested(terms)
	}
	if err != nil {
		return nil, err
	}
	list, isList := terms.(*value.List)
	switch {
	case terms == any(jinja.Omit) || isList && list.Range:
		return nil, source.Errorf(source.Position{}, "with_%s needs a list, not %s", name, value.TypeName(terms))
	case name == "list" && value.TypeName(terms) == "dict":
		return nil, errors.New("with_list expects a list")
	case !isList:
		list = value.NewList(terms)
	}
	items, err := s.Lookup(name, list.Items, options)
	if err != nil {
		return nil, err
	}
	finalized, err := jinja.Finalize(value.NewList(items...), nil)
	return value.Items(finalized), err
}

// fetchLazily serves hostvars and vars.
func (s *Scope) fetchLazily(name string) (any, bool, error) {
	v, found, err := s.LazyVar(name)
	v, err = jinja.DeferError(v, err)
	return v, found, err
}

func newRecursionError(detail string) error {
	return &jinja.RecursionError{Message: fmt.Sprintf("recursive loop detected in template string: %s", detail)}
}

// newDepthError is for a chain that exceeds maxVariableDepth at subject. A cycle through hostvars or members looks the same.
func newDepthError(subject string) error {
	const format = "%s is part of a cycle, or of a chain of more than the limit of %d variables"
	return newRecursionError(fmt.Sprintf(format, subject, maxVariableDepth))
}

func is[T any](v any) bool {
	_, matches := v.(T)
	return matches
}
