package value

import (
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	// MaxDepth is how deeply lists and dicts may nest in text that is read or written.
	MaxDepth = 1000
	// MaxDigits is the length of the longest integer that is read. It is Python's limit: conversion is quadratic.
	MaxDigits = 4300
)

// JSONError is a fault in JSON text. Line and Column count from 1, and Offset counts bytes from 0.
type JSONError struct {
	Problem              string
	Line, Column, Offset int
}

func (e *JSONError) Error() string {
	return fmt.Sprintf("%s: line %d column %d (char %d)", e.Problem, e.Line, e.Column, e.Offset)
}

// ParseJSON is Python's json.loads: keys keep their order, the last duplicate wins, integers are exact, and NaN and
// Infinity are numbers. Its error is a *JSONError.
func ParseJSON(data []byte) (any, error) {
	r := jsonReader{text: string(data)}
	v, err := r.value(0)
	if err != nil {
		return nil, err
	}
	if r.peek(); r.at < len(r.text) {
		return nil, r.fail("Extra data")
	}
	return v, nil
}

type jsonReader struct {
	text string
	at   int
}

func (r *jsonReader) fail(problem string) error {
	before := r.text[:r.at]
	line := before[strings.LastIndexByte(before, '\n')+1:]
	return &JSONError{problem, strings.Count(before, "\n") + 1, utf8.RuneCountInString(line) + 1, r.at}
}

// peek skips white space and returns the next byte, or 0 at the end.
func (r *jsonReader) peek() byte {
	for ; r.at < len(r.text); r.at++ {
		if c := r.text[r.at]; c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
	}
	return 0
}

func (r *jsonReader) take(c byte) bool {
	if r.peek() != c {
		return false
	}
	r.at++
	return true
}

func (r *jsonReader) word(word string) bool {
	if !strings.HasPrefix(r.text[r.at:], word) {
		return false
	}
	r.at += len(word)
	return true
}

func (r *jsonReader) value(depth int) (any, error) {
	switch next := r.peek(); {
	case depth >= MaxDepth && (next == '{' || next == '['):
		return nil, r.fail(fmt.Sprintf("Nested more than %d deep", MaxDepth))
	case r.take('"'):
		return r.string()
	case r.take('{'):
		return r.object(depth + 1)
	case r.take('['):
		return r.array(depth + 1)
	case r.word("true"):
		return true, nil
	case r.word("false"):
		return false, nil
	case r.word("null"):
		return nil, nil
	case r.word("NaN"):
		return math.NaN(), nil
	case r.word("Infinity"):
		return math.Inf(1), nil
	case r.word("-Infinity"):
		return math.Inf(-1), nil
	}
	return r.number()
}

func (r *jsonReader) object(depth int) (any, error) {
	dict := &Dict{}
	for !r.take('}') {
		if dict.Len() > 0 && !r.take(',') {
			return nil, r.fail("Expecting ',' delimiter")
		}
		if !r.take('"') {
			return nil, r.fail("Expecting property name enclosed in double quotes")
		}
		name, err := r.string()
		if err != nil {
			return nil, err
		}
		if !r.take(':') {
			return nil, r.fail("Expecting ':' delimiter")
		}
		item, err := r.value(depth)
		if err != nil {
			return nil, err
		}
		dict.Set(name, item)
	}
	return dict, nil
}

func (r *jsonReader) array(depth int) (any, error) {
	list := &List{}
	for !r.take(']') {
		if len(list.Items) > 0 && !r.take(',') {
			return nil, r.fail("Expecting ',' delimiter")
		}
		item, err := r.value(depth)
		if err != nil {
			return nil, err
		}
		list.Items = append(list.Items, item)
	}
	return list, nil
}

func (r *jsonReader) digitsEnd(i int) int {
	for i < len(r.text) && '0' <= r.text[i] && r.text[i] <= '9' {
		i++
	}
	return i
}

