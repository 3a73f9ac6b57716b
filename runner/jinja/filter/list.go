package filter

import (
	"cmp"
	"errors"
	"slices"

	"nozzle/runner/jinja"
	"nozzle/runner/value"
)

func init() {
	jinja.RegisterFilter("flatten", jinja.Pure, flatten, jinja.AcceptsLazy)
	jinja.RegisterFilter("zip", jinja.Pure, zip, jinja.AcceptsLazy)
	jinja.RegisterFilter("zip_longest", jinja.Pure, zipLongest, jinja.AcceptsLazy)
	jinja.RegisterFilter("product", jinja.Pure, product, jinja.AcceptsLazy)
	jinja.RegisterFilter("permutations", jinja.Pure, selections(true), jinja.AcceptsLazy)
	jinja.RegisterFilter("combinations", jinja.Pure, selections(false), jinja.AcceptsLazy)
	jinja.RegisterFilter("shuffle", jinja.ImpureWithout(0, "seed"), shuffle, jinja.AcceptsLazy)
}

func flatten(c *jinja.Call) (any, error) {
	levels, skipNulls := jinja.MaxValueDepth, true
	items, err := jinja.Iterate(c.Input)
	if err = cmp.Or(err, c.Bind("levels? skip_nulls?", &levels, &skipNulls)); err != nil {
		return nil, err
	}
	flat, err := flattenInto(make([]any, 0, len(items)), items, min(levels, jinja.MaxValueDepth), skipNulls)
	return value.NewList(flat...), err
}

func flattenInto(flat, items []any, levels int, skipNulls bool) (_ []any, err error) {
	for _, item := range items {
		switch list, nested := item.(*value.List); {
		case len(flat) > jinja.MaxItems:
			err = errors.New("the flattened list would be too long")
		case nested && levels > 0:
			flat, err = flattenInto(flat, list.Items, levels-1, skipNulls)
		case !skipNulls:
			flat = append(flat, item)
		case item != nil && item != "None" && item != "null":
			flat, err = append(flat, item), requireDefined(item)
		}
		if err != nil {
			return nil, err
		}
	}
	return flat, nil
}

// bindColumns lists the items of the input and of each positional argument, and binds one keyword.
func bindColumns(c *jinja.Call, keyword string, target any) ([][]any, error) {
	var others []any
	if err := c.Bind("*others "+keyword+"?", &others, target); err != nil {
		return nil, err
	}
	var columns [][]any
	for _, v := range append([]any{c.Input}, others...) {
		column, err := jinja.Iterate(v)
		if err != nil {
			return nil, err
		}
		columns = append(columns, column)
	}
	return columns, nil
}

func byLength(a, b []any) int { return len(a) - len(b) }

func zip(c *jinja.Call) (any, error) {
	var strict bool
	columns, err := bindColumns(c, "strict", &strict)
	if err != nil {
		return nil, err
	}
	shortest := len(slices.MinFunc(columns, byLength))
	if strict && shortest < len(slices.MaxFunc(columns, byLength)) {
		return nil, errors.New("zip() arguments have different lengths")
	}
	return rows(columns, shortest, nil), nil
}

func zipLongest(c *jinja.Call) (any, error) {
	var fill any
	columns, err := bindColumns(c, "fillvalue", &fill)
	if err != nil {
		return nil, err
	}
	return rows(columns, len(slices.MaxFunc(columns, byLength)), fill), nil
}

func rows(columns [][]any, count int, fill any) *value.List {
	all := make([]any, count)
	for i := range all {
		row := make([]any, len(columns))
		for j, column := range columns {
			if row[j] = fill; i < len(column) {
				row[j] = column[i]
			}
		}
		all[i] = value.NewTuple(row...)
	}
	return value.NewList(all...)
}

func product(c *jinja.Call) (any, error) {
	repeat := 1
	columns, err := bindColumns(c, "repeat", &repeat)
	if err != nil {
		return nil, err
	}
	if repeat < 0 {
		return nil, errors.New("repeat argument cannot be negative")
	}
	if repeat > jinja.MaxItems/len(columns) {
		return nil, tooManyItems(c)
	}
	columns = slices.Repeat(columns, repeat)
	count := 1
	for _, column := range columns {
		count = min(count*len(column), jinja.MaxItems+1)
	}
	if count*len(columns) > jinja.MaxItems {
		return nil, tooManyItems(c)
	}
	all := make([]any, count)
	for i := range all {
		row, rest := make([]any, len(columns)), i
		for j, column := range slices.Backward(columns) {
			row[j], rest = column[rest%len(column)], rest/len(column)
		}
		all[i] = value.NewTuple(row...)
	}
	return value.NewList(all...), nil
}

// selections makes permutations, where order counts, or combinations.
func selections(ordered bool) jinja.Filter {
	return func(c *jinja.Call) (any, error) {
		items, err := jinja.Iterate(c.Input)
		size, signature := len(items), "r"
		if ordered {
			signature = "r?"
		}
		if err = cmp.Or(err, c.Bind(signature, &size)); err != nil {
			return nil, err
		}
		if size < 0 {
			return nil, errors.New("r must be non-negative")
		}
		if size > len(items) {
			return value.NewList(), nil
		}
		if countSelections(len(items), size, ordered)*float64(size) > jinja.MaxItems {
			return nil, tooManyItems(c)
		}
		all, used := value.NewList(), make([]bool, len(items))
		var extend func(row []any, from int)
		extend = func(row []any, from int) {
			if len(row) == size {
				all.Items = append(all.Items, value.NewTuple(slices.Clone(row)...))
				return
			}
			end := len(items) - (size - len(row) - 1)
			if ordered {
				from, end = 0, len(items)
			}
			for i := from; i < end; i++ {
				if !used[i] {
					used[i] = true
					extend(append(row, items[i]), i+1)
					used[i] = false
				}
			}
		}
		extend(make([]any, 0, size), 0)
		return all, nil
	}
}

func countSelections(n, size int, ordered bool) float64 {
	if !ordered {
		size = min(size, n-size)
	}
	count := 1.0
	for i := range size {
		if count *= float64(n - i); !ordered {
			count /= float64(i + 1)
		}
	}
	return count
}

// shuffle returns what is no sequence as it is.
func shuffle(c *jinja.Call) (any, error) {
	var seed any
	if err := c.Bind("seed?", &seed); err != nil {
		return nil, err
	}
	if !value.Truth(seed) {
		seed = nil
	}
	random, err := jinja.NewRandom(seed)
	items, notSequence := jinja.Iterate(c.Input)
	if err != nil || notSequence != nil {
		return c.Input, err
	}
	items = slices.Clone(items)
	random.Shuffle(items)
	return value.NewList(items...), nil
}
