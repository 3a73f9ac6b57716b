package vars

import (
	"crypto/rand"
	"slices"

	"nozzle/runner/value"
)

// Omit is what a template that gives `omit` resolves to: an argument or keyword that has it counts as not given.
// It is random so that no host can produce it.
var Omit = "__omit_place_holder__" + rand.Text()

// DropOmitted removes every dict entry whose value is Omit, at any depth. The argument does not change.
func DropOmitted(v any) any { return dropOmitted(v, false) }

func dropOmitted(v any, includeListItems bool) any {
	if !holdsOmit(v) {
		return v
	}
	switch v := v.(type) {
	case *value.Dict:
		kept := v.Copy()
		for key, item := range v.All() {
			if item == Omit {
				kept.Delete(key)
			} else {
				kept.Set(key, dropOmitted(item, includeListItems))
			}
		}
		return kept
	case *value.List:
		kept := &value.List{Items: make([]any, 0, len(v.Items)), Tuple: v.Tuple}
		for _, item := range v.Items {
			if item != Omit || !includeListItems {
				kept.Items = append(kept.Items, dropOmitted(item, includeListItems))
			}
		}
		return kept
	}
	return v
}

func holdsOmit(v any) bool {
	switch v := v.(type) {
	case string:
		return v == Omit
	case *value.Dict:
		for _, item := range v.All() {
			if holdsOmit(item) {
				return true
			}
		}
	case *value.List:
		return slices.ContainsFunc(v.Items, holdsOmit)
	}
	return false
}
