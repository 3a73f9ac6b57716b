// Package keyvalue reads the one-line form of task arguments and extra variables: a=1 b="x y" {{ c }}.
//
// Words end at spaces and line ends that are outside quotes and Jinja blocks. Every value is text. Whatever is no
// pair is kept, with its spacing, under spec.FreeForm.
package keyvalue

import (
	"strings"

	"nozzle/runner/source"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

// Parse reads text from the user's own files, whose values may be templates. With freeForm, as for `command`, only
// the keys that such modules take count as pairs.
func Parse(text string, freeForm bool, at source.Position) (*value.Dict, error) {
	pairs, err := ParseData(text, freeForm)
	if fault, ok := err.(*source.Error); ok { //nolint:errorlint // ParseData wraps nothing
		fault.At = at
		return nil, fault
	}
	dict := value.NewDictAt(pairs.Len(), at)
	for key, item := range pairs.All() {
		dict.SetAt(key, value.Trust(item.(string), at), at)
	}
	return dict, nil
}

// ParseData is Parse for text that may come from anywhere: its values are never templates.
func ParseData(text string, freeForm bool) (*value.Dict, error) {
	lead, words, err := split(text)
	if err != nil {
		return nil, err
	}
	dict, free, lastGap := &value.Dict{}, []byte(lead), ""
	for i, w := range words {
		decoded := unescape(w.text)
		switch equals := separator(decoded); {
		case equals > 0 && (!freeForm || isCommandOption(decoded[:equals])):
			dict.Set(strings.TrimSpace(decoded[:equals]), Unquote(strings.TrimSpace(decoded[equals+1:])))
			if i == len(words)-1 && strings.HasSuffix(lastGap, " ") {
				free = free[:len(free)-1]
			}
			continue
		case equals < 0 && strings.Contains(decoded, "="):
			w.text = strings.ReplaceAll(decoded, `\=`, "=")
		}
		free, lastGap = append(append(free, w.text...), w.gap...), w.gap
	}
	// Indentation before pairs is no text of its own.
	if len(free) > len(lead) || len(words) == 0 && lead != "" {
		dict.Set(spec.FreeForm, string(free))
	}
	return dict, nil
}

func isCommandOption(key string) bool {
	switch key {
	case "creates", "removes", "chdir", "executable", "warn", "stdin", "stdin_add_newline", "strip_empty_ends":
		return true
	}
	return false
}

// separator finds the first = that neither starts the word nor follows a backslash, or gives -1.
func separator(word string) int {
	for i := 1; i < len(word); i++ {
		if word[i] == '=' && word[i-1] != '\\' {
			return i
		}
	}
	return -1
}

// unescape decodes Python's escapes, but for octal ones, which would spoil the \1 of a regular expression.
func unescape(text string) string {
	var out []byte
	for {
		i := strings.IndexByte(text, '\\')
		if i < 0 || i == len(text)-1 {
			return string(out) + text
		}
		out, text = append(out, text[:i]...), text[i:]
		if strings.IndexByte(`\'"abfnrtvxuU`, text[1]) >= 0 {
			if decoded, rest, ok := value.AppendEscape(out, text); ok {
				out, text = decoded, rest
				continue
			}
		}
		out, text = append(out, '\\'), text[1:]
	}
}

// Unquote removes one pair of matching quotes from around text.
func Unquote(text string) string {
	last := len(text) - 1
	if last > 0 && (text[0] == '"' || text[0] == '\'') && text[last] == text[0] && text[last-1] != '\\' {
		return text[1:last]
	}
	return text
}
