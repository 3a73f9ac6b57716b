// Package ini reads the INI dialect of Python's configparser, in which local facts and RPM repositories are written.
// Text goes in, and the options of each section come out.
package ini

import "strings"

// Parse reports whether text is INI. It knows lower-cased names, "=" or ":", indented continuations, and a DEFAULT section.
func Parse(text string) (map[string]map[string]string, bool) {
	sections := map[string]map[string][]string{}
	var section map[string][]string
	name, depth := "", 0
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		content := strings.TrimSpace(line)
		indent := len(line) - len(strings.TrimLeft(line, " \t"))
		switch cut, end := strings.IndexAny(content, "=:"), strings.LastIndexByte(content, ']'); {
		case content == "" || content[0] == '#' || content[0] == ';':
		case name != "" && indent > depth:
			section[name] = append(section[name], content)
		case content[0] == '[' && end > 1:
			section, name = map[string][]string{}, ""
			sections[content[1:end]] = section
		case section == nil || cut < 1:
			return nil, false
		default:
			name, depth = strings.ToLower(strings.TrimSpace(content[:cut])), indent
			section[name] = []string{strings.TrimSpace(content[cut+1:])}
		}
	}
	joined := map[string]map[string]string{}
	for title, own := range sections {
		joined[title] = map[string]string{}
		for _, options := range []map[string][]string{sections["DEFAULT"], own} {
			for name, lines := range options {
				joined[title][name] = strings.Join(lines, "\n")
			}
		}
	}
	delete(joined, "DEFAULT")
	return joined, true
}
