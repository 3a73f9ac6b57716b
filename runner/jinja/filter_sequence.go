package jinja

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"nozzle/runner/value"
)

// registerStock adds filters that look no deeper into their values than they need to.
func registerStock(purity Purity, accepts Accepts, stock map[string]builtin) {
	for name, code := range stock {
		RegisterFilter(name, purity, func(c *Call) (any, error) { return code(c), nil }, accepts)
	}
}

func init() {
	registerStock(Pure, AcceptsUndefined|HandlesUndefined|KeepsVault, map[string]builtin{"default": defaultFilter, "d": defaultFilter})
	registerStock(Pure, AcceptsLazy|readsSingleItems, map[string]builtin{
		"length": lengthMethod, "count": lengthMethod, "first": endItem, "last": endItem,
	})
	registerStock(Pure, AcceptsUndefined, map[string]builtin{
		"attr": func(c *Call) any {
			name := requireText(c, oneArgument(c))
			if v, ok := attribute(c.Input, name); ok {
				return v
			}
			return missingMember(c.Input, name)
		},
		"items": func(c *Call) any {
			if IsUndefined(c.Input) {
				return value.NewList()
			}
			return dictItems(c)
		},
		"map": mapFilter, "select": selectFilter, "reject": selectFilter, "selectattr": selectFilter, "rejectattr": selectFilter,
	})
	registerStock(Pure, AcceptsLazy, map[string]builtin{
		"list": listFilter, "reverse": reverseFilter, "join": joinFilter, "sum": sumFilter, "batch": batchFilter, "slice": sliceFilter,
		"sort": sortFilter, "dictsort": dictSortFilter, "min": extremeFilter, "max": extremeFilter,
		"unique": uniqueFilter, "groupby": groupByFilter,
	})
	registerStock(ImpureWithout(2, "seed"), AcceptsLazy, map[string]builtin{"random": randomFilter})
}

func defaultFilter(c *Call) any {
	var fallback any = ""
	ifFalse := false
	c.bind("default_value? boolean?", &fallback, &ifFalse)
	if isDeferredError(c.Input) || IsUndefined(c.Input) && c.run.mode != modeTyped || ifFalse && !truth(c.Input) {
		return fallback
	}
	return c.Input
}

// getter follows an attribute such as "a.0.b". A fallback that is not nil stands in for what is undefined.
func getter(attribute, fallback any) func(any) any {
	var path []any
	if dotted, ok := defined(attribute).(string); ok {
		for part := range strings.SplitSeq(dotted, ".") {
			path = append(path, indexOrName(part))
		}
	} else if attribute != nil {
		path = []any{attribute}
	}
	return func(v any) any {
		for _, key := range path {
			if v = getItem(v, key); fallback != nil && IsUndefined(v) {
				v = fallback
			}
		}
		return v
	}
}

// sortKey is a getter whose strings are lowered, unless case matters.
func sortKey(get func(any) any, caseSensitive bool) func(any) any {
	return func(v any) any {
		v = get(v)
		if text, ok := v.(string); ok && !caseSensitive {
			if lower := strings.ToLower(text); lower != text {
				return lower
			}
		}
		return v
	}
}

func mapped(items []any, f func(any) any) []any {
	results := make([]any, len(items))
	for i, item := range items {
		results[i] = f(item)
	}
	return results
}

// itemsIfTrue is the input's items. As in Jinja, None and other false values have none.
func itemsIfTrue(c *Call) []any {
	if !truth(c.Input) {
		return nil
	}
	return iterate(c.Input)
}

// applier applies to one item after another the filter or test that args[0] names, with the arguments after it.
func applier(c *Call, kinds registry, args []any) func(any) any {
	p, call := kinds.require(str(args[0])), c.nested(nil, args[1:], c.Keywords)
	return func(v any) any {
		call.Input = v
		return call.apply(p)
	}
}

func mapFilter(c *Call) any {
	items := itemsIfTrue(c)
	if len(items) == 0 {
		return value.NewList()
	}
	if len(c.Args) > 0 {
		return value.NewList(mapped(items, applier(c, filters, c.Args))...)
	}
	var attribute, fallback any
	c.bind("attribute default?", &attribute, &fallback)
	return value.NewList(mapped(items, getter(attribute, fallback))...)
}

