package yamldoc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"strings"

	"gopkg.in/yaml.v3"

	"nozzle/runner/source"
)

// parseNodes returns the syntax tree of each document.
func parseNodes(data []byte, file string) ([]*yaml.Node, error) {
	if len(data) > source.MaxFileSize {
		return nil, source.Errorf(source.Position{File: file}, "the text is larger than %d MiB", source.MaxFileSize>>20)
	}
	documents, err := decode(data, file)
	if err == nil || !bytes.ContainsAny(data, `?\`) || bytes.ContainsAny(data, maskedQuestion+maskedBackslash) {
		return documents, err
	}
	documents, err = decode(mask(data), file)
	for _, document := range documents {
		unmask(document)
	}
	return documents, err
}

func decode(data []byte, file string) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		document := &yaml.Node{}
		if err := decoder.Decode(document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, syntaxError(decoder, err, data, file)
		}
		documents = append(documents, document)
	}
}

// The library refuses two things that PyYAML takes: the escape \/, and a ? inside a bare word between brackets, as in
// [http://x/a?b]. Text that it refuses is tried again with those characters swapped for Unicode noncharacters.
const (
	maskedQuestion  = "\ufdd0"
	maskedBackslash = "\ufdd1"
)

func mask(data []byte) []byte {
	masked := make([]byte, 0, len(data))
	previous := byte('\n') // the last byte that is not a space
	for i := 0; i < len(data); i++ {
		c, next := data[i], byte('\n')
		if i+1 < len(data) {
			next = data[i+1]
		}
		switch {
		case c == '\\' && next == '\\':
			masked = append(masked, c, next)
			i++
		case c == '\\' && next == '/':
			masked = append(masked, maskedBackslash...)
		case c == '?' && (next > ' ' || strings.IndexByte("\r\n[{,-?:", previous) < 0):
			masked = append(masked, maskedQuestion...)
		default:
			masked = append(masked, c)
		}
		if c != ' ' {
			previous = c
		}
	}
	return masked
}

func unmask(node *yaml.Node) {
	backslash := `\`
	if node.Style&yaml.DoubleQuotedStyle != 0 {
		backslash = ""
	}
	node.Value = strings.ReplaceAll(strings.ReplaceAll(node.Value, maskedQuestion, "?"), maskedBackslash, backslash)
	for _, child := range node.Content {
		unmask(child)
	}
}

// syntaxError locates and explains the library's error. Its message has no column, and names the line where the
// enclosing block starts rather than the faulty one, so the place is read from the decoder's private state.
func syntaxError(decoder *yaml.Decoder, err error, data []byte, file string) error {
	problem := regexp.MustCompile(`^yaml: (line \d+: )?`).ReplaceAllString(err.Error(), "")
	state := reflect.ValueOf(decoder).Elem().FieldByName("parser").Elem()
	parser := state.FieldByName("parser")
	mark := parser.FieldByName("problem_mark")
	switch {
	case strings.HasPrefix(problem, "unknown anchor"):
		mark, problem = state.FieldByName("event").FieldByName("start_mark"), "found undefined alias"
	case problem == "found unexpected end of stream" || problem == "could not find expected ':'":
		mark = parser.FieldByName("context_mark")
	}
	at := source.Position{File: file, Line: int(mark.FieldByName("line").Int()) + 1, Column: int(mark.FieldByName("column").Int()) + 1}
	if strings.HasPrefix(problem, "exceeded max depth") { // the library's own limit is higher
		return source.Locate(at, errTooDeep)
	}
	if strings.Contains(problem, "UTF-") || strings.Contains(problem, "Unicode character") && !strings.Contains(problem, "escape") ||
		strings.Contains(problem, "control characters") {
		offset := min(int(parser.FieldByName("problem_offset").Int()), len(data))
		at.Line, at.Column = bytes.Count(data[:offset], []byte("\n"))+1, 0
		return source.Errorf(at, "Syntax Error while loading YAML: %s", problem).Hintf("save the file as plain text with the UTF-8 encoding")
	}
	fault := source.Errorf(at, "Syntax Error while loading YAML: %s", problem)
	if lines := source.Lines(data); at.Line <= len(lines) {
		fault.Hint = hint(problem, lines[at.Line-1])
		// The parser notices a no-break space only at the next key.
		for line := max(at.Line-1, 1); line <= at.Line; line++ {
			if regexp.MustCompile(`^ *\x{a0}|[:-]\x{a0}`).MatchString(lines[line-1]) {
				fault.Hint = fmt.Sprintf("line %d holds a no-break space; type a plain one", line)
			}
		}
	}
	return fault
}

const quoteTemplateHint = `a value that starts with {{ must be quoted as a whole: name: "{{ value }}"`

func hint(problem, line string) string {
	matches := func(pattern string) bool { return regexp.MustCompile(pattern).MatchString(line) }
	switch {
	case matches(`^[ -]*\t`):
		return "this line is indented with a tab; YAML takes only spaces"
	case matches("^```"):
		return "remove the Markdown fences around the text"
	case matches(`^\s*(//|/\*)`):
		return "only # starts a comment"
	case matches(`^(<{7}|={7}|>{7})`):
		return "the file holds an unresolved merge conflict"
	case matches(`^[\s-]*([^\s"']+:\s+)?\{[{%]`):
		return quoteTemplateHint
	case problem == "found unexpected end of stream":
		return "the quote that opens here is never closed"
	case problem == "found undefined alias":
		return "quote a value that starts with *, or define the anchor above it"
	case strings.Contains(problem, "escape") || strings.Contains(problem, "hexdecimal"):
		return "inside double quotes a backslash starts an escape: double it, or use single quotes"
	case matches(`:\s+("[^"]*"|'[^']*')\s*[^\s#]`):
		return "a value that starts with a quote must end with it: quote the whole value"
	case strings.HasPrefix(problem, "mapping values") && matches(`: .*:( |$)`):
		return `quote a value that holds ": "`
	case problem == "could not find expected ':'":
		return "a key needs a colon and a space after it"
	case strings.HasPrefix(problem, "mapping values") || problem == "did not find expected key" || strings.Contains(problem, "'-' indicator"):
		return "check the indentation of this line and the one above"
	}
	return ""
}
