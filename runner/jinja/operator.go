package jinja

import (
	"math"
	"math/big"
	"slices"
	"strings"

	"nozzle/runner/value"
)

// operate applies one of Python's arithmetic operators.
func operate(operator string, left, right any) any {
	left, right = defined(left), defined(right)
	if result, ok := arithmetic(operator, left, right); ok {
		return result
	}
	switch operator {
	case "+":
		if result, ok := concatenate(left, right); ok {
			return result
		}
	case "*":
		if result, ok := repeat(left, right); ok {
			return result
		} else if result, ok := repeat(right, left); ok {
			return result
		}
	case "%":
		if format, ok := left.(string); ok {
			return percentFormat(format, right)
		}
	}
	if result, ok := timeArithmetic(operator, left, right); ok {
		return result
	}
	panic(errorf("unsupported operand type(s) for %s: '%s' and '%s'", operator, value.TypeName(left), value.TypeName(right)))
}

func concatenate(left, right any) (any, bool) {
	switch a := left.(type) {
	case string:
		if b, ok := right.(string); ok {
			checkTextSize(len(a) + len(b))
			return a + b, true
		}
	case *value.List:
		if b, ok := right.(*value.List); ok && a.Tuple == b.Tuple && !a.Range && !b.Range {
			checkItems(len(a.Items) + len(b.Items))
			return &value.List{Items: slices.Concat(a.Items, b.Items), Tuple: a.Tuple}, true
		}
	default:
		return nil, false
	}
	kind := value.TypeName(left)
	panic(errorf(`can only concatenate %s (not "%s") to %s`, kind, value.TypeName(right), kind))
}

func repeat(sequence, times any) (any, bool) {
	count, ok := asInt(times)
	if !ok {
		return nil, false
	}
	switch sequence := sequence.(type) {
	case string:
		return repeatText(sequence, count), true
	case *value.List:
		count = max(0, min(count, MaxItems+1))
		checkItems(len(sequence.Items) * count)
		return &value.List{Items: slices.Repeat(sequence.Items, count), Tuple: sequence.Tuple}, true
	}
	return nil, false
}

func repeatText(text string, count int) string {
	count = max(0, min(count, MaxTextSize+1))
	checkTextSize(len(text) * count)
	return strings.Repeat(text, count)
}

func isNumber(v any) bool {
	switch v.(type) {
	case bool, int, float64, *big.Int:
		return true
	}
	return false
}

func arithmetic(operator string, left, right any) (any, bool) {
	if !isNumber(left) || !isNumber(right) {
		return nil, false
	}
	if a, ok := left.(int); ok {
		if b, ok := right.(int); ok {
			if result, ok := smallArithmetic(operator, a, b); ok {
				return result, true
			}
		}
	}
	if a, ok := asBig(left); ok {
		if b, ok := asBig(right); ok && (operator != "**" || b.Sign() >= 0) {
			return bigArithmetic(operator, a, b), true
		}
	}
	a, _ := asFloat(left)
	b, _ := asFloat(right)
	return floatArithmetic(operator, a, b), true
}

// smallArithmetic handles the common cases, in which Go's operators agree with Python's and cannot overflow.
func smallArithmetic(operator string, a, b int) (int, bool) {
	largest := math.MaxInt >> 1
	if operator == "*" {
		largest = math.MaxInt32
	}
	if max(a, b) > largest || min(a, b) < -largest {
		return 0, false
	}
	switch {
	case operator == "+":
		return a + b, true
	case operator == "-":
		return a - b, true
	case operator == "*":
		return a * b, true
	case operator == "//" && a >= 0 && b > 0:
		return a / b, true
	case operator == "%" && a >= 0 && b > 0:
		return a % b, true
	}
	return 0, false
}

func checkBits(bits int) {
	if bits > MaxIntBits {
		failf("the number would be larger than the limit of %d bits", MaxIntBits)
	}
}

