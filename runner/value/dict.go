package value

import (
	"iter"
	"math"
	"math/big"
	"slices"

	"nozzle/runner/source"
)

// Below this size a scan beats a hash table, and most dicts are this small.
const indexThreshold = 8

// Dict is a Python dict: it keeps insertion order, and 1, 1.0 and True are one key. A nil *Dict reads as empty.
type Dict struct {
	entries []entry
	index   index
	places  *places
}

type entry struct{ key, value any }

// places says where a loaded dict and its keys stand in their file.
type places struct {
	start source.Position
	keys  []source.Position
}

// NewDict makes an empty dict with room for size entries.
func NewDict(size int) *Dict { return &Dict{entries: make([]entry, 0, size)} }

// NewDictAt makes an empty dict that remembers where it, and each key added by SetAt, was written.
func NewDictAt(size int, at source.Position) *Dict {
	return &Dict{entries: make([]entry, 0, size), places: &places{start: at, keys: make([]source.Position, 0, size)}}
}

// DictOf makes a dict of alternating keys and Go values, each converted by Of.
func DictOf(pairs ...any) *Dict {
	d := NewDict(len(pairs) / 2)
	for pair := range slices.Chunk(pairs, 2) {
		d.Set(pair[0], Of(pair[1]))
	}
	return d
}

// Len is the number of entries.
func (d *Dict) Len() int {
	if d == nil {
		return 0
	}
	return len(d.entries)
}

// Lookup finds a key of any type.
func (d *Dict) Lookup(key any) (any, bool) {
	if i := d.find(key); i >= 0 {
		return d.entries[i].value, true
	}
	return nil, false
}

// Get finds a string key.
func (d *Dict) Get(name string) (any, bool) {
	if i := d.findName(name); i >= 0 {
		return d.entries[i].value, true
	}
	return nil, false
}

// Has reports whether a string key is present.
func (d *Dict) Has(name string) bool { return d.findName(name) >= 0 }

// Value is the value of a string key, or nil.
func (d *Dict) Value(name string) any {
	v, _ := d.Get(name)
	return v
}

// Field is the value of a string key if it has type T, else T's zero value.
func Field[T any](d *Dict, name string) T {
	v, _ := d.Value(name).(T)
	return v
}

// Set adds or replaces an entry; a replaced one keeps its place.
func (d *Dict) Set(key, v any) {
	if i := d.find(key); i >= 0 {
		d.entries[i].value = v
		return
	}
	d.entries = append(d.entries, entry{key, v})
	if d.index != nil {
		d.index = d.index.add(hashOf(key), len(d.entries)-1)
	} else if len(d.entries) > indexThreshold {
		d.reindex()
	}
}

// SetAt is Set for loaders, on a dict made by NewDictAt.
func (d *Dict) SetAt(key, v any, at source.Position) {
	d.Set(key, v)
	if len(d.places.keys) == len(d.entries)-1 {
		d.places.keys = append(d.places.keys, at)
	}
}

// Delete removes an entry, and reports whether it was there.
func (d *Dict) Delete(key any) bool {
	i := d.find(key)
	if i < 0 {
		return false
	}
	d.entries = slices.Delete(d.entries, i, i+1)
	if d.places != nil && i < len(d.places.keys) {
		d.places = &places{d.places.start, slices.Delete(slices.Clone(d.places.keys), i, i+1)}
	}
	if d.index != nil {
		d.index.remove(hashOf(key), i, len(d.entries)+1)
	}
	return true
}

// Update sets every entry of other.
func (d *Dict) Update(other *Dict) {
	for key, v := range other.All() {
		d.Set(key, v)
	}
}

// Copy makes a dict with the same entries and positions; the values are shared.
func (d *Dict) Copy() *Dict {
	if d == nil {
		return &Dict{}
	}
	return &Dict{entries: slices.Clone(d.entries), index: slices.Clone(d.index), places: d.places}
}

// Extended makes a dict with the same entries, without their positions, and with room for more.
func (d *Dict) Extended(room int) *Dict {
	if d == nil {
		return NewDict(room)
	}
	return &Dict{entries: append(make([]entry, 0, len(d.entries)+room), d.entries...), index: slices.Clone(d.index)}
}

