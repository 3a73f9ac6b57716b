package jinja

import (
	"slices"
	"strings"
	"unicode"

	"nozzle/runner/value"
)

func init() {
	registerStock(Pure, AcceptsLazy, map[string]builtin{
		"wordwrap": wordWrapFilter,
		"pprint":   func(c *Call) any { c.bind(""); return pretty(withSortedKeys(plain(c.Input)), 0, 0) },
	})
}

func wordWrapFilter(c *Call) any {
	width, breakWords, separator, breakHyphens := 79, true, c.run.program.syntax.NewlineSequence, true
	c.bind("width? break_long_words? wrapstring? break_on_hyphens?", &width, &breakWords, &separator, &breakHyphens)
	if width <= 0 {
		failf("invalid width %d (must be > 0)", width)
	}
	var lines []string
	for _, paragraph := range splitLines(requireText(c, c.Input), false) {
		lines = append(lines, wrap(wrapChunks([]rune(paragraph), breakHyphens), width, breakWords, breakHyphens)...)
	}
	return join(stringList(lines).Items, separator, str)
}

// wrapChunks splits text into runs of space and words, which may also end at a hyphen between letters.
func wrapChunks(text []rune, breakHyphens bool) (chunks [][]rune) {
	blank := func(i int) bool { return text[i] == ' ' || text[i] == '\t' }
	letter := func(i int) bool { return i >= 0 && i < len(text) && (unicode.IsLetter(text[i]) || text[i] == '_') }
	hyphen := func(i int) bool { return i >= 0 && i < len(text) && text[i] == '-' }
	start := 0
	for i := 1; i <= len(text); i++ {
		if i == len(text) || blank(i) != blank(i-1) || breakHyphens && hyphen(i-1) &&
			letter(i-2) && (letter(i-3) || hyphen(i-3) && letter(i-4)) && letter(i) && (letter(i+1) || hyphen(i+1) && letter(i+2)) {
			chunks, start = append(chunks, text[start:i]), i
		}
	}
	return chunks
}

func wrap(chunks [][]rune, width int, breakWords, breakHyphens bool) (lines []string) {
	blank := func(chunk []rune) bool { return len(chunk) == 0 || isSpace(chunk[0]) }
	for len(chunks) > 0 {
		if len(lines) > 0 && blank(chunks[0]) {
			chunks = chunks[1:]
		}
		var line [][]rune
		room := width
		for len(chunks) > 0 && (len(chunks[0]) <= room || len(line) == 0 && !breakWords) {
			line, room, chunks = append(line, chunks[0]), room-len(chunks[0]), chunks[1:]
		}
		if len(chunks) > 0 && len(chunks[0]) > width && breakWords {
			cut := room
			for i := 1; i < room && breakHyphens; i++ {
				if chunks[0][i] == '-' {
					cut = i + 1
				}
			}
			line, chunks[0] = append(line, chunks[0][:cut]), chunks[0][cut:]
		}
		if len(line) > 0 && blank(line[len(line)-1]) {
			line = line[:len(line)-1]
		}
		if len(line) > 0 {
			lines = append(lines, string(slices.Concat(line...)))
		}
	}
	if lines == nil {
		return []string{""}
	}
	return lines
}

func withSortedKeys(v any) any {
	switch v := v.(type) {
	case *value.List:
		return &value.List{Items: mapped(v.Items, withSortedKeys), Tuple: v.Tuple}
	case *value.Dict:
		dict := value.NewDict(v.Len())
		// Keys that cannot be compared are ordered by their type.
		for _, key := range sorted(v.Keys(), func(key any) any { return value.NewList(value.TypeName(key), key) }, false) {
			entry, _ := v.Lookup(key)
			dict.Set(key, withSortedKeys(entry))
		}
		return dict
	}
	return v
}

const prettyWidth = 80

// pretty is Python's pprint.pformat, for a value that starts at a column and has `after` characters to follow it.
func pretty(v any, column, after int) string {
	flat := value.Repr(v)
	if length(flat) <= prettyWidth-column-after {
		return flat
	}
	var parts []string
	closer := flat[len(flat)-1:]
	following := func(i, count int) int {
		if i == count-1 {
			return after + len(closer)
		}
		return 1
	}
	switch v := v.(type) {
	case *value.List:
		if v.Tuple && len(v.Items) == 1 {
			closer = ",)"
		}
		for i, item := range v.Items {
			parts = append(parts, pretty(item, column+1, following(i, len(v.Items))))
		}
	case *value.Dict:
		for key, item := range v.All() {
			label := value.Repr(key) + ": "
			parts = append(parts, label+pretty(item, column+1+length(label), following(len(parts), v.Len())))
		}
	case string:
		return prettyText(v, column, after)
	default:
		return flat
	}
	return flat[:1] + strings.Join(parts, ",\n"+repeatText(" ", column+1)) + closer
}

// prettyText writes a long string as adjacent literals, cut after lines and between words.
func prettyText(text string, column, after int) string {
	opener, closer := "", ""
	if column == 0 {
		opener, closer, column, after = "(", ")", 1, after+1
	}
	var literals []string
	lines := splitLines(text, true)
	for i, line := range lines {
		for end := 0; line != ""; {
			next := len(line) - len(trimLeft(strings.TrimLeftFunc(line[end:], func(r rune) bool { return !isSpace(r) })))
			room := prettyWidth - column
			if i == len(lines)-1 && next == len(line) {
				room -= after
			}
			if end == len(line) || end > 0 && length(value.Repr(line[:next])) > room {
				literals, line, next = append(literals, value.Repr(line[:end])), line[end:], 0
			}
			end = next
		}
	}
	if len(literals) < 2 {
		return value.Repr(text)
	}
	return opener + strings.Join(literals, "\n"+repeatText(" ", column)) + closer
}
