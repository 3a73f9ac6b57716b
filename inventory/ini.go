package inventory

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"nozzle/runner/shellwords"
	"nozzle/runner/source"
	"nozzle/runner/value"
)

// iniReader reads one INI file, a line at a time.
type iniReader struct {
	*graph
	at      source.Position
	section *Group
	kind    string
	// awaited are the groups that have been mentioned but have had no section of hosts or children.
	awaited map[string]*mention
}

type mention struct {
	at      source.Position
	parents []*Group
}

func (g *graph) readINI(data []byte, path string) error {
	r := iniReader{graph: g, section: g.ungrouped, kind: "hosts", awaited: map[string]*mention{}}
	for i, line := range source.Lines(data) {
		r.at = source.Position{File: path, Line: i + 1}
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' || line[0] == ';' {
			continue
		}
		if err := source.CheckText(line, r.at); err != nil {
			return err
		}
		if err := r.line(line); err != nil {
			return source.Locate(r.at, err)
		}
	}
	if len(r.awaited) == 0 {
		return nil
	}
	name := slices.MinFunc(slices.Collect(maps.Keys(r.awaited)), func(a, b string) int { return r.awaited[a].at.Line - r.awaited[b].at.Line })
	fault := source.Errorf(r.awaited[name].at, "section [%s:vars] is for a group that is not defined: %s", name, name)
	if parents := r.awaited[name].parents; len(parents) > 0 {
		fault = source.Errorf(r.awaited[name].at, "Section [%s:children] includes undefined group: %s", parents[0].Name, name)
	}
	defined := slices.DeleteFunc(slices.Sorted(maps.Keys(g.groups)), func(name string) bool { return r.awaited[name] != nil })
	return fault.Hintf("add a section [%s], which may be empty", name).Suggest(name, defined)
}

func (r *iniReader) line(line string) error {
	if inside, rest, closed := strings.Cut(line[1:], "]"); line[0] == '[' && closed && isComment(rest) {
		return r.header(inside)
	}
	switch r.kind {
	case "vars":
		return r.variable(line)
	case "children":
		return r.child(line)
	}
	return r.hostLine(line)
}

func isComment(text string) bool {
	text = strings.TrimSpace(text)
	return text == "" || text[0] == '#' || text[0] == ';'
}

func (r *iniReader) header(inside string) error {
	name, kind, _ := strings.Cut(inside, ":")
	name, r.kind = strings.TrimSpace(name), cmp.Or(strings.TrimSpace(kind), "hosts")
	if name == "" || strings.ContainsFunc(name, unicode.IsSpace) {
		return source.Errorf(r.at, "Invalid section entry: '[%s]'", inside).Hintf("a group's name has no spaces")
	}
	if kinds := []string{"hosts", "children", "vars"}; !slices.Contains(kinds, r.kind) {
		return source.Errorf(r.at, "Section [%s] has unknown type: %s", inside, r.kind).Suggest(r.kind, kinds)
	}
	name = r.groupName(name)
	if r.kind == "vars" && r.groups[name] == nil {
		r.await(name)
	}
	r.section = r.group(name)
	waiting := r.awaited[name]
	if waiting == nil || r.kind == "vars" {
		return nil
	}
	// As under Ansible, a child takes its place among its siblings only when it is declared.
	delete(r.awaited, name)
	for _, parent := range waiting.parents {
		if _, err := r.adopt(parent, r.section); err != nil {
			return err
		}
	}
	return nil
}

func (r *iniReader) await(name string) *mention {
	r.awaited[name] = cmp.Or(r.awaited[name], &mention{at: r.at})
	return r.awaited[name]
}

func (r *iniReader) child(line string) error {
	name := strings.Fields(line)[0]
	if !isComment(line[len(name):]) || strings.ContainsAny(name, ":]") {
		return source.Errorf(r.at, "Expected one group name on each line of [%s:children]", r.section.Name)
	}
	name = r.groupName(name)
	if child := r.groups[name]; child != nil {
		_, err := r.adopt(r.section, child)
		return err
	}
	waiting := r.await(name)
	waiting.parents = append(waiting.parents, r.section)
	return nil
}

func (r *iniReader) variable(line string) error {
	name, text, found := strings.Cut(line, "=")
	if name = strings.TrimSpace(name); !found || name == "" {
		return source.Errorf(r.at, "Expected key=value in [%s:vars]", r.section.Name)
	}
	text = strings.TrimSpace(text)
	v, err := r.parseValue(text)
	if err != nil {
		return err
	}
	if value.Str(v) == text && strings.Contains(strings.ReplaceAll(text, "\t", " "), " #") {
		r.inventory.warn(fmt.Sprintf("%v: the # and what follows it are part of the value of %s; quote the value, or move the comment", r.at, name))
	}
	return r.setGroupVars(r.section, value.DictOf(name, v))
}

func (r *iniReader) hostLine(line string) error {
	words, err := shellwords.SplitComments(line)
	if err != nil {
		return source.Errorf(r.at, "Error parsing host definition: %w", err)
	}
	name := words[0]
	if name == "---" || strings.HasSuffix(name, ":") && !strings.HasSuffix(name, "::") {
		return source.Errorf(r.at, "Invalid host pattern '%s'", name).Hintf("this looks like YAML, in a file that starts as INI")
	}
	if strings.ContainsFunc(name, func(c rune) bool { return c == '=' || c != ' ' && !unicode.IsPrint(c) }) {
		return source.Errorf(r.at, "this line does not start with a host name").
			Hintf("a plain space follows the name, and a group's variables go under [%s:vars]", r.section.Name)
	}
	vars := value.NewDict(len(words) - 1)
	for i, word := range words[1:] {
		key, text, found := strings.Cut(word, "=")
		if !found || key == "" {
			// The word itself may be the second half of a password.
			return source.Errorf(r.at, "Expected key=value host variable assignment as word %d", i+2).
				Hintf("put no spaces around =, quote a value that holds spaces, and start a comment with #")
		}
		v, err := r.parseValue(text)
		if err != nil {
			return err
		}
		vars.Set(key, v)
	}
	return r.addHosts(name, r.section, vars)
}

// parseValue reads a Python literal, or else text: so True is a bool, and true is not.
func (r *iniReader) parseValue(text string) (any, error) {
	if value.HasTooManyDigits(text) {
		return nil, source.Locate(r.at, value.ErrTooManyDigits)
	}
	literal, ok := value.ParseLiteral(text)
	if !ok {
		literal = text
	}
	return r.inventory.options.Loader.Trust(literal, r.at), nil
}