// All yields the entries in order.
func (d *Dict) All() iter.Seq2[any, any] {
	return func(yield func(any, any) bool) {
		for i := 0; i < d.Len(); i++ { //nolint:intrange // the loop's body may delete entries
			if !yield(d.entries[i].key, d.entries[i].value) {
				return
			}
		}
	}
}

// Named yields the entries in order, with each key as text.
func (d *Dict) Named() iter.Seq2[string, any] {
	return func(yield func(string, any) bool) {
		for key, v := range d.All() {
			if !yield(Str(key), v) {
				return
			}
		}
	}
}

// Entry returns the i-th entry.
func (d *Dict) Entry(i int) (key, v any) { return d.entries[i].key, d.entries[i].value }

// SetEntry replaces the value of the i-th entry.
func (d *Dict) SetEntry(i int, v any) { d.entries[i].value = v }

// Keys lists the keys in order.
func (d *Dict) Keys() []any {
	keys := make([]any, d.Len())
	for i := range keys {
		keys[i] = d.entries[i].key
	}
	return keys
}

// Names lists the keys in order, as text.
func (d *Dict) Names() []string {
	names := make([]string, d.Len())
	for i := range names {
		names[i] = Str(d.entries[i].key)
	}
	return names
}

// Position is where the dict was written, if it was loaded from a file.
func (d *Dict) Position() source.Position {
	if d == nil || d.places == nil {
		return source.Position{}
	}
	return d.places.start
}

// PositionOf is where a key was written, or else where the dict was.
func (d *Dict) PositionOf(name string) source.Position {
	if i := d.findName(name); i >= 0 && d.places != nil && i < len(d.places.keys) {
		return d.places.keys[i]
	}
	return d.Position()
}

func (d *Dict) findName(name string) int {
	if d == nil {
		return -1
	}
	if d.index != nil {
		return d.index.find(hashName(name), func(i int) bool { return d.entries[i].key == name })
	}
	for i := range d.entries {
		if key, ok := d.entries[i].key.(string); ok && key == name {
			return i
		}
	}
	return -1
}

func (d *Dict) find(key any) int {
	if name, ok := key.(string); ok {
		return d.findName(name)
	}
	if d == nil {
		return -1
	}
	hash := HashKey(key)
	if d.index != nil {
		return d.index.find(hashOf(hash), func(i int) bool { return HashKey(d.entries[i].key) == hash })
	}
	return slices.IndexFunc(d.entries, func(e entry) bool { return HashKey(e.key) == hash })
}

func (d *Dict) reindex() {
	d.index = newIndex(cap(d.entries))
	for i := range d.entries {
		d.index.place(slot{hashOf(d.entries[i].key), uint32(i + 1)})
	}
}

// compositeKey stands for a value that Go cannot compare with ==.
type compositeKey string

// HashKey maps a value to a Go map key, so that values that Python holds equal get the same one.
func HashKey(v any) any {
	switch v := v.(type) {
	case bool:
		if v {
			return 1
		}
		return 0
	case float64:
		if v == math.Trunc(v) && !math.IsInf(v, 0) {
			whole, _ := big.NewFloat(v).Int(nil)
			return HashKey(Integer(whole))
		}
	case *big.Int, Time, Object:
		return compositeKey(Repr(v))
	case *List, *Dict:
		return compositeKey(appendCanonical(nil, v))
	}
	return v
}

// appendCanonical writes a container so that equal ones, such as dicts in another order, come out the same.
func appendCanonical(out []byte, v any) []byte {
	switch v := v.(type) {
	case *List:
		opening, closing := v.brackets()
		out = append(out, opening)
		for _, item := range v.Items {
			out = append(appendCanonical(out, item), ',')
		}
		return append(out, closing)
	case *Dict:
		entries := make([]string, 0, v.Len())
		for key, item := range v.All() {
			entries = append(entries, string(appendCanonical(append(appendCanonical(nil, key), ':'), item)))
		}
		slices.Sort(entries)
		out = append(out, '{')
		for _, e := range entries {
			out = append(append(out, e...), ',')
		}
		return append(out, '}')
	}
	key := HashKey(v)
	if composite, ok := key.(compositeKey); ok {
		return append(out, composite...)
	}
	return appendRepr(out, key)
}
