package kubespray

import (
	"slices"
	"strings"

	"nozzle/inventory"
	"nozzle/runner/engine"
	"nozzle/runner/playbook"
	"nozzle/runner/source"
	"nozzle/runner/value"
)

// destructiveRoles reset a host, drain it, or delete its etcd member or its Node.
var destructiveRoles = []string{"reset", "pre-remove", "pre_remove", "remove-etcd-node", "remove_etcd_node", "post-remove", "post_remove"}

// checkConfirmation refuses a run whose confirmation task would be skipped. It also refuses a run that would fail at that
// task after minutes of set-up. variable is the name of the variable that confirms the run.
func checkConfirmation(e *engine.Engine, book *playbook.Playbook, host *inventory.Host, variable string, interactive bool) error {
	var confirmationTask *playbook.Task
	var isSkipped, isDestructive bool
	for _, task := range tasksOf(book) {
		switch {
		case confirmationTask != nil:
			isSkipped = isSkipped || task.IsNamed(e.StartAt)
			isDestructive = isDestructive || inRole(task, destructiveRoles...) && e.Tags.Selects(task.Tags)
		case isConfirmationTask(task, variable):
			confirmationTask, isSkipped = task, !e.Tags.Selects(task.Tags)
		}
	}
	if confirmationTask == nil {
		return nil
	}
	isConfirmed, prompts, err := evaluateConfirmation(e, confirmationTask, host, variable)
	var fault *source.Error
	switch {
	case isSkipped && isDestructive && !isConfirmed:
		fault = refusal("--tags, --skip-tags or --start-at-task would skip the playbook's question, and remove or reset hosts unasked")
	case err != nil || isConfirmed || isSkipped || interactive && prompts:
	case prompts:
		fault = refusal("the playbook asks for confirmation, and there is no terminal to answer on")
	case e.Store.Extra.Has(variable):
		fault = refusal("the run is not confirmed: the playbook does not accept %s=%s", variable, value.Repr(e.Store.Extra.Value(variable)))
	case variable == "reset_confirmation":
		fault = refusal("the reset is not confirmed: skip_confirmation only skips the question")
	}
	if fault == nil {
		return nil
	}
	return fault.Hintf("pass -e %s=yes", variable)
}

// isConfirmationTask reports whether task is the `pause` that prompts unless variable is set. Before v2.23, reset.yml
// prompts with vars_prompt, which cannot be skipped; there it is the `fail` that checks the answer.
func isConfirmationTask(task *playbook.Task, variable string) bool {
	module := "pause"
	if hasVarsPrompt(task.Play, variable) {
		module = "fail"
	}
	return task.Module != nil && task.Module.ShortName() == module && mentionsVariable(task.Keywords[playbook.When].All(), variable)
}

// evaluateConfirmation reports whether the variables confirm the run, and whether the playbook would prompt.
func evaluateConfirmation(
	e *engine.Engine, task *playbook.Task, host *inventory.Host, variable string,
) (isConfirmed, prompts bool, err error) {
	usesVarsPrompt := hasVarsPrompt(task.Play, variable)
	if usesVarsPrompt && !e.Store.Extra.Has(variable) {
		return false, true, nil // the answer overrides an inventory variable
	}
	scope := e.Scope(&task.Surround, host)
	_, hasFalseCondition, err := scope.FirstFalse(task.Keywords[playbook.When].All())
	if usesVarsPrompt {
		return hasFalseCondition && err == nil, false, err
	}
	isConfirmed, _ = scope.Holds(variable + " | default(false) | bool")
	return isConfirmed, !hasFalseCondition, err
}

func hasVarsPrompt(play *playbook.Play, variable string) bool {
	return slices.ContainsFunc(play.Prompts, func(prompt playbook.Prompt) bool { return prompt.Name == variable })
}

func mentionsVariable(conditions []any, variable string) bool {
	return strings.Contains(value.Repr(value.NewList(conditions...)), variable)
}
