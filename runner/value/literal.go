package value

import (
	"errors"
	"math/big"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Python's parser refuses more brackets than this.
const maxLiteralDepth = 200

// ParseLiteral is Python's ast.literal_eval. Bytes give a string, and a set gives a list in first-seen order.
// Complex numbers, the ellipsis and \N{...} escapes are not literals here.
func ParseLiteral(text string) (any, bool) {
	r := literalReader{rest: strings.TrimLeft(text, " \t")}
	r.skip(true)
	items, commas, ok := r.items(0)
	if r.skip(true); !ok || r.rest != "" || len(items) == 0 || strings.Contains(text, "\x00") {
		return nil, false
	}
	if commas {
		return NewTuple(items...), true
	}
	return items[0], true
}

type literalReader struct {
	rest  string
	depth int
}

// skip passes over spaces and comments, and over line ends if lines is set.
func (r *literalReader) skip(lines bool) {
	for r.rest != "" {
		switch c := r.rest[0]; {
		case c == ' ' || c == '\t' || c == '\f' || lines && (c == '\n' || c == '\r'):
			r.rest = r.rest[1:]
		case strings.HasPrefix(r.rest, "\\\n"):
			r.rest = r.rest[2:]
		case c == '#':
			line, _, _ := strings.Cut(r.rest, "\n")
			r.rest = r.rest[len(line):]
		default:
			return
		}
	}
}

func (r *literalReader) take(token string) (found bool) {
	r.skip(r.depth > 0)
	r.rest, found = strings.CutPrefix(r.rest, token)
	return found
}

// closes takes the closing bracket. Outside brackets, which 0 stands for, it looks for the end of the line.
func (r *literalReader) closes(bracket byte) bool {
	if bracket != 0 {
		return r.take(string(bracket))
	}
	r.skip(false)
	return r.rest == "" || r.rest[0] == '\n' || r.rest[0] == '\r'
}

// items reads values, with commas between them, up to and including the closing bracket.
func (r *literalReader) items(closing byte) (items []any, commas, ok bool) {
	for !r.closes(closing) {
		item, ok := r.value()
		if !ok {
			return nil, false, false
		}
		items = append(items, item)
		if !r.take(",") {
			return items, commas, r.closes(closing)
		}
		commas = true
	}
	return items, commas, true
}

func (r *literalReader) value() (any, bool) {
	if r.skip(r.depth > 0); r.rest == "" {
		return nil, false
	}
	switch c := r.rest[0]; {
	case c == '[' || c == '(' || c == '{':
		return r.container()
	case c == '-' || c == '+':
		r.rest = r.rest[1:]
		r.skip(r.depth > 0)
		return r.number(c == '-')
	case c == '.' || '0' <= c && c <= '9':
		return r.number(false)
	case r.take("None"):
		return nil, true
	case r.take("True"):
		return true, true
	case r.take("False"):
		return false, true
	case r.take("set()"):
		return &List{}, true
	}
	return r.strings()
}

func (r *literalReader) container() (any, bool) {
	opening := r.rest[0]
	r.rest = r.rest[1:]
	r.depth++
	defer func() { r.depth-- }()
	switch {
	case r.depth > maxLiteralDepth:
		return nil, false
	case opening == '{':
		return r.braces()
	case opening == '[':
		items, _, ok := r.items(']')
		return NewList(items...), ok
	}
	items, commas, ok := r.items(')')
	if len(items) == 1 && !commas {
		return items[0], ok
	}
	return NewTuple(items...), ok
}

// braces reads a dict or a set.
func (r *literalReader) braces() (any, bool) {
	dict, isSet := &Dict{}, false
	for !r.take("}") {
		key, ok := r.value()
		if !ok || !hashable(key) {
			return nil, false
		}
		hasItem := r.take(":")
		if dict.Len() > 0 && hasItem == isSet {
			return nil, false
		}
		var item any
		if isSet = !hasItem; hasItem {
			item, ok = r.value()
		}
		if !ok || !r.take(",") && !strings.HasPrefix(r.rest, "}") {
			return nil, false
		}
		dict.Set(key, item)
	}
	if isSet {
		return NewList(dict.Keys()...), true
	}
	return dict, true
}

func hashable(v any) bool {
	if list, ok := v.(*List); ok {
		for _, item := range list.Items {
			if !hashable(item) {
				return false
			}
		}
		return list.Tuple
	}
	_, isDict := v.(*Dict)
	return !isDict
}

func (r *literalReader) number(negative bool) (any, bool) {
	prefixed := len(r.rest) > 1 && r.rest[0] == '0' && strings.ContainsAny(r.rest[1:2], "xXoObB")
	end := 0
	for ; end < len(r.rest); end++ {
		c := r.rest[end]
		exponentSign := (c == '+' || c == '-') && end > 0 && r.rest[end-1]|0x20 == 'e' && !prefixed
		if !exponentSign && strings.IndexByte("0123456789abcdefABCDEFxXoO_.", c) < 0 {
			break
		}
	}
	text := r.rest[:end]
	r.rest = r.rest[end:]
	if strings.Count(text, ".") > 1 {
		return nil, false // an address, which inventories are full of
	}
	if !prefixed && strings.ContainsAny(text, ".eE") {
		f, err := strconv.ParseFloat(text, 64)
		if negative {
			f = -f
		}
		return f, err == nil || errors.Is(err, strconv.ErrRange)
	}
	if !prefixed && strings.HasPrefix(text, "0") && strings.Trim(text, "0_") != "" {
		return nil, false // 0644 is no number in Python 3
	}
	n, ok := ParseInteger(text, 0)
	if large, isLarge := n.(*big.Int); negative && isLarge {
		return Integer(large.Neg(large)), true
	} else if negative && ok {
		return -n.(int), true
	}
	return n, ok
}

// strings reads one or more adjacent strings, which Python joins.
func (r *literalReader) strings() (any, bool) {
	var text []byte
	for count := 0; ; count++ {
		r.skip(r.depth > 0)
		length := strings.IndexAny(r.rest[:min(3, len(r.rest))], `'"`)
		if length < 0 {
			return string(text), count > 0
		}
		prefix := strings.ToLower(r.rest[:length])
		switch prefix {
		case "", "u", "b", "r", "br", "rb":
		default:
			return string(text), count > 0
		}
		r.rest = r.rest[length:]
		var ok bool
		if text, ok = r.quoted(text, strings.Contains(prefix, "r"), strings.Contains(prefix, "b")); !ok {
			return nil, false
		}
	}
}

func (r *literalReader) quoted(out []byte, raw, isBytes bool) (_ []byte, ok bool) {
	quote := r.rest[:1]
	if triple := strings.Repeat(quote, 3); strings.HasPrefix(r.rest, triple) {
		quote = triple
	}
	for r.rest = r.rest[len(quote):]; !strings.HasPrefix(r.rest, quote); {
		switch {
		case len(r.rest) < 2 || len(quote) == 1 && (r.rest[0] == '\n' || r.rest[0] == '\r'):
			return nil, false
		case r.rest[0] != '\\':
			out, r.rest = append(out, r.rest[0]), r.rest[1:]
		case raw || isBytes && strings.ContainsAny(r.rest[1:2], "uUN"):
			out, r.rest = append(out, r.rest[:2]...), r.rest[2:]
		default:
			if out, r.rest, ok = AppendEscape(out, r.rest); !ok {
				return nil, false
			}
		}
	}
	r.rest = r.rest[len(quote):]
	return out, true
}

// AppendEscape decodes the Python string escape at the start of text, which is a backslash and at least one more
// byte, and returns what follows it. An unknown escape keeps its backslash; a malformed one is not ok.
func AppendEscape(out []byte, text string) (decoded []byte, rest string, ok bool) {
	c := text[1]
	if i := strings.IndexByte(`\'"abfnrtv`, c); i >= 0 {
		return append(out, "\\'\"\a\b\f\n\r\t\v"[i]), text[2:], true
	}
	start, end, base := 2, 2, 16
	switch {
	case c == '\n':
		return out, text[2:], true
	case c == 'x' || c == 'u' || c == 'U':
		end += 2 << strings.IndexByte("xuU", c)
	case '0' <= c && c <= '7':
		start, base = 1, 8
		for end < min(4, len(text)) && '0' <= text[end] && text[end] <= '7' {
			end++
		}
	case c != 'N':
		return append(out, '\\'), text[1:], true
	}
	if end > len(text) {
		return out, text, false
	}
	code, err := strconv.ParseUint(text[start:end], base, 32)
	if err != nil || code > utf8.MaxRune {
		return out, text, false
	}
	return utf8.AppendRune(out, rune(code)), text[end:], true
}
