// Package filter adds to Jinja the filters and tests of ansible.builtin, and those of other collections that cluster
// playbooks use. Import it for its effect; each file registers one family.
//
// No filter changes its input, and none makes a template. Errors name types, not values, where a value could be secret.
package filter

import (
	"fmt"

	"nozzle/runner/jinja"
	"nozzle/runner/value"
)

// inputText is the input, which must be a string.
func inputText(c *jinja.Call) (string, error) {
	text, ok := c.Input.(string)
	if !ok {
		return "", fmt.Errorf("%s expects a string, got %s", c.Name, value.TypeName(c.Input))
	}
	return text, nil
}

// ofText makes a filter or test of a function of a string, with no arguments.
func ofText[T any](fn func(string) T) func(*jinja.Call) (T, error) {
	return func(c *jinja.Call) (result T, err error) {
		text, err := inputText(c)
		if err == nil {
			err = c.Bind("")
		}
		if err != nil {
			return result, err
		}
		return fn(text), nil
	}
}

// textToText is ofText for a filter that gives a string.
func textToText(fn func(string) string) jinja.Filter {
	return ofText(func(text string) any { return fn(text) })
}

// requireDefined is the error for using v, if it is undefined.
func requireDefined(v any) error {
	if undefined, ok := v.(*jinja.Undefined); ok {
		return undefined.Err()
	}
	return nil
}

func tooManyItems(c *jinja.Call) error {
	return fmt.Errorf("%s would make more than %d values", c.Name, jinja.MaxItems)
}
