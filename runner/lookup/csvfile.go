package lookup

import (
	"errors"
	"fmt"
	"iter"
	"strings"
	"unicode/utf8"

	"nozzle/runner/keyvalue"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

func init() { register("csvfile", impure, csvfile) }

var errNoSearchKey = errors.New("Search key is required but was not found")

// splitTerm parts "text a=1 b=2" into its text and the call with its options, which must be among known.
func (c *call) splitTerm(term string, known ...string) (string, *call, error) {
	options, err := keyvalue.ParseData(term, false)
	if err != nil {
		return "", nil, err
	}
	text := value.Field[string](options, spec.FreeForm)
	options.Delete(spec.FreeForm)
	if unknown := unknownOptions(options, known...); len(unknown) > 0 {
		return "", nil, fmt.Errorf("%s is not a valid option of the %s lookup, which takes %s", unknown[0], c.name, strings.Join(known, ", "))
	}
	return text, c.withOptions(options), nil
}

func csvfile(c *call) ([]any, error) {
	known := []string{"file", "delimiter", "encoding", "col", "keycol", "default"}
	if len(c.terms) == 0 {
		return nil, errNoSearchKey
	}
	if unknown := unknownOptions(c.options, known...); len(unknown) > 0 {
		return nil, fmt.Errorf("%s is not a valid option of the csvfile lookup", unknown[0])
	}
	return c.eachTerm(func(term string) ([]any, error) {
		key, c, err := c.splitTerm(term, known...)
		if err != nil {
			return nil, err
		}
		if key == "" {
			return nil, errNoSearchKey
		}
		return c.findCell(key)
	})
}

func (c *call) findCell(key string) ([]any, error) {
	name, delimiter, encoding, column, keyColumn := "ansible.csv", "TAB", "utf-8", 1, 0
	if text, ok := c.options.Value("col").(string); ok { // people write commas between a term's options
		c.options.Set("col", strings.TrimSuffix(text, ","))
	}
	if err := c.read("file", &name, "delimiter", &delimiter, "encoding", &encoding, "col", &column, "keycol", &keyColumn); err != nil {
		return nil, err
	}
	if delimiter == "TAB" || delimiter == `\t` {
		delimiter = "\t"
	}
	if utf8.RuneCountInString(delimiter) != 1 {
		return nil, fmt.Errorf("csvfile: the delimiter must be one character or TAB, got %q", delimiter)
	}
	path, text, err := c.findAndDecode(name, encoding)
	if err != nil {
		return nil, err
	}
	if !utf8.ValidString(text) {
		return nil, newEncodingError(path)
	}
	for row := range csvRows(text, []rune(delimiter)[0]) {
		if found, ok := cell(row, keyColumn); !ok || found != key {
			continue
		}
		if found, ok := cell(row, column); ok {
			return []any{found}, nil
		}
		return nil, fmt.Errorf("csvfile: the row for %q in %s has no column %d", key, path, column)
	}
	return value.Items(c.options.Value("default")), nil
}

func cell(row []string, column int) (string, bool) {
	if column < 0 {
		column += len(row)
	}
	if column < 0 || column >= len(row) {
		return "", false
	}
	return row[column], true
}

// csvRows reads Python's excel dialect. Unlike encoding/csv, it lets a field go on after its closing quote.
func csvRows(text string, delimiter rune) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		var row []string
		var field strings.Builder
		quoted, justClosed, started := false, false, false
		for _, r := range text + "\n" {
			wasClosed := justClosed
			justClosed = false
			switch {
			case r == '"' && quoted:
				quoted, justClosed = false, true
			case r == '"' && (wasClosed || !started):
				if quoted, started = true, true; wasClosed {
					field.WriteRune(r)
				}
			case quoted || r != delimiter && r != '\n' && r != '\r':
				field.WriteRune(r)
				started = true
			case r == delimiter:
				row, started = append(row, field.String()), false
				field.Reset()
			case started || row != nil:
				if !yield(append(row, field.String())) {
					return
				}
				row, started = nil, false
				field.Reset()
			}
		}
	}
}
