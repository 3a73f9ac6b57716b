package keyvalue

import (
	"strings"

	"nozzle/runner/source"
)

// word is a run of text and the white space after it.
type word struct{ text, gap string }

// nesting is what is open at some point of the text.
type nesting struct {
	quote  byte
	blocks [3]int
}

func (n *nesting) open() bool { return *n != nesting{} }

// pass moves over a piece that holds no space. As under Ansible, quotes count inside blocks and blocks inside quotes.
func (n *nesting) pass(piece string) {
	for i := range len(piece) {
		if c := piece[i]; (c == '"' || c == '\'') && (i == 0 || piece[i-1] != '\\') {
			switch n.quote {
			case 0:
				n.quote = c
			case c:
				n.quote = 0
			}
		}
	}
	for i, marks := range [3][2]string{{"{{", "}}"}, {"{%", "%}"}, {"{#", "#}"}} {
		n.blocks[i] = max(0, n.blocks[i]+strings.Count(piece, marks[0])-strings.Count(piece, marks[1]))
	}
}

// split returns the white space that text starts with, and its words.
func split(text string) (lead string, words []word, err error) {
	var (
		state   nesting
		current strings.Builder
	)
	if lead, text = cutGap(text, true); text != "" {
		lead = dedent("\n" + lead)[1:]
	}
	for text != "" {
		end := strings.IndexAny(text, " \n")
		if end < 0 {
			end = len(text)
		}
		state.pass(text[:end])
		current.WriteString(text[:end])
		var gap string
		if gap, text = cutGap(text[end:], state.quote == 0); state.open() {
			current.WriteString(gap)
			continue
		}
		if text != "" {
			gap = dedent(gap)
		}
		words = append(words, word{current.String(), gap})
		current.Reset()
	}
	if state.open() {
		return "", nil, source.Errorf(source.Position{}, "the arguments have an unbalanced quote or Jinja block").
			Hintf("close every quote and {{ }}, in comments too, or give the arguments as a YAML mapping")
	}
	return lead, words, nil
}

// dedent drops an indentation of exactly one space, as Ansible does: a here-document must come out the same.
func dedent(gap string) string {
	if strings.HasSuffix(gap, "\n ") {
		return gap[:len(gap)-1]
	}
	return gap
}

// cutGap takes the white space off the start of text. With joinLines, a backslash that stands alone is part of it:
// that goes, along with the end of its line.
func cutGap(text string, joinLines bool) (gap, rest string) {
	var space []byte
	for {
		rest = strings.TrimLeft(text, " \n")
		space = append(space, text[:len(text)-len(rest)]...)
		after, found := strings.CutPrefix(rest, `\`)
		if !joinLines || !found || after != "" && after[0] != ' ' && after[0] != '\n' {
			return string(space), rest
		}
		text = after
		if next, ends := strings.CutPrefix(strings.TrimLeft(after, " "), "\n"); ends {
			text = next
		}
		if last := len(space) - 1; last >= 0 && space[last] == ' ' && (text == "" || text[0] == ' ' || text[0] == '\n') {
			space = space[:last]
		}
	}
}
