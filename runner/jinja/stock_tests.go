package jinja

import (
	"math/big"

	"nozzle/runner/value"
)

func init() {
	for name, expected := range map[string]bool{"defined": false, "undefined": true} {
		test := func(c *Call) (bool, error) { c.bind(""); return IsUndefined(c.Input) == expected, nil }
		RegisterTest(name, Pure, test, AcceptsUndefined|HandlesUndefined|readsSingleItems)
	}
	isSequence := func(v any) bool { return is[string](v) || isContainer(v) }
	for name, test := range map[string]func(any) bool{
		"none":    func(v any) bool { return v == nil },
		"true":    func(v any) bool { return is[bool](v) && v.(bool) },
		"false":   func(v any) bool { return is[bool](v) && !v.(bool) },
		"integer": func(v any) bool { return is[int](v) || is[*big.Int](v) },
		"boolean": is[bool], "float": is[float64], "number": isNumber, "string": is[string],
		"mapping":  func(v any) bool { return is[*value.Dict](v) || is[value.Lazy](v) },
		"sequence": isSequence,
		"iterable": func(v any) bool { return isSequence(defined(v)) },
		"callable": func(v any) bool { return is[callable](v) || IsUndefined(v) },
		"escaped":  func(any) bool { return false }, // no string is marked as HTML
		"lower":    func(v any) bool { return isLower(str(v)) },
		"upper":    func(v any) bool { return isUpper(str(v)) },
		"even":     func(v any) bool { return equal(operate("%", v, 2), 0) },
		"odd":      func(v any) bool { return equal(operate("%", v, 2), 1) },
		"filter":   func(v any) bool { return HasFilter(str(v)) },
		"test":     func(v any) bool { return HasTest(str(v)) },
	} {
		RegisterTest(name, Pure, func(c *Call) (bool, error) { c.bind(""); return test(c.Input), nil }, AcceptsUndefined)
	}
	binary := func(name, parameter string, test func(a, b any) bool) {
		RegisterTest(name, Pure, func(c *Call) (bool, error) {
			var other any
			c.bind(parameter, &other)
			return test(c.Input, other), nil
		}, AcceptsUndefined)
	}
	for _, names := range [][]string{
		{"==", "eq", "equalto"}, {"!=", "ne"}, {"<", "lt", "lessthan"}, {"<=", "le"}, {">", "gt", "greaterthan"}, {">=", "ge"},
	} {
		for _, name := range names {
			binary(name, "other", func(a, b any) bool { return holds(names[0], a, b) })
		}
	}
	binary("in", "seq", func(a, b any) bool { return contains(b, a) })
	binary("divisibleby", "num", func(a, b any) bool { return equal(operate("%", a, b), 0) })
	binary("sameas", "other", func(a, b any) bool { return !is[value.Lazy](a) && a == b })
}

func is[T any](v any) bool {
	_, ok := v.(T)
	return ok
}
