package value

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"
)

// Truth is Python's bool().
func Truth(v any) bool {
	switch v := v.(type) {
	case nil:
		return false
	case bool:
		return v
	case int:
		return v != 0
	case float64:
		return v != 0
	case string:
		return v != ""
	case *List:
		return len(v.Items) > 0
	case *Dict:
		return v.Len() > 0
	case Lazy:
		return len(v.Names()) > 0
	}
	return true
}

// ParseBool reads the spellings that Ansible takes for a switch: yes, on, true, y, t, 1 and their opposites.
func ParseBool(v any) (truth, ok bool) {
	switch v := v.(type) {
	case bool:
		return v, true
	case int, float64:
		return Equal(v, 1), Equal(v, 1) || Equal(v, 0)
	case string:
		switch strings.ToLower(strings.TrimSpace(v)) {
		case "y", "yes", "on", "1", "true", "t":
			return true, true
		case "n", "no", "off", "0", "false", "f":
			return false, true
		}
	}
	return false, false
}

// Equal is Python's ==.
func Equal(a, b any) bool {
	switch a := a.(type) {
	case nil:
		return b == nil
	case string:
		text, ok := b.(string)
		return ok && a == text
	case bool, int, float64, *big.Int:
		order, ok := compareNumbers(a, b)
		return ok && order == 0
	case *List:
		other, ok := b.(*List)
		return ok && a.Tuple == other.Tuple && slices.EqualFunc(a.Items, other.Items, Equal)
	case *Dict:
		other, ok := b.(*Dict)
		if !ok || a.Len() != other.Len() {
			return false
		}
		for key, item := range a.All() {
			if match, found := other.Lookup(key); !found || !Equal(item, match) {
				return false
			}
		}
		return true
	case Time:
		other, ok := b.(Time)
		return ok && a.Equal(other.Time)
	case *Template, *Sealed, Object:
		return TypeName(a) == TypeName(b) && Str(a) == Str(b)
	}
	return a == b
}

// Ordered is an Object that can be sorted among others of its type.
type Ordered interface {
	Compare(other any) (order int, ok bool)
}

// Compare orders two values as Python's < does, and fails where Python would.
func Compare(a, b any) (int, error) {
	if order, ok := compareNumbers(a, b); ok {
		return order, nil
	}
	switch a := a.(type) {
	case string:
		if other, ok := b.(string); ok {
			return strings.Compare(a, other), nil
		}
	case Time:
		if other, ok := b.(Time); ok {
			return a.Compare(other.Time), nil
		}
	case *List:
		if other, ok := b.(*List); ok && a.Tuple == other.Tuple {
			for i := range min(len(a.Items), len(other.Items)) {
				if !Equal(a.Items[i], other.Items[i]) {
					return Compare(a.Items[i], other.Items[i])
				}
			}
			return cmp.Compare(len(a.Items), len(other.Items)), nil
		}
	case Ordered:
		if order, ok := a.Compare(b); ok {
			return order, nil
		}
	}
	return 0, fmt.Errorf("ordering is not supported between instances of '%s' and '%s'", TypeName(a), TypeName(b))
}

func compareNumbers(a, b any) (int, bool) {
	if x, ok := a.(int); ok {
		if y, ok := b.(int); ok {
			return cmp.Compare(x, y), true
		}
	}
	x := exactNumber(a)
	if x == nil {
		return 0, false
	}
	y := exactNumber(b)
	if y == nil {
		return 0, false
	}
	return x.Cmp(y), true
}

// exactNumber is nil for what is no number, NaN included.
func exactNumber(v any) *big.Float {
	switch v := v.(type) {
	case bool:
		return exactNumber(HashKey(v))
	case int:
		return new(big.Float).SetInt64(int64(v))
	case *big.Int:
		return new(big.Float).SetInt(v)
	case float64:
		if !math.IsNaN(v) {
			return big.NewFloat(v)
		}
	}
	return nil
}
