package value

import (
	"math"
	"math/big"
	"slices"
)

// MapItems replaces the items of a container, and copies it only if one has changed.
func MapItems(v any, replace func(any) (any, error)) (any, error) {
	switch v := v.(type) {
	case *List:
		mapped := v
		for i, item := range v.Items {
			replaced, err := replace(item)
			if err != nil {
				return nil, err
			}
			if isReplaced(item, replaced) {
				if mapped == v {
					mapped = &List{Items: slices.Clone(v.Items), Tuple: v.Tuple}
				}
				mapped.Items[i] = replaced
			}
		}
		return mapped, nil
	case *Dict:
		mapped := v
		for i := range v.Len() {
			_, item := v.Entry(i)
			replaced, err := replace(item)
			if err != nil {
				return nil, err
			}
			if isReplaced(item, replaced) {
				if mapped == v {
					mapped = v.Copy()
				}
				mapped.SetEntry(i, replaced)
			}
		}
		return mapped, nil
	}
	return v, nil
}

// isReplaced compares only what can be replaced, since some other values cannot be compared.
func isReplaced(item, replaced any) bool {
	switch item := item.(type) {
	case string:
		text, isText := replaced.(string)
		return !isText || GetAddress(text) != GetAddress(item)
	case *Template, *Sealed, *List, *Dict, int, *big.Int:
		return item != replaced
	case float64:
		number, isFloat := replaced.(float64)
		return !isFloat || math.Float64bits(number) != math.Float64bits(item)
	}
	return false
}

// MapStrings replaces the strings in v at any depth, except keys. It copies only the containers that change.
func MapStrings(v any, replace func(string) any) any {
	var visit func(any) (any, error)
	visit = func(v any) (any, error) {
		if text, isText := v.(string); isText {
			return replace(text), nil
		}
		return MapItems(v, visit)
	}
	mapped, _ := visit(v) // visit returns no error
	return mapped
}

// CopyWith copies lists and dicts at every depth, and applies replace to each key and to each value that is no container.
func CopyWith(v any, replace func(any) any) any {
	switch v := v.(type) {
	case *List:
		list := &List{Items: make([]any, len(v.Items)), Tuple: v.Tuple}
		for index, item := range v.Items {
			list.Items[index] = CopyWith(item, replace)
		}
		return list
	case *Dict:
		dict := NewDict(v.Len())
		for key, item := range v.All() {
			dict.Set(replace(key), CopyWith(item, replace))
		}
		return dict
	}
	return replace(v)
}

// Contains reports whether matches is true for v, or for an item of a list or dict in v at any depth.
func Contains(v any, matches func(any) bool) bool {
	if matches(v) {
		return true
	}
	switch v := v.(type) {
	case *List:
		return slices.ContainsFunc(v.Items, func(item any) bool { return Contains(item, matches) })
	case *Dict:
		for index := range v.Len() {
			if _, item := v.Entry(index); Contains(item, matches) {
				return true
			}
		}
	}
	return false
}
