package vars

import (
	"slices"
	"strings"

	"nozzle/inventory"
	"nozzle/runner/lookup"
	"nozzle/runner/value"
)

// maxVariableDepth bounds how many variables may be defined in terms of one another. Kubespray reaches about 15.
const maxVariableDepth = 200

// Scope is the variables that one task sees on one host. It belongs to one goroutine.
type Scope struct {
	store  *Store
	host   *inventory.Host // nil outside any host, as for a play's `hosts`
	state  *hostState      // nil where only the inventory counts
	layers *Layers
	locals []Layer // the loop's variables and the like, above all else
	// delegate is the host that the task's delegate_to names, or nil.
	delegate *inventory.Host

	known     map[string]variable
	resolving []string
	// depth counts the evaluations in progress, and chainLength the variables being resolved, in this scope and in those that read it.
	depth, chainLength int
	reads              []read
	foreign            bool
	sawLazy            bool
	// sawOmit is set once a template has given jinja.Omit, which exists only under compat.NativeTemplates.
	sawOmit bool
	barrier *Barrier
}

// variable is the answer to one name.
type variable struct {
	value          any
	err            error
	found, foreign bool
	// templated says that a template defines it, which decides what a lone {{ name }} makes of it.
	templated bool
	// deferred says that a value from set_fact holds templates after all.
	deferred bool
}

// Scope makes a task's view on a host, which may be nil.
func (s *Store) Scope(host *inventory.Host, layers *Layers) *Scope {
	scope := &Scope{store: s, host: host, layers: layers}
	if host != nil {
		scope.state = s.state(host)
	}
	return scope
}

// Push returns a scope with one more layer above all others.
func (s *Scope) Push(layer Layer) *Scope {
	return &Scope{
		store: s.store, host: s.host, state: s.state, layers: s.layers, depth: s.depth, chainLength: s.chainLength, barrier: s.barrier,
		locals: append(slices.Clip(s.locals), layer), delegate: s.delegate,
	}
}

// On returns the same task's view on another host, as delegate_to needs.
func (s *Scope) On(host *inventory.Host) *Scope {
	other := s.store.Scope(host, s.layers)
	other.locals, other.barrier = s.locals, s.barrier
	return other
}

// Host is the host whose variables these are, or nil.
func (s *Scope) Host() *inventory.Host { return s.host }

// Store is the run's store.
func (s *Scope) Store() *Store { return s.store }

// Var returns a variable with its templates evaluated. The value may hold lazy mappings.
func (s *Scope) Var(name string) (any, bool, error) {
	v := s.read(name)
	finalized, err := s.finalize(v)
	return finalized, v.found, err
}

// IsTemplate implements jinja.Definitions.
func (s *Scope) IsTemplate(name string) bool {
	v, known := s.known[name]
	if known {
		return v.templated
	}
	v, _ = s.find(name)
	_, isTemplate := v.value.(*value.Template)
	return isTemplate || v.templated
}

// First returns the first of some variables that is set and not null.
func (s *Scope) First(names ...string) (any, bool, error) {
	for _, name := range names {
		if v, err := s.finalize(s.read(name)); err != nil || v != nil && v != Omit {
			return v, err == nil, err
		}
	}
	return nil, false, nil
}

// Defined is First for one name, without Layers.Fallback: it finds only what the user has set.
func (s *Scope) Defined(name string) (any, bool, error) {
	defined := slices.ContainsFunc(s.locals, func(layer Layer) bool { return layer.Vars.Has(name) })
	s.eachDefinition(name, func(variable, bool) bool {
		defined = true
		return false
	})
	if !defined {
		return nil, false, nil
	}
	return s.First(name)
}

// read looks a variable up and notes that the evaluation under way depends on it.
func (s *Scope) read(name string) variable {
	v, ok := s.known[name]
	if !ok {
		impurities := s.store.impurities.Load()
		v = s.resolveVariable(name)
		if v.found && s.store.impurities.Load() == impurities {
			if s.known == nil {
				s.known = map[string]variable{}
			}
			s.known[name] = v
		}
	}
	s.foreign = s.foreign || v.foreign
	if s.depth > 0 {
		recorded := read{name, v.value, v.found, v.err != nil, v.templated}
		if v.err != nil && !IsUndefined(v.err) {
			recorded.value = v.err // a result may hold this error deferred, and no error is identical to another
		}
		s.reads = append(s.reads, recorded)
	}
	return v
}

func (s *Scope) resolveVariable(name string) variable {
	v, evaluated := s.find(name)
	if evaluated || !mayHoldTemplates(v.value) {
		return v
	}
	if s.chainLength >= maxVariableDepth && !IsPlain(v.value) {
		return variable{found: true, err: newDepthError("the variable " + name)}
	}
	if slices.Contains(s.resolving, name) {
		chain := strings.Join(append(slices.Clip(s.resolving), name), " -> ")
		return variable{found: true, err: newRecursionError(chain)}
	}
	v.templated = is[*value.Template](v.value) || is[projection](v.value) && s.store.usesNativeTemplates()
	// What the variable itself reads is its own affair: the reader depends only on its value.
	reads, foreign := len(s.reads), s.foreign
	s.resolving, s.foreign = append(s.resolving, name), v.foreign
	s.chainLength++
	v.value, v.err = s.resolveStored(v.value)
	s.chainLength--
	v.foreign = s.foreign
	s.resolving, s.reads, s.foreign = s.resolving[:len(s.resolving)-1], s.reads[:reads], foreign
	return v
}

