package filter

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"

	"nozzle/runner/jinja"
	"nozzle/runner/value"
)

// maxCommentPadding bounds prefix_count and postfix_count.
const maxCommentPadding = 1000

func init() { jinja.RegisterFilter("comment", jinja.Pure, comment) }

// commentStyle is the first line, each line's start and the last line.
type commentStyle struct{ beginning, decoration, end string }

func findCommentStyle(name string) (commentStyle, error) {
	switch name {
	case "plain":
		return commentStyle{decoration: "# "}, nil
	case "erlang":
		return commentStyle{decoration: "% "}, nil
	case "c":
		return commentStyle{decoration: "// "}, nil
	case "cblock":
		return commentStyle{"/*", " * ", " */"}, nil
	case "xml":
		return commentStyle{"<!--", " - ", "-->"}, nil
	}
	return commentStyle{}, fmt.Errorf("comment: unknown style %q; use plain, erlang, c, cblock or xml", name)
}

func comment(c *jinja.Call) (any, error) {
	name := "plain"
	var options *value.Dict
	text, err := inputText(c)
	if err = cmp.Or(err, c.Bind("style? **options", &name, &options)); err != nil {
		return nil, err
	}
	style, err := findCommentStyle(name)
	if err != nil {
		return nil, err
	}
	// The style gives the decoration's default, and the decoration those of the prefix and postfix.
	if decoration, given := options.Get("decoration"); given {
		style.decoration = value.Str(decoration)
	}
	bare := strings.TrimRightFunc(style.decoration, unicode.IsSpace)
	newline, prefix, postfix, prefixCount, postfixCount := "\n", bare, bare, 1, 1
	if err := c.Bind("style? decoration? beginning? end? newline? prefix? postfix? prefix_count? postfix_count?",
		&name, &style.decoration, &style.beginning, &style.end, &newline, &prefix, &postfix, &prefixCount, &postfixCount); err != nil {
		return nil, err
	}
	if min(prefixCount, postfixCount) < 0 || max(prefixCount, postfixCount) > maxCommentPadding {
		return nil, fmt.Errorf("comment: prefix_count and postfix_count must be from 0 to %d", maxCommentPadding)
	}
	if style.beginning != "" {
		style.beginning += newline
	}
	if prefix != "" && prefix != newline {
		prefix += newline
	}
	if style.end != "" {
		style.end = newline + style.end
	}
	body := style.decoration + strings.ReplaceAll(text, newline, newline+style.decoration)
	body = strings.ReplaceAll(body, style.decoration+newline, bare+newline)
	return style.beginning + strings.Repeat(prefix, prefixCount) + body + strings.Repeat(newline+postfix, postfixCount) + style.end, nil
}
