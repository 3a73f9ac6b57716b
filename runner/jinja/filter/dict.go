package filter

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"nozzle/runner/jinja"
	"nozzle/runner/value"
)

func init() {
	jinja.RegisterFilter("dict2items", jinja.Pure, dictToItems, jinja.AcceptsLazy)
	jinja.RegisterFilter("items2dict", jinja.Pure, itemsToDict, jinja.AcceptsLazy)
	jinja.RegisterFilter("extract", jinja.Pure, extract, jinja.AcceptsUndefined)
	jinja.RegisterFilter("rekey_on_member", jinja.Pure, rekeyOnMember, jinja.AcceptsLazy)
	jinja.RegisterFilter("subelements", jinja.Pure, subelements, jinja.AcceptsDeferred)
	jinja.RegisterFilter("community.general.dict", jinja.Pure, pairsToDict, jinja.AcceptsLazy)
	jinja.RegisterFilter("community.general.dict_kv", jinja.Pure, func(c *jinja.Call) (any, error) {
		var key any
		dict := value.NewDict(1)
		if err := c.Bind("key", &key); err != nil {
			return nil, err
		}
		return dict, setEntry(dict, key, c.Input)
	}, jinja.KeepsVault)
}

// setEntry refuses the keys that Python would.
func setEntry(dict *value.Dict, key, v any) error {
	if kind := value.TypeName(key); kind == "list" || kind == "dict" {
		return fmt.Errorf("unhashable type: '%s'", kind)
	}
	dict.Set(key, v)
	return requireDefined(key)
}

