package jinja

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"

	"nozzle/runner/value"
)

func init() {
	registerStock(Pure, AcceptsLazy, map[string]builtin{
		"abs": absFilter, "round": roundFilter, "filesizeformat": fileSizeFilter,
	})
	// These see an Undefined so that even a lenient one fails, instead of counting as zero.
	registerStock(Pure, AcceptsUndefined, map[string]builtin{"int": intFilter, "float": floatFilter})
}

func absFilter(c *Call) any {
	if _, isSpan := c.Input.(TimeDelta); !isSpan && !isNumber(c.Input) {
		failf("bad operand type for abs(): '%s'", value.TypeName(c.Input))
	}
	if negated := signed("-", c.Input); holds(">", negated, c.Input) {
		return negated
	}
	return signed("+", c.Input)
}

// toFloat is Python's float().
func toFloat(v any) (float64, bool) {
	if u, ok := v.(*Undefined); ok {
		fail(u.Err())
	}
	text, isText := v.(string)
	if !isText {
		return asFloat(v)
	}
	text = strings.TrimFunc(text, isSpace)
	f, err := strconv.ParseFloat(text, 64)
	return f, (err == nil || errors.Is(err, strconv.ErrRange)) && !strings.ContainsAny(text, "xX")
}

// parseInt is Python's int() of a string.
func parseInt(text string, base int) (any, bool) {
	text = strings.ToLower(strings.TrimFunc(text, isSpace))
	digits := withoutSign(text)
	sign := text[:len(text)-len(digits)]
	if len(digits) > 2 && digits[0] == '0' {
		if named := map[byte]int{'x': 16, 'o': 8, 'b': 2}[digits[1]]; named != 0 && (base == 0 || base == named) {
			digits, base = digits[2:], named
		}
	}
	if base == 0 {
		base = 10
	}
	if base < 2 || base > 36 || digits != withoutSign(digits) || strings.Contains("_"+digits+"_", "__") {
		return nil, false
	}
	return value.ParseInteger(sign+strings.ReplaceAll(digits, "_", ""), base)
}

func intFilter(c *Call) any {
	var fallback any = 0
	base := 10
	c.bind("default? base?", &fallback, &base)
	switch v := c.Input.(type) {
	case int, *big.Int:
		return v
	case string:
		if n, ok := parseInt(v, base); ok {
			return n
		}
		if value.HasTooManyDigits(strings.TrimFunc(v, isSpace)) {
			fail(value.ErrTooManyDigits)
		}
	}
	if f, ok := toFloat(c.Input); ok && !math.IsNaN(f) && !math.IsInf(f, 0) {
		return truncate(f)
	}
	return fallback
}

func floatFilter(c *Call) any {
	var fallback any = 0.0
	c.bind("default?", &fallback)
	if f, ok := toFloat(c.Input); ok {
		return f
	}
	return fallback
}

func roundFilter(c *Call) any {
	precision, method := 0, "common"
	if c.bind("precision? method?", &precision, &method); !isNumber(c.Input) {
		failf("type %s doesn't define __round__ method", value.TypeName(c.Input))
	}
	if method == "common" {
		return round(c.Input, precision)
	}
	direction := map[string]func(float64) float64{"ceil": math.Ceil, "floor": math.Floor}[method]
	if direction == nil {
		failf("method must be common, ceil or floor")
	}
	scale := operate("**", 10, precision)
	scaled, _ := asFloat(operate("*", c.Input, scale))
	return operate("/", truncate(direction(scaled)), scale)
}

// round is Python's, which takes a half to the even side.
func round(number any, precision int) any {
	const floatDigits = 330
	precision = max(-floatDigits, min(precision, floatDigits))
	f, isFloat := number.(float64)
	switch {
	case isFloat && precision >= 0:
		return must(strconv.ParseFloat(strconv.FormatFloat(f, 'f', precision, 64), 64))
	case precision >= 0:
		return signed("+", number)
	}
	unit := operate("**", 10, -precision)
	units, twiceRest := operate("//", number, unit), operate("*", operate("%", number, unit), 2)
	if holds(">", twiceRest, unit) || equal(twiceRest, unit) && truth(operate("%", units, 2)) {
		units = operate("+", units, 1)
	}
	return operate("*", units, unit)
}

func fileSizeFilter(c *Call) any {
	binary := false
	c.bind("binary?", &binary)
	size, ok := toFloat(c.Input)
	base, units := 1000.0, "kB MB GB TB PB EB ZB YB"
	if binary {
		base, units = 1024, "KiB MiB GiB TiB PiB EiB ZiB YiB"
	}
	switch {
	case !ok:
		failf("could not convert %s to float", value.Repr(plain(c.Input)))
	case size == 1:
		return "1 Byte"
	case size < base:
		return str(truncate(size)) + " Bytes"
	}
	var unit string
	for _, unit = range strings.Fields(units) {
		if size /= base; size < base {
			break
		}
	}
	return fmt.Sprintf("%.1f %s", size, unit)
}
