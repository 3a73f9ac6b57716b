package value

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// strayByte is added to a byte that is not UTF-8 to give the lone surrogate by which Python stands for it.
const strayByte = 0xdc00

// JSONStyle holds the options of Python's json.dumps. The zero value writes one line, and keeps non-ASCII text.
type JSONStyle struct {
	// Indent, if positive, puts each item on its own line. Lines does so without it, as Python's indent=0 does.
	Indent int
	Lines  bool

	SortKeys, ASCII bool
	// MarkUnsafe writes a string that looks like a template as {"__ansible_unsafe": ...}, which loaders keep as text.
	MarkUnsafe bool
	// ItemSeparator defaults to ", ", or to "," between lines. KeySeparator defaults to ": ".
	ItemSeparator, KeySeparator string
	// MaxSize, if positive, ends writing with an error soon after the text has exceeded that many bytes.
	MaxSize int
	// End follows the whole text.
	End string
}

// JSON is Python's json.dumps with Ansible's encoder. A *Template gives its source, a *Sealed stays encrypted as
// {"__ansible_vault": ...}, a Time gives its ISO form, and a Lazy is expanded.
func JSON(v any, style JSONStyle) (string, error) {
	chunks, err := JSONChunks(v, style)
	return strings.Join(chunks, ""), err
}

// JSONChunks is JSON for a text that may be too long to copy for nothing.
func JSONChunks(v any, style JSONStyle) ([]string, error) {
	style.Lines = style.Lines || style.Indent > 0
	style.KeySeparator = cmp.Or(style.KeySeparator, ": ")
	if style.Lines {
		style.ItemSeparator = cmp.Or(style.ItemSeparator, ",")
	}
	style.ItemSeparator = cmp.Or(style.ItemSeparator, ", ")
	w := jsonWriter{JSONStyle: style, sorted: map[int]sortedObject{}}
	if err := w.value(v, 0); err != nil {
		return nil, err
	}
	w.out.WriteString(style.End)
	return append(w.full, w.out.String()), nil
}

// unfetched is an item of a Lazy. Fetching it only as it is written keeps one host's variables in memory, not all.
type unfetched struct {
	from Lazy
	name string
}

// jsonChunk is the size at which written text is set aside, so that a long text is not copied each time it doubles.
const jsonChunk = 64 << 10

type jsonWriter struct {
	JSONStyle
	full     []string
	fullSize int
	out      bytes.Buffer
	// sorted holds the last object of each depth, since the next one often has the same keys.
	sorted map[int]sortedObject
}

type sortedObject struct {
	entries []entry
	order   []int
}

// keyOrder lists the indexes of the entries by their keys' order.
func (w *jsonWriter) keyOrder(entries []entry, depth int) (order []int, err error) {
	if last := w.sorted[depth]; slices.EqualFunc(last.entries, entries, func(a, b entry) bool { return a.key == b.key }) {
		return last.order, nil
	}
	order = make([]int, len(entries))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int {
		if x, ok := entries[i].key.(string); ok {
			if y, ok := entries[j].key.(string); ok {
				return strings.Compare(x, y)
			}
		}
		sign, failure := Compare(entries[i].key, entries[j].key)
		err = cmp.Or(err, failure)
		return sign
	})
	w.sorted[depth] = sortedObject{entries, order}
	return order, err
}

func (w *jsonWriter) value(v any, depth int) error {
	switch v := v.(type) {
	case string:
		if w.MarkUnsafe && HasMarkup(v) {
			return w.object([]entry{{"__ansible_unsafe", &Template{Source: v}}}, depth)
		}
		w.string(v)
	case *Template:
		w.string(v.Source)
	case Time:
		w.string(v.ISO("T"))
	case *Sealed:
		return w.object([]entry{{VaultKey, v.Ciphertext}}, depth)
	case *List:
		return w.sequence("[]", len(v.Items), depth, func(i int) error { return w.value(v.Items[i], depth+1) })
	case *Dict:
		if v == nil {
			return w.object(nil, depth)
		}
		return w.object(v.entries, depth)
	case Lazy:
		var entries []entry
		for _, name := range v.Names() {
			entries = append(entries, entry{name, unfetched{v, name}})
		}
		return w.object(entries, depth)
	case unfetched:
		item, _, err := v.from.Fetch(v.name)
		if err != nil {
			return err
		}
		return w.value(item, depth)
	default:
		text, ok := jsonAtom(v)
		if !ok {
			return fmt.Errorf("Object of type %s is not JSON serializable", TypeName(v))
		}
		w.out.WriteString(text)
	}
	return nil
}

