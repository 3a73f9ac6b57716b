package engine

import (
	"nozzle/runner/event"
	"nozzle/runner/value"
)

// emitRetry reports that try number attemptCount ended with result, and that the task will run again.
func (a *attempt) emitRetry(result *value.Dict, attemptCount int) {
	_ = a.readNoLog() // the last try reports an error in it
	retry := event.Retry{Result: a.describe(), Name: a.taskName, Left: a.retry.tries - attemptCount}
	retry.Data = a.censor(merged(result, value.DictOf("retries", a.retry.tries)), []*attempt{a})
	// A name that uses the loop item is still unevaluated in the banner. Under no_log it stays so: the item may be a secret.
	if a.item.Vars != nil && !a.noLog && a.taskName == a.task.WrittenName() {
		retry.Name = a.mask(displayName(a.scope, a.task.Name))
	}
	a.emit(retry)
}
