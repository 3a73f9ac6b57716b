package jinja

import (
	"html"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"nozzle/runner/value"
)

func init() {
	registerStock(Pure, AcceptsLazy, map[string]builtin{
		"escape": onText(html.EscapeString), "e": onText(html.EscapeString), "forceescape": onText(html.EscapeString),
		"safe": onText(func(s string) string { return s }), "striptags": onText(stripTags),
		"urlencode": urlEncodeFilter, "xmlattr": xmlAttrFilter, "tojson": toJSONFilter, "urlize": urlizeFilter,
	})
}

func withoutSpans(text, opener, closer string) string {
	var out strings.Builder
	for {
		before, rest, _ := strings.Cut(text, opener)
		_, after, closed := strings.Cut(rest, closer)
		if !closed {
			return out.String() + text
		}
		out.WriteString(before)
		text = after
	}
}

func stripTags(text string) string {
	text = withoutSpans(withoutSpans(text, "<!--", "-->"), "<", ">")
	return html.UnescapeString(strings.Join(strings.Fields(text), " "))
}

func urlEncodeFilter(c *Call) any {
	if !isContainer(c.Input) {
		return strings.ReplaceAll(strings.ReplaceAll(url.QueryEscape(str(c.Input)), "+", "%20"), "%2F", "/")
	}
	pairs := iterate(c.Input)
	if dict, ok := asDict(c.Input); ok {
		pairs = pairsOf(dict)
	}
	return join(pairs, "&", func(pair any) string {
		if length(pair) != 2 {
			failf("urlencode needs a string, a mapping or pairs")
		}
		return join(iterate(pair), "=", func(v any) string { return url.QueryEscape(str(v)) })
	})
}

func xmlAttrFilter(c *Call) any {
	var text strings.Builder
	autospace := true
	c.bind("autospace?", &autospace)
	for name, v := range requireDict(c).Named() {
		if v == nil || IsUndefined(v) {
			continue
		}
		if strings.ContainsAny(name, " \t\n\r\f\v/>=") {
			failf("Invalid character in attribute name: %s", value.Repr(name))
		}
		text.WriteString(" " + html.EscapeString(name) + `="` + html.EscapeString(str(v)) + `"`)
	}
	if !autospace {
		return strings.TrimPrefix(text.String(), " ")
	}
	return text.String()
}

func toJSONFilter(c *Call) any {
	indent := -1
	c.bind("indent?", &indent)
	text := must(value.JSON(plain(c.Input), value.JSONStyle{Indent: min(indent, MaxNesting), Lines: indent >= 0, SortKeys: true, ASCII: true}))
	return strings.NewReplacer("<", `\u003c`, ">", `\u003e`, "&", `\u0026`, "'", `\u0027`).Replace(text)
}

type linkPatterns struct{ word, lead, web, email *regexp.Regexp }

var links = sync.OnceValue(func() linkPatterns {
	const (
		named   = `(https?://|www\.)([\w%-]+\.)*([a-z]{2,63}|xn--[\w%]{2,59})`
		bare    = `([\w%-]{2,63}\.)+(com|net|int|edu|gov|org|info|mil)`
		numeric = `https?://(\d{1,3}(\.\d{1,3}){3}|\[[\da-f:]+\])`
	)
	return linkPatterns{
		word:  regexp.MustCompile(`\S+`),
		lead:  regexp.MustCompile(`^(\(|&lt;)*`),
		web:   regexp.MustCompile(`(?i)^(` + named + `|` + bare + `|` + numeric + `)(:\d{1,5})?([/?#]\S*)?$`),
		email: regexp.MustCompile(`^(mailto:)?([^\s:@][^\s:]*@\w[\w.-]*\.\w+)$`),
	}
})

// withoutPunctuation drops what ends a sentence after a link, but keeps brackets that the link opened.
func withoutPunctuation(word string) string {
	end := len(word)
	for previous := -1; end != previous; {
		previous, end = end, len(strings.TrimSuffix(strings.TrimRight(word[:end], ").,"), "&gt;"))
	}
	for open := strings.Count(word[:end], "(") - strings.Count(word[:end], ")"); open > 0; open-- {
		end += strings.IndexByte(word[end:], ')') + 1
	}
	return word[:end]
}

func urlizeFilter(c *Call) any {
	limit, noFollow, target, rel := -1, false, "", ""
	var schemes []any
	c.bind("trim_url_limit? nofollow? target? rel? extra_schemes?", &limit, &noFollow, &target, &rel, &schemes)
	if noFollow {
		rel += " nofollow"
	}
	relations := slices.Compact(slices.Sorted(strings.FieldsSeq(rel + " noopener")))
	attributes := ` rel="` + html.EscapeString(strings.Join(relations, " ")) + `"`
	if target != "" {
		attributes += ` target="` + html.EscapeString(target) + `"`
	}
	patterns := links()
	return patterns.word.ReplaceAllStringFunc(html.EscapeString(str(c.Input)), func(word string) string {
		lead := patterns.lead.FindString(word)
		link := withoutPunctuation(word[len(lead):])
		anchor := func(address, attributes, label string) string {
			return lead + `<a href="` + address + `"` + attributes + ">" + label + "</a>" + word[len(lead)+len(link):]
		}
		if patterns.web.MatchString(link) {
			address, label := link, link
			if !strings.HasPrefix(link, "http://") && !strings.HasPrefix(link, "https://") {
				address = "https://" + link
			}
			if limit >= 0 && length(link) > limit {
				label = link[:byteOffset(link, limit)] + "..."
			}
			return anchor(address, attributes, label)
		}
		if match := patterns.email.FindStringSubmatch(link); match != nil {
			return anchor("mailto:"+match[2], "", match[2])
		}
		if slices.ContainsFunc(schemes, func(scheme any) bool { return link != str(scheme) && strings.HasPrefix(link, str(scheme)) }) {
			return anchor(link, attributes, link)
		}
		return word
	})
}
