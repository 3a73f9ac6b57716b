// Package moduletest runs modules in tests the way the agent does.
package moduletest

import (
	"os"
	"testing"

	"nozzle/runner/remote/module"
	"nozzle/runner/value"
)

// Args are a module's arguments, as plain Go data.
type Args map[string]any

// Try runs a module and returns its result, failed or not. The call's environment defaults to the test's.
func Try(t testing.TB, call module.Call, name string, args Args) *value.Dict {
	t.Helper()
	if call.Env == nil {
		call.Env = os.Environ()
	}
	return module.Run(t.Context(), &call, name, value.Of(args).(*value.Dict))
}

// Run is Try for a module that must succeed.
func Run(t testing.TB, call module.Call, name string, args Args) *value.Dict {
	t.Helper()
	result := Try(t, call, name, args)
	if value.Truth(result.Value("failed")) {
		t.Fatalf("%s %v failed: %s", name, args, value.Repr(result))
	}
	return result
}

// Converge checks that check mode foresees a change and does not make it, that a real run makes it, and that a second
// one changes nothing. It returns the result of the run that made the change.
func Converge(t testing.TB, call module.Call, name string, args Args) *value.Dict {
	t.Helper()
	step := func(label string, check, wantChanged bool) *value.Dict {
		t.Helper()
		call.Check = check
		result := Run(t, call, name, args)
		if result.Value("changed") != wantChanged {
			t.Fatalf("%s %v, %s: want changed=%t, got %s", name, args, label, wantChanged, value.Repr(result))
		}
		return result
	}
	step("check mode", true, true)
	result := step("first run", false, true)
	step("second run", false, false)
	return result
}
