package pyregex

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// maxNesting bounds the depth of groups in a pattern.
const maxNesting = 200

// translation is a pattern in both engines' syntax. Groups lose their names, so both number them as Python does.
type translation struct {
	linear, backtracking string
	names                []string
	// backtracks: the linear form is of no use.
	backtracks bool
	// hasDollar: the linear form is wrong on text that ends in a newline, before which Python's $ matches too.
	hasDollar bool
	// linearNeedsASCII: the linear form knows only ASCII words.
	linearNeedsASCII bool
}

func (t *translation) groupIndex(name string) int {
	if name == "" {
		return -1
	}
	return slices.Index(t.names, name)
}

// piece is part of a pattern in both syntaxes.
type piece struct {
	linear, backtracking string
	repeatable           bool
}

func same(text string) piece { return piece{text, text, true} }

func (p piece) within(opening, closing string) piece {
	return piece{opening + p.linear + closing, opening + p.backtracking + closing, true}
}

func join(pieces []piece) piece {
	var linear, backtracking strings.Builder
	for _, p := range pieces {
		linear.WriteString(p.linear)
		backtracking.WriteString(p.backtracking)
	}
	return piece{linear: linear.String(), backtracking: backtracking.String()}
}

// translator reads a pattern. After a fault it stands at the end, so every loop stops.
type translator struct {
	translation
	pattern   []rune
	at, depth int
	flags     Flags
	err       error
}

func translate(pattern string, flags Flags) (*translation, error) {
	t := &translator{pattern: []rune(pattern), flags: flags}
	t.names = []string{""}
	all := t.sequence()
	if t.more() {
		t.fail("unbalanced parenthesis")
	}
	if t.flags&IgnoreCase != 0 {
		all = all.within("(?i:", ")")
	}
	t.linear, t.backtracking = all.linear, all.backtracking
	return &t.translation, t.err
}

func (t *translator) fail(format string, args ...any) piece {
	if t.err == nil {
		t.err = fmt.Errorf("%s at position %d", fmt.Sprintf(format, args...), t.at)
	}
	t.at = len(t.pattern)
	return piece{}
}

func (t *translator) more() bool { return t.at < len(t.pattern) }

func (t *translator) next() rune {
	if !t.more() {
		t.fail("unexpected end of pattern")
		return 0
	}
	t.at++
	return t.pattern[t.at-1]
}

func (t *translator) accept(text string) bool {
	end := t.at + len(text)
	if end > len(t.pattern) || string(t.pattern[t.at:end]) != text {
		return false
	}
	t.at = end
	return true
}

// run reads up to limit characters that are in set.
func (t *translator) run(set string, limit int) string {
	start := t.at
	for t.more() && t.at-start < limit && strings.ContainsRune(set, t.pattern[t.at]) {
		t.at++
	}
	return string(t.pattern[start:t.at])
}

func (t *translator) until(end rune) string {
	length := slices.Index(t.pattern[t.at:], end)
	if length < 0 {
		t.fail("missing %c", end)
		return ""
	}
	t.at += length + 1
	return string(t.pattern[t.at-length-1 : t.at-1])
}

// sequence reads up to a closing parenthesis or the end.
func (t *translator) sequence() piece {
	var pieces []piece
	for t.more() && t.pattern[t.at] != ')' {
		if t.skipComment() {
			continue
		}
		count := t.count()
		if count == "" {
			if p := t.atom(len(pieces) == 0); p.backtracking != "" {
				pieces = append(pieces, p)
			}
			continue
		}
		if len(pieces) == 0 || !pieces[len(pieces)-1].repeatable {
			return t.fail("nothing to repeat")
		}
		last := &pieces[len(pieces)-1]
		switch {
		case t.accept("?"):
			*last = last.within("", count+"?")
		case t.accept("+"):
			*last, t.backtracks = last.within("(?>", count+")"), true
		default:
			*last = last.within("", count)
		}
		last.repeatable = false
	}
	return join(pieces)
}

func (t *translator) skipComment() bool {
	switch {
	case t.accept("(?#"):
		t.until(')')
	case t.flags&Verbose == 0:
		return false
	case t.accept("#"):
		for t.more() && t.pattern[t.at] != '\n' {
			t.at++
		}
	default:
		return t.run(" \t\n\r\v\f", 1) != ""
	}
	return true
}

