package control

import (
	"cmp"
	"context"
	"strings"

	"nozzle/runner/action"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

type validateArgs struct {
	Spec     *value.Dict `arg:"argument_spec,required"`
	Provided *value.Dict `arg:"provided_arguments"`
	Context  *value.Dict `arg:"validate_args_context"`
}

func init() {
	action.Register(spec.Module{
		Name: "ansible.builtin.validate_argument_spec", Summary: "Check variables against a role's argument spec", ReadOnly: true,
		IgnoresUnknown: true,
	}, action.Traits{Instant: true}, validateArguments)
}

func validateArguments(_ context.Context, t *action.Task, args *validateArgs) (*value.Dict, error) {
	given := &value.Dict{}
	for name := range args.Spec.Named() {
		v, found, err := t.Vars.Var(name)
		if err != nil {
			return nil, err
		}
		if found {
			given.Set(name, v)
		}
	}
	given.Update(args.Provided)
	result := value.DictOf("changed", false, "validate_args_context", cmp.Or(args.Context, &value.Dict{}), "msg", "The arg spec validation passed")
	if faults := spec.ValidateOptions(t.Base.Behaviour, args.Spec, given); faults != nil {
		result.Update(value.DictOf("failed", true, "argument_spec_data", args.Spec, "argument_errors", faults,
			"msg", "Validation of arguments failed:\n"+strings.Join(faults, "\n")))
	}
	return result, nil
}
