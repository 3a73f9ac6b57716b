package jinja

import (
	"strings"

	"nozzle/runner/value"
)

func init() {
	registerStock(Pure, AcceptsLazy, map[string]builtin{
		"lower": onText(strings.ToLower), "upper": onText(upper), "capitalize": onText(capitalize),
		"string": onText(func(s string) string { return s }), "trim": stripper(strings.TrimFunc), "replace": replace,
		"title": onText(func(s string) string {
			return capitalizeWords(s, func(r rune) bool { return !isSpace(r) && !strings.ContainsRune("-({[<", r) })
		}),
		"wordcount": onText(func(s string) int {
			return len(strings.FieldsFunc(s, func(r rune) bool { return !isWordRune(r) }))
		}),
		"center": func(c *Call) any {
			width := 80
			c.bind("width?", &width)
			return pad(str(c.Input), width, " ", 'c')
		},
		"indent": indentFilter, "truncate": truncateFilter,
	})
	registerStock(Pure, 0, map[string]builtin{"split": func(c *Call) any {
		requireText(c, c.Input)
		return split(c)
	}})
	registerStock(Pure, AcceptsUndefined, map[string]builtin{"format": formatFilter}) // %r can show one
}

func formatFilter(c *Call) any {
	if c.Keywords.Len() == 0 {
		return percentFormat(str(c.Input), value.NewTuple(c.Args...))
	}
	if len(c.Args) > 0 {
		failf("can't handle positional and keyword arguments at the same time")
	}
	return percentFormat(str(c.Input), c.Keywords)
}

func indentFilter(c *Call) any {
	var width any = 4
	var first, blank bool
	c.bind("width? first? blank?", &width, &first, &blank)
	margin, isText := width.(string)
	if !isText {
		margin = str(operate("*", " ", width))
	}
	var out strings.Builder
	for i, line := range splitLines(requireText(c, c.Input)+"\n", false) {
		if i > 0 {
			out.WriteByte('\n')
		}
		if i == 0 && first || i > 0 && (blank || line != "") {
			out.WriteString(margin)
		}
		out.WriteString(line)
		checkTextSize(out.Len())
	}
	return out.String()
}

func truncateFilter(c *Call) any {
	limit, killWords, end, leeway := 255, false, "...", 5
	c.bind("length? killwords? end? leeway?", &limit, &killWords, &end, &leeway)
	if limit < length(end) || leeway < 0 {
		failf("truncate() needs a length of at least %d, and a leeway of at least 0", length(end))
	}
	if length(c.Input)-leeway <= limit {
		return c.Input
	}
	text := requireText(c, c.Input)
	text = text[:byteOffset(text, limit-length(end))]
	if space := strings.LastIndexByte(text, ' '); space >= 0 && !killWords {
		text = text[:space]
	}
	return text + end
}
