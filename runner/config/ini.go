package config

import (
	"strings"

	"nozzle/runner/source"
)

// parseINI reads a file as Python's configparser does for Ansible, into settings named section.key.
func parseINI(data []byte, file string) (map[string]setting, error) {
	var (
		section, last string // last is the setting that a deeper line continues
		lastIndent    int
		settings      = map[string]setting{}
		texts         = map[string][]string{}
		sections      = map[string]bool{}
	)
	for i, raw := range source.Lines(data) {
		at, line := source.Position{File: file, Line: i + 1}, stripComment(raw)
		if line == "" {
			continue
		}
		if err := source.CheckText(line, at); err != nil {
			return nil, err
		}
		indent := len(raw) - len(strings.TrimLeft(raw, " \t"))
		if last != "" && indent > lastIndent {
			if key, _, isPair := strings.Cut(line, "="); isPair && looksLikeKey(strings.TrimSpace(key)) || line[0] == '[' {
				return nil, source.Errorf(at, "this line is indented, which makes it part of the value of %s", settings[last].key).
					Hintf("remove the indentation")
			}
			texts[last] = append(texts[last], line)
			continue
		}
		if end := strings.LastIndexByte(line, ']'); line[0] == '[' && end > 1 {
			section, last = strings.TrimSpace(line[1:end]), ""
			sections[section] = true
			continue
		}
		cut := strings.IndexAny(line, "=:")
		if cut < 1 {
			return nil, source.Errorf(at, "expected `key = value` or a [section]")
		}
		if section == "" {
			return nil, source.Errorf(at, "this setting is in no section").Hintf("put [defaults] above it")
		}
		key := strings.ToLower(strings.TrimSpace(line[:cut]))
		last, lastIndent = section+"."+key, indent
		if earlier, set := settings[last]; set {
			return nil, source.Errorf(at, "%s is already set on line %d", key, earlier.at.Line)
		}
		settings[last], texts[last] = setting{key: key, at: at}, []string{line[cut+1:]}
	}
	for name, lines := range texts {
		s := settings[name]
		s.text = strings.TrimSpace(strings.Join(lines, "\n"))
		settings[name] = s
		if strings.HasPrefix(name, "DEFAULT.") { // configparser's fallback for every section in the file
			for section := range sections {
				if texts[section+"."+s.key] == nil {
					settings[section+"."+s.key] = s
				}
			}
		}
	}
	return settings, nil
}

func looksLikeKey(text string) bool {
	return strings.Trim(text, "abcdefghijklmnopqrstuvwxyz0123456789_") == "" && text != ""
}

// stripComment trims a line. A # starts a comment only at its start; a semicolon also does after a space.
func stripComment(line string) string {
	if line = strings.TrimSpace(line); line == "" || line[0] == '#' || line[0] == ';' {
		return ""
	}
	line, _, _ = strings.Cut(line, " ;")
	line, _, _ = strings.Cut(line, "\t;")
	return strings.TrimSpace(line)
}