func selectFilter(c *Call) any {
	items, kept := itemsIfTrue(c), value.NewList()
	if len(items) == 0 {
		return kept
	}
	args, get, test := c.Args, getter(nil, nil), getter(nil, nil)
	if strings.HasSuffix(c.Name, "attr") {
		if len(args) == 0 {
			failf("Missing parameter for attribute name")
		}
		args, get = args[1:], getter(args[0], nil)
	}
	if len(args) > 0 {
		test = applier(c, tests, args)
	}
	wanted := strings.HasPrefix(c.Name, "select")
	for _, item := range items {
		if truth(test(get(item))) == wanted {
			kept.Items = append(kept.Items, item)
		}
	}
	return kept
}

func endItem(c *Call) any {
	c.bind("")
	input := c.Input
	if list, isLazy := input.(*lazyList); isLazy { // it holds a template, so it is not empty
		if c.Name == "first" {
			return getItem(list, 0)
		}
		return getItem(list, -1)
	}
	if text, ok := input.(string); ok && len(text) > 2*utf8.UTFMax { // only its ends need to be taken apart
		input = text[:utf8.UTFMax] + " " + text[len(text)-utf8.UTFMax:]
	}
	switch items := iterate(input); {
	case len(items) == 0:
		return NewUndefined("No " + c.Name + " item, sequence was empty.")
	case c.Name == "first":
		return items[0]
	default:
		return items[len(items)-1]
	}
}

func listFilter(c *Call) any {
	if list, ok := c.Input.(*value.List); ok && !list.Tuple && !list.Range && !c.run.mutates {
		return list
	}
	return value.NewList(slices.Clone(iterate(c.Input))...)
}

func reverseFilter(c *Call) any {
	if text, ok := c.Input.(string); ok {
		return reverseText(text)
	}
	return value.NewList(pick(iterate(c.Input), [3]any{2: -1})...)
}

func joinFilter(c *Call) any {
	var separator, attribute any = "", nil
	c.bind("d? attribute?", &separator, &attribute)
	get := getter(attribute, nil)
	return join(iterate(c.Input), str(separator), func(v any) string { return str(get(v)) })
}

func sumFilter(c *Call) any {
	var attribute, total any = nil, 0
	c.bind("attribute? start?", &attribute, &total)
	var owned *value.List // a list that this call made, and so may grow in place
	for _, item := range mapped(iterate(c.Input), getter(attribute, nil)) {
		if list, ok := item.(*value.List); ok && owned != nil && list.Tuple == owned.Tuple {
			checkItems(len(owned.Items) + len(list.Items))
			owned.Items = append(owned.Items, list.Items...)
			continue
		}
		total = operate("+", total, item)
		owned, _ = total.(*value.List)
	}
	return total
}

func bindGroups(c *Call, signature string) (count int, filler any) {
	if c.bind(signature, &count, &filler); count <= 0 {
		failf("%s() needs a count above zero", c.Name)
	}
	checkItems(count)
	return count, filler
}

func batchFilter(c *Call) any {
	size, filler := bindGroups(c, "linecount fill_with?")
	batches := value.NewList()
	for batch := range slices.Chunk(slices.Clone(iterate(c.Input)), size) {
		for filler != nil && len(batch) < size {
			batch = append(batch, filler)
		}
		batches.Items = append(batches.Items, value.NewList(batch...))
	}
	return batches
}

func sliceFilter(c *Call) any {
	count, filler := bindGroups(c, "slices fill_with?")
	items, columns := iterate(c.Input), make([]any, count)
	size, longer := len(items)/count, len(items)%count
	for i := range columns {
		column := slices.Clone(items[i*size+min(i, longer) : (i+1)*size+min(i+1, longer)])
		if filler != nil && i >= longer {
			column = append(column, filler)
		}
		columns[i] = value.NewList(column...)
	}
	return value.NewList(columns...)
}

// sorted is Python's stable sort, into a new slice.
func sorted(items []any, key func(any) any, reverse bool) []any {
	if len(items) < 2 {
		return slices.Clone(items)
	}
	keys, order := mapped(items, func(v any) any { return plain(key(v)) }), make([]int, len(items))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int {
		result, err := value.Compare(keys[i], keys[j])
		if err != nil && !value.Equal(keys[i], keys[j]) {
			fail(err)
		}
		if reverse {
			result = -result
		}
		return cmp.Or(result, i-j)
	})
	for to, from := range order {
		keys[to] = items[from]
	}
	return keys
}

