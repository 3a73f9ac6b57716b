// Package yamlout writes values as YAML, laid out byte for byte as Ansible's to_yaml (PyYAML over libyaml) lays them
// out, so that a file rendered by either stays unchanged under the other. It never writes anchors.
package yamlout

import (
	"cmp"
	"math"
	"math/big"
	"slices"
	"strings"

	"nozzle/runner/value"
	"nozzle/runner/yamldoc"
)

// Flow says which lists and dicts are written in brackets.
type Flow int

// The choices of PyYAML's default_flow_style: False, None and True.
const (
	FlowNever Flow = iota
	FlowLeaves
	FlowAlways
)

// Style is PyYAML's options. The zero Style writes blocks, indented by 2 and folded after 80 columns, in dict order.
type Style struct {
	// A negative Width never folds.
	Indent, Width int
	Flow          Flow
	// Quote is the preferred style of scalars: ', ", | or >, or 0 for plain.
	Quote                                       byte
	SortKeys, ASCII, ExplicitStart, ExplicitEnd bool
}

// maxSimpleKey is the longest key, in bytes, that needs no "?" before it.
const maxSimpleKey = 128

// Marshal writes one document. v holds no value.Lazy; a *value.Sealed stays encrypted, under a !vault tag.
func Marshal(v any, style Style) string {
	if style.Indent < 2 || style.Indent > 9 {
		style.Indent = 2
	}
	if style.Width < 0 {
		style.Width = math.MaxInt
	} else if style.Width <= 2*style.Indent {
		style.Width = 80
	}
	w := &writer{Style: style, margin: -1, afterSpace: true, inMargin: true}
	if style.ExplicitStart {
		w.mark("---")
	}
	w.node(v, false)
	if w.column > 0 {
		w.lineBreak('\n')
	}
	if style.ExplicitEnd || w.keptBreaks {
		w.out.WriteString("...\n")
	}
	return w.out.String()
}

// writer tracks the place in the line, which decides every fold.
type writer struct {
	Style
	out strings.Builder
	// margin is the current indentation, or -1 outside the root.
	margin, column, flowDepth int
	// inMargin: the line holds only spaces and block marks so far.
	afterSpace, inMargin bool
	// keptBreaks: the last block scalar keeps its final breaks, so libyaml marks the end of the document.
	keptBreaks bool
}

func (w *writer) put(r rune) {
	w.out.WriteRune(r)
	w.column++
	w.afterSpace, w.inMargin = false, false
}

func (w *writer) text(text string) {
	for _, r := range text {
		w.put(r)
	}
}

// mark writes text after a space, unless one is there.
func (w *writer) mark(text string) {
	if !w.afterSpace {
		w.put(' ')
	}
	w.text(text)
}

// blockMark writes a "-", "?" or ":" on a new line. A block may start on the same line.
func (w *writer) blockMark(r rune) {
	w.toMargin()
	w.put(r)
	w.inMargin = true
}

func (w *writer) lineBreak(r rune) {
	w.out.WriteRune(r)
	w.column, w.afterSpace, w.inMargin = 0, true, true
}

func (w *writer) toMargin() {
	margin := max(w.margin, 0)
	if !w.inMargin || w.column > margin || w.column == margin && !w.afterSpace {
		w.lineBreak('\n')
	}
	for ; w.column < margin; w.column++ {
		w.out.WriteByte(' ')
	}
	w.afterSpace = true
}

func (w *writer) foldIfWide() {
	if w.column > w.Width {
		w.toMargin()
	}
}

func (w *writer) node(v any, inDict bool) {
	outer := w.margin
	defer func() { w.margin = outer }()
	w.margin = max(outer, 0) + w.Indent
	var keys, items []any
	switch v := v.(type) {
	case *value.List:
		items = v.Items
	case *value.Dict:
		keys, items = w.entries(v)
	default:
		w.scalar(w.describe(v), false)
		return
	}
	if w.flowDepth > 0 || len(items) == 0 || w.Flow == FlowAlways || w.Flow == FlowLeaves && w.allPlain(keys) && w.allPlain(items) {
		w.flow(keys, items)
		return
	}
	if outer < 0 || keys == nil && inDict && !w.inMargin { // a list under a key is not indented
		w.margin = max(outer, 0)
	}
	for i, item := range items {
		if keys == nil {
			w.blockMark('-')
		} else if w.toMargin(); !w.simpleKey(keys[i]) {
			w.blockMark('?')
			w.node(keys[i], true)
			w.blockMark(':')
		}
		w.node(item, keys != nil)
	}
}

// flow writes a list, or a dict if keys is not nil, in brackets.
func (w *writer) flow(keys, items []any) {
	brackets := "[]"
	if keys != nil {
		brackets = "{}"
	}
	w.mark(brackets[:1])
	w.afterSpace = true
	w.flowDepth++
	for i, item := range items {
		if i > 0 {
			w.put(',')
		}
		w.foldIfWide()
		if keys != nil && !w.simpleKey(keys[i]) {
			w.mark("?")
			w.node(keys[i], true)
			w.foldIfWide()
			w.mark(":")
		}
		w.node(item, keys != nil)
	}
	w.flowDepth--
	w.text(brackets[1:])
}

// simpleKey writes key and its colon, if the key fits on one line.
func (w *writer) simpleKey(key any) bool {
	s := w.describe(key)
	if _, tuple := key.(*value.List); tuple || len(s.text) > maxSimpleKey || strings.ContainsFunc(s.text, isBreak) {
		return false
	}
	w.scalar(s, true)
	w.put(':')
	return true
}

// entries keeps the dict's order where its keys cannot be compared.
func (w *writer) entries(dict *value.Dict) (keys, items []any) {
	keys = dict.Keys()
	if w.SortKeys {
		var failure error
		slices.SortStableFunc(keys, func(a, b any) int {
			order, err := value.Compare(a, b)
			failure = cmp.Or(failure, err)
			return order
		})
		if failure != nil {
			keys = dict.Keys()
		}
	}
	items = make([]any, len(keys))
	for i, key := range keys {
		items[i], _ = dict.Lookup(key)
	}
	return keys, items
}

func (w *writer) allPlain(items []any) bool {
	for _, item := range items {
		switch item.(type) {
		case *value.List, *value.Dict, *value.Sealed:
			return false
		}
	}
	return w.Quote == 0
}

// scalar is a value's text and how it would best be written.
type scalar struct {
	text, tag string
	quote     byte
	// typed values lose their type in quotes, unless tagged.
	typed bool
}

func (w *writer) describe(v any) scalar {
	s := scalar{text: value.Str(v), quote: w.Quote, typed: true}
	switch v := v.(type) {
	case nil:
		s.text = "null"
	case bool:
		s.text = strings.ToLower(s.text)
	case int, *big.Int, value.Time:
	case float64:
		if s.text = strings.NewReplacer("inf", ".inf", "nan", ".nan").Replace(s.text); !strings.Contains(s.text, ".") {
			s.text = strings.Replace(s.text, "e", ".0e", 1)
		}
	case *value.Sealed:
		s = scalar{text: v.Ciphertext, tag: "!vault", quote: '|'}
	default:
		s.typed = false
		if s.quote == 0 && (s.text == "<<" || s.text == "=" || yamldoc.ImplicitTag(s.text) != "!!str") {
			s.quote = '\''
		}
	}
	return s
}