// find returns a variable as it is stored, and whether that is known to hold no templates.
func (s *Scope) find(name string) (found variable, evaluated bool) {
	if s.barrier != nil {
		if registered, evaluated := s.barrier.findRegistered(name); registered.found {
			return registered, evaluated
		}
	}
	for _, layer := range slices.Backward(s.locals) {
		if v, ok := layer.Vars.Get(name); ok {
			if compute, isImpure := v.(lookup.ImpureVariable); isImpure {
				s.Impure()
				v = compute()
			}
			return variable{value: v, found: true, foreign: layer.Foreign}, layer.Evaluated
		}
	}
	if v, ok := s.magic(name); ok {
		return v, true
	}
	s.eachDefinition(name, func(v variable, isEvaluated bool) bool {
		below, isDict := v.value.(*value.Dict)
		if !found.found {
			found, evaluated = v, isEvaluated
		} else if isDict {
			found.value = value.Merge(below, found.value.(*value.Dict))
			found.foreign, evaluated = found.foreign || v.foreign, false
		}
		return isDict && s.store.mergesDicts()
	})
	if found.found && s.state != nil && !evaluated {
		s.state.mu.RLock()
		found.foreign = found.foreign || slices.Contains(s.state.foreignInventory, name)
		s.state.mu.RUnlock()
	}
	if !found.found && s.host != nil && s.layers.Fallback != nil {
		found.value, found.found = s.layers.Fallback(s, name)
	}
	if !found.found && name == "_task" && s.barrier != nil && s.barrier.Task != nil {
		return s.findTaskVariable(), true
	}
	return found, evaluated
}

// eachDefinition visits the definitions of a name from the highest precedence down, until visit returns false.
// This is Ansible's order of precedence.
func (s *Scope) eachDefinition(name string, visit func(v variable, evaluated bool) bool) {
	inLayer := func(layer Layer) bool {
		v, ok := layer.Vars.Get(name)
		return !ok || visit(variable{value: v, found: true, foreign: layer.Foreign}, layer.Evaluated)
	}
	inEach := func(dicts ...*value.Dict) bool {
		for _, vars := range slices.Backward(dicts) {
			if !inLayer(Layer{Vars: vars}) {
				return false
			}
		}
		return true
	}
	if !inEach(s.store.Extra) {
		return
	}
	for _, layer := range slices.Backward(s.layers.Params) {
		if !inLayer(layer) {
			return
		}
	}
	if s.state != nil {
		s.state.mu.RLock()
		set, included := s.state.set[name], s.state.included
		s.state.mu.RUnlock()
		if set.found && !visit(set, !set.deferred) || !inEach(included) {
			return
		}
	}
	if !inEach(s.layers.Declared...) || !s.visitFact(name, visit) {
		return
	}
	if s.host == nil || inEach(s.store.Inventory.Layers(s.host)...) {
		inEach(s.layers.Defaults...)
	}
}

func (s *Scope) visitFact(name string, visit func(variable, bool) bool) bool {
	if s.state == nil {
		return true
	}
	if name == "ansible_facts" {
		known := s.store.factsOf(s.state)
		return visit(variable{value: known.namespaced(), found: true, foreign: true}, !known.hasSealed)
	}
	if !s.store.isVariable(name) {
		return true
	}
	known := s.store.factsOf(s.state)
	v, ok := known.reported.Get(name)
	return !ok || visit(variable{value: v, found: true, foreign: true}, !known.hasSealed)
}

// VarNames lists every variable in the scope.
func (s *Scope) VarNames() []string {
	s.preventReuse() // no list of reads can say that the set of names is unchanged
	var names []string
	add := func(dicts ...*value.Dict) {
		for _, vars := range dicts {
			names = append(names, vars.Names()...)
		}
	}
	add(s.layers.Defaults...)
	if s.host != nil {
		add(s.store.Inventory.Layers(s.host)...)
	}
	if s.state != nil {
		names = append(names, "ansible_facts")
		add(s.store.factsOf(s.state).reported)
		s.state.mu.RLock()
		add(s.state.included)
		names = append(names, s.state.setNames...)
		s.state.mu.RUnlock()
	}
	add(s.layers.Declared...)
	for _, layer := range slices.Concat(s.layers.Params, s.locals) {
		add(layer.Vars)
	}
	add(s.store.Extra)
	seen := map[string]bool{}
	return slices.DeleteFunc(append(names, s.magicNames()...), func(name string) bool {
		v, _ := s.find(name)
		repeated := seen[name]
		seen[name] = true
		return repeated || !v.found
	})
}
