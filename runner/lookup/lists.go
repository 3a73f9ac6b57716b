package lookup

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"nozzle/runner/jinja"
	"nozzle/runner/value"
)

func init() {
	register("list", pure, func(c *call) ([]any, error) { return c.terms, nil })
	register("items", pure, func(c *call) ([]any, error) { return spread(c.terms), nil })
	register("indexed_items", pure, indexedItems)
	register("dict", pure, dict)
	register("together", pure, together)
	register("nested", pure, nested)
	register("community.general.cartesian", pure, nested)
	register("community.general.flattened", pure, func(c *call) ([]any, error) { return flatten(nil, c.terms), nil })
	register("random_choice", impure, randomChoice)
}

// spread flattens one level.
func spread(terms []any) []any {
	items := make([]any, 0, len(terms))
	for _, term := range terms {
		if list, ok := term.(*value.List); ok {
			items = append(items, list.Items...)
		} else {
			items = append(items, term)
		}
	}
	return items
}

func flatten(flat, terms []any) []any {
	for _, term := range terms {
		if list, ok := term.(*value.List); ok {
			flat = flatten(flat, list.Items)
		} else if term != "None" && term != "null" {
			flat = append(flat, term)
		}
	}
	return flat
}

func indexedItems(c *call) ([]any, error) {
	if len(c.terms) == 1 && value.TypeName(c.terms[0]) == "dict" {
		return nil, errors.New("with_indexed_items expects a list")
	}
	items := spread(c.terms)
	for i, item := range items {
		items[i] = value.NewTuple(i, item)
	}
	return items, nil
}

func dict(c *call) (items []any, err error) {
	for _, term := range c.terms {
		entries, ok := term.(*value.Dict)
		if !ok {
			return nil, errors.New("with_dict expects a dict")
		}
		for key, v := range entries.All() {
			items = append(items, value.DictOf("key", key, "value", v))
		}
	}
	return items, nil
}

// columns reads each term as a list: a dict gives its keys, and a single value itself.
func (c *call) columns() [][]any {
	columns := make([][]any, len(c.terms))
	for i, term := range c.terms {
		if entries, ok := term.(*value.Dict); ok {
			columns[i] = entries.Keys()
		} else {
			columns[i] = spread([]any{term})
		}
	}
	return columns
}

func together(c *call) (rows []any, err error) {
	if len(c.terms) == 0 {
		return nil, errors.New("with_together requires at least one element in each list")
	}
	columns := c.columns()
	for i := range len(slices.MaxFunc(columns, func(a, b []any) int { return len(a) - len(b) })) {
		row := make([]any, len(columns))
		for j, column := range columns {
			if i < len(column) {
				row[j] = column[i]
			}
		}
		rows = append(rows, value.NewList(spread(row)...))
	}
	return rows, nil
}

func nested(c *call) ([]any, error) {
	if len(c.terms) == 0 {
		return nil, fmt.Errorf("with_%s requires at least one element in the nested list", c.name)
	}
	columns, count := c.columns(), 1
	for _, column := range columns {
		count = min(count*len(column), jinja.MaxItems+1)
	}
	if count*len(columns) > jinja.MaxItems {
		return nil, fmt.Errorf("with_%s would make more than %d values", c.name, jinja.MaxItems)
	}
	rows, row := make([]any, count), make([]any, len(columns))
	for i := range rows {
		rest := i
		for j, column := range slices.Backward(columns) {
			row[j], rest = column[rest%len(column)], rest/len(column)
		}
		rows[i] = value.NewList(spread(row)...)
	}
	return rows, nil
}

func randomChoice(c *call) ([]any, error) {
	if len(c.terms) == 0 {
		return nil, nil
	}
	return []any{c.terms[rand.IntN(len(c.terms))]}, nil
}