func sortFilter(c *Call) any {
	var reverse, caseSensitive bool
	var attribute any
	c.bind("reverse? case_sensitive? attribute?", &reverse, &caseSensitive, &attribute)
	key := sortKey(getter(attribute, nil), caseSensitive)
	if names, ok := attribute.(string); ok && strings.Contains(names, ",") {
		var keys []func(any) any
		for name := range strings.SplitSeq(names, ",") {
			keys = append(keys, sortKey(getter(name, nil), caseSensitive))
		}
		key = func(v any) any {
			parts := make([]any, len(keys))
			for i, part := range keys {
				parts[i] = part(v)
			}
			return value.NewList(parts...)
		}
	}
	return value.NewList(sorted(iterate(c.Input), key, reverse)...)
}

func dictSortFilter(c *Call) any {
	caseSensitive, by, reverse := false, "key", false
	c.bind("case_sensitive? by? reverse?", &caseSensitive, &by, &reverse)
	part := slices.Index([]string{"key", "value"}, by)
	if part < 0 {
		failf(`You can only sort by either "key" or "value"`)
	}
	return value.NewList(sorted(pairsOf(requireDict(c)), sortKey(getter(part, nil), caseSensitive), reverse)...)
}

func bindKey(c *Call) func(any) any {
	var caseSensitive bool
	var attribute any
	c.bind("case_sensitive? attribute?", &caseSensitive, &attribute)
	return sortKey(getter(attribute, nil), caseSensitive)
}

func extremeFilter(c *Call) any {
	key, items, better := bindKey(c), iterate(c.Input), "<"
	if len(items) == 0 {
		return NewUndefined("No aggregated item, sequence was empty.")
	}
	if c.Name == "max" {
		better = ">"
	}
	best, bestKey := items[0], key(items[0])
	for _, item := range items[1:] {
		if itemKey := key(item); holds(better, itemKey, bestKey) {
			best, bestKey = item, itemKey
		}
	}
	return best
}

func uniqueFilter(c *Call) any {
	items := iterate(c.Input)
	keys := mapped(mapped(items, bindKey(c)), plain)
	if slices.ContainsFunc(keys, func(v any) bool { return !isHashable(v) }) {
		// Jinja's filter fails on lists and dicts. Ansible then uses its own, which is case-sensitive and takes no attribute.
		var caseSensitive, attribute any
		c.bind("case_sensitive? attribute?", &caseSensitive, &attribute)
		if caseSensitive == false || value.Truth(attribute) {
			failf("cannot compare lists or dicts, and cannot fall back to a comparison by value with case_sensitive=False or attribute")
		}
		keys = mapped(items, plain)
	}
	kept, seen := value.NewList(), make(map[any]bool, len(items))
	for i, key := range keys {
		if hash := value.HashKey(key); !seen[hash] {
			kept.Items, seen[hash] = append(kept.Items, items[i]), true
		}
	}
	return kept
}

func groupByFilter(c *Call) any {
	var attribute, fallback any
	var caseSensitive bool
	c.bind("attribute default? case_sensitive?", &attribute, &fallback, &caseSensitive)
	get := getter(attribute, fallback)
	key, groups := sortKey(get, caseSensitive), value.NewList()
	var members *value.List
	for _, item := range sorted(iterate(c.Input), key, false) {
		if members == nil || !equal(key(members.Items[0]), key(item)) {
			members = value.NewList()
			groups.Items = append(groups.Items, &value.List{Items: []any{get(item), members}, Tuple: true, Group: true})
		}
		members.Items = append(members.Items, item)
	}
	return groups
}

func randomFilter(c *Call) any {
	var start, step int
	var seed any
	c.bind("start? step? seed?", &start, &step, &seed)
	random := must(NewRandom(seed))
	if end, ok := asInt(c.Input); ok {
		step = cmp.Or(step, 1)
		count := rangeLength(start, end, step, math.MaxInt)
		if count == 0 {
			failf("empty range for randrange()")
		}
		return start + step*random.Below(count)
	}
	if text, ok := defined(c.Input).(string); ok && text != "" && start == 0 && step == 0 {
		count := length(text)
		chosen := random.Below(count)
		return substring(text, count, chosen, chosen+1)
	}
	items, err := Iterate(c.Input)
	if err != nil {
		failf("random can only be used on a sequence or an integer")
	}
	if start != 0 || step != 0 {
		failf("start and step can only be used when the input is an integer")
	}
	if len(items) == 0 {
		failf("Cannot choose from an empty sequence")
	}
	return items[random.Below(len(items))]
}
