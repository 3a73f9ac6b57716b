package vars

import (
	"nozzle/runner/jinja"
	"nozzle/runner/value"
)

// Barrier gives a task's own results as variables. A loop may run ahead of those results, so the barrier first lets it
// catch up.
type Barrier struct {
	// Name is the variable that holds the latest result, and Latest gives that result, or nil before the first.
	Name   string
	Latest func() *value.Dict
	// FindProjection gives the expression that `register` maps a variable to. It may be nil.
	FindProjection func(name string) (expression string, found bool)
	// Task is the value of `_task`.
	Task value.Lazy
	// CatchUp is called before any of these is read, and before any look at the outside world.
	CatchUp func()
	// Warn receives the warnings of evaluations instead of Options.Warn. It may be nil.
	Warn func(message string)

	// forHostvars is the barrier of the scopes that hostvars creates, or nil.
	forHostvars *Barrier
}

// ExtendToHostvars applies CatchUp and Warn also to variables that are read through hostvars. A memoized result that holds
// a view of hostvars is then not shared with other jobs.
func (b *Barrier) ExtendToHostvars() {
	b.forHostvars = &Barrier{CatchUp: b.CatchUp, Warn: b.Warn}
	b.forHostvars.forHostvars = b.forHostvars
}

func (s *Scope) getHostvarsBarrier() *Barrier {
	if s.barrier == nil {
		return nil
	}
	return s.barrier.forHostvars
}

// projection is the stored value of a variable that `register` defines by an expression.
type projection struct{ expression string }

// SetBarrier makes this scope, and those made from it, stop at a barrier.
func (s *Scope) SetBarrier(barrier *Barrier) { s.barrier = barrier }

// findRegistered returns a variable that the task itself registers, once the task has a result.
func (b *Barrier) findRegistered(name string) (registered variable, evaluated bool) {
	expression, isProjection := "", false
	if b.FindProjection != nil {
		expression, isProjection = b.FindProjection(name)
	}
	if b.Latest == nil || name != b.Name && !isProjection {
		return variable{}, false
	}
	b.CatchUp()
	switch latest := b.Latest(); {
	case latest == nil:
		return variable{}, false
	case isProjection:
		return variable{value: projection{expression}, found: true, foreign: true}, false
	default:
		return variable{value: latest, found: true, foreign: true}, true
	}
}

// findTaskVariable returns `_task`. A variable of the user's with that name takes precedence.
func (s *Scope) findTaskVariable() variable {
	s.Impure() // it belongs to one task on one host, and changes with each result
	s.sawLazy = true
	return variable{value: s.barrier.Task, found: true, foreign: true}
}

func (s *Scope) evaluateProjection(p projection) (any, error) {
	if s.store.usesNativeTemplates() {
		return s.evaluateExpression(expressionKey{text: p.expression}, useNested)
	}
	v, err := s.evaluateExpression(expressionKey{text: p.expression}, useValue)
	if err != nil {
		return nil, err
	}
	return jinja.Materialize(v)
}
