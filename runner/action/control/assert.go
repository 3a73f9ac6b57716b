package control

import (
	"cmp"
	"context"

	"nozzle/runner/action"
	"nozzle/runner/source"
	"nozzle/runner/spec"
	"nozzle/runner/value"
	"nozzle/runner/vars"
)

type assertArgs struct {
	That      any  `arg:"that,required"`
	OnFailure any  `arg:"fail_msg" alias:"msg"`
	OnSuccess any  `arg:"success_msg"`
	Quiet     bool `arg:"quiet"`
}

type failArgs struct {
	Message any `arg:"msg" default:"Failed as requested from task"`
}

func init() {
	action.Register(spec.Module{Name: "ansible.builtin.assert", Summary: "Fail unless conditions hold", ReadOnly: true},
		action.Traits{Instant: true, Verbatim: []string{"that"}}, assert)
	action.Register(spec.Module{Name: "ansible.builtin.fail", Summary: "Fail with a message", ReadOnly: true},
		action.Traits{Instant: true}, fail)
}

func assert(_ context.Context, t *action.Task, args *assertArgs) (*value.Dict, error) {
	conditions, err := assertions(t, args.That)
	if err != nil {
		return nil, err
	}
	broken, found, err := t.Vars.FirstFalse(conditions)
	if err != nil {
		return nil, source.Locate(t.Written.PositionOf("that"), err)
	}
	t.Effects.Shown = !args.Quiet
	if !found {
		return value.DictOf("changed", false, "msg", cmp.Or(args.OnSuccess, any("All assertions passed"))), nil
	}
	return value.DictOf("failed", true, "assertion", vars.AsWritten(broken), "evaluated_to", false, "msg", cmp.Or(args.OnFailure, any("Assertion failed"))), nil
}

// assertions lists the conditions, which a variable may hold. They are code, so they must not come from a host.
func assertions(t *action.Task, that any) ([]any, error) {
	foreign := t.Foreign && !t.Written.Has("that")
	if _, isTemplate := that.(*value.Template); isTemplate {
		resolved, traced, err := t.Vars.Trace(that)
		if _, isList := resolved.(*value.List); isList && err == nil {
			that, foreign = resolved, traced
		}
	}
	for _, condition := range value.Items(that) {
		if _, isText := condition.(string); isText && foreign {
			return nil, vars.ErrForeignCode
		}
	}
	return value.Items(that), nil
}

func fail(_ context.Context, _ *action.Task, args *failArgs) (*value.Dict, error) {
	return value.DictOf("failed", true, "msg", args.Message), nil
}