func jsonAtom(v any) (string, bool) {
	switch v := v.(type) {
	case nil:
		return "null", true
	case bool:
		if v {
			return "true", true
		}
		return "false", true
	case int, *big.Int:
		return Str(v), true
	case float64:
		if math.IsNaN(v) {
			return "NaN", true
		}
		return strings.Replace(FormatFloat(v), "inf", "Infinity", 1), true
	}
	return "", false
}

func (w *jsonWriter) object(entries []entry, depth int) (err error) {
	var order []int
	if w.SortKeys && len(entries) > 1 {
		if order, err = w.keyOrder(entries, depth); err != nil {
			return err
		}
	}
	return w.sequence("{}", len(entries), depth, func(i int) error {
		if order != nil {
			i = order[i]
		}
		name, ok := entries[i].key.(string)
		if !ok {
			if name, ok = jsonAtom(entries[i].key); !ok {
				return fmt.Errorf("keys must be str, int, float, bool or None, not %s", TypeName(entries[i].key))
			}
		}
		w.string(name)
		w.out.WriteString(w.KeySeparator)
		return w.value(entries[i].value, depth+1)
	})
}

func (w *jsonWriter) sequence(brackets string, length, depth int, item func(int) error) error {
	if depth >= MaxDepth {
		return fmt.Errorf("the value holds itself, or is nested more than %d deep", MaxDepth)
	}
	w.out.WriteByte(brackets[0])
	for i := range length {
		if i > 0 {
			w.out.WriteString(w.ItemSeparator)
		}
		if w.out.Len() >= jsonChunk {
			if w.fullSize += w.out.Len(); w.MaxSize > 0 && w.fullSize > w.MaxSize {
				return fmt.Errorf("the text would be longer than the limit of %d bytes", w.MaxSize)
			}
			w.full = append(w.full, w.out.String())
			w.out.Reset()
		}
		w.newLine(depth + 1)
		if err := item(i); err != nil {
			return err
		}
	}
	if length > 0 {
		w.newLine(depth)
	}
	return w.out.WriteByte(brackets[1])
}

func (w *jsonWriter) newLine(depth int) {
	if w.Lines {
		w.out.WriteByte('\n')
		w.out.WriteString(strings.Repeat(" ", depth*max(w.Indent, 0)))
	}
}

func (w *jsonWriter) string(text string) {
	w.out.WriteByte('"')
	written := 0
	for i := 0; i < len(text); {
		if c := text[i]; ' ' <= c && c <= '~' && c != '"' && c != '\\' {
			i++
			continue
		}
		r, size := utf8.DecodeRuneInString(text[i:])
		if r == utf8.RuneError && size == 1 {
			r = strayByte + rune(text[i])
		} else if r > '~' && !w.ASCII {
			i += size
			continue
		}
		w.out.WriteString(text[written:i])
		w.escape(r)
		i += size
		written = i
	}
	w.out.WriteString(text[written:])
	w.out.WriteByte('"')
}

func (w *jsonWriter) escape(r rune) {
	const hex = "0123456789abcdef"
	if i := strings.IndexRune("\"\\\b\f\n\r\t", r); i >= 0 {
		w.out.Write([]byte{'\\', `"\bfnrt`[i]})
	} else if r > 0xffff {
		high, low := utf16.EncodeRune(r)
		w.escape(high)
		w.escape(low)
	} else {
		w.out.Write([]byte{'\\', 'u', hex[r>>12], hex[r>>8&15], hex[r>>4&15], hex[r&15]})
	}
}
