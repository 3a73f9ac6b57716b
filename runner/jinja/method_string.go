package jinja

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"nozzle/runner/value"
)

var stringMethods map[string]builtin

func init() {
	stringMethods = map[string]builtin{
		"lower": onText(strings.ToLower), "casefold": onText(strings.ToLower), "upper": onText(upper),
		"capitalize": onText(capitalize), "title": onText(titleCase), "swapcase": onText(swapCase),
		"islower": onText(isLower), "isupper": onText(isUpper),
		"istitle": onText(func(s string) bool { return strings.ContainsFunc(s, isCased) && s == titleCase(s) }),
		"isdigit": every(unicode.IsDigit), "isdecimal": every(unicode.IsDigit), "isnumeric": every(unicode.IsNumber),
		"isalpha": every(unicode.IsLetter), "isspace": every(isSpace),
		"isalnum":      every(func(r rune) bool { return unicode.IsLetter(r) || unicode.IsNumber(r) }),
		"isascii":      onText(func(s string) bool { return all(s, func(r rune) bool { return r <= unicode.MaxASCII }) }),
		"isprintable":  onText(func(s string) bool { return all(s, unicode.IsPrint) }),
		"isidentifier": onText(func(s string) bool { return s != "" && !isDigit(s[0]) && all(s, isWordRune) }),
		"strip":        stripper(strings.TrimFunc), "lstrip": stripper(strings.TrimLeftFunc), "rstrip": stripper(strings.TrimRightFunc),
		"startswith": affixTest(strings.HasPrefix), "endswith": affixTest(strings.HasSuffix),
		"removeprefix": affixCut(strings.TrimPrefix), "removesuffix": affixCut(strings.TrimSuffix),
		"find": finder(strings.Index, false), "rfind": finder(strings.LastIndex, false),
		"index": finder(strings.Index, true), "rindex": finder(strings.LastIndex, true),
		"ljust": justifier('<'), "rjust": justifier('>'), "center": justifier('c'),
		"split": split, "rsplit": split, "partition": partition, "rpartition": partition,
		"count": countText, "replace": replace, "join": joinMethod, "zfill": zfill, "expandtabs": expandTabs,
		"splitlines": func(c *Call) any {
			keepEnds := false
			c.bind("keepends?", &keepEnds)
			return stringList(splitLines(str(c.Input), keepEnds))
		},
		"format": func(c *Call) any { return braceFormat(str(c.Input), c.Args, c.Keywords) },
		"format_map": func(c *Call) any {
			var mapping *value.Dict
			c.bind("mapping", &mapping)
			return braceFormat(str(c.Input), nil, mapping)
		},
		"encode": recode, "decode": recode,
		"__contains__": containsMethod, "__getitem__": getItemMethod, "__len__": lengthMethod,
	}
}

func onText[T any](f func(string) T) builtin {
	return func(c *Call) any {
		c.bind("")
		return f(str(c.Input))
	}
}

func all(s string, test func(rune) bool) bool { return strings.TrimLeftFunc(s, test) == "" }

func every(test func(rune) bool) builtin {
	return onText(func(s string) bool { return s != "" && all(s, test) })
}

func isCased(r rune) bool { return unicode.IsLower(r) || unicode.IsUpper(r) || unicode.IsTitle(r) }

func isLower(s string) bool {
	return strings.ContainsFunc(s, isCased) && !strings.ContainsFunc(s, unicode.IsUpper)
}

func isUpper(s string) bool {
	return strings.ContainsFunc(s, isCased) && !strings.ContainsFunc(s, unicode.IsLower)
}

func upper(s string) string { return strings.ReplaceAll(strings.ToUpper(s), "ß", "SS") }

func capitalize(s string) string {
	_, size := utf8.DecodeRuneInString(s)
	return strings.ToTitle(s[:size]) + strings.ToLower(s[size:])
}

// capitalizeWords raises the first character, and each after one that is not inWord, and lowers the rest.
func capitalizeWords(s string, inWord func(rune) bool) string {
	runes := []rune(s)
	for i, r := range runes {
		if runes[i] = unicode.ToTitle(r); i > 0 && inWord(runes[i-1]) {
			runes[i] = unicode.ToLower(r)
		}
	}
	return string(runes)
}

