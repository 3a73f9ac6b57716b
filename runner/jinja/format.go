package jinja

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"unicode/utf8"

	"nozzle/runner/value"
)

// layout is a parsed format specification, of either of Python's styles.
type layout struct {
	fill                     string
	align, sign, group, verb byte
	alternate                bool
	width, precision         int // precision is -1 if not given
}

// cursor reads a format string from the front.
type cursor string

// oneOf takes the next byte if it is among choices, and otherwise returns 0.
func (c *cursor) oneOf(choices string) (b byte) {
	if *c != "" && strings.IndexByte(choices, (*c)[0]) >= 0 {
		b, *c = (*c)[0], (*c)[1:]
	}
	return b
}

func (c *cursor) number() (n int) {
	for digit := c.oneOf("0123456789"); digit != 0; digit = c.oneOf("0123456789") {
		n = n*10 + int(digit-'0')
		checkTextSize(n)
	}
	return n
}

func (c *cursor) until(separator string) (before string, found bool) {
	before, after, found := strings.Cut(string(*c), separator)
	*c = cursor(after)
	return before, found
}

// percentFormat is Python's `format % operand`.
func percentFormat(format string, operand any) string {
	args, mayIgnore := []any{operand}, isContainer(operand)
	if tuple, ok := operand.(*value.List); ok && tuple.Tuple {
		args, mayIgnore = tuple.Items, false
	}
	next := func() (v any) {
		if len(args) == 0 {
			failf("not enough arguments for format string")
		}
		v, args = args[0], args[1:]
		return v
	}
	var out strings.Builder
	for c := cursor(format); ; checkTextSize(out.Len()) {
		text, found := c.until("%")
		if out.WriteString(text); !found {
			break
		}
		if c.oneOf("%") != 0 {
			out.WriteByte('%')
			continue
		}
		if c.oneOf("(") != 0 {
			key, _ := c.until(")")
			v, ok := item(operand, key)
			if !ok {
				failf("format needs a mapping with the key '%s'", key)
			}
			args = []any{v}
		}
		l := percentLayout(&c, next)
		v := next()
		if l.verb != 'r' || !IsUndefined(v) {
			v = plain(v)
		}
		out.WriteString(l.percent(v))
	}
	if len(args) > 0 && !mayIgnore {
		failf("not all arguments converted during string formatting")
	}
	return out.String()
}

func percentLayout(c *cursor, next func() any) layout {
	l := layout{fill: " ", align: '>', precision: -1}
	for flag := c.oneOf("-+ #0"); flag != 0; flag = c.oneOf("-+ #0") {
		switch {
		case flag == '-':
			l.align, l.fill = '<', " "
		case flag == '0' && l.align != '<':
			l.align, l.fill = '=', "0"
		case flag == '#':
			l.alternate = true
		case flag != '0':
			l.sign = max(l.sign, flag)
		}
	}
	size := func() int {
		if c.oneOf("*") == 0 {
			return c.number()
		}
		n := max(0, sliceBound(next(), 0))
		checkTextSize(n)
		return n
	}
	if l.width = size(); c.oneOf(".") != 0 {
		l.precision = size()
	}
	c.oneOf("hlL")
	if l.verb = c.oneOf("sracdiuoxXeEfFgG"); l.verb == 0 {
		failf("unsupported format character at %s", value.Repr(string(*c)))
	}
	return l
}

func (l layout) percent(v any) string {
	switch l.verb {
	case 's', 'r', 'a', 'c':
		if l.align == '=' {
			l.align, l.fill = '>', " "
		}
		return l.text(converted(v, l.verb))
	case 'd', 'i', 'u':
		if f, ok := v.(float64); ok {
			v = truncate(f)
		}
		l.verb = 'd'
	}
	if !isNumber(v) {
		failf("%%%c format: a real number is required, not %s", l.verb, value.TypeName(v))
	}
	return l.number(v)
}

func converted(v any, conversion byte) string {
	if code, ok := v.(int); ok && conversion == 'c' {
		return string(rune(code))
	}
	if conversion == 's' || conversion == 'c' {
		return str(v)
	}
	var out []byte
	for _, r := range value.Repr(v) {
		switch {
		case r < utf8.RuneSelf || conversion == 'r':
			out = utf8.AppendRune(out, r)
		case r < 0x100:
			out = fmt.Appendf(out, `\x%02x`, r)
		default:
			out = append(out, strings.Trim(strconv.QuoteRuneToASCII(r), "'")...)
		}
	}
	return string(out)
}

func (l layout) text(s string) string {
	if l.precision >= 0 {
		s = s[:byteOffset(s, l.precision)]
	}
	return pad(s, l.width, l.fill, l.align)
}

func (l layout) number(v any) string {
	var digits, prefix string
	whole, isWhole := asBig(v)
	base, groupSize := map[byte]int{0: 10, 'd': 10, 'n': 10, 'b': 2, 'o': 8, 'x': 16, 'X': 16}[l.verb], 3
	switch {
	case isWhole && base != 0:
		digits = pad(new(big.Int).Abs(whole).Text(base), l.precision, "0", '>')
		if base != 10 {
			if groupSize = 4; l.alternate {
				prefix = "0" + string(l.verb)
			}
		}
	case strings.IndexByte("\x00eEfFgGn%", l.verb) >= 0:
		f, _ := asFloat(v)
		digits = l.float(math.Abs(f))
	default:
		failf("Unknown format code '%c' for object of type '%s'", l.verb, value.TypeName(v))
	}
	if l.verb >= 'A' && l.verb <= 'Z' {
		digits = strings.ToUpper(digits)
	}
	if f, _ := v.(float64); math.Signbit(f) || isWhole && whole.Sign() < 0 {
		prefix = "-" + prefix
	} else if l.sign == '+' || l.sign == ' ' {
		prefix = string(l.sign) + prefix
	}
	if l.group != 0 {
		end := len(digits)
		if groupSize == 3 {
			end -= len(strings.TrimLeft(digits, "0123456789"))
		}
		digits = l.grouped(digits[:end], groupSize, l.width-len(prefix)-len(digits[end:])) + digits[end:]
	}
	if l.align == '=' {
		return prefix + pad(digits, l.width-len(prefix), l.fill, '>')
	}
	return pad(prefix+digits, l.width, l.fill, cmp.Or(l.align, '>'))
}

