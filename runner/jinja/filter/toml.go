package filter

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"

	"nozzle/runner/jinja"
	"nozzle/runner/value"
)

func init() { jinja.RegisterFilter("community.general.to_toml", jinja.Pure, toTOML) }

// toTOML uses the layout of Python's tomlkit, so that a file rendered by Ansible is not changed by the next run.
// Go's TOML libraries sort keys and quote differently.
func toTOML(c *jinja.Call) (any, error) {
	var redact bool
	if err := c.Bind("redact_sensitive_values?", &redact); err != nil {
		return nil, err
	}
	if redact {
		return nil, errors.New("to_toml: redact_sensitive_values is not supported")
	}
	table, isDict := c.Input.(*value.Dict)
	if !isDict {
		return nil, fmt.Errorf("to_toml only accepts dictionaries, got %s", value.TypeName(c.Input))
	}
	var writer tomlWriter
	writer.writeTable(table, "", "")
	return writer.String(), writer.err
}

// tomlWriter keeps the first error.
type tomlWriter struct {
	strings.Builder
	err error
}

// writeTable writes header, the inline values, and then the subtables, whose names start with prefix.
func (w *tomlWriter) writeTable(table *value.Dict, header, prefix string) {
	if header != "" {
		if w.Len() > 0 {
			w.WriteString("\n")
		}
		w.WriteString(header + "\n")
	}
	for key, item := range table.All() {
		if !isTOMLSection(item) {
			w.WriteString(w.formatPair(key, item) + "\n")
		}
	}
	for key, item := range table.All() {
		name := prefix + formatTOMLKey(key)
		if subtable, isDict := item.(*value.Dict); isDict {
			header := "[" + name + "]"
			if hasOnlyTOMLSections(subtable) {
				header = ""
			}
			w.writeTable(subtable, header, name+".")
		} else if isTOMLSection(item) {
			for _, element := range value.Items(item) {
				w.writeTable(element.(*value.Dict), "[["+name+"]]", name+".")
			}
		}
	}
}

// isTOMLSection reports whether v is a table or an array of tables.
func isTOMLSection(v any) bool {
	elements := value.Items(v)
	return len(elements) > 0 && !slices.ContainsFunc(elements, func(element any) bool {
		_, isDict := element.(*value.Dict)
		return !isDict
	})
}

func hasOnlyTOMLSections(table *value.Dict) bool {
	for _, item := range table.All() {
		if !isTOMLSection(item) {
			return false
		}
	}
	return table.Len() > 0
}

func (w *tomlWriter) formatPair(key, item any) string {
	return formatTOMLKey(key) + " = " + w.formatInline(item)
}

func (w *tomlWriter) formatInline(v any) string {
	var parts []string
	switch v := v.(type) {
	case string:
		return quoteTOML(v)
	case bool, int, *big.Int, float64:
		return strings.ToLower(value.Str(v))
	case value.Time:
		if v.Zoned {
			return v.Format(time.RFC3339Nano)
		}
		return strings.Replace(value.Str(v), " ", "T", 1)
	case *value.List:
		for _, item := range v.Items {
			parts = append(parts, w.formatInline(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case *value.Dict:
		for key, item := range v.All() {
			parts = append(parts, w.formatPair(key, item))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	}
	w.err = cmp.Or(w.err, fmt.Errorf("to_toml: TOML has no representation of %s", value.TypeName(v)))
	return ""
}

func formatTOMLKey(key any) string {
	const bareCharacters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"
	name := value.Str(key)
	if name != "" && strings.Trim(name, bareCharacters) == "" {
		return name
	}
	return quoteTOML(name)
}

// quoteTOML relies on a JSON string being a TOML basic string, except that TOML also escapes DEL.
func quoteTOML(text string) string {
	quoted, _ := value.JSON(text, value.JSONStyle{}) // every string can be encoded
	return strings.ReplaceAll(quoted, "\x7f", `\u007f`)
}