func titleCase(s string) string { return capitalizeWords(s, isCased) }

func swapCase(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsUpper(r) {
			return unicode.ToLower(r)
		}
		return unicode.ToUpper(r)
	}, s)
}

func stripper(trim func(string, func(rune) bool) string) builtin {
	return func(c *Call) any {
		var chars any
		if c.bind("chars?", &chars); chars == nil {
			return trim(str(c.Input), isSpace)
		}
		set := requireText(c, chars)
		return trim(str(c.Input), func(r rune) bool { return strings.ContainsRune(set, r) })
	}
}

func requireText(c *Call, v any) string {
	text, ok := defined(v).(string)
	if !ok {
		failf("%s() argument must be str, not %s", c.Name, value.TypeName(v))
	}
	return text
}

// window binds (sub, start, end), and returns that part of the receiver with the characters before it.
func window(c *Call) (sub any, text string, skipped int) {
	var bounds [3]any
	c.bind("sub start? end?", &sub, &bounds[0], &bounds[1])
	if text = str(c.Input); len(c.Args) > 1 {
		skipped, _, _ = sliceRange(bounds, length(text))
		text = str(getSlice(text, bounds))
	}
	return sub, text, skipped
}

func affixTest(has func(string, string) bool) builtin {
	return func(c *Call) any {
		affix, text, _ := window(c)
		if choices, ok := affix.(*value.List); ok {
			return slices.ContainsFunc(choices.Items, func(choice any) bool { return has(text, requireText(c, choice)) })
		}
		return has(text, requireText(c, affix))
	}
}

func affixCut(cut func(string, string) string) builtin {
	return func(c *Call) any {
		var affix any
		c.bind("affix", &affix)
		return cut(str(c.Input), requireText(c, affix))
	}
}

func finder(search func(string, string) int, required bool) builtin {
	return func(c *Call) any {
		sub, text, skipped := window(c)
		if i := search(text, requireText(c, sub)); i >= 0 {
			return skipped + utf8.RuneCountInString(text[:i])
		}
		if required {
			failf("substring not found")
		}
		return -1
	}
}

func countText(c *Call) any {
	sub, text, _ := window(c)
	return strings.Count(text, requireText(c, sub))
}

// pad fills text to a width. The alignment is one of format's, or 'c' for str.center, which rounds differently.
func pad(text string, width int, fill string, align byte) string {
	missing, left := max(0, max(width, 0)-length(text)), 0
	switch align {
	case '>':
		left = missing
	case '^':
		left = missing / 2
	case 'c':
		left = missing/2 + missing&width&1
	}
	return repeatText(fill, left) + text + repeatText(fill, missing-left)
}

func justifier(align byte) builtin {
	return func(c *Call) any {
		width, fill := 0, " "
		if c.bind("width fillchar?", &width, &fill); length(fill) != 1 {
			failf("The fill character must be exactly one character long")
		}
		return pad(str(c.Input), width, fill, align)
	}
}

func zfill(c *Call) any {
	width, text := 0, str(c.Input)
	c.bind("width", &width)
	digits := withoutSign(text)
	sign := text[:len(text)-len(digits)]
	return sign + pad(digits, max(width, 0)-len(sign), "0", '>')
}

