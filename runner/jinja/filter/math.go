package filter

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"

	"nozzle/runner/compat"
	"nozzle/runner/jinja"
	"nozzle/runner/value"
)

// sizePrefixes are the powers of 1024, from the zeroth.
const sizePrefixes = "BKMGTPEZY"

func init() {
	jinja.RegisterFilter("log", jinja.Pure, ofNumbers("base?", math.E, logarithm))
	jinja.RegisterFilter("pow", jinja.Pure, ofNumbers("y", 0, math.Pow))
	jinja.RegisterFilter("root", jinja.Pure, ofNumbers("base?", 2, func(x, base float64) float64 { return math.Pow(x, 1/base) }))
	jinja.RegisterFilter("human_readable", jinja.Pure, humanReadable)
	jinja.RegisterFilter("human_to_bytes", jinja.Pure, humanToBytes)
	for _, name := range []string{"nan", "isnan"} {
		jinja.RegisterTest(name, jinja.Pure, func(c *jinja.Call) (bool, error) {
			f, _ := c.Input.(float64)
			return math.IsNaN(f), c.Bind("")
		})
	}
}

func asNumber(v any) (float64, bool) {
	switch v := v.(type) {
	case bool:
		return asNumber(value.HashKey(v))
	case int:
		return float64(v), true
	case *big.Int:
		f, _ := v.Float64()
		return f, true
	}
	f, ok := v.(float64)
	return f, ok
}

func ofNumbers(parameter string, fallback float64, fn func(x, y float64) float64) jinja.Filter {
	return func(c *jinja.Call) (any, error) {
		var argument any = fallback
		if err := c.Bind(parameter, &argument); err != nil {
			return nil, err
		}
		x, okX := asNumber(c.Input)
		y, okY := asNumber(argument)
		if !okX || !okY {
			return nil, fmt.Errorf("%s() can only be used on numbers", c.Name)
		}
		result := fn(x, y)
		if math.IsNaN(result) || math.IsInf(result, 0) {
			return nil, fmt.Errorf("%s(): math domain error", c.Name)
		}
		return result, nil
	}
}

func logarithm(x, base float64) float64 {
	if base != 10 {
		return math.Log(x) / math.Log(base)
	}
	// Go's Log10 is off in the last digit for some powers of ten, which then round down.
	if whole := math.Round(math.Log10(x)); math.Pow(10, whole) == x {
		return whole
	}
	return math.Log10(x)
}

func humanReadable(c *jinja.Call) (any, error) {
	var bits bool
	var unit string
	if err := c.Bind("isbits? unit?", &bits, &unit); err != nil {
		return nil, err
	}
	size, ok := asNumber(c.Input)
	if !ok {
		return nil, fmt.Errorf("human_readable() failed on bad input: a %s", value.TypeName(c.Input))
	}
	power := len(sizePrefixes) - 1
	for power > 0 && (unit == "" && size < math.Ldexp(1, 10*power) || unit != "" && !strings.EqualFold(unit, sizePrefixes[power:power+1])) {
		power--
	}
	suffix := "Bytes"
	if bits {
		suffix = "bits"
	}
	if power > 0 {
		suffix = sizePrefixes[power:power+1] + suffix[:1]
	}
	return fmt.Sprintf("%.2f %s", math.Ldexp(size, -10*power), suffix), nil
}

func humanToBytes(c *jinja.Call) (any, error) {
	var bits bool
	var defaultUnit string
	if err := c.Bind("default_unit? isbits?", &defaultUnit, &bits); err != nil {
		return nil, err
	}
	text := strings.TrimSpace(value.Str(c.Input))
	unit := strings.TrimLeft(text, "0123456789.")
	number, err := strconv.ParseFloat(strings.TrimSuffix(text, unit), 64)
	unit = cmp.Or(strings.TrimSpace(unit), defaultUnit, "B")
	power, unitErr := unitPower(unit, bits, c.Context.Behaviour().Has(compat.RevisedNumberParsing))
	size := math.RoundToEven(math.Ldexp(number, 10*power))
	if err != nil || unitErr != nil || math.IsInf(size, 0) {
		return nil, errors.Join(fmt.Errorf("human_to_bytes cannot read %s as a size", text), unitErr)
	}
	whole, _ := big.NewFloat(size).Int(nil)
	return value.Integer(whole), nil
}

// unitPower reads K, KB or kilobytes; for bits, K, Kb or kilobits. If strict, only the exact symbol or singular name is valid.
func unitPower(unit string, bits, strict bool) (int, error) {
	letter, word := byte('B'), "byte"
	if bits {
		letter, word = 'b', "bit"
	}
	power := strings.Index(sizePrefixes, strings.ToUpper(unit[:1]))
	valid := power >= 0 && (len(unit) == 1 || unit[1:] == string(letter) || strings.Contains(strings.ToLower(unit), word))
	if valid && strict && len(unit) > 1 {
		names := [len(sizePrefixes)]string{"", "kilo", "mega", "giga", "tera", "peta", "exa", "zeta", "yotta"}
		valid = strings.EqualFold(unit, names[power]+word) || power > 0 && unit == sizePrefixes[power:power+1]+string(letter)
	}
	if !valid {
		return 0, fmt.Errorf("the unit must be like M, M%c or mega%s", letter, word)
	}
	return power, nil
}
