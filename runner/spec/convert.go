package spec

import (
	"slices"
	"strconv"
	"strings"

	"nozzle/runner/value"
)

// Convert applies Ansible's loose typing of arguments: it returns v as a str, bool, int, float, list, dict or raw.
func Convert(v any, typeName string) (converted any, ok bool) {
	switch typeName {
	case "str", "path":
		if v == nil {
			return "", true
		}
		return value.Str(v), true
	case "bool":
		return value.ParseBool(v)
	case "int":
		if f, isFloat := v.(float64); isFloat {
			return int(f), f == float64(int(f))
		}
		whole, fraction, _ := strings.Cut(strings.TrimSpace(value.Str(value.HashKey(v))), ".")
		n, err := strconv.Atoi(whole)
		return n, err == nil && strings.Trim(fraction, "0") == ""
	case "float":
		f, err := strconv.ParseFloat(strings.TrimSpace(value.Str(v)), 64)
		return f, err == nil
	case "list":
		return toList(v)
	case "dict":
		return toDict(v)
	}
	return v, true
}

func toList(v any) (any, bool) {
	switch v := v.(type) {
	case *value.List:
		return v, true
	case *value.Dict, nil:
		return nil, false
	}
	return value.ListOf(strings.Split(value.Str(v), ",")), true
}

// toDict also reads a dict written as text: JSON, a Python literal, or "a=1, b=2".
func toDict(v any) (any, bool) {
	text, isText := v.(string)
	if !isText {
		dict, ok := v.(*value.Dict)
		return dict, ok
	}
	if strings.HasPrefix(text, "{") {
		parsed, err := value.ParseJSON([]byte(text))
		if err != nil {
			parsed, _ = value.ParseLiteral(text)
		}
		dict, ok := parsed.(*value.Dict)
		return dict, ok
	}
	dict := &value.Dict{}
	for _, pair := range splitPairs(text) {
		name, item, found := strings.Cut(pair, "=")
		if !found {
			return nil, false
		}
		dict.Set(name, item)
	}
	return dict, dict.Len() > 0
}

// splitPairs cuts text at commas and spaces that are neither quoted nor escaped, and drops the quotes and escapes.
func splitPairs(text string) []string {
	var (
		pairs   []string
		pair    []byte
		quote   byte
		escaped bool
	)
	for _, c := range []byte(strings.TrimSpace(text)) {
		switch {
		case escaped:
			pair, escaped = append(pair, c), false
		case c == '\\':
			escaped = true
		case quote == 0 && (c == '\'' || c == '"'):
			quote = c
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == ',' || c == ' '):
			pairs, pair = append(pairs, string(pair)), nil
		default:
			pair = append(pair, c)
		}
	}
	return slices.DeleteFunc(append(pairs, string(pair)), func(pair string) bool { return pair == "" })
}