func split(c *Call) any {
	var separator any
	limit, text := -1, str(c.Input)
	c.bind("sep? maxsplit?", &separator, &limit)
	if limit < 0 || limit > len(text) {
		limit = len(text)
	}
	if separator == nil && limit == len(text) && !strings.ContainsAny(text, "\x1c\x1d\x1e\x1f") { // spaces to Python alone
		return stringList(strings.Fields(text))
	}
	limit = min(limit, MaxItems) // one more part than MaxItems is enough for checkSize
	// Splitting from the right is splitting the mirror image.
	mirror := func(s string) string { return s }
	if c.Name == "rsplit" {
		mirror = reverseText
	}
	var parts []string
	if text = mirror(text); separator == nil {
		for text = trimLeft(text); text != ""; limit-- {
			end := strings.IndexFunc(text, isSpace)
			if end < 0 || limit == 0 {
				end = len(text)
			}
			parts, text = append(parts, text[:end]), trimLeft(text[end:])
		}
	} else {
		parts = strings.SplitN(text, mirror(requireSeparator(c, separator)), limit+1)
	}
	if c.Name == "rsplit" {
		slices.Reverse(parts)
		for i, part := range parts {
			parts[i] = mirror(part)
		}
	}
	return stringList(parts)
}

func reverseText(s string) string {
	reversed := make([]byte, len(s))
	for s != "" {
		if reversed[len(s)-1] = s[0]; s[0] < utf8.RuneSelf {
			s = s[1:]
			continue
		}
		_, size := utf8.DecodeRuneInString(s)
		copy(reversed[len(s)-size:], s[:size])
		s = s[size:]
	}
	return string(reversed)
}

func requireSeparator(c *Call, v any) string {
	separator := requireText(c, v)
	if separator == "" {
		failf("empty separator")
	}
	return separator
}

func partition(c *Call) any {
	var argument any
	c.bind("sep", &argument)
	text, separator := str(c.Input), requireSeparator(c, argument)
	i, absent := strings.Index(text, separator), value.NewTuple(text, "", "")
	if c.Name == "rpartition" {
		i, absent = strings.LastIndex(text, separator), value.NewTuple("", "", text)
	}
	if i < 0 {
		return absent
	}
	return value.NewTuple(text[:i], separator, text[i+len(separator):])
}

func splitLines(text string, keepEnds bool) []string {
	var lines []string
	for text != "" {
		end := strings.IndexFunc(text, endsLine)
		if end < 0 {
			return append(lines, text)
		}
		_, size := utf8.DecodeRuneInString(text[end:])
		if strings.HasPrefix(text[end:], "\r\n") {
			size = 2
		}
		next := end + size
		if keepEnds {
			end = next
		}
		lines, text = append(lines, text[:end]), text[next:]
	}
	return lines
}

func endsLine(r rune) bool {
	return '\n' <= r && r <= '\r' || 0x1c <= r && r <= 0x1e || r == 0x85 || r == 0x2028 || r == 0x2029
}

func replace(c *Call) any {
	var old, replacement string
	text, count := str(c.Input), -1
	c.bind("old new count?", &old, &replacement, &count)
	if count < 0 || count > len(text) {
		count = strings.Count(text, old)
	}
	checkTextSize(len(text) + count*(len(replacement)-len(old)))
	return strings.Replace(text, old, replacement, count)
}

func join(items []any, separator string, text func(any) string) string {
	var out strings.Builder
	for i, item := range items {
		if i > 0 {
			out.WriteString(separator)
		}
		out.WriteString(text(item))
		checkTextSize(out.Len())
	}
	return out.String()
}

func joinMethod(c *Call) any {
	var items []any
	c.bind("iterable", &items)
	return join(items, str(c.Input), func(item any) string { return requireText(c, item) })
}

func expandTabs(c *Call) any {
	size, column := 8, 0
	c.bind("tabsize?", &size)
	var out strings.Builder
	for _, r := range str(c.Input) {
		switch {
		case r == '\t' && size > 0:
			out.WriteString(repeatText(" ", size-column%size))
			checkTextSize(out.Len())
			column = 0
		case r == '\n' || r == '\r':
			out.WriteRune(r)
			column = 0
		case r != '\t':
			out.WriteRune(r)
			column++
		}
	}
	return out.String()
}

// recode is encode and decode. A string here is already its UTF-8 bytes.
func recode(c *Call) any {
	encoding, onError := "utf-8", ""
	c.bind("encoding? errors?", &encoding, &onError)
	if name := strings.ToLower(encoding); name != "utf-8" && name != "utf8" {
		failf("%s() supports only utf-8, not %s", c.Name, encoding)
	}
	return c.Input
}
