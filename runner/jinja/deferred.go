package jinja

import (
	"errors"
	"slices"

	"nozzle/runner/source"
	"nozzle/runner/value"
)

// This file implements deferred errors for compat.NativeTemplates. A variable, filter, test, lookup or call that fails
// gives an *Undefined that carries the error, and the evaluation fails only if it uses that value.

// RecursionError reports a variable, macro or template file that depends on itself. It is never deferred, because a template
// that reads itself twice would then take exponential time to reach the depth limit.
type RecursionError struct{ Message string }

func (e *RecursionError) Error() string { return e.Message }

// DeferError returns v, or else a value that stands for err. It returns an error only if that cannot be deferred.
func DeferError(v any, err error) (any, error) {
	if err == nil {
		return v, nil
	}
	if _, isRecursion := errors.AsType[*RecursionError](err); isRecursion {
		return nil, err
	}
	if undefined, isUndefined := errors.AsType[*UndefinedError](err); isUndefined {
		return NewUndefined(undefined.Message), nil
	}
	return &Undefined{cause: err}, nil
}

func deferError(v any, err error) any { return must(DeferError(v, err)) }

// deferFailure runs code, and returns its result or a value that stands for its failure.
func (r *run) deferFailure(code func() any) any {
	out, program, line, depth := r.out, r.program, r.line, r.depth
	result, err := try(code)
	if err == nil {
		return result
	}
	if r.steps > MaxSteps {
		fail(err)
	}
	err = source.Locate(r.position(), err)
	r.out, r.program, r.line, r.depth = out, program, line, depth
	return deferError(nil, err)
}

// isDeferredError reports whether using v fails. The result of an inline `if` without `else` counts as empty instead.
func isDeferredError(v any) bool {
	undefined, isUndefined := v.(*Undefined)
	return isUndefined && !undefined.lenient
}

// findDeferredError returns the first of values for which isDeferredError holds, or nil.
func findDeferredError(values []any) any {
	if index := slices.IndexFunc(values, isDeferredError); index >= 0 {
		return values[index]
	}
	return nil
}

// findDeferredArgument is findDeferredError for the call's input and arguments.
func (c *Call) findDeferredArgument() any {
	if isDeferredError(c.Input) {
		return c.Input
	}
	if deferred := findDeferredError(c.Args); deferred != nil || c.Keywords == nil {
		return deferred
	}
	return findDeferredError(valuesOf(c.Keywords))
}

// applyDeferring runs a filter or test. An undefined input or argument becomes its result, unless it handles those.
func (c *Call) applyDeferring(p *plugin) any {
	if p.accepts&HandlesUndefined == 0 {
		if deferred := c.findDeferredArgument(); deferred != nil {
			return deferred
		}
	} else if undefined, isUndefined := c.Input.(*Undefined); isUndefined && undefined.cause != nil {
		return undefined
	}
	if list, isList := c.Input.(*value.List); isList && p.accepts&(AcceptsLazy|readsSingleItems) == AcceptsLazy {
		if deferred := findDeferredError(list.Items); deferred != nil {
			return deferred
		}
	}
	result := c.run.deferFailure(func() any { return c.invoke(p) })
	if list, isList := result.(*value.List); isList && list.Range { // a range that passes through a filter becomes a list
		return value.NewList(list.Items...)
	}
	return result
}

// callDeferring calls a function, method or macro. Only a macro or a lookup is given an undefined argument.
func (c *Call) callDeferring(target callable) any {
	if builtin, isBuiltin := target.(*function); isBuiltin && !builtin.handlesUndefined {
		if deferred := c.findDeferredArgument(); deferred != nil {
			return deferred
		}
		if isMutator(builtin.name) {
			c.Args = mapped(c.Args, privateCopy) // a later change to the argument does not reach the receiver
		}
	}
	return c.run.deferFailure(func() any { return target.call(c) })
}
