// Package shellwords splits a command line into words and quotes words into one, as Python's shlex does.
// Nothing is expanded, and Split(Join(words)) gives words back.
package shellwords

import (
	"errors"
	"strings"
)

// The faults that splitting can meet, in Python's words.
var (
	ErrOpenQuote  = errors.New("No closing quotation")
	ErrOpenEscape = errors.New("No escaped character")
)

// Split is shlex.split.
func Split(text string) ([]string, error) { return split(text, false) }

// SplitComments is Split, but an unquoted # ends the line, even inside a word.
func SplitComments(text string) ([]string, error) { return split(text, true) }

func split(text string, comments bool) ([]string, error) {
	var (
		words  []string
		word   []byte
		inWord bool
		quote  byte
	)
	endWord := func() {
		if inWord {
			words = append(words, string(word))
		}
		word, inWord = word[:0], false
	}
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && quote != '\'':
			if i++; i == len(text) {
				return nil, ErrOpenEscape
			}
			if quote != 0 && text[i] != '"' && text[i] != '\\' {
				word = append(word, c)
			}
			word, inWord = append(word, text[i]), true
		case quote != 0 && c == quote:
			quote = 0
		case quote != 0:
			word = append(word, c)
		case c == '\'' || c == '"':
			quote, inWord = c, true
		case c == ' ' || c == '\t' || c == '\r' || c == '\n':
			endWord()
		case c == '#' && comments:
			endWord()
			line, _, _ := strings.Cut(text[i:], "\n")
			i += len(line)
		default:
			word, inWord = append(word, c), true
		}
	}
	if quote != 0 {
		return nil, ErrOpenQuote
	}
	endWord()
	return words, nil
}

// Quote is shlex.quote: a POSIX shell reads the result as one word, equal to word.
func Quote(word string) string {
	if word != "" && !strings.ContainsFunc(word, needsQuotes) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'"'"'`) + "'"
}

func needsQuotes(r rune) bool {
	alphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
	return !alphanumeric && !strings.ContainsRune("_@%+=:,./-", r)
}

// Join quotes each word, and puts spaces between them.
func Join(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = Quote(word)
	}
	return strings.Join(quoted, " ")
}
