// Package jinja evaluates Jinja 3.1 templates and expressions under the rules of ansible-core: those of 2.17, or with
// compat.NativeTemplates those of 2.19.
//
// Text is parsed once into an immutable Template or Expression, which any number of goroutines may then evaluate, each
// against its own Context. Results are values as package value describes them. They never hold an Undefined or a macro,
// but may hold a value.Lazy, which Materialize expands.
//
// Values that come from a Context are never changed, and strings in them are never evaluated.
//
// Inside the package a fault unwinds the stack as a panic with a failure, as in text/template. Every exported function
// turns it back into an error.
package jinja

import (
	"fmt"

	"nozzle/runner/compat"
	"nozzle/runner/source"
	"nozzle/runner/value"
)

// Context is what a template can see of the world.
type Context interface {
	// Var returns a variable's resolved value. An *UndefinedError, from here or from a value.Lazy, becomes an Undefined.
	Var(name string) (v any, found bool, err error)
	// Lookup runs a lookup plugin. The options wantlist, errors and allow_unsafe never reach it.
	Lookup(name string, terms []any, options *value.Dict) ([]any, error)
	// Load reads a template for include, import or extends. The error is fs.ErrNotExist if there is none.
	Load(name string) (text string, at source.Position, err error)
	// Impure is called when the result may differ between evaluations, and so must not be cached.
	Impure()
	// Warn tells the user of something that does not stop the evaluation.
	Warn(message string)
	// Behaviour is that of the run's ansible-core version.
	Behaviour() compat.Behaviour
}

// Limits on what a template may ask for, all far above real use.
const (
	MaxNesting    = 200        // brackets and statements inside one another
	MaxChain      = 1000       // operators and filters applied one after another
	MaxRecursion  = 500        // macros, includes and recursive loops in progress
	MaxValueDepth = 1000       // lists and dicts inside one another
	MaxItems      = 10_000_000 // items in a list that range, repetition or padding makes
	MaxTextSize   = 256 << 20  // bytes of output, or of one string
	MaxIntBits    = 1 << 20    // bits in a product or a power
	MaxSteps      = 50_000_000 // loop iterations and macro calls in one evaluation
)

// failure is the panic that carries an error to the nearest exported function.
type failure struct{ err error }

func fail(err error) { panic(failure{err}) }

func failf(format string, args ...any) { fail(fmt.Errorf(format, args...)) }

// errorf is for `panic(errorf(...))`, where the compiler must see that a function ends.
func errorf(format string, args ...any) failure { return failure{fmt.Errorf(format, args...)} }

func check(err error) {
	if err != nil {
		fail(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// catch, deferred, stores a failure in err.
func catch(err *error) {
	switch caught := recover().(type) {
	case nil:
	case failure:
		*err = caught.err
	default:
		panic(caught)
	}
}

// try runs a function that may fail.
func try[T any](f func() T) (v T, err error) {
	defer catch(&err)
	return f(), nil
}

func checkTextSize(size int) {
	if size > MaxTextSize {
		failf("the text would be longer than the limit of %d bytes", MaxTextSize)
	}
}

// checkSize returns the result of a filter, method or function, unless it is a string or list that exceeds its limit.
func checkSize(result any) any {
	switch result := result.(type) {
	case string:
		checkTextSize(len(result))
	case *value.List:
		checkItems(len(result.Items))
	}
	return result
}

func checkItems(count int) {
	if count > MaxItems {
		failf("the list would be longer than the limit of %d items", MaxItems)
	}
}