func bigArithmetic(operator string, a, b *big.Int) any {
	result := new(big.Int)
	switch operator {
	case "+":
		return value.Integer(result.Add(a, b))
	case "-":
		return value.Integer(result.Sub(a, b))
	case "*":
		checkBits(a.BitLen() + b.BitLen())
		return value.Integer(result.Mul(a, b))
	case "**":
		if a.BitLen() > 1 {
			exponent, _ := b.Float64()
			checkBits((a.BitLen() - 1) * int(min(exponent, MaxIntBits+1)))
		}
		return value.Integer(result.Exp(a, b, nil))
	}
	if b.Sign() == 0 {
		failf("division by zero")
	}
	if operator == "/" {
		quotient, _ := new(big.Rat).SetFrac(a, b).Float64()
		if math.IsInf(quotient, 0) {
			failf("integer division result too large for a float")
		}
		return math.Copysign(quotient, float64(b.Sign()*(a.Sign()|1)))
	}
	quotient, remainder := result.QuoRem(a, b, new(big.Int))
	if remainder.Sign() == -b.Sign() {
		quotient.Sub(quotient, big.NewInt(1))
		remainder.Add(remainder, b)
	}
	if operator == "%" {
		return value.Integer(remainder)
	}
	return value.Integer(quotient)
}

func floatArithmetic(operator string, a, b float64) float64 {
	switch operator {
	case "+":
		return a + b
	case "-":
		return a - b
	case "*":
		return a * b
	case "**":
		result := math.Pow(a, b)
		if (math.IsInf(result, 0) || math.IsNaN(result)) && !math.IsInf(a+b, 0) && !math.IsNaN(a+b) {
			failf("%s ** %s has no result among the floats", value.FormatFloat(a), value.FormatFloat(b))
		}
		return result
	}
	if b == 0 {
		failf("float division by zero")
	}
	if operator == "/" {
		return a / b
	}
	remainder := math.Mod(a, b)
	quotient := math.Round((a - remainder) / b)
	if remainder != 0 && (remainder < 0) != (b < 0) {
		remainder, quotient = remainder+b, quotient-1
	}
	if operator == "%" {
		return math.Copysign(remainder, b)
	}
	return math.Copysign(quotient, a/b)
}

func signed(sign string, v any) any {
	factor := 1
	if sign == "-" {
		factor = -1
	}
	if _, isSpan := v.(TimeDelta); !isSpan && !isNumber(v) {
		failf("bad operand type for unary %s: '%s'", sign, value.TypeName(v))
	}
	return operate("*", v, factor)
}

// holds applies a comparison operator.
func holds(operator string, left, right any) bool {
	switch operator {
	case "==":
		return equal(left, right)
	case "!=":
		return !equal(left, right)
	case "in":
		return contains(right, left)
	case "not in":
		return !contains(right, left)
	}
	left, right = plain(left), plain(right)
	order, err := value.Compare(left, right)
	switch {
	case err != nil && isNumber(left) && isNumber(right): // NaN
		return false
	case err != nil:
		failf("'%s' not supported between instances of '%s' and '%s'", operator, value.TypeName(left), value.TypeName(right))
	case order == 0:
		return len(operator) == 2
	}
	return (order < 0) == (operator[0] == '<')
}

func equal(a, b any) bool {
	if x, ok := a.(string); ok {
		if y, ok := b.(string); ok {
			return x == y
		}
	}
	for _, side := range [...]any{a, b} {
		if u, ok := side.(*Undefined); ok {
			defined(u) // only a lenient one gets past this
			return IsUndefined(a) && IsUndefined(b)
		}
	}
	if isContainer(a) != isContainer(b) || isContainer(a) && (length(a) != length(b) || value.TypeName(a) != value.TypeName(b)) {
		return false
	}
	return value.Equal(plain(a), plain(b))
}

func contains(container, operand any) bool {
	switch container := defined(container).(type) {
	case string:
		part, ok := defined(operand).(string)
		if !ok {
			failf("'in <string>' requires string as left operand, not %s", value.TypeName(operand))
		}
		return strings.Contains(container, part)
	case *value.List:
		return indexOf(container.Items, operand) >= 0
	case *lazyDict:
		return contains(container.stored, operand)
	case *value.Dict, value.Lazy:
		_, found := itemLazily(container, hashable(operand))
		return found
	}
	panic(errorf("argument of type '%s' is not iterable", value.TypeName(container)))
}

func indexOf(items []any, operand any) int {
	text, isText := operand.(string)
	for i, item := range items {
		if candidate, ok := item.(string); ok && isText {
			if candidate == text {
				return i
			}
		} else if equal(item, operand) {
			return i
		}
	}
	return -1
}
