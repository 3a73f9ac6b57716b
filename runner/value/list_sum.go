package value

import "strings"

// ParseListSum parses Python list literals joined by +, such as "[1] + ['a']", and returns their concatenation.
func ParseListSum(text string) (*List, bool) {
	sum, start := NewList(), 0
	for end := range len(text) + 1 {
		if end < len(text) && text[end] != '+' {
			continue
		}
		// A + inside a string leaves that string unterminated in the operand, which then does not parse.
		if operand := strings.TrimSpace(text[start:end]); strings.HasPrefix(operand, "[") && strings.HasSuffix(operand, "]") {
			parsed, _ := ParseLiteral(operand)
			if list, isList := parsed.(*List); isList {
				sum.Items, start = append(sum.Items, list.Items...), end+1
			}
		}
	}
	return sum, start > len(text)
}
