package filter

import (
	"nozzle/runner/jinja"
	"nozzle/runner/spec/schema"
	"nozzle/runner/value"
)

func init() {
	jinja.RegisterFilter("ansible.utils.validate", jinja.ReadsEnvironment, func(c *jinja.Call) (any, error) {
		violations, err := validateInput(c)
		return schema.DescribeViolations(violations), err
	})
	jinja.RegisterTest("ansible.utils.validate", jinja.ReadsEnvironment, func(c *jinja.Call) (bool, error) {
		violations, err := validateInput(c)
		return len(violations) == 0, err
	})
}

func validateInput(c *jinja.Call) ([]schema.Violation, error) {
	request := schema.Request{Data: c.Input, Engine: schema.Engine, GetVariable: c.Context.Var}
	var draft, checkFormat any
	if err := c.Bind("criteria engine? draft? check_format?", &request.Criteria, &request.Engine, &draft, &checkFormat); err != nil {
		return nil, err
	}
	request.Options = value.DictOf("draft", draft, "check_format", checkFormat)
	return schema.Validate(request)
}
