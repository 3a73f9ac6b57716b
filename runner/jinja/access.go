package jinja

import (
	"math"
	"math/big"
	"slices"
	"unicode/utf8"

	"nozzle/runner/value"
)

// GetItem is `v[key]`: an item, or else an attribute. What is missing comes back as a *Undefined.
func GetItem(v, key any) (result any, err error) {
	defer catch(&err)
	return getItem(v, key), nil
}

// getAttr is `owner.name`: an attribute, or else an item. It may return a lazyList.
func getAttr(owner any, name string) any {
	if v, ok := attribute(owner, name); ok {
		return v
	}
	switch owner := owner.(type) {
	case *value.Dict:
		if v, ok := owner.Get(name); ok {
			return v
		}
	case value.Lazy:
		if v, ok := itemLazily(owner, name); ok {
			return v
		}
	case *Undefined:
		return chained(owner)
	}
	return missingMember(owner, name)
}

// isPrivateAttribute reports whether the sandbox of compat.NativeTemplates hides the attribute.
func isPrivateAttribute(name string) bool { return name[0] == '_' && bitwiseMethods[name] == nil }

func getPrivateAttribute(owner any, name string) any {
	if _, exists := attribute(owner, name); exists && !is[*namespace](owner) {
		return NewUndefined("access to attribute '" + name + "' of '" + value.TypeName(owner) + "' object is unsafe.")
	}
	return getAttr(owner, name)
}

func chained(u *Undefined) any {
	if u.lenient {
		fail(u.Err())
	}
	return u
}

func getItem(owner, key any) any { return forceList(getItemLazily(owner, key)) }

func getItemLazily(owner, key any) any {
	if u, ok := owner.(*Undefined); ok {
		return chained(u)
	}
	if v, ok := itemLazily(owner, key); ok {
		return v
	}
	owner = forceList(owner)
	if name, ok := key.(string); ok {
		if v, ok := attribute(owner, name); ok {
			return v
		}
	}
	return missingMember(owner, plain(key))
}

func item(owner, key any) (any, bool) {
	v, found := itemLazily(owner, key)
	return forceList(v), found
}

func itemLazily(owner, key any) (any, bool) {
	switch owner := owner.(type) {
	case *value.Dict:
		return owner.Lookup(plain(key))
	case *lazyDict:
		return owner.lookUp(plain(key))
	case *lazyList:
		if i, ok := position(defined(key), len(owner.stored.Items)); ok {
			return owner.resolveMember(owner.stored.Items[i]), true
		}
	case value.Lazy:
		if name, ok := defined(key).(string); ok {
			return fetch(owner, name)
		}
	case *value.List:
		if i, ok := position(key, len(owner.Items)); ok {
			return owner.Items[i], true
		}
	case string:
		count := utf8.RuneCountInString(owner)
		if i, ok := position(key, count); ok {
			return substring(owner, count, i, i+1), true
		}
	}
	return nil, false
}

// position turns an index, which may count from the end, into an offset.
func position(key any, size int) (int, bool) {
	i, ok := asInt(key)
	if i < 0 {
		i += size
	}
	return i, ok && i >= 0 && i < size
}

// attributed is an object with attributes.
type attributed interface {
	attribute(name string) (any, bool)
}

// attribute is Python's getattr.
func attribute(owner any, name string) (any, bool) {
	var methods map[string]builtin
	switch owner := owner.(type) {
	case *value.Dict:
		methods = dictMethods
	case value.Lazy:
		if isMutator(name) {
			return nil, false
		}
		methods = dictMethods
	case string:
		methods = stringMethods
	case *value.List:
		if index := slices.Index([]string{"grouper", "list"}, name); owner.Group && index >= 0 {
			return owner.Items[index], true
		}
		if owner.Tuple && name != "index" && name != "count" {
			return nil, false
		}
		methods = listMethods
	case bool, int, *big.Int, float64:
		return numberAttribute(owner, name)
	case value.Time:
		return timeAttribute(owner, name)
	case attributed:
		return owner.attribute(name)
	}
	if code := methods[name]; code != nil {
		return &function{name: name, self: owner, code: code}, true
	}
	return nil, false
}

// substring cuts a text of count characters by character offsets.
func substring(text string, count, start, end int) string {
	if count == len(text) {
		return text[start:end]
	}
	text = text[byteOffset(text, start):]
	return text[:byteOffset(text, end-start)]
}

func byteOffset(text string, characters int) int {
	for offset := range text {
		if characters--; characters < 0 {
			return offset
		}
	}
	return len(text)
}

// sliceBound reads one part of a slice.
func sliceBound(v any, fallback int) int {
	if v == nil {
		return fallback
	}
	if huge, ok := v.(*big.Int); ok {
		return huge.Sign() * math.MaxInt32
	}
	n, ok := asInt(defined(v))
	if !ok {
		failf("slice indices must be integers or None or have an __index__ method")
	}
	return max(-math.MaxInt32, min(n, math.MaxInt32))
}

// sliceRange is Python's slice.indices.
func sliceRange(bounds [3]any, size int) (start, stop, step int) {
	if step = sliceBound(bounds[2], 1); step == 0 {
		failf("slice step cannot be zero")
	}
	lowest, highest, far := 0, size, math.MaxInt32
	if step < 0 {
		lowest, highest, far = -1, size-1, -far
	}
	clamp := func(i int) int {
		if i < 0 {
			i += size
		}
		return max(lowest, min(i, highest))
	}
	return clamp(sliceBound(bounds[0], -far)), clamp(sliceBound(bounds[1], far)), step
}

func pick[T any](items []T, bounds [3]any) []T {
	start, stop, step := sliceRange(bounds, len(items))
	picked := make([]T, 0, max(0, (stop-start)/step+1))
	for i := start; step > 0 && i < stop || step < 0 && i > stop; i += step {
		picked = append(picked, items[i])
	}
	return picked
}

func getSlice(owner any, bounds [3]any) any {
	switch owner := owner.(type) {
	case *Undefined:
		return chained(owner)
	case *value.List:
		return &value.List{Items: pick(owner.Items, bounds), Tuple: owner.Tuple, Range: owner.Range}
	case string:
		count := utf8.RuneCountInString(owner)
		if start, stop, step := sliceRange(bounds, count); step == 1 {
			return substring(owner, count, start, max(start, stop))
		}
		return string(pick([]rune(owner), bounds))
	}
	panic(errorf("'%s' object is not subscriptable", value.TypeName(owner)))
}

// hashable returns v if it can be a dict's key.
func hashable(v any) any {
	v = plain(v)
	if !isHashable(v) {
		failf("unhashable type: '%s'", value.TypeName(v))
	}
	return v
}

func isHashable(v any) bool {
	if list, ok := v.(*value.List); ok && list.Tuple {
		for _, item := range list.Items {
			if !isHashable(item) {
				return false
			}
		}
		return true
	}
	return !isContainer(v)
}

func isContainer(v any) bool {
	switch v.(type) {
	case *value.List, *value.Dict, value.Lazy:
		return true
	}
	return false
}