// count reads a quantifier, if one is next. A brace that opens none is an ordinary character.
func (t *translator) count() string {
	start := t.at
	if !t.accept("{") {
		return t.run("*+?", 1)
	}
	low := t.run(decimalDigits, 9)
	high, ranged := low, t.accept(",")
	if ranged {
		high = t.run(decimalDigits, 9)
	}
	if low == "" && !ranged || !t.accept("}") {
		t.at = start
		return ""
	}
	least, _ := strconv.Atoi(low)
	most, err := strconv.Atoi(high)
	if err != nil {
		return fmt.Sprintf("{%d,}", least)
	}
	if most < least {
		t.fail("min repeat greater than max repeat")
	}
	return fmt.Sprintf("{%d,%d}", least, most)
}

func (t *translator) atom(first bool) piece {
	switch r := t.next(); r {
	case '|':
		return piece{"|", "|", false}
	case '(':
		return t.group(first)
	case '[':
		return t.class()
	case '\\':
		return t.escape()
	case '.':
		if t.flags&DotAll != 0 {
			return same(`(?s:.)`)
		}
		return same(".")
	case '^':
		if t.flags&Multiline != 0 {
			return piece{`(?m:^)`, `(?m:^)`, false}
		}
		return piece{`\A`, `\A`, false}
	case '$':
		if t.flags&Multiline != 0 {
			return piece{`(?m:$)`, `(?m:$)`, false}
		}
		t.hasDollar = true
		return piece{`\z`, `\Z`, false}
	default:
		return literal(r)
	}
}

func (t *translator) group(first bool) piece {
	if !t.accept("?") {
		return t.capture("")
	}
	for _, opening := range []string{"=", "!", "<=", "<!", ">"} {
		if t.accept(opening) {
			t.backtracks = true
			return t.body("(?" + opening)
		}
	}
	switch {
	case t.accept("P<"):
		name := t.until('>')
		if !isIdentifier(name) {
			return t.fail("bad character in group name %q", name)
		}
		if t.groupIndex(name) >= 0 {
			return t.fail("redefinition of group name %q", name)
		}
		return t.capture(name)
	case t.accept("P="):
		return t.backreference(t.until(')'))
	case t.accept("("):
		t.backtracks = true
		return t.body(fmt.Sprintf("(?(%d)", t.groupNumber(t.until(')'))))
	}
	return t.flagGroup(first)
}

func isIdentifier(name string) bool {
	for i, r := range name {
		if r != '_' && !unicode.IsLetter(r) && (i == 0 || !unicode.IsDigit(r)) {
			return false
		}
	}
	return name != ""
}

func (t *translator) groupNumber(reference string) int {
	number, err := strconv.Atoi(reference)
	if err != nil {
		number = t.groupIndex(reference)
	}
	if number < 1 || number >= len(t.names) {
		t.fail("invalid group reference %s", reference)
	}
	return number
}

func (t *translator) backreference(reference string) piece {
	t.backtracks = true
	return same(fmt.Sprintf(`\k<%d>`, t.groupNumber(reference)))
}

func (t *translator) capture(name string) piece {
	t.names = append(t.names, name)
	return t.body("(")
}

func (t *translator) body(opening string) piece {
	if t.depth++; t.depth > maxNesting {
		return t.fail("groups nest more than %d deep", maxNesting)
	}
	inner := t.sequence()
	t.depth--
	if !t.accept(")") {
		return t.fail("missing ), unterminated subpattern")
	}
	return inner.within(opening, ")")
}

// flagGroup reads (?flags) or (?flags-flags:...).
func (t *translator) flagGroup(first bool) piece {
	on, off := t.flagLetters(), Flags(0)
	if on != 0 && t.accept(")") {
		if !first || t.depth > 0 {
			return t.fail("global flags not at the start of the expression")
		}
		t.flags |= on
		return piece{}
	}
	if t.accept("-") {
		off = t.flagLetters()
	}
	if !t.accept(":") {
		return t.fail("unknown extension")
	}
	outer, opening := t.flags, "(?:"
	t.flags = (outer | on) &^ off
	if on&IgnoreCase != 0 {
		opening = "(?i:"
	} else if off&IgnoreCase != 0 {
		opening = "(?-i:"
	}
	inner := t.body(opening)
	t.flags = outer
	return inner
}

func (t *translator) flagLetters() (flags Flags) {
	const letters = "imsxau" // in the order of the Flags; u is the default, and its bit is never read
	for _, letter := range t.run(letters, len(t.pattern)) {
		flags |= 1 << strings.IndexRune(letters, letter)
	}
	return flags
}
