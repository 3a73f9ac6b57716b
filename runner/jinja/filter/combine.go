package filter

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"nozzle/runner/jinja"
	"nozzle/runner/value"
)

func init() { jinja.RegisterFilter("combine", jinja.Pure, combine, jinja.AcceptsDeferred) }

// merger merges any number of dicts in one pass, so that the work is linear in their total size.
type merger struct {
	recursive bool
	listMerge string
}

func combine(c *jinja.Call) (any, error) {
	m := merger{listMerge: "replace"}
	var terms []any
	var unknown *value.Dict
	if err := c.Bind("*terms recursive? list_merge? **unknown", &terms, &m.recursive, &m.listMerge, &unknown); err != nil {
		return nil, err
	}
	if unknown.Len() > 0 {
		return nil, errors.New("'recursive' and 'list_merge' are the only valid keyword arguments")
	}
	if modes := []string{"replace", "keep", "append", "prepend", "append_rp", "prepend_rp"}; !slices.Contains(modes, m.listMerge) {
		return nil, fmt.Errorf("'list_merge' can only be one of %s", strings.Join(modes, ", "))
	}
	terms, err := flattenInto(nil, append([]any{c.Input}, terms...), 1, true)
	if err != nil {
		return nil, err
	}
	if err := requireDefinedMembers(terms); err != nil {
		return nil, err
	}
	if len(terms) == 1 {
		return terms[0], nil
	}
	for _, term := range terms {
		if _, ok := term.(*value.Dict); !ok {
			return nil, fmt.Errorf("failed to combine variables, expected dicts but got a '%s'", value.TypeName(term))
		}
	}
	return m.dicts(only[*value.Dict](terms)), nil
}

// requireDefinedMembers checks each term and its direct members, which is as deep as Ansible's merge always reads.
func requireDefinedMembers(terms []any) error {
	for _, term := range terms {
		if err := requireDefined(term); err != nil {
			return err
		}
		dict, _ := term.(*value.Dict)
		for _, member := range dict.All() {
			if err := requireDefined(member); err != nil {
				return err
			}
		}
	}
	return nil
}

func only[T any](items []any) (kept []T) {
	for _, item := range items {
		if typed, ok := item.(T); ok {
			kept = append(kept, typed)
		}
	}
	return kept
}

// dicts merges layers, of which later ones win.
func (m merger) dicts(layers []*value.Dict) *value.Dict {
	// Ansible merges a dict with an equal one to itself, even where lists would be appended.
	for n := len(layers); n > 1 && m.listMerge != "replace" && value.Equal(layers[n-2], layers[n-1]); n-- {
		layers = slices.Delete(layers, n-2, n-1)
	}
	if len(layers) == 0 {
		return &value.Dict{}
	}
	merged, contested := layers[0].Extended(layers[len(layers)-1].Len()), &value.Dict{}
	for _, layer := range layers[1:] {
		for key, v := range layer.All() {
			if earlier, found := merged.Lookup(key); found && (m.recursive || m.listMerge != "replace") {
				rivals, known := contested.Lookup(key)
				if !known {
					rivals = value.NewList(earlier)
					contested.Set(key, rivals)
				}
				list := rivals.(*value.List)
				list.Items = append(list.Items, v)
			}
			merged.Set(key, v)
		}
	}
	for key, rivals := range contested.All() {
		merged.Set(key, m.settle(value.Items(rivals)))
	}
	return merged
}

// settle merges the values of one key that have the last one's type.
func (m merger) settle(rivals []any) any {
	last := rivals[len(rivals)-1]
	if _, ok := last.(*value.Dict); ok && m.recursive {
		return m.dicts(only[*value.Dict](rivals))
	}
	if _, ok := last.(*value.List); !ok || m.listMerge == "replace" {
		return last
	}
	lists := only[*value.List](rivals)
	if m.listMerge == "keep" {
		return lists[0]
	}
	var parts [][]any
	present := set{}
	for _, list := range slices.Backward(lists) {
		part := list.Items
		if strings.HasSuffix(m.listMerge, "_rp") {
			part = slices.DeleteFunc(slices.Clone(part), present.has)
			present.addAll(part)
		}
		parts = append(parts, part)
	}
	if strings.HasPrefix(m.listMerge, "append") {
		slices.Reverse(parts)
	}
	return value.NewList(slices.Concat(parts...)...)
}
