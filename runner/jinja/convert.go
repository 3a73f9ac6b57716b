package jinja

import (
	"math"
	"math/big"
	"strconv"
	"unicode/utf8"

	"nozzle/runner/value"
)

// Iterate lists what a for loop would visit: a list's items, a mapping's keys or a string's characters.
// The slice may be the list's own, and must not be changed.
func Iterate(v any) (items []any, err error) {
	defer catch(&err)
	return iterate(v), nil
}

// ListMembers evaluates one level of a mapping. ok is false if v is no mapping.
func ListMembers(v any) (members *value.Dict, ok bool, err error) {
	defer catch(&err)
	members, ok = asDict(v)
	if is[*lazyDict](v) {
		defined(findDeferredError(valuesOf(members)))
	}
	return members, ok, nil
}

// Truth is Python's bool(), and fails on an Undefined.
func Truth(v any) (result bool, err error) {
	defer catch(&err)
	return truth(v), nil
}

// asciiCharacters spares a long text an allocation for each.
var asciiCharacters = func() (all [utf8.RuneSelf]any) {
	for c := range all {
		all[c] = string(rune(c))
	}
	return all
}()

func iterate(v any) []any {
	switch v := defined(v).(type) {
	case *value.List:
		return v.Items
	case *value.Dict:
		return v.Keys()
	case *lazyDict:
		return v.stored.Keys()
	case value.Lazy:
		return stringList(v.Names()).Items
	case string:
		count := utf8.RuneCountInString(v)
		checkItems(count)
		items := make([]any, 0, count)
		for len(v) > 0 {
			if v[0] < utf8.RuneSelf {
				items, v = append(items, asciiCharacters[v[0]]), v[1:]
			} else {
				_, size := utf8.DecodeRuneInString(v)
				items, v = append(items, v[:size]), v[size:]
			}
		}
		return items
	}
	panic(errorf("'%s' object is not iterable", value.TypeName(v)))
}

func stringList(texts []string) *value.List {
	items := make([]any, len(texts))
	for i, text := range texts {
		items[i] = text
	}
	return value.NewList(items...)
}

func truth(v any) bool {
	switch v := v.(type) {
	case bool:
		return v
	case *lazyDict:
		return v.stored.Len() > 0
	case interface{ IsZero() bool }:
		_, isTime := v.(value.Time)
		return isTime || !v.IsZero()
	}
	return value.Truth(defined(v))
}

// str is Python's str().
func str(v any) string {
	switch v := v.(type) {
	case string:
		return v
	case int:
		return strconv.Itoa(v)
	}
	return value.Str(plain(v))
}

func length(v any) int {
	switch v := defined(v).(type) {
	case string:
		return utf8.RuneCountInString(v)
	case *value.List:
		return len(v.Items)
	case *value.Dict:
		return v.Len()
	case *lazyDict:
		return v.stored.Len()
	case *lazyList:
		return len(v.stored.Items)
	case value.Lazy:
		return len(v.Names())
	}
	panic(errorf("object of type '%s' has no len()", value.TypeName(v)))
}

func asInt(v any) (int, bool) {
	switch v := v.(type) {
	case int:
		return v, true
	case bool:
		if v {
			return 1, true
		}
		return 0, true
	}
	return 0, false
}

// asBig may return v itself, which must not be changed.
func asBig(v any) (*big.Int, bool) {
	if n, ok := asInt(v); ok {
		return big.NewInt(int64(n)), true
	}
	n, ok := v.(*big.Int)
	return n, ok
}

func asFloat(v any) (float64, bool) {
	switch v := v.(type) {
	case float64:
		return v, true
	case *big.Int:
		f, _ := v.Float64()
		if math.IsInf(f, 0) {
			failf("int too large to convert to float")
		}
		return f, true
	}
	n, ok := asInt(v)
	return float64(n), ok
}

func asDict(v any) (*value.Dict, bool) {
	if lazy, ok := v.(value.Lazy); ok {
		return expand(lazy), true
	}
	dict, ok := v.(*value.Dict)
	return dict, ok
}

// truncate is Python's int() of a float.
func truncate(f float64) any {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		failf("cannot convert float %s to integer", value.FormatFloat(f))
	}
	if math.Abs(f) < 1<<62 {
		return int(f)
	}
	whole, _ := big.NewFloat(f).Int(nil)
	return value.Integer(whole)
}