// grouped separates digits into groups. Zeros that pad them to a width are grouped too.
func (l layout) grouped(digits string, size, width int) string {
	if l.align == '=' && l.fill == "0" && width > 0 {
		digits = pad(digits, width-(width-1)/(size+1), "0", '>')
	}
	var out []byte
	for i := range len(digits) {
		if i > 0 && (len(digits)-i)%size == 0 {
			out = append(out, l.group)
		}
		out = append(out, digits[i])
	}
	return string(out)
}

func (l layout) float(f float64) string {
	precision := l.precision
	if precision < 0 {
		precision = 6
	}
	switch {
	case math.IsInf(f, 0) || math.IsNaN(f) || l.verb == 0 && l.precision < 0:
		return value.FormatFloat(f)
	case l.verb == '%':
		return strconv.FormatFloat(f*100, 'f', precision, 64) + "%"
	case l.verb|0x20 == 'e' || l.verb|0x20 == 'f':
		return strconv.FormatFloat(f, l.verb|0x20, precision, 64)
	}
	text := strconv.FormatFloat(f, 'g', max(1, precision), 64)
	if l.verb == 0 && !strings.ContainsAny(text, ".e") {
		text += ".0"
	}
	return text
}

// formatValue is Python's format().
func formatValue(v any, specification string) string {
	if specification == "" {
		return str(v)
	}
	if t, ok := v.(value.Time); ok {
		return Strftime(t, specification)
	}
	l, c := layout{precision: -1}, cursor(specification)
	if _, size := utf8.DecodeRuneInString(specification); size < len(c) && strings.IndexByte("<>=^", c[size]) >= 0 {
		l.fill, c = specification[:size], c[size:]
	}
	l.align, l.sign, l.alternate = c.oneOf("<>=^"), c.oneOf("+- "), c.oneOf("#") != 0
	if c.oneOf("0") != 0 {
		if l.fill = cmp.Or(l.fill, "0"); isNumber(v) {
			l.align = cmp.Or(l.align, '=')
		}
	}
	l.fill, l.width, l.group = cmp.Or(l.fill, " "), c.number(), c.oneOf(",_")
	if c.oneOf(".") != 0 {
		l.precision = c.number()
	}
	l.verb = c.oneOf("sbcdoxXneEfFgG%")
	switch text, isText := v.(string); {
	case c != "", l.precision >= 0 && is[int](v) && strings.IndexByte("eEfFgG%", l.verb) < 0:
	case isText && (l.verb == 0 || l.verb == 's') && l.sign == 0 && l.group == 0:
		return l.text(text)
	case isNumber(v) && l.verb == 'c':
		return l.text(converted(v, 'c'))
	case isNumber(v):
		return l.number(v)
	}
	panic(errorf("Invalid format specifier '%s' for object of type '%s'", specification, value.TypeName(v)))
}

// braceFormat is Python's str.format.
func braceFormat(format string, args []any, keywords *value.Dict) string {
	return (&formatter{args: args, keywords: keywords}).expand(format, 0)
}

type formatter struct {
	args     []any
	keywords *value.Dict
	next     int
}

func (f *formatter) expand(format string, depth int) string {
	var out strings.Builder
	for ; ; checkTextSize(out.Len()) {
		i := strings.IndexAny(format, "{}")
		if i < 0 {
			return out.String() + format
		}
		out.WriteString(format[:i])
		if format = format[i:]; len(format) > 1 && format[1] == format[0] {
			out.WriteByte(format[0])
			format = format[2:]
			continue
		}
		end := 1
		for open := 1; open > 0; end++ {
			if end == len(format) || format[0] == '}' || depth > 1 {
				failf("Single '%c' encountered in format string", format[0])
			}
			open += strings.Count(format[end:end+1], "{") - strings.Count(format[end:end+1], "}")
		}
		field, specification, _ := strings.Cut(format[1:end-1], ":")
		field, conversion, _ := strings.Cut(field, "!")
		v := plain(f.field(field))
		if conversion != "" {
			v = converted(v, conversion[0])
		}
		out.WriteString(formatValue(v, f.expand(specification, depth+1)))
		format = format[end:]
	}
}

func (f *formatter) field(field string) any {
	end := strings.IndexAny(field+".", ".[")
	key := indexOrName(field[:end])
	if end == 0 {
		key = f.next
		f.next++
	}
	v, ok := item(value.NewList(f.args...), key)
	if name, isName := key.(string); isName {
		v, ok = f.keywords.Get(name)
	}
	if !ok {
		failf("format() has no argument for the field %s", value.Repr(key))
	}
	for _, part := range strings.FieldsFunc(field[end:], func(r rune) bool { return strings.ContainsRune(".[]", r) }) {
		v = getItem(v, indexOrName(part))
	}
	return v
}

func indexOrName(text string) any {
	if text != "" && isDigit(text[0]) {
		if index, err := strconv.Atoi(text); err == nil {
			return index
		}
	}
	return text
}
