package pyregex

import (
	"fmt"
	"strings"
)

// Sub is re.subn: it replaces the first count matches, or all if count is 0, and returns how many it replaced.
// The replacement may hold \1, \g<1>, \g<name> and escapes such as \n.
func (re *Regexp) Sub(text, replacement string, count int) (result string, made int, err error) {
	parts, err := re.parseReplacement(replacement)
	if err != nil {
		return "", 0, err
	}
	var out strings.Builder
	done := 0
	err = re.scan(text, count, func(m Match) {
		if made++; made == 1 {
			out.Grow(len(text) + len(replacement))
		}
		out.WriteString(text[done:m.Start()])
		m.expand(&out, parts)
		done = m.End()
	})
	if err != nil || made == 0 {
		return text, 0, err
	}
	out.WriteString(text[done:])
	return out.String(), made, nil
}

// Expand fills a replacement, as for Sub, from this match.
func (m *Match) Expand(replacement string) (string, error) {
	parts, err := m.re.parseReplacement(replacement)
	var out strings.Builder
	m.expand(&out, parts)
	return out.String(), err
}

// replacementPart is text and then a group, which is -1 for none.
type replacementPart struct {
	text  string
	group int
}

func (m *Match) expand(out *strings.Builder, parts []replacementPart) {
	for _, part := range parts {
		out.WriteString(part.text)
		out.WriteString(m.Group(part.group))
	}
}

func (re *Regexp) parseReplacement(replacement string) ([]replacementPart, error) {
	if !strings.Contains(replacement, `\`) {
		return []replacementPart{{replacement, -1}}, nil
	}
	t := &translator{translation: *re.translation, pattern: []rune(replacement)}
	place := cursor{text: replacement}
	var parts []replacementPart
	for t.more() {
		span := []int{t.at, t.at}
		for ; t.more() && t.pattern[t.at] != '\\'; t.at++ {
			span[1]++
		}
		place.toBytes(span)
		part := replacementPart{replacement[span[0]:span[1]], -1}
		if t.accept(`\`) {
			var text string
			text, part.group = t.replacementEscape()
			part.text += text
		}
		parts = append(parts, part)
	}
	if t.err != nil {
		return nil, fmt.Errorf("invalid replacement: %w", t.err)
	}
	return parts, nil
}

func (t *translator) replacementEscape() (text string, group int) {
	switch {
	case t.accept("g<0>"):
		return "", 0
	case t.accept("g<"):
		return "", t.groupNumber(t.until('>'))
	case t.accept(`\`):
		return `\`, -1
	case t.more() && !isAlphanumeric(t.pattern[t.at]):
		return `\`, -1
	}
	if reference := t.numberedReference(); reference != "" {
		return "", t.groupNumber(reference)
	}
	if letter := t.run("xuU", 1); letter != "" {
		t.fail(`bad escape \%s`, letter)
	}
	return string(t.escapedCharacter()), -1
}