func dictToItems(c *jinja.Call) (any, error) {
	var keyName, valueName any = "key", "value"
	dict, ok, err := jinja.ListMembers(c.Input)
	if err = cmp.Or(err, c.Bind("key_name? value_name?", &keyName, &valueName)); err != nil {
		return nil, err
	}
	if !ok {
		return nil, fmt.Errorf("dict2items requires a dictionary, got <class '%s'> instead.", value.TypeName(c.Input))
	}
	items := make([]any, 0, dict.Len())
	for key, v := range dict.All() {
		item := value.NewDict(2)
		if err := cmp.Or(setEntry(item, keyName, key), setEntry(item, valueName, v)); err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return value.NewList(items...), nil
}

func itemsToDict(c *jinja.Call) (any, error) {
	var keyName, valueName any = "key", "value"
	if err := c.Bind("key_name? value_name?", &keyName, &valueName); err != nil {
		return nil, err
	}
	list, ok := c.Input.(*value.List)
	if !ok {
		return nil, fmt.Errorf("items2dict requires a list, got <class '%s'> instead.", value.TypeName(c.Input))
	}
	dict := value.NewDict(len(list.Items))
	for _, item := range list.Items {
		if value.TypeName(item) != "dict" {
			return nil, cmp.Or(requireDefined(item), fmt.Errorf("items2dict requires a list of dictionaries, got a %s in it.", value.TypeName(item)))
		}
		key, hasKey, keyErr := member(item, keyName)
		v, hasValue, valueErr := member(item, valueName)
		if err := cmp.Or(keyErr, valueErr, setEntry(dict, key, v)); err != nil {
			return nil, err
		}
		if !hasKey || !hasValue {
			return nil, fmt.Errorf("items2dict requires each dictionary in the list to contain the keys %s and %s.", value.Repr(keyName), value.Repr(valueName))
		}
	}
	return dict, nil
}

// member finds an entry of a dict or a value.Lazy, and never a method of the same name.
func member(mapping, key any) (v any, found bool, err error) {
	if lazy, ok := mapping.(value.Lazy); ok {
		return lazy.Fetch(value.Str(key))
	}
	dict, _ := mapping.(*value.Dict)
	v, found = dict.Lookup(key)
	return v, found, nil
}

func pairsToDict(c *jinja.Call) (any, error) {
	if dict, ok, err := jinja.ListMembers(c.Input); ok || err != nil {
		return dict, err
	}
	pairs, err := jinja.Iterate(c.Input)
	if err != nil {
		return nil, err
	}
	dict := value.NewDict(len(pairs))
	for i, item := range pairs {
		pair, err := jinja.Iterate(item)
		if err != nil {
			return nil, err
		}
		if len(pair) != 2 {
			return nil, fmt.Errorf("dictionary update sequence element #%d has length %d; 2 is required", i, len(pair))
		}
		if err := setEntry(dict, pair[0], pair[1]); err != nil {
			return nil, err
		}
	}
	return dict, c.Bind("")
}

func extract(c *jinja.Call) (any, error) {
	var found, moreKeys any
	err := c.Bind("container morekeys?", &found, &moreKeys)
	for _, key := range append([]any{c.Input}, value.Items(moreKeys)...) {
		if err != nil {
			break
		}
		found, err = jinja.GetItem(found, key)
	}
	return found, err
}

// elements lists a list's items or a mapping's values.
func elements(v any) (items []any, ok bool, err error) {
	if list, ok := v.(*value.List); ok {
		return list.Items, true, nil
	}
	dict, ok, err := jinja.ListMembers(v)
	for _, item := range dict.All() {
		items = append(items, item)
	}
	return items, ok, err
}

func rekeyOnMember(c *jinja.Call) (any, error) {
	var key any
	duplicates := "error"
	items, ok, err := elements(c.Input)
	switch err = cmp.Or(err, c.Bind("key duplicates?", &key, &duplicates)); {
	case err != nil:
		return nil, err
	case duplicates != "error" && duplicates != "overwrite":
		return nil, fmt.Errorf("duplicates parameter to rekey_on_member has unknown value: %s", duplicates)
	case !ok:
		return nil, errors.New("Type is not a valid list, set, or dict")
	}
	rekeyed := value.NewDict(len(items))
	for _, item := range items {
		newKey, found, err := member(item, key)
		_, taken := rekeyed.Lookup(newKey)
		switch err = cmp.Or(err, requireDefined(item), setEntry(rekeyed, newKey, item)); {
		case err != nil:
			return nil, err
		case value.TypeName(item) != "dict":
			return nil, errors.New("List item is not a valid dict")
		case !found:
			return nil, fmt.Errorf("Key %s was not found", value.Str(key))
		case taken && duplicates == "error":
			return nil, fmt.Errorf("Key %s is not unique, cannot correctly turn into dict", value.Str(newKey))
		}
	}
	return rekeyed, nil
}

func subelements(c *jinja.Call) (any, error) {
	var path any
	var skipMissing bool
	parents, ok, err := elements(c.Input)
	if err = cmp.Or(err, c.Bind("subelements skip_missing?", &path, &skipMissing)); err != nil {
		return nil, err
	}
	if !ok {
		return nil, errors.New("obj must be a list of dicts or a nested dict")
	}
	if dotted, ok := path.(string); ok {
		path = value.ListOf(strings.Split(dotted, "."))
	}
	keys, ok := path.(*value.List)
	if !ok || len(keys.Items) == 0 {
		return nil, errors.New("subelements must be a list or a string")
	}
	pairs := value.NewList()
	for _, parent := range parents {
		children, err := listAt(parent, keys.Items, skipMissing)
		if err != nil {
			return nil, err
		}
		for _, child := range children {
			pairs.Items = append(pairs.Items, value.NewTuple(parent, child))
		}
	}
	return pairs, nil
}

func listAt(v any, keys []any, skipMissing bool) ([]any, error) {
	for _, key := range keys {
		if err := requireDefined(v); err != nil {
			return nil, err
		}
		dict, ok := v.(*value.Dict)
		if !ok {
			return nil, fmt.Errorf("the key %s should point to a dictionary, got a %s", value.Str(key), value.TypeName(v))
		}
		if v, ok = dict.Lookup(key); !ok && skipMissing {
			return nil, nil
		} else if !ok {
			return nil, fmt.Errorf("could not find %s key in iterated item", value.Repr(key))
		}
	}
	list, ok := v.(*value.List)
	if !ok {
		return nil, cmp.Or(requireDefined(v),
			fmt.Errorf("the key %s should point to a list, got a %s", value.Repr(keys[len(keys)-1]), value.TypeName(v)))
	}
	return list.Items, nil
}
