package jinja

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"nozzle/runner/value"
)

type tokenKind uint8

const (
	tokenEnd tokenKind = iota
	tokenText
	tokenPrintStart
	tokenPrintEnd
	tokenBlockStart
	tokenBlockEnd
	tokenName
	tokenString
	tokenNumber
	tokenOperator
)

type token struct {
	kind tokenKind
	line int32
	text string
}

func (t token) String() string {
	switch t.kind {
	case tokenEnd:
		return "end of template"
	case tokenText:
		return "template data"
	case tokenPrintEnd:
		return "end of print statement"
	case tokenBlockEnd:
		return "end of statement block"
	case tokenString:
		return "string"
	}
	return t.text
}

// lexer splits text, whose lines all end in \n, into tokens. It applies whitespace control and drops comments.
type lexer struct {
	text   string
	pos    int
	line   int32
	syntax *Syntax
	// literalBackslashes is Ansible's rule for YAML strings: quoted text inside {{ }} has no escapes.
	literalBackslashes bool
	tokens             []token
}

func (l *lexer) rest() string { return l.text[l.pos:] }

func (l *lexer) advance(size int) {
	l.line += int32(strings.Count(l.text[l.pos:l.pos+size], "\n"))
	l.pos += size
}

func (l *lexer) emit(kind tokenKind, text string) {
	l.tokens = append(l.tokens, token{kind, l.line, text})
}

func isSpace(r rune) bool { return unicode.IsSpace(r) || r >= 0x1c && r <= 0x1f }

func trimLeft(text string) string { return strings.TrimLeftFunc(text, isSpace) }

func (l *lexer) skipSpace() { l.advance(len(l.rest()) - len(trimLeft(l.rest()))) }

func (l *lexer) template() {
	s := l.syntax
	for {
		offset, opener := l.nextTag()
		if opener == "" {
			l.emitText(l.rest())
			l.advance(len(l.rest()))
			return
		}
		l.openTag(offset, opener)
		switch opener {
		case s.VariableStart:
			l.emit(tokenPrintStart, opener)
			l.code(s.VariableEnd, tokenPrintEnd)
		case s.CommentStart:
			l.comment()
		default:
			if !l.raw() {
				l.emit(tokenBlockStart, opener)
				l.code(s.BlockEnd, tokenBlockEnd)
			}
		}
	}
}

// nextTag finds the first opening delimiter, and of two at one place the longer.
func (l *lexer) nextTag() (offset int, opener string) {
	rest, s := l.rest(), l.syntax
	for i := range len(rest) {
		if c := rest[i]; c != s.VariableStart[0] && c != s.BlockStart[0] && c != s.CommentStart[0] {
			continue
		}
		for _, candidate := range [...]string{s.VariableStart, s.BlockStart, s.CommentStart} {
			if len(candidate) > len(opener) && strings.HasPrefix(rest[i:], candidate) {
				opener = candidate
			}
		}
		if opener != "" {
			return i, opener
		}
	}
	return 0, ""
}

// openTag emits the text before a tag, less what the tag strips, and moves past the delimiter and its sign.
func (l *lexer) openTag(offset int, opener string) {
	text, after := l.rest()[:offset], l.rest()[offset+len(opener):]
	size := offset + len(opener)
	switch {
	case strings.HasPrefix(after, "-"):
		text = strings.TrimRightFunc(text, isSpace)
		size++
	case strings.HasPrefix(after, "+"):
		size++
	case l.syntax.LstripBlocks && opener != l.syntax.VariableStart:
		start := strings.LastIndexByte(text, '\n') + 1
		if (start > 0 || l.pos == 0 || l.text[l.pos-1] == '\n') && trimLeft(text[start:]) == "" {
			text = text[:start]
		}
	}
	l.emitText(text)
	l.advance(size)
}

func (l *lexer) emitText(text string) {
	if text != "" {
		l.emit(tokenText, strings.ReplaceAll(text, "\n", l.syntax.NewlineSequence))
	}
}

// closeTag moves past the closing delimiter and what it strips, if it comes next.
func (l *lexer) closeTag(closer string, isBlock bool) bool {
	rest := l.rest()
	switch {
	case strings.HasPrefix(rest, "-") && strings.HasPrefix(rest[1:], closer):
		l.advance(1 + len(closer))
		l.skipSpace()
	case isBlock && strings.HasPrefix(rest, "+") && strings.HasPrefix(rest[1:], closer):
		l.advance(1 + len(closer))
	case strings.HasPrefix(rest, closer):
		l.advance(len(closer))
		if isBlock && l.syntax.TrimBlocks && strings.HasPrefix(l.rest(), "\n") {
			l.advance(1)
		}
	default:
		return false
	}
	return true
}

func (l *lexer) comment() {
	end := strings.Index(l.rest(), l.syntax.CommentEnd)
	if end < 0 {
		failf("Missing end of comment tag")
	}
	if end > 0 && (l.rest()[end-1] == '-' || l.rest()[end-1] == '+') {
		end--
	}
	l.advance(end)
	l.closeTag(l.syntax.CommentEnd, true)
}

