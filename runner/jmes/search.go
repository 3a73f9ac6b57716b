// Package jmes runs JMESPath queries, for json_query.
//
// A library parses the query. It is evaluated here, on values, because the library's maps and floats would lose the
// order of keys and the digits of large integers such as etcd's member ids.
package jmes

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jmespath-community/go-jmespath/pkg/parsing"

	"nozzle/runner/value"
)

// MaxQuerySize bounds a query, in bytes, and with it the depth of the parser's recursion.
const MaxQuerySize = 64 << 10

// Search evaluates a query against data, which it does not change.
func Search(query string, data any) (any, error) {
	if len(query) > MaxQuerySize {
		return nil, fmt.Errorf("the JMESPath query is longer than %d bytes", MaxQuerySize)
	}
	s := &search{}
	tree, err := parsing.NewParser().Parse(s.liftLiterals(query))
	if err != nil {
		return nil, fmt.Errorf("invalid JMESPath query %q: %w", query, err)
	}
	result := s.evaluate(tree, data)
	return result, s.err
}

// search is one evaluation. After a fault every node gives null.
type search struct {
	literals []any
	err      error
}

// liftLiterals replaces each `literal` by its index. One that is not JSON is a string, as Python's jmespath has it.
func (s *search) liftLiterals(query string) string {
	var out strings.Builder
	for {
		start := strings.IndexAny(query, "`'\"")
		if start < 0 {
			return out.String() + query
		}
		end := start + 1
		for ; end < len(query) && query[end] != query[start]; end++ {
			if query[end] == '\\' {
				end++
			}
		}
		if end >= len(query) {
			return out.String() + query
		}
		if query[start] == '`' {
			text := strings.ReplaceAll(query[start+1:end], "\\`", "`")
			literal, err := value.ParseJSON([]byte(text))
			if err != nil {
				literal = strings.TrimLeft(text, " \t\n")
			}
			fmt.Fprintf(&out, "%s`%d`", query[:start], len(s.literals))
			s.literals = append(s.literals, literal)
		} else {
			out.WriteString(query[:end+1])
		}
		query = query[end+1:]
	}
}

func (s *search) fail(err error) any {
	if s.err == nil {
		s.err = err
	}
	return nil
}

func (s *search) evaluate(node parsing.ASTNode, v any) any {
	if s.err != nil {
		return nil
	}
	child := func(i int) any { return s.evaluate(node.Children[i], v) }
	switch node.NodeType {
	case parsing.ASTIdentity, parsing.ASTCurrentNode:
		return v
	case parsing.ASTLiteral:
		if index, lifted := node.Value.(float64); lifted && index >= 0 && int(index) < len(s.literals) {
			return s.literals[int(index)]
		}
		return value.Of(node.Value)
	case parsing.ASTField:
		dict, _ := v.(*value.Dict)
		return dict.Value(node.Value.(string))
	case parsing.ASTSubexpression, parsing.ASTIndexExpression, parsing.ASTPipe:
		return s.evaluate(node.Children[1], child(0))
	case parsing.ASTIndex, parsing.ASTSlice:
		return s.index(node.Value, v)
	case parsing.ASTFlatten:
		return flatten(child(0))
	case parsing.ASTProjection, parsing.ASTFilterProjection:
		return s.project(node, child(0))
	case parsing.ASTValueProjection:
		if dict, ok := child(0).(*value.Dict); ok {
			return s.project(node, valuesOf(dict))
		}
		return nil
	case parsing.ASTOrExpression, parsing.ASTAndExpression:
		if left := child(0); isTrue(left) == (node.NodeType == parsing.ASTOrExpression) {
			return left
		}
		return child(1)
	case parsing.ASTNotExpression:
		return !isTrue(child(0))
	case parsing.ASTComparator:
		return compare(node.Value, child(0), child(1))
	case parsing.ASTMultiSelectList:
		return when(v != nil, s.each(node.Children, v))
	case parsing.ASTMultiSelectHash:
		dict := value.NewDict(len(node.Children))
		for _, pair := range node.Children {
			dict.Set(pair.Value, s.evaluate(pair.Children[0], v))
		}
		return when(v != nil, dict)
	case parsing.ASTFunctionExpression:
		return s.call(node, v)
	}
	return s.fail(errors.New("the query uses arithmetic, a variable or a stray &, which JMESPath does not have"))
}

func when(applies bool, v any) any {
	if applies {
		return v
	}
	return nil
}

func (s *search) each(nodes []parsing.ASTNode, v any) *value.List {
	results := make([]any, len(nodes))
	for i, node := range nodes {
		results[i] = s.evaluate(node, v)
	}
	return value.NewList(results...)
}

// project applies the node's second child to each item that passes its third, and drops nulls.
func (s *search) project(node parsing.ASTNode, v any) any {
	list, ok := v.(*value.List)
	if !ok {
		return nil
	}
	results := value.NewList()
	for _, item := range list.Items {
		if len(node.Children) > 2 && !isTrue(s.evaluate(node.Children[2], item)) {
			continue
		}
		if result := s.evaluate(node.Children[1], item); result != nil {
			results.Items = append(results.Items, result)
		}
	}
	return results
}

func flatten(v any) any {
	list, ok := v.(*value.List)
	if !ok {
		return nil
	}
	flat := value.NewList()
	for _, item := range list.Items {
		if inner, ok := item.(*value.List); ok {
			flat.Items = append(flat.Items, inner.Items...)
		} else {
			flat.Items = append(flat.Items, item)
		}
	}
	return flat
}

func valuesOf(dict *value.Dict) *value.List {
	list := value.NewList()
	for _, item := range dict.All() {
		list.Items = append(list.Items, item)
	}
	return list
}

// index takes an item by its position, or a slice by its start, stop and step.
func (s *search) index(by, v any) any {
	list, ok := v.(*value.List)
	if !ok {
		return nil
	}
	size := len(list.Items)
	fromStart := func(i int) int {
		if i < 0 {
			return i + size
		}
		return i
	}
	parts, isSlice := by.([]*int)
	if !isSlice {
		if i := fromStart(by.(int)); 0 <= i && i < size {
			return list.Items[i]
		}
		return nil
	}
	step, bounds := 1, []int{0, size}
	if parts[2] != nil {
		step = min(max(*parts[2], -size-1), size+1)
	}
	if step == 0 {
		return s.fail(errors.New("slice step cannot be zero"))
	}
	if step < 0 {
		bounds = []int{size - 1, -1}
	}
	low, high := slices.Min(bounds), slices.Max(bounds)
	for i := range bounds {
		if parts[i] != nil {
			bounds[i] = min(max(fromStart(*parts[i]), low), high)
		}
	}
	sliced := value.NewList()
	for i := bounds[0]; (bounds[1]-i)*step > 0; i += step {
		sliced.Items = append(sliced.Items, list.Items[i])
	}
	return sliced
}

// isTrue differs from Python's truth in that 0 is true.
func isTrue(v any) bool { return typeOf(v) == "number" || value.Truth(v) }

func compare(operator, a, b any) any {
	if operator == parsing.TOKEQ || operator == parsing.TOKNE {
		return (typeOf(a) == typeOf(b) && value.Equal(a, b)) == (operator == parsing.TOKEQ)
	}
	if !areOrdered([]any{a, b}) {
		return nil
	}
	order, _ := value.Compare(a, b)
	switch operator {
	case parsing.TOKLT:
		return order < 0
	case parsing.TOKLTE:
		return order <= 0
	case parsing.TOKGT:
		return order > 0
	}
	return order >= 0
}
