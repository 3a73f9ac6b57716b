package module

import (
	"fmt"
	"strings"

	"nozzle/runner/compat"
	"nozzle/runner/value"
)

// TimeoutError says that a task exceeded its timeout keyword.
type TimeoutError struct {
	Module    string
	Seconds   int
	Behaviour compat.Behaviour
}

func (e *TimeoutError) Error() string {
	if e.Behaviour.Has(compat.RevisedMessages) {
		return fmt.Sprintf("Task failed: Timed out after %d second(s).", e.Seconds)
	}
	return fmt.Sprintf("The %s action failed to execute in the expected time frame (%d) and was terminated",
		strings.TrimPrefix(e.Module, "ansible.builtin."), e.Seconds)
}

// AnnotateResult adds the key timedout to the task's result, under the versions that have it.
func (e *TimeoutError) AnnotateResult(result *value.Dict) {
	if e.Behaviour.Has(compat.TimedOutResult) {
		result.Set("timedout", value.DictOf("period", e.Seconds))
	}
}
