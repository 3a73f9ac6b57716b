package jmes

import (
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/jmespath-community/go-jmespath/pkg/parsing"

	"nozzle/runner/value"
)

// expression is the value of an &argument.
type expression func(any) any

// function's parameters are separated by spaces, and list the types that they take. A final "..." repeats the last.
type function struct {
	parameters string
	run        func(s *search, args []any) any
}

var functions = sync.OnceValue(func() map[string]function {
	return map[string]function{
		"abs":         {"number", unary(absolute)},
		"ceil":        {"number", unary(rounded(math.Ceil))},
		"floor":       {"number", unary(rounded(math.Floor))},
		"sum":         {"numbers", unary(sum)},
		"avg":         {"numbers", unary(func(v any) any { return when(value.Truth(v), float(sum(v))/float64(len(value.Items(v)))) })},
		"contains":    {"array|string any", binary(contains)},
		"starts_with": {"string string", binary(func(a, b any) any { return strings.HasPrefix(a.(string), b.(string)) })},
		"ends_with":   {"string string", binary(func(a, b any) any { return strings.HasSuffix(a.(string), b.(string)) })},
		"join":        {"string strings", binary(func(a, b any) any { return strings.Join(value.Strings(b), a.(string)) })},
		"keys":        {"object", unary(func(v any) any { return value.NewList(v.(*value.Dict).Keys()...) })},
		"values":      {"object", unary(func(v any) any { return valuesOf(v.(*value.Dict)) })},
		"length":      {"array|string|object", unary(length)},
		"reverse":     {"array|string", unary(reverse)},
		"map":         {"expref array", binary(func(a, b any) any { return value.NewList(mapped(a.(expression), b)...) })},
		"merge":       {"object...", merge},
		"not_null":    {"any...", notNull},
		"sort":        {"numbers|strings", sorted},
		"sort_by":     {"array expref", sorted},
		"min":         {"numbers|strings", extreme(-1)},
		"min_by":      {"array expref", extreme(-1)},
		"max":         {"numbers|strings", extreme(1)},
		"max_by":      {"array expref", extreme(1)},
		"to_array":    {"any", unary(toArray)},
		"to_number":   {"any", unary(toNumber)},
		"to_string":   {"any", toString},
		"type":        {"any", unary(func(v any) any { return typeOf(v) })},
	}
})

func (s *search) call(node parsing.ASTNode, v any) any {
	name, _ := node.Value.(string)
	fn, known := functions()[name]
	if !known {
		return s.fail(fmt.Errorf("Unknown function: %s()", name))
	}
	declared, variadic := strings.CutSuffix(fn.parameters, "...")
	parameters, args := strings.Fields(declared), make([]any, len(node.Children))
	if len(args) < len(parameters) || len(args) > len(parameters) && !variadic {
		return s.fail(fmt.Errorf("Expected %d arguments for function %s(), received %d", len(parameters), name, len(args)))
	}
	for i, child := range node.Children {
		if child.NodeType == parsing.ASTExpRef {
			args[i] = expression(func(item any) any { return s.evaluate(child.Children[0], item) })
		} else {
			args[i] = s.evaluate(child, v)
		}
		types := parameters[min(i, len(parameters)-1)]
		if !slices.ContainsFunc(strings.Split(types, "|"), func(want string) bool { return hasType(args[i], want) }) {
			return s.fail(fmt.Errorf("In function %s(), invalid type for value: expected %s, received %s", name, types, typeOf(args[i])))
		}
	}
	return fn.run(s, args)
}

func typeOf(v any) string {
	switch v.(type) {
	case nil:
		return "null"
	case bool:
		return "boolean"
	case int, float64, *big.Int:
		return "number"
	case string:
		return "string"
	case *value.List:
		return "array"
	case *value.Dict:
		return "object"
	case expression:
		return "expref"
	}
	return value.TypeName(v)
}

// hasType also knows "any", and plurals for arrays of one type.
func hasType(v any, want string) bool {
	if element, plural := strings.CutSuffix(want, "s"); plural {
		return typeOf(v) == "array" && allAre(value.Items(v), element)
	}
	return typeOf(v) == want || want == "any" && typeOf(v) != "expref"
}

func allAre(items []any, want string) bool {
	return !slices.ContainsFunc(items, func(item any) bool { return typeOf(item) != want })
}

func areOrdered(items []any) bool { return allAre(items, "number") || allAre(items, "string") }

