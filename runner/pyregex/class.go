package pyregex

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

const (
	decimalDigits = "0123456789"
	octalDigits   = "01234567"
	hexDigits     = "0123456789abcdefABCDEF"

	// controlLetters are the escapes that stand for controlCharacters.
	controlLetters    = "abfnrtv"
	controlCharacters = "\a\b\f\n\r\t\v"

	// These list ranges, each as its first and last character.
	asciiDigits   = "09"
	asciiWords    = "09AZ__az"
	asciiSpaces   = "\t\r  "
	unicodeSpaces = "\t\r\x1c \u0085\u0085\u00a0\u00a0\u1680\u1680\u2000\u200a\u2028\u2029\u202f\u202f\u205f\u205f\u3000\u3000"
)

func isAlphanumeric(r rune) bool {
	return r <= unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r))
}

func literal(r rune) piece {
	if isAlphanumeric(r) {
		return same(string(r))
	}
	return same(fmt.Sprintf(`\x{%x}`, r))
}

func between(low, high rune) piece { return same(literal(low).linear + "-" + literal(high).linear) }

// ranges writes the inside of a class that holds the listed ranges, or all else.
func ranges(list string, negated bool) piece {
	var pieces []piece
	bounds, next := []rune(list), rune(0)
	for i := 0; i < len(bounds); i += 2 {
		if negated {
			pieces = append(pieces, between(next, bounds[i]-1))
			next = bounds[i+1] + 1
		} else {
			pieces = append(pieces, between(bounds[i], bounds[i+1]))
		}
	}
	if negated {
		pieces = append(pieces, between(next, unicode.MaxRune))
	}
	return join(pieces)
}

// category writes the inside of a class for \d, \s, \w or their capitals.
func (t *translator) category(letter rune) piece {
	negated, kind := unicode.IsUpper(letter), unicode.ToLower(letter)
	switch ascii := t.flags&ASCII != 0; {
	case ascii && kind == 'd':
		return ranges(asciiDigits, negated)
	case ascii && kind == 's':
		return ranges(asciiSpaces, negated)
	case ascii:
		return ranges(asciiWords, negated)
	case kind == 's':
		return ranges(unicodeSpaces, negated)
	case letter == 'd':
		return same(`\p{Nd}`)
	case letter == 'D':
		return same(`\P{Nd}`)
	case letter == 'w':
		return same(`\p{L}\p{N}_`)
	}
	t.linearNeedsASCII = true
	return same(`\W`)
}

// escape reads what follows a backslash outside a class.
func (t *translator) escape() piece {
	if letter := t.run("dsw", 1); letter != "" {
		return t.category(rune(letter[0])).within("[", "]")
	}
	if letter := t.run("DSW", 1); letter != "" {
		return t.category(unicode.ToLower(rune(letter[0]))).within("[^", "]")
	}
	switch letter := t.run("AZbB", 1); letter {
	case "A":
		return piece{`\A`, `\A`, false}
	case "Z":
		return piece{`\z`, `\z`, false}
	case "b", "B":
		t.linearNeedsASCII = t.linearNeedsASCII || t.flags&ASCII == 0
		word := t.category('w').within("[", "]").backtracking
		form := `(?:(?<=w)(?!w)|(?<!w)(?=w))`
		if letter == "B" {
			form = `(?:(?<=w)(?=w)|(?<!w)(?!w))`
		}
		return piece{`\` + letter, strings.ReplaceAll(form, "w", word), false}
	}
	if reference := t.numberedReference(); reference != "" {
		return t.backreference(reference)
	}
	return literal(t.escapedCharacter())
}

// numberedReference reads one or two digits, unless they begin an octal escape.
func (t *translator) numberedReference() string {
	start := t.at
	octal := t.run(octalDigits, 3)
	t.at = start
	if len(octal) == 3 || strings.HasPrefix(octal, "0") {
		return ""
	}
	return t.run(decimalDigits, 2)
}

func (t *translator) escapedCharacter() rune {
	if digits := t.run(octalDigits, 3); digits != "" {
		code, err := strconv.ParseUint(digits, 8, 8)
		if err != nil {
			t.fail(`octal escape value \%s outside of range 0-0o377`, digits)
		}
		return rune(code)
	}
	r := t.next()
	if i := strings.IndexRune(controlLetters, r); i >= 0 {
		return rune(controlCharacters[i])
	}
	if i := strings.IndexRune("xuU", r); i >= 0 {
		digits := t.run(hexDigits, 2<<i)
		code, _ := strconv.ParseUint(digits, 16, 32)
		if len(digits) != 2<<i || code > unicode.MaxRune {
			t.fail(`incomplete escape \%c%s`, r, digits)
		}
		return rune(code)
	}
	if isAlphanumeric(r) {
		t.fail(`bad escape \%c`, r)
	}
	return r
}

// class reads what follows an opening bracket.
func (t *translator) class() piece {
	opening := "["
	if t.accept("^") {
		opening = "[^"
	}
	var members []piece
	for len(members) == 0 || !t.accept("]") {
		if !t.more() {
			return t.fail("unterminated character set")
		}
		member, low := t.classMember()
		if t.at+1 < len(t.pattern) && t.pattern[t.at+1] != ']' && t.accept("-") {
			_, high := t.classMember()
			if low < 0 || high < low {
				return t.fail("bad character range")
			}
			member = between(low, high)
		}
		members = append(members, member)
	}
	return join(members).within(opening, "]")
}

// classMember also returns the character, or -1 for a category.
func (t *translator) classMember() (piece, rune) {
	r := t.next()
	if r == '\\' {
		if letter := t.run("dswDSW", 1); letter != "" {
			return t.category(rune(letter[0])), -1
		}
		r = t.escapedCharacter()
	}
	return literal(r), r
}
