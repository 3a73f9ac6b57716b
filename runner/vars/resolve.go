package vars

import (
	"errors"

	"nozzle/runner/jinja"
	"nozzle/runner/source"
	"nozzle/runner/value"
)

// template is what a *value.Template's Parsed field holds.
type template struct {
	parsed *jinja.Template
	memos  memos
}

// usage is what a template or expression is evaluated for.
type usage int

const (
	useValue usage = iota
	// useCondition refuses text such as "false" where its truth is taken.
	useCondition
	// useNested gives a value for another template, under compat.NativeTemplates.
	useNested
	usageCount
)

// memos has one memo for each usage, since the same text can give a different result for each.
type memos [usageCount]memo

func (s *Scope) getContext(use usage) jinja.Context {
	if use == useCondition {
		return conditionScope{s}
	}
	return s
}

func mayHoldTemplates(v any) bool {
	switch v.(type) {
	case *value.Template, *value.Sealed, *value.List, *value.Dict, projection:
		return true
	}
	return false
}

// Resolve evaluates the templates and opens the vault values in v, at any depth. What has none is returned as it is.
func (s *Scope) Resolve(v any) (any, error) {
	resolved, err := mapLeaves(v, s.resolveLeaf)
	switch {
	case err != nil:
	case s.sawOmit:
		return dropOmitted(resolved, true), nil
	case s.sawLazy && !s.store.usesNativeTemplates():
		return jinja.Materialize(resolved)
	}
	return resolved, err
}

// ResolveLeniently is Resolve, except that a template which needs an undefined variable stays as its text.
func (s *Scope) ResolveLeniently(v any) (any, error) {
	return mapLeaves(v, func(leaf any) (any, error) {
		resolved, err := s.Resolve(leaf)
		if template, ok := leaf.(*value.Template); ok && IsUndefined(err) {
			return s.store.deferTemplate(template), nil
		}
		return resolved, err
	})
}

// Trace is Resolve, and also reports whether text from a host or a lookup may be part of the result.
func (s *Scope) Trace(v any) (resolved any, foreign bool, err error) {
	return s.trace(func() (any, error) { return s.Resolve(v) })
}

func (s *Scope) trace(resolve func() (any, error)) (resolved any, foreign bool, err error) {
	before := s.foreign
	s.foreign = false
	resolved, err = resolve()
	foreign, s.foreign = s.foreign, before || s.foreign
	return resolved, foreign, err
}

// resolveStored resolves a variable's value. A list or dict is remembered as a whole: most hold no template at all, and
// are then never walked again.
func (s *Scope) resolveStored(v any) (any, error) {
	if p, isProjection := v.(projection); isProjection {
		return s.evaluateProjection(p)
	}
	if s.store.usesNativeTemplates() {
		return s.resolveNested(v)
	}
	switch v.(type) {
	case *value.List, *value.Dict:
		if s.store.mergesDicts() { // a merged dict is new each time, so there would be no end of memos
			return mapLeaves(v, s.resolveLeaf)
		}
		m, ok := s.store.containers.Load(v)
		if !ok {
			m, _ = s.store.containers.LoadOrStore(v, &memo{})
		}
		return s.remember(m.(*memo), func() (any, error) { return mapLeaves(v, s.resolveLeaf) })
	}
	return s.resolveLeaf(v)
}

func (s *Scope) resolveLeaf(v any) (any, error) {
	switch v := v.(type) {
	case *value.Sealed:
		return s.store.openVault(v)
	case *value.Template:
		resolved, err := s.evaluate(v, useValue)
		if IsUndefined(err) && !s.store.Config.ErrorOnUndefinedVars && !s.store.usesNativeTemplates() {
			return v.Source, nil
		}
		if resolved == any(jinja.Omit) {
			resolved, s.sawOmit = Omit, true
		}
		return resolved, source.Locate(v.At, err)
	}
	return v, nil
}

func parseTemplate(written *value.Template) (*template, error) {
	if t, isParsed := written.Parsed.Load().(*template); isParsed {
		return t, nil
	}
	parsed, err := jinja.ParseInline(written.Source, written.At)
	if err != nil {
		return nil, err
	}
	t := &template{parsed: parsed}
	written.Parsed.Store(t)
	return t, nil
}

func (s *Scope) evaluate(written *value.Template, use usage) (any, error) {
	t, err := parseTemplate(written)
	if err != nil {
		return nil, err
	}
	return s.remember(&t.memos[use], func() (any, error) {
		switch {
		case use == useNested:
			return s.unbind(t.parsed.EvaluateNested(s))
		case s.store.Config.Jinja2Native:
			return t.parsed.EvaluateNative(s.getContext(use))
		}
		return t.parsed.Evaluate(s.getContext(use))
	})
}

// mapLeaves replaces each template and vault value, at any depth.
func mapLeaves(v any, replace func(any) (any, error)) (any, error) {
	switch v.(type) {
	case *value.Template, *value.Sealed:
		return replace(v)
	}
	return value.MapItems(v, func(item any) (any, error) { return mapLeaves(item, replace) })
}

// IsPlain reports whether v holds nothing that Resolve would change.
func IsPlain(v any) bool {
	_, err := mapLeaves(v, func(any) (any, error) { return nil, errors.ErrUnsupported })
	return err == nil
}

// AsWritten returns v with each template as its text and each vault value as its ciphertext, fit to be part of a result.
func AsWritten(v any) any {
	written, _ := mapLeaves(v, func(leaf any) (any, error) { return value.Str(leaf), nil })
	return written
}

// WithoutTuples returns v with lists in place of its tuples, which is how Ansible reads a stored variable.
func WithoutTuples(v any) any {
	if list, ok := v.(*value.List); ok && list.Tuple {
		v = value.NewList(list.Items...)
	}
	v, _ = value.MapItems(v, func(item any) (any, error) { return WithoutTuples(item), nil })
	return v
}
