package yamlout

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

func isBreak(r rune) bool { return r == '\n' || r == '\r' || r == 0x85 || r == 0x2028 || r == 0x2029 }

// blankAt also holds before the start and past the end.
func blankAt(text []rune, i int) bool {
	return i < 0 || i >= len(text) || text[i] == ' ' || text[i] == '\t' || isBreak(text[i])
}

func spaceAt(text []rune, i int) bool { return i < len(text) && text[i] == ' ' }

func (w *writer) needsEscape(r rune) bool {
	if r <= unicode.MaxASCII || w.ASCII {
		return r != '\n' && (r < ' ' || r > '~')
	}
	return r < 0xA0 || r == 0xFEFF || r > 0xFFFD
}

// fitsPlain reports whether nothing in text would be read as YAML's own syntax.
func (w *writer) fitsPlain(s string, text []rune) bool {
	if blankAt(text, 0) || blankAt(text, len(text)-1) || strings.ContainsRune("#,[]{}&*!|>'\"%@`", text[0]) ||
		strings.HasPrefix(s, "---") || strings.HasPrefix(s, "...") || (text[0] == '-' || text[0] == '?') && blankAt(text, 1) ||
		w.flowDepth > 0 && strings.ContainsAny(s, ",?[]{}:") {
		return false
	}
	for i, r := range text {
		if isBreak(r) || r == ':' && blankAt(text, i+1) || r == '#' && blankAt(text, i-1) {
			return false
		}
	}
	return true
}

// choose falls back from the preferred style to one that can hold the text.
func (w *writer) choose(s scalar, text []rune, isKey bool) byte {
	spaceAfterBreak := false
	for i, r := range text {
		if ' ' <= r && r <= '~' {
			continue
		}
		if w.needsEscape(r) || isBreak(r) && i > 0 && text[i-1] == ' ' {
			return '"'
		}
		spaceAfterBreak = spaceAfterBreak || isBreak(r) && spaceAt(text, i+1)
	}
	switch block := s.quote == '|' || s.quote == '>'; {
	case s.quote == 0 && w.fitsPlain(s.text, text):
		return 0
	case block && w.flowDepth == 0 && !isKey && len(text) > 0 && text[len(text)-1] != ' ':
		return s.quote
	case block || s.quote == '"' || spaceAfterBreak:
		return '"'
	}
	return '\''
}

func (w *writer) scalar(s scalar, isKey bool) {
	text := []rune(s.text)
	quote := w.choose(s, text, isKey)
	w.out.Grow(len(s.text) + len(s.text)/8)
	if s.tag != "" {
		w.mark(s.tag)
	} else if s.typed && quote != 0 {
		w.mark("!")
	}
	switch quote {
	case 0:
		w.mark("")
		w.folding(text, 0, isKey)
	case '|', '>':
		w.block(text, quote)
	default:
		w.mark(string(quote))
		w.folding(text, rune(quote), isKey)
		w.put(rune(quote))
	}
}

// folding writes plain or quoted text. Past the width, a line ends in place of a space.
func (w *writer) folding(text []rune, quote rune, isKey bool) {
	for i, r := range text {
		if '\'' < r && r <= '~' && r != '\\' { // most of any text
			w.put(r)
			continue
		}
		inner := i > 0 && i < len(text)-1
		switch {
		case r == ' ' && !isKey && inner && w.column > w.Width && text[i-1] != ' ' && (quote == '"' || text[i+1] != ' '):
			if w.toMargin(); text[i+1] == ' ' {
				w.put('\\')
			}
		case quote == '"' && (w.needsEscape(r) || isBreak(r) || r == '"' || r == '\\'):
			w.text(escape(r))
		case isBreak(r):
			if r == '\n' && (i == 0 || !isBreak(text[i-1])) { // a lone break would be read as a space
				w.lineBreak(r)
			}
			if w.lineBreak(r); i+1 == len(text) || !isBreak(text[i+1]) {
				w.toMargin()
			}
		case r == '\'' && quote == r:
			w.text("''")
		default:
			w.put(r)
		}
	}
}

func escape(r rune) string {
	const letters = `0abtnvfre"\N_LP`
	switch i := slices.Index([]rune("\x00\a\b\t\n\v\f\r\x1b\"\\\u0085\u00a0\u2028\u2029"), r); {
	case i >= 0:
		return `\` + letters[i:i+1]
	case r <= 0xFF:
		return fmt.Sprintf(`\x%02X`, r)
	case r <= 0xFFFF:
		return fmt.Sprintf(`\u%04X`, r)
	}
	return fmt.Sprintf(`\U%08X`, r)
}

func (w *writer) block(text []rune, quote byte) {
	w.mark(string(quote))
	if text[0] == ' ' || isBreak(text[0]) {
		w.text(strconv.Itoa(w.Indent))
	}
	last := len(text) - 1
	keep := isBreak(text[last]) && (last == 0 || isBreak(text[last-1]))
	if keep {
		w.put('+')
	} else if !isBreak(text[last]) {
		w.put('-')
	}
	w.lineBreak('\n')
	indented := true // the line starts with a space, so a reader folds no break beside it
	for i, r := range text {
		lineStart := i == 0 || isBreak(text[i-1])
		if isBreak(r) {
			if quote == '>' && r == '\n' && !lineStart && !indented {
				if next := slices.IndexFunc(text[i:], func(r rune) bool { return !isBreak(r) }); next >= 0 && !blankAt(text, i+next) {
					w.lineBreak(r)
				}
			}
			w.lineBreak(r)
			continue
		}
		if lineStart {
			w.toMargin()
			indented = r == ' '
		}
		if quote == '>' && r == ' ' && !lineStart && !indented && !spaceAt(text, i+1) && w.column > w.Width {
			w.toMargin()
		} else {
			w.put(r)
		}
	}
	w.keptBreaks = keep
}