func (r *jsonReader) number() (any, error) {
	start := r.at
	r.word("-")
	if !r.word("0") {
		end := r.digitsEnd(r.at)
		if end == r.at {
			r.at = start
			return nil, r.fail("Expecting value")
		}
		r.at = end
	}
	whole := r.at
	if end := r.digitsEnd(whole + 1); end > whole+1 && r.word(".") {
		r.at = end
	}
	if mantissa := r.at; r.word("e") || r.word("E") {
		_ = r.word("+") || r.word("-")
		if end := r.digitsEnd(r.at); end > r.at {
			r.at = end
		} else {
			r.at = mantissa
		}
	}
	if r.at > whole {
		f, _ := strconv.ParseFloat(r.text[start:r.at], 64) // out of range gives an infinity, as in Python
		return f, nil
	}
	if n, ok := ParseInteger(r.text[start:r.at], 10); ok {
		return n, nil
	}
	return nil, r.fail(fmt.Sprintf("Integer of more than %d digits", MaxDigits))
}

// ErrTooManyDigits is the error for text of which HasTooManyDigits is true.
var ErrTooManyDigits = fmt.Errorf("the integer has more than the limit of %d digits", MaxDigits)

// HasTooManyDigits reports whether text has the form of an integer, with more than MaxDigits digits.
func HasTooManyDigits(text string) bool {
	if len(text) <= MaxDigits {
		return false
	}
	digits, alphabet := strings.ReplaceAll(strings.TrimLeft(text, "+-"), "_", ""), "0123456789"
	if len(digits) > 2 && digits[0] == '0' && strings.IndexByte("xXoObB", digits[1]) >= 0 {
		digits, alphabet = digits[2:], alphabet+"abcdefABCDEF"
	}
	return len(digits) > MaxDigits && strings.Trim(digits, alphabet) == ""
}

// ParseInteger reads an integer of up to MaxDigits digits. Base 0 takes the base from a prefix, as strconv does.
func ParseInteger(text string, base int) (any, bool) {
	if n, err := strconv.ParseInt(text, base, 0); err == nil {
		return int(n), true
	}
	if len(text) > 2*MaxDigits || HasTooManyDigits(text) { // in a base above 10, the digits may be letters
		return nil, false
	}
	n, ok := new(big.Int).SetString(text, base)
	if !ok {
		return nil, false
	}
	return Integer(n), true
}

// string reads on from after an opening quote.
func (r *jsonReader) string() (any, error) {
	var unescaped []byte
	opening, start := r.at-1, r.at
	for r.at < len(r.text) {
		switch c := r.text[r.at]; {
		case c == '"':
			tail := r.text[start:r.at]
			r.at++
			if unescaped == nil {
				return tail, nil
			}
			return string(append(unescaped, tail...)), nil
		case c < ' ':
			return nil, r.fail("Invalid control character at")
		case c == '\\' && r.at+1 < len(r.text):
			var ok bool
			if unescaped, ok = r.escape(append(unescaped, r.text[start:r.at]...)); !ok {
				return nil, r.fail(`Invalid \escape`)
			}
			start = r.at
		default:
			r.at++
		}
	}
	r.at = opening
	return nil, r.fail("Unterminated string starting at")
}

func (r *jsonReader) escape(out []byte) ([]byte, bool) {
	if i := strings.IndexByte(`"\/bfnrt`, r.text[r.at+1]); i >= 0 {
		r.at += 2
		return append(out, "\"\\/\b\f\n\r\t"[i]), true
	}
	unit, ok := r.codeUnit()
	if !ok {
		return nil, false
	}
	r.at += 6
	if low, ok := r.codeUnit(); ok && utf16.DecodeRune(unit, low) != utf8.RuneError {
		r.at += 6
		unit = utf16.DecodeRune(unit, low)
	}
	if strayByte+0x80 <= unit && unit <= strayByte+0xff {
		return append(out, byte(unit)), true
	}
	return utf8.AppendRune(out, unit), true
}

func (r *jsonReader) codeUnit() (rune, bool) {
	rest := r.text[r.at:]
	if len(rest) < 6 || rest[:2] != `\u` {
		return 0, false
	}
	unit, err := strconv.ParseUint(rest[2:6], 16, 16)
	return rune(unit), err == nil
}
