package kubespray

import (
	"fmt"

	"nozzle/runner/engine"
	"nozzle/runner/playbook"
	"nozzle/runner/value"
)

// warnOfVersionGate names NOZZLE_ANSIBLE_VERSION if kubespray's assertion on ansible_version is going to fail. That happens
// when a playbook outside the checkout imports kubespray's, since the version is selected from the outer playbook's directory.
func warnOfVersionGate(e *engine.Engine, book *playbook.Playbook) {
	for play, task := range tasksOf(book) {
		conditions := value.Items(task.Args.Value("that"))
		if !play.Vars[0].Has("minimal_ansible_version") || !mentionsVariable(conditions, "ansible_version") || !e.Tags.Selects(task.Tags) {
			continue
		}
		scope := e.Scope(&task.Surround, nil)
		if _, fails, err := scope.FirstFalse(conditions); fails && err == nil {
			requiredVersion, _, _ := scope.Var("minimal_ansible_version") // the conditions have evaluated it
			e.Store.Warn(fmt.Sprintf("%s: kubespray's version check rejects the ansible-core version of this run: set NOZZLE_ANSIBLE_VERSION=%s",
				task.At, value.Str(requiredVersion)))
			return
		}
	}
}