// bareTag measures the word, with the space around it, if text is the inside of a tag that holds nothing else.
func (l *lexer) bareTag(text, word string) (size int, ok bool) {
	after, ok := strings.CutPrefix(trimLeft(text), word)
	after = trimLeft(after)
	return len(text) - len(after), ok && strings.HasPrefix(withoutSign(after), l.syntax.BlockEnd)
}

func withoutSign(text string) string {
	if text != "" && (text[0] == '-' || text[0] == '+') {
		return text[1:]
	}
	return text
}

func (l *lexer) raw() bool {
	s := l.syntax
	size, ok := l.bareTag(l.rest(), "raw")
	if !ok {
		return false
	}
	l.advance(size)
	if !l.closeTag(s.BlockEnd, false) {
		failf("unexpected '+'")
	}
	for offset := 0; ; offset++ {
		next := strings.Index(l.rest()[offset:], s.BlockStart)
		if next < 0 {
			failf("Missing end of raw directive")
		}
		offset += next
		if size, ok := l.bareTag(withoutSign(l.rest()[offset+len(s.BlockStart):]), "endraw"); ok {
			l.openTag(offset, s.BlockStart)
			l.advance(size)
			return l.closeTag(s.BlockEnd, true)
		}
	}
}

// code reads the inside of a tag. With no closer it reads a bare expression, to the end of the text.
func (l *lexer) code(closer string, end tokenKind) {
	brackets := 0
	for l.skipSpace(); l.pos < len(l.text); l.skipSpace() {
		if line := l.line; brackets == 0 && closer != "" && l.closeTag(closer, end == tokenBlockEnd) {
			l.tokens = append(l.tokens, token{end, line, closer})
			return
		}
		rest := l.rest()
		switch first, _ := utf8.DecodeRuneInString(rest); {
		case first == '_' || unicode.IsLetter(first):
			l.take(tokenName, len(rest)-len(strings.TrimLeftFunc(rest, isWordRune)))
		case isDigit(rest[0]):
			l.take(tokenNumber, numberSize(rest, l.pos > 0 && l.text[l.pos-1] == '.'))
		case first == '\'' || first == '"':
			l.quoted(l.literalBackslashes && end == tokenPrintEnd)
		case len(rest) > 1 && (rest[1] == '=' && strings.ContainsRune("=!<>", first) || rest[:2] == "//" || rest[:2] == "**"):
			l.take(tokenOperator, 2)
		case strings.ContainsRune("([{", first):
			brackets++
			l.take(tokenOperator, 1)
		case strings.ContainsRune(")]}", first):
			if brackets--; brackets < 0 {
				failf("unexpected '%c'", first)
			}
			l.take(tokenOperator, 1)
		case strings.ContainsRune("+-/*%~<>=.:|,;", first):
			l.take(tokenOperator, 1)
		default:
			failf("unexpected char %s", value.Repr(string(first)))
		}
	}
}

func (l *lexer) take(kind tokenKind, size int) {
	l.emit(kind, l.rest()[:size])
	l.pos += size
}

func isWordRune(r rune) bool {
	return r == '_' || unicode.IsLetter(r) || unicode.IsNumber(r) || r > unicode.MaxASCII && unicode.IsMark(r)
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }

// numberSize measures the number that starts text. After a dot it is an index, as in `pairs.0.1`, and has no fraction.
func numberSize(text string, afterDot bool) int {
	digitsFrom := func(i int, alphabet string) int {
		for i < len(text) && strings.IndexByte(alphabet, text[i]) >= 0 {
			i++
		}
		return i
	}
	const decimal = "0123456789_"
	if len(text) > 2 && text[0] == '0' && strings.IndexByte("xXoObB", text[1]) >= 0 {
		return digitsFrom(2, decimal+"abcdefABCDEF")
	}
	size := digitsFrom(0, decimal)
	if afterDot {
		return size
	}
	if size+1 < len(text) && text[size] == '.' && isDigit(text[size+1]) {
		size = digitsFrom(size+1, decimal)
	}
	if size < len(text) && text[size]|0x20 == 'e' {
		if exponent := withoutSign(text[size+1:]); exponent != "" && isDigit(exponent[0]) {
			size = digitsFrom(len(text)-len(exponent), decimal)
		}
	}
	return size
}

func (l *lexer) quoted(literal bool) {
	rest, end := l.rest(), 1
	for ; end < len(rest) && rest[end] != rest[0]; end++ {
		if rest[end] == '\\' {
			end++
		}
	}
	if end >= len(rest) {
		failf("unexpected char %s: the string has no closing quote", value.Repr(rest[:1]))
	}
	text := strings.ReplaceAll(rest[1:end], "\n", l.syntax.NewlineSequence)
	if !literal {
		text = unescape(text)
	}
	l.emit(tokenString, text)
	l.advance(end + 1)
}

// unescape reads Python's backslash escapes, and keeps a backslash that starts none.
func unescape(text string) string {
	var out []byte
	for {
		before, after, found := strings.Cut(text, `\`)
		if !found || after == "" {
			return string(out) + text
		}
		var ok bool
		if out, text, ok = value.AppendEscape(append(out, before...), text[len(before):]); !ok {
			failf(`the escape that starts with \%c is malformed or not supported`, after[0])
		}
	}
}
