package value

import (
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"strings"
)

// Of converts plain Go data to a value: any integer, string or slice type, pointers to them, and maps with string
// keys, which come out sorted. Values pass through. Anything else is a programming error, and panics.
func Of(native any) any {
	switch v := native.(type) {
	case nil, bool, int, float64, string, *big.Int, *List, *Template, *Sealed, Time, Lazy, Object:
		return native
	case *Dict:
		if v == nil {
			return nil
		}
		return v
	case []byte:
		return string(v)
	}
	switch v := reflect.ValueOf(native); {
	case v.CanInt():
		return int(v.Int())
	case v.CanUint():
		return Integer(new(big.Int).SetUint64(v.Uint()))
	case v.CanFloat():
		return v.Float()
	case v.Kind() == reflect.String:
		return v.String()
	case v.Kind() == reflect.Pointer:
		if v.IsNil() {
			return nil
		}
		return Of(v.Elem().Interface())
	case v.Kind() == reflect.Slice:
		list := &List{Items: make([]any, v.Len())}
		for i := range list.Items {
			list.Items[i] = Of(v.Index(i).Interface())
		}
		return list
	case v.Kind() == reflect.Map:
		keys := v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
		dict := NewDict(len(keys))
		for _, key := range keys {
			dict.Set(key.String(), Of(v.MapIndex(key).Interface()))
		}
		return dict
	}
	panic(fmt.Sprintf("value.Of: a %T is not data", native))
}

// Native converts a value to the maps and slices that Go libraries expect. Key order is lost.
func Native(v any) any {
	switch v := v.(type) {
	case *List:
		items := make([]any, len(v.Items))
		for i, item := range v.Items {
			items[i] = Native(item)
		}
		return items
	case *Dict:
		entries := make(map[string]any, v.Len())
		for name, item := range v.Named() {
			entries[name] = Native(item)
		}
		return entries
	}
	return v
}

// Items returns a list's items, nothing for nil, and any other value as the only item.
func Items(v any) []any {
	switch v := v.(type) {
	case nil:
		return nil
	case *List:
		return v.Items
	}
	return []any{v}
}

// Strings is Items, each as text.
func Strings(v any) []string {
	items := Items(v)
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = Str(item)
	}
	return texts
}

// Merge returns base overlaid with top. Dicts under the same key are merged in turn; neither argument changes.
func Merge(base, top *Dict) *Dict {
	merged := base.Copy()
	for key, v := range top.All() {
		existing, _ := merged.Lookup(key)
		if below, ok := existing.(*Dict); ok {
			if above, ok := v.(*Dict); ok {
				v = Merge(below, above)
			}
		}
		merged.Set(key, v)
	}
	return merged
}
