package jinja

import (
	"math"
	"slices"

	"nozzle/runner/value"
)

var listMethods, dictMethods map[string]builtin

func init() {
	listMethods = map[string]builtin{
		"append": listAppend, "extend": listExtend, "insert": listInsert, "pop": listPop, "remove": listRemove,
		"sort": listSort, "index": listIndex, "count": listCount, "__setitem__": listSetItem,
		"clear":        func(c *Call) any { changing[*value.List](c).Items = nil; return nil },
		"reverse":      func(c *Call) any { slices.Reverse(changing[*value.List](c).Items); return nil },
		"copy":         func(c *Call) any { return value.NewList(slices.Clone(iterate(c.Input))...) },
		"__contains__": containsMethod, "__getitem__": getItemMethod, "__len__": lengthMethod,
	}
	dictMethods = map[string]builtin{
		"keys": func(c *Call) any { return value.NewList(iterate(c.Input)...) }, "values": dictValues, "items": dictItems,
		"get": dictGet, "pop": dictPop, "popitem": dictPopItem, "setdefault": dictSet, "__setitem__": dictSet, "__delitem__": dictPop,
		"update":       func(c *Call) any { changing[*value.Dict](c).Update(dictFrom(c)); return nil },
		"clear":        func(c *Call) any { *changing[*value.Dict](c) = value.Dict{}; return nil },
		"copy":         func(c *Call) any { dict, _ := asDict(c.Input); return dict.Copy() },
		"__contains__": containsMethod, "__getitem__": getItemMethod, "__len__": lengthMethod,
	}
}

func isMutator(name string) bool {
	switch name {
	case "append", "extend", "insert", "pop", "remove", "sort", "reverse", "clear", "update", "popitem", "setdefault",
		"__setitem__", "__delitem__":
		return true
	}
	return false
}

// changing returns the receiver of a method that changes it, having made sure that this is safe.
func changing[T any](c *Call) T {
	if !c.run.mutates {
		failf("%s() changes its value, and so must be called directly, as in x.%[1]s(...)", c.Name)
	}
	stored := c.Args
	if c.Name == "extend" && len(stored) == 1 {
		stored = iterate(stored[0])
	} else if c.Name == "update" {
		stored = valuesOf(dictFrom(c))
	}
	if encloses(stored, c.Input, 0, &settler{}) {
		failf("%s() would put a value inside itself", c.Name)
	}
	return c.Input.(T)
}

func encloses(values []any, container any, depth int, limits *settler) bool {
	limits.enter(len(values), depth)
	return slices.ContainsFunc(values, func(v any) bool {
		switch inner := v.(type) {
		case *value.List:
			return v == container || encloses(inner.Items, container, depth+1, limits)
		case *value.Dict:
			return v == container || encloses(valuesOf(inner), container, depth+1, limits)
		}
		return false
	})
}

func oneArgument(c *Call) (v any) {
	c.bind("value", &v)
	return v
}

func containsMethod(c *Call) any { return contains(c.Input, oneArgument(c)) }
func getItemMethod(c *Call) any  { return defined(getItem(c.Input, oneArgument(c))) }
func lengthMethod(c *Call) any   { c.bind(""); return length(c.Input) }

func listAppend(c *Call) any {
	list := changing[*value.List](c)
	list.Items = append(list.Items, oneArgument(c))
	return nil
}

func listExtend(c *Call) any {
	list, items := changing[*value.List](c), iterate(oneArgument(c))
	checkItems(len(list.Items) + len(items))
	list.Items = append(list.Items, items...)
	return nil
}

func listInsert(c *Call) any {
	var index, v any
	c.bind("index object", &index, &v)
	list := changing[*value.List](c)
	at, _, _ := sliceRange([3]any{index}, len(list.Items))
	list.Items = slices.Insert(list.Items, at, v)
	return nil
}

func listSetItem(c *Call) any {
	var index, v any
	c.bind("index object", &index, &v)
	list := changing[*value.List](c)
	at, ok := position(index, len(list.Items))
	if !ok {
		failf("list assignment index out of range")
	}
	list.Items[at] = v
	return nil
}

