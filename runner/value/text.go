package value

import (
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// TypeName is the name of the Python type that v stands for.
func TypeName(v any) string {
	switch v := v.(type) {
	case nil:
		return "NoneType"
	case bool:
		return "bool"
	case int, *big.Int:
		return "int"
	case float64:
		return "float"
	case string, *Template, *Sealed:
		return "str"
	case *List:
		if v.Tuple {
			return "tuple"
		}
		if v.Range {
			return "range"
		}
		return "list"
	case *Dict, Lazy:
		return "dict"
	case Time:
		if v.DateOnly {
			return "date"
		}
		return "datetime"
	case Object:
		return v.TypeName()
	}
	return fmt.Sprintf("%T", v)
}

// Str is Python's str. A *Template gives its source, and a *Sealed its ciphertext.
func Str(v any) string {
	switch v := v.(type) {
	case string:
		return v
	case int:
		return strconv.Itoa(v)
	case *Template:
		return v.Source
	case *Sealed:
		return v.Ciphertext
	case Time:
		return v.ISO(" ")
	case Object:
		return v.String()
	}
	return Repr(v)
}

// Repr is Python's repr.
func Repr(v any) string { return string(appendRepr(nil, v)) }

// ISO is Python's isoformat, with separator between the date and the time.
func (t Time) ISO(separator string) string {
	text := t.Format("2006-01-02")
	if t.DateOnly {
		return text
	}
	text += separator + t.Format("15:04:05")
	if t.Nanosecond() >= 1000 {
		text += t.Format(".000000")
	}
	if t.Zoned {
		text += t.Format("-07:00")
	}
	return text
}

func (l *List) brackets() (opening, closing byte) {
	if l.Tuple {
		return '(', ')'
	}
	return '[', ']'
}

func appendRepr(out []byte, v any) []byte {
	switch v := v.(type) {
	case nil:
		return append(out, "None"...)
	case bool:
		if v {
			return append(out, "True"...)
		}
		return append(out, "False"...)
	case int:
		return strconv.AppendInt(out, int64(v), 10)
	case float64:
		return append(out, FormatFloat(v)...)
	case string, *Template, *Sealed, Time:
		return appendQuoted(out, Str(v))
	case *List:
		opening, closing := v.brackets()
		out = append(out, opening)
		for i, item := range v.Items {
			if i > 0 {
				out = append(out, ", "...)
			}
			out = appendRepr(out, item)
		}
		if v.Tuple && len(v.Items) == 1 {
			out = append(out, ',')
		}
		return append(out, closing)
	case *Dict:
		out = append(out, '{')
		for i := range v.Len() {
			if i > 0 {
				out = append(out, ", "...)
			}
			key, item := v.Entry(i)
			out = appendRepr(append(appendRepr(out, key), ": "...), item)
		}
		return append(out, '}')
	}
	return fmt.Append(out, v)
}

// FormatFloat writes f as Python does: the shortest digits that read back, with a point or an exponent.
func FormatFloat(f float64) string {
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return "nan"
	case math.IsInf(f, 1):
		return "inf"
	case math.IsInf(f, -1):
		return "-inf"
	case size != 0 && (size < 1e-4 || size >= 1e16):
		return strconv.FormatFloat(f, 'e', -1, 64)
	}
	text := strconv.FormatFloat(f, 'f', -1, 64)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text
}

func appendQuoted(out []byte, text string) []byte {
	quote := '\''
	if strings.Contains(text, "'") && !strings.Contains(text, `"`) {
		quote = '"'
	}
	out = append(slices.Grow(out, len(text)+2), byte(quote))
	for _, r := range text {
		switch {
		case r == quote || r == '\\':
			out = append(out, '\\', byte(r))
		case ' ' <= r && r <= '~':
			out = append(out, byte(r))
		case r == '\n':
			out = append(out, `\n`...)
		case r == '\r':
			out = append(out, `\r`...)
		case r == '\t':
			out = append(out, `\t`...)
		case unicode.IsPrint(r):
			out = utf8.AppendRune(out, r)
		case r < 0x100:
			out = fmt.Appendf(out, `\x%02x`, r)
		case r < 0x10000:
			out = fmt.Appendf(out, `\u%04x`, r)
		default:
			out = fmt.Appendf(out, `\U%08x`, r)
		}
	}
	return utf8.AppendRune(out, quote)
}
