package filter

import (
	"errors"
	"fmt"
	"strings"

	"nozzle/runner/compat"
	"nozzle/runner/jinja"
	"nozzle/runner/value"
)

func init() {
	jinja.RegisterFilter("bool", jinja.Pure, toBool)
	jinja.RegisterFilter("ternary", jinja.Pure, ternary, jinja.AcceptsUndefined|jinja.HandlesUndefined|jinja.KeepsVault)
	jinja.RegisterFilter("mandatory", jinja.Pure, mandatory, jinja.AcceptsUndefined|jinja.HandlesUndefined|jinja.KeepsVault)
	jinja.RegisterFilter("type_debug", jinja.Pure, typeDebug, jinja.AcceptsUndefined|jinja.HandlesUndefined)
	jinja.RegisterTest("truthy", jinja.Pure, truthIs(true), jinja.AcceptsLazy)
	jinja.RegisterTest("falsy", jinja.Pure, truthIs(false), jinja.AcceptsLazy)
	jinja.RegisterTest("any", jinja.Pure, decidedBy(true), jinja.AcceptsLazy)
	jinja.RegisterTest("all", jinja.Pure, decidedBy(false), jinja.AcceptsLazy)
}

// toBool knows fewer spellings than module arguments do, and takes all else for false.
func toBool(c *jinja.Call) (any, error) {
	switch v := c.Input.(type) {
	case nil:
		if !c.Context.Behaviour().Has(compat.BoolFilterConvertsNone) {
			return nil, c.Bind("")
		}
	case string:
		v = strings.ToLower(v)
		return v == "yes" || v == "on" || v == "1" || v == "true", c.Bind("")
	}
	return value.Equal(c.Input, 1), c.Bind("")
}

func ternary(c *jinja.Call) (any, error) {
	var ifTrue, ifFalse, ifNone any
	if err := c.Bind("true_val false_val none_val?", &ifTrue, &ifFalse, &ifNone); err != nil {
		return nil, err
	}
	if c.Input == nil && ifNone != nil {
		return ifNone, nil
	}
	truth, err := jinja.Truth(c.Input)
	if truth {
		return ifTrue, err
	}
	return ifFalse, err
}

func mandatory(c *jinja.Call) (any, error) {
	var message string
	err := c.Bind("msg?", &message)
	switch undefined, ok := c.Input.(*jinja.Undefined); {
	case !ok || err != nil:
		return c.Input, err
	case message != "":
		return nil, errors.New(message)
	case undefined.Name != "":
		return nil, fmt.Errorf("Mandatory variable '%s'  not defined.", undefined.Name)
	}
	return nil, errors.New("Mandatory variable  not defined.")
}

func typeDebug(c *jinja.Call) (any, error) {
	if jinja.IsUndefined(c.Input) && c.Context.Behaviour().Has(compat.NativeTemplates) {
		return "UndefinedMarker", c.Bind("")
	}
	if _, sealed := c.Input.(*value.Sealed); sealed {
		return "AnsibleVaultEncryptedUnicode", c.Bind("")
	}
	return value.TypeName(c.Input), c.Bind("")
}

func truthIs(want bool) jinja.Test {
	return func(c *jinja.Call) (bool, error) {
		var convert bool
		if err := c.Bind("convert_bool?", &convert); err != nil {
			return false, err
		}
		if truth, ok := value.ParseBool(c.Input); convert && ok {
			return truth == want, nil
		}
		truth, err := jinja.Truth(c.Input)
		return truth == want, err
	}
}

// decidedBy makes a test whose result is decisive if any item's truth is, and else the opposite.
func decidedBy(decisive bool) jinja.Test {
	return func(c *jinja.Call) (bool, error) {
		input := c.Input
		if text, ok := input.(string); ok {
			input = text[:min(len(text), 1)] // every character is true, so one stands for all
		}
		items, err := jinja.Iterate(input)
		if err != nil {
			return false, err
		}
		for _, item := range items {
			if truth, err := jinja.Truth(item); err != nil || truth == decisive {
				return decisive, err
			}
		}
		return !decisive, c.Bind("")
	}
}
