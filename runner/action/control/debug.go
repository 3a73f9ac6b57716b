// Package control holds the actions that never leave the controller: those that set, check and show variables, change
// the inventory, and wait for the user.
package control

import (
	"context"
	"errors"
	"fmt"

	"nozzle/runner/action"
	"nozzle/runner/compat"
	"nozzle/runner/source"
	"nozzle/runner/spec"
	"nozzle/runner/value"
	"nozzle/runner/vars"
)

type debugArgs struct {
	Message   any `arg:"msg"`
	Variable  any `arg:"var"`
	Verbosity int `arg:"verbosity"`
}

func init() {
	action.Register(spec.Module{
		Name: "ansible.builtin.debug", Summary: "Show a message or a variable", ReadOnly: true, Exclusive: [][]string{{"msg", "var"}},
	}, action.Traits{Instant: true, Verbatim: []string{"var"}}, debug)
}

func debug(_ context.Context, t *action.Task, args *debugArgs) (*value.Dict, error) {
	if args.Verbosity > t.Verbosity {
		return value.DictOf("skipped", true, "skipped_reason", "Verbosity threshold not met."), nil
	}
	t.Effects.Shown = true
	name, err := t.Vars.Resolve(args.Variable)
	if err != nil {
		return nil, err
	}
	if name == nil || name == vars.Omit {
		if !t.Args.Has("msg") {
			return value.DictOf("msg", "Hello world!"), nil
		}
		return value.DictOf("msg", args.Message), nil
	}
	isNative := t.Base.Behaviour.Has(compat.NativeTemplates)
	if _, isText := name.(string); !isText && isNative {
		return nil, fmt.Errorf("debug: argument 'var' must be an expression, not %s", value.TypeName(name))
	} else if !isText {
		return value.DictOf("<class '"+value.TypeName(name)+"'>", name), nil
	}
	if _, own := t.Written.Get("var"); !own && t.Foreign {
		return nil, vars.ErrForeignCode
	}
	evaluate := t.Vars.Expression
	if isNative {
		evaluate = t.Vars.DescribeExpression
	}
	shown, err := evaluate(args.Variable)
	switch {
	case errors.Is(err, vars.ErrForeignCode):
		t.Vars.Warn("debug shows `var` as it is, since text from a host, a lookup or !unsafe is never evaluated: use lookup('vars', name)")
		shown = name
	case vars.IsUndefined(err):
		if shown = "VARIABLE IS NOT DEFINED!"; t.Verbosity > 0 {
			shown = "VARIABLE IS NOT DEFINED!: " + err.Error()
		}
	case err != nil:
		return nil, source.Locate(t.At, err)
	}
	return value.DictOf(name, shown), nil
}