func listPop(c *Call) any {
	list, index := changing[*value.List](c), -1
	c.bind("index?", &index)
	at, ok := position(index, len(list.Items))
	if !ok {
		failf("pop index out of range")
	}
	v := list.Items[at]
	list.Items = slices.Delete(list.Items, at, at+1)
	return v
}

func listRemove(c *Call) any {
	list, at := changing[*value.List](c), listIndex(c).(int)
	list.Items = slices.Delete(list.Items, at, at+1)
	return nil
}

func listSort(c *Call) any {
	reverse := false
	c.bind("reverse?", &reverse)
	list := changing[*value.List](c)
	list.Items = sorted(list.Items, func(v any) any { return v }, reverse)
	return nil
}

func listIndex(c *Call) any {
	var wanted any
	var bounds [3]any
	c.bind("value start? stop?", &wanted, &bounds[0], &bounds[1])
	items := iterate(c.Input)
	start, stop, _ := sliceRange(bounds, len(items))
	at := indexOf(items[start:max(start, stop)], wanted)
	if at < 0 {
		failf("%s is not in list", value.Repr(plain(wanted)))
	}
	return start + at
}

func listCount(c *Call) any {
	wanted, count := oneArgument(c), 0
	for _, item := range iterate(c.Input) {
		if equal(item, wanted) {
			count++
		}
	}
	return count
}

func requireDict(c *Call) *value.Dict {
	dict, ok, err := ListMembers(c.Input)
	if check(err); !ok {
		failf("%s needs a mapping, not %s", c.Name, value.TypeName(c.Input))
	}
	return dict
}

func valuesOf(dict *value.Dict) []any {
	values := make([]any, dict.Len())
	for i := range values {
		_, values[i] = dict.Entry(i)
	}
	return values
}

func pairsOf(dict *value.Dict) []any {
	pairs := make([]any, dict.Len())
	for i := range pairs {
		pairs[i] = value.NewTuple(dict.Entry(i))
	}
	return pairs
}

func dictValues(c *Call) any { return value.NewList(valuesOf(requireDict(c))...) }
func dictItems(c *Call) any  { return value.NewList(pairsOf(requireDict(c))...) }

func dictGet(c *Call) any {
	var key, fallback any
	c.bind("key default?", &key, &fallback)
	if v, ok := item(c.Input, hashable(key)); ok {
		return v
	}
	return fallback
}

func dictPop(c *Call) any {
	var key, fallback any = nil, unset{}
	c.bind("key default?", &key, &fallback)
	dict := changing[*value.Dict](c)
	key = hashable(key)
	if v, ok := dict.Lookup(key); ok {
		dict.Delete(key)
		return v
	}
	if !isSet(fallback) {
		failf("KeyError: %s", value.Repr(key))
	}
	return fallback
}

func dictPopItem(c *Call) any {
	dict := changing[*value.Dict](c)
	if dict.Len() == 0 {
		failf("popitem(): dictionary is empty")
	}
	key, v := dict.Entry(dict.Len() - 1)
	dict.Delete(key)
	return value.NewTuple(key, v)
}

func dictSet(c *Call) any {
	var key, v any
	c.bind("key default?", &key, &v)
	dict := changing[*value.Dict](c)
	key = hashable(key)
	if c.Name == "__setitem__" {
		dict.Set(key, v)
		return nil
	}
	if existing, ok := dict.Lookup(key); ok {
		return existing
	}
	dict.Set(key, v)
	return v
}

// method is a bound method that takes no arguments and whose result is known.
func method(name string, result any) (any, bool) {
	return &function{name: name, code: func(c *Call) any { c.bind(""); return result }}, true
}

func numberAttribute(number any, name string) (any, bool) {
	whole, isWhole := asBig(number)
	switch {
	case bitwiseMethods[name] != nil && isWhole:
		return &function{name: name, self: number, code: applyBitwiseMethod}, true
	case name == "real", name == "numerator" && isWhole:
		return signed("+", number), true
	case name == "imag" && isWhole:
		return 0, true
	case name == "imag":
		return 0.0, true
	case name == "denominator" && isWhole:
		return 1, true
	case name == "bit_length" && isWhole:
		return method(name, whole.BitLen())
	case name == "conjugate":
		return method(name, number)
	case name == "is_integer":
		f, _ := number.(float64)
		return method(name, math.Mod(f, 1) == 0)
	}
	return nil, false
}
