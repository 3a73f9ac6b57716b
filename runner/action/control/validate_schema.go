package control

import (
	"context"
	"fmt"

	"nozzle/runner/action"
	"nozzle/runner/spec"
	"nozzle/runner/spec/schema"
	"nozzle/runner/value"
)

type validateSchemaArgs struct {
	Data     any    `arg:"data,required"`
	Criteria any    `arg:"criteria,required"`
	Engine   string `arg:"engine" default:"ansible.utils.jsonschema"`
}

func init() {
	action.Register(spec.Module{Name: "ansible.utils.validate", Summary: "Validate data against JSON Schemas", ReadOnly: true},
		action.Traits{Instant: true}, validateSchema)
}

func validateSchema(_ context.Context, t *action.Task, args *validateSchemaArgs) (*value.Dict, error) {
	result := value.DictOf("changed", false, "msg", "All checks passed.")
	violations, err := schema.Validate(schema.Request{Data: args.Data, Criteria: args.Criteria, Engine: args.Engine, GetVariable: t.Vars.Var})
	if len(violations) > 0 {
		message := "Validation errors were found."
		for _, violation := range violations {
			message += fmt.Sprintf("\nAt '%s' %s. ", violation.FormatSchemaPath(), violation.Message)
		}
		result.Update(value.DictOf("failed", true, "errors", schema.DescribeViolations(violations), "msg", message))
	}
	return result, err
}
