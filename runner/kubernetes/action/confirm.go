package action

import (
	"context"

	"nozzle/runner/action"
	"nozzle/runner/kubernetes/operation"
	"nozzle/runner/spec"
	"nozzle/runner/value"
	"nozzle/runner/vars"
)

type confirmArguments struct {
	Question string `arg:"question,required"`
	// Variable names the variable that answers the question in an unattended run.
	Variable string `arg:"variable,required"`
}

func init() {
	action.Register(spec.Module{
		Name: "nozzle.kube.confirm", CheckMode: true,
		Summary: "Ask once before continuing, unless a variable is true for every host. Without a terminal it fails at once.",
	}, action.Traits{Once: true}, confirmPlay)
}

func confirmPlay(ctx context.Context, task *action.Task, arguments *confirmArguments) (*value.Dict, error) {
	var scopes []*vars.Scope
	for _, name := range task.PlayHosts() {
		scopes = append(scopes, task.Vars.On(task.Vars.Store().Inventory.Host(name)))
	}
	isConfirmed, err := operation.IsConfirmedByVariable(scopes, arguments.Variable)
	if err == nil && !isConfirmed && !task.Check {
		ask := func(ctx context.Context, prompt string) (string, error) { return task.Ask(ctx, prompt, true) }
		err = operation.AskConfirmation(ctx, ask, arguments.Question, arguments.Variable)
	}
	return value.DictOf("changed", false), err
}
