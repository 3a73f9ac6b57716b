// Package value is the data that playbooks work with, and Python's rules for it.
//
// A value is an `any` that holds nil, bool, int, *big.Int (only beyond int's range), float64, string, Time, *List or
// *Dict. Values loaded from the user's files may also hold *Template and *Sealed, which package vars resolves, and
// values inside a template may be Lazy or an Object.
//
// Only a *Template is ever evaluated, and only loaders of the user's own files make one. A plain string is always just
// text, so nothing that comes from a host can run as a template.
//
// Values are shared between hosts and goroutines: change only one that you made or cloned.
package value

import (
	"math/big"
	"strings"
	"sync/atomic"
	"time"

	"nozzle/runner/source"
)

// List is a Python list, tuple or range.
type List struct {
	Items []any
	Tuple bool
	// Range marks the result of range() under compat.NativeTemplates, which a template may use but not return.
	Range bool
	// Group marks a result of groupby: a tuple with the attributes `grouper` and `list`.
	Group bool
}

// NewList makes a list that owns items.
func NewList(items ...any) *List { return &List{Items: items} }

// NewTuple makes a tuple that owns items.
func NewTuple(items ...any) *List { return &List{Items: items, Tuple: true} }

// ListOf makes a list of Go values, each converted by Of.
func ListOf[T any](items []T) *List {
	list := &List{Items: make([]any, len(items))}
	for i, item := range items {
		list.Items[i] = Of(item)
	}
	return list
}

// Template is text from the user's own files that holds Jinja markup.
type Template struct {
	Source string
	At     source.Position
	// Parsed keeps the evaluator's form of Source, so that it is parsed once however many hosts use it.
	Parsed atomic.Value
}

// Trust returns text from the user's own files as a value: a *Template if it holds markup, else the string.
func Trust(text string, at source.Position) any {
	if HasMarkup(text) {
		return &Template{Source: text, At: at}
	}
	return text
}

// HasMarkup reports whether Jinja would do anything with text.
func HasMarkup(text string) bool {
	return strings.Contains(text, "{{") || strings.Contains(text, "{%") || strings.Contains(text, "{#") ||
		strings.HasPrefix(text, "#jinja2:")
}

// Lazy is a mapping whose values are computed when asked for, such as hostvars.
type Lazy interface {
	Names() []string
	Fetch(name string) (v any, found bool, err error)
}

// Object is a value that only templates make, such as a time span or a macro.
type Object interface {
	// TypeName is the name of the Python type.
	TypeName() string
	// String is Python's str of it.
	String() string
}

// Time is a Python datetime or date.
type Time struct {
	time.Time
	DateOnly bool
	Zoned    bool
}

// Integer returns n as an int where it fits, so that each number has one representation.
func Integer(n *big.Int) any {
	if n.IsInt64() {
		return int(n.Int64())
	}
	return n
}

// Clone copies lists and dicts at every depth.
func Clone(v any) any {
	switch v := v.(type) {
	case *List:
		list := &List{Items: make([]any, len(v.Items)), Tuple: v.Tuple}
		for i, item := range v.Items {
			list.Items[i] = Clone(item)
		}
		return list
	case *Dict:
		dict := v.Copy()
		for i := range dict.entries {
			dict.entries[i].value = Clone(dict.entries[i].value)
		}
		return dict
	}
	return v
}