func unary(fn func(any) any) func(*search, []any) any {
	return func(_ *search, args []any) any { return fn(args[0]) }
}

func binary(fn func(a, b any) any) func(*search, []any) any {
	return func(_ *search, args []any) any { return fn(args[0], args[1]) }
}

func float(number any) float64 {
	f, _ := strconv.ParseFloat(value.Str(number), 64)
	return f
}

func absolute(number any) any {
	if f, ok := number.(float64); ok {
		return math.Abs(f)
	}
	return toNumber(strings.TrimPrefix(value.Str(number), "-"))
}

func rounded(round func(float64) float64) func(any) any {
	return func(number any) any {
		if f, ok := number.(float64); ok {
			return toNumber(strconv.FormatFloat(round(f), 'f', 0, 64))
		}
		return number
	}
}

// sum is exact if every number is whole.
func sum(numbers any) any {
	exact, inexact, whole := new(big.Int), 0.0, true
	for _, number := range value.Items(numbers) {
		inexact += float(number)
		switch number := number.(type) {
		case int:
			exact.Add(exact, big.NewInt(int64(number)))
		case *big.Int:
			exact.Add(exact, number)
		default:
			whole = false
		}
	}
	if whole {
		return value.Integer(exact)
	}
	return inexact
}

func contains(subject, wanted any) any {
	if text, ok := subject.(string); ok {
		part, ok := wanted.(string)
		return ok && strings.Contains(text, part)
	}
	return slices.ContainsFunc(value.Items(subject), func(item any) bool { return value.Equal(item, wanted) })
}

func length(v any) any {
	switch v := v.(type) {
	case string:
		return utf8.RuneCountInString(v)
	case *value.Dict:
		return v.Len()
	}
	return len(value.Items(v))
}

func reverse(v any) any {
	if text, ok := v.(string); ok {
		runes := []rune(text)
		slices.Reverse(runes)
		return string(runes)
	}
	items := slices.Clone(value.Items(v))
	slices.Reverse(items)
	return value.NewList(items...)
}

func mapped(fn expression, list any) []any {
	items := slices.Clone(value.Items(list))
	for i, item := range items {
		items[i] = fn(item)
	}
	return items
}

func merge(_ *search, dicts []any) any {
	merged := &value.Dict{}
	for _, dict := range dicts {
		merged.Update(dict.(*value.Dict))
	}
	return merged
}

func notNull(_ *search, args []any) any {
	if i := slices.IndexFunc(args, func(v any) bool { return v != nil }); i >= 0 {
		return args[i]
	}
	return nil
}

// ranked sorts the first argument by the second, if there is one. A direction of -1 is descending.
func (s *search) ranked(args []any, direction int) []any {
	items := value.Items(args[0])
	keys := items
	if len(args) > 1 {
		keys = mapped(args[1].(expression), args[0])
	}
	if !areOrdered(keys) {
		s.fail(fmt.Errorf("invalid type for a sort key: expected all numbers or all strings, and the first is a %s", typeOf(keys[0])))
		return nil
	}
	order := make([]any, len(items))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b any) int {
		result, _ := value.Compare(keys[a.(int)], keys[b.(int)])
		return result * direction
	})
	return mapped(func(i any) any { return items[i.(int)] }, value.NewList(order...))
}

func sorted(s *search, args []any) any { return value.NewList(s.ranked(args, 1)...) }

// extreme picks the first of the least items for -1, and of the greatest for 1.
func extreme(sign int) func(*search, []any) any {
	return func(s *search, args []any) any {
		if items := s.ranked(args, -sign); len(items) > 0 {
			return items[0]
		}
		return nil
	}
}

func toArray(v any) any {
	if typeOf(v) == "array" {
		return v
	}
	return value.NewList(v)
}

func toNumber(v any) any {
	text, ok := v.(string)
	if !ok {
		return when(typeOf(v) == "number", v)
	}
	if n, ok := value.ParseInteger(strings.TrimSpace(text), 10); ok {
		return n
	}
	f, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	return when(err == nil, f)
}

func toString(s *search, args []any) any {
	if typeOf(args[0]) == "string" {
		return args[0]
	}
	text, err := value.JSON(args[0], value.JSONStyle{ASCII: true, ItemSeparator: ",", KeySeparator: ":"})
	if err != nil {
		return s.fail(err)
	}
	return text
}
