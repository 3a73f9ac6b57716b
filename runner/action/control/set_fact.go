package control

import (
	"context"
	"errors"
	"strings"

	"nozzle/runner/action"
	"nozzle/runner/compat"
	"nozzle/runner/playbook"
	"nozzle/runner/spec"
	"nozzle/runner/value"
	"nozzle/runner/vars"
)

type setFactArgs struct {
	Cacheable bool        `arg:"cacheable"`
	Variables *value.Dict `arg:",rest"`
}

type setStatsArgs struct {
	Data      any  `arg:"data,required"`
	PerHost   bool `arg:"per_host"`
	Aggregate any  `arg:"aggregate" default:"true"`
}

func init() {
	action.Register(spec.Module{Name: "ansible.builtin.set_fact", Summary: "Set variables on the host", ReadOnly: true},
		action.Traits{Instant: true}, setFact)
	action.Register(spec.Module{Name: "ansible.builtin.set_stats", Summary: "Record figures for the recap", ReadOnly: true},
		action.Traits{Instant: true}, setStats)
}

func setFact(_ context.Context, t *action.Task, args *setFactArgs) (*value.Dict, error) {
	if args.Variables.Len() == 0 {
		return nil, errors.New("set_fact was given no variable to set")
	}
	set := value.NewDict(args.Variables.Len())
	isNative := t.Vars.Store().Config.Jinja2Native || t.Base.Behaviour.Has(compat.NativeTemplates)
	for written, v := range args.Variables.Named() {
		name, err := variableName(t, written, t.Written.Has(written))
		if err != nil {
			return nil, err
		}
		if text, ok := v.(string); ok && len(text) <= len("false") && !isNative {
			switch strings.ToLower(text) {
			case "true", "yes":
				v = true
			case "false", "no":
				v = false
			}
		}
		set.Set(name, vars.WithoutTuples(v))
	}
	t.Effects.Variables, t.Effects.Cacheable = set, args.Cacheable
	return value.DictOf("ansible_facts", set), nil
}

// variableName evaluates a name that holds a template, if the user wrote it.
func variableName(t *action.Task, name string, written bool) (string, error) {
	if value.HasMarkup(name) {
		if !written && t.Foreign {
			return "", vars.ErrForeignCode
		}
		resolved, err := t.Vars.Resolve(value.Trust(name, t.At))
		if err != nil {
			return "", err
		}
		name = value.Str(resolved)
	}
	return name, playbook.CheckIdentifier(name, t.Base.Behaviour)
}

func setStats(_ context.Context, t *action.Task, args *setStatsArgs) (*value.Dict, error) {
	given, isDict := args.Data.(*value.Dict)
	if !isDict {
		return nil, errors.New("The 'data' option needs to be a dictionary/hash")
	}
	data := &value.Dict{}
	for written, v := range given.Named() {
		name, err := variableName(t, written, value.Field[*value.Dict](t.Written, "data").Has(written))
		if err != nil {
			return nil, err
		}
		data.Set(name, v)
	}
	aggregate, _ := value.ParseBool(args.Aggregate) // Ansible takes any other word for false
	t.Effects.Stats = &action.Stats{Data: data, PerHost: args.PerHost, Aggregate: aggregate}
	return value.DictOf("ansible_stats", value.DictOf("data", data, "per_host", args.PerHost, "aggregate", aggregate)), nil
}
