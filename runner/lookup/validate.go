package lookup

import (
	"fmt"

	"nozzle/runner/spec/schema"
)

func init() { register("ansible.utils.validate", readsEnvironment, validateTerms) }

func validateTerms(c *call) ([]any, error) {
	if len(c.terms) < 2 {
		return nil, fmt.Errorf("the %s lookup requires the terms data and criteria, got %d", c.name, len(c.terms))
	}
	request := schema.Request{Data: c.terms[0], Criteria: c.terms[1], Engine: schema.Engine, Options: c.options, GetVariable: c.Var}
	if err := c.read("engine", &request.Engine); err != nil {
		return nil, err
	}
	violations, err := schema.Validate(request)
	return schema.DescribeViolations(violations).Items, err
}
