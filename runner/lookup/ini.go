package lookup

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"nozzle/runner/pyregex"
	"nozzle/runner/source"
	"nozzle/runner/value"
)

func init() { register("ini", impure, ini) }

const (
	// maxInterpolations and maxInterpolatedSize bound the %(name)s references behind one value, and its bytes.
	maxInterpolations   = 1000
	maxInterpolatedSize = 16 << 20

	defaultSection = "DEFAULT"
)

func ini(c *call) ([]any, error) {
	return c.eachTerm(func(key string) (_ []any, err error) {
		c := c
		if strings.Contains(key, "=") {
			// A key may be a regular expression, whose backslashes are no escapes.
			key, c, err = c.splitTerm(strings.ReplaceAll(key, `\`, `\\`), "type", "file", "section", "re", "encoding", "default",
				"case_sensitive", "allow_no_value", "allow_none", "interpolation")
			if err != nil {
				return nil, err
			}
			key = strings.ReplaceAll(key, `\\`, `\`)
		}
		if key = strings.TrimSpace(key); key == "" {
			return nil, errors.New("No key to lookup was provided as first term with in string inline options")
		}
		return c.findINI(key)
	})
}

func (c *call) findINI(key string) ([]any, error) {
	kind, name, section, encoding, isPattern := "ini", "ansible.ini", "global", "utf-8", false
	file := &iniFile{sections: map[string]*value.Dict{}, interpolation: true}
	if err := c.read("type", &kind, "file", &name, "section", &section, "encoding", &encoding, "re", &isPattern,
		"interpolation", &file.interpolation,
		"case_sensitive", &file.caseSensitive, "allow_none", &file.allowNoValue, "allow_no_value", &file.allowNoValue); err != nil {
		return nil, err
	}
	if kind == "properties" {
		section = "java_properties"
		file.sections[section] = &value.Dict{}
	} else if kind != "ini" {
		return nil, fmt.Errorf("the ini lookup's type must be ini or properties, got %s", kind)
	}
	path, text, err := c.findAndDecode(name, encoding)
	if err == nil {
		err = file.parse(text, path, file.sections[section])
	}
	if err != nil {
		return nil, err
	}
	if file.sections[section] == nil && section != defaultSection {
		return nil, fmt.Errorf("No section '%s' in %s", section, path)
	}
	file.options = file.sections[defaultSection].Copy()
	file.options.Update(file.sections[section])
	if !utf8.ValidString(strings.Join(listTexts(file.options), "\n")) { // comments and other sections may have any encoding
		return nil, newEncodingError(path)
	}
	if isPattern {
		return file.matching(key)
	}
	if !file.options.Has(file.fold(key)) {
		fallback, given := c.options.Get("default")
		if !given {
			fallback = ""
		}
		return value.Items(fallback), nil
	}
	found, err := file.get(key)
	return value.Items(found), err
}

// iniFile reads as Python's configparser does.
type iniFile struct {
	caseSensitive, allowNoValue, interpolation bool
	// sections hold each option's lines as a *value.List, or nil for an option with no value.
	sections map[string]*value.Dict
	// options are the chosen section's, over the defaults.
	options *value.Dict
}

func (f *iniFile) fold(key string) string {
	if f.caseSensitive {
		return key
	}
	return strings.ToLower(key)
}

// parse reads text, whose first options belong to section if that is not nil.
func (f *iniFile) parse(text, path string, section *value.Dict) error {
	var open *value.List
	openIndent := 0
	for i, item := range lines(text) {
		raw, at := item.(string), source.Position{File: path, Line: i + 1}
		line, indent := strings.TrimSpace(raw), len(raw)-len(strings.TrimLeft(raw, " \t"))
		switch closing := strings.LastIndexByte(line, ']'); {
		case strings.HasPrefix(line, "#") || strings.HasPrefix(line, ";"):
		case open != nil && (line == "" || indent > openIndent):
			open.Items = append(open.Items, line)
		case line == "":
		case line[0] == '[' && closing > 1:
			name := line[1:closing]
			if f.sections[name] != nil && name != defaultSection {
				return source.Errorf(at, "section '%s' already exists", name)
			}
			section, open = cmp.Or(f.sections[name], &value.Dict{}), nil
			f.sections[name] = section
		case section == nil:
			return source.Errorf(at, "an option comes before any [section]").Hintf("for a file without sections, use type=properties")
		default:
			var err error
			if open, err = f.addOption(section, line); err != nil {
				return source.Locate(at, err)
			}
			openIndent = indent
		}
	}
	return nil
}

func (f *iniFile) addOption(section *value.Dict, line string) (*value.List, error) {
	cut := strings.IndexAny(line+"=", "=:")
	switch key := f.fold(strings.TrimSpace(line[:cut])); {
	case section.Has(key):
		return nil, fmt.Errorf("Duplicate option in its section: '%s'", key)
	case cut < len(line) && key != "":
		text := value.NewList(strings.TrimSpace(line[cut+1:]))
		section.Set(key, text)
		return text, nil
	case f.allowNoValue && key != "":
		section.Set(key, nil)
		return nil, nil
	}
	return nil, errors.New("the line is not 'name = value'; allow_no_value=true allows a name alone")
}

func (f *iniFile) matching(pattern string) (found []any, err error) {
	re, err := pyregex.Compile(pattern, 0)
	if err != nil {
		return nil, err
	}
	for _, key := range f.options.Names() {
		match, err := re.Match(key)
		if match != nil {
			var text any
			text, err = f.get(key)
			found = append(found, text)
		}
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

func (f *iniFile) raw(key string) string {
	return strings.TrimRight(strings.Join(value.Strings(f.options.Value(f.fold(key))), "\n"), "\n")
}

// get returns an option's value with %% and %(name)s replaced, unless interpolation is off.
func (f *iniFile) get(key string) (any, error) {
	if f.options.Value(f.fold(key)) == nil {
		return nil, nil
	}
	if !f.interpolation {
		return f.raw(key), nil
	}
	var out strings.Builder
	for rest, made := f.raw(key), 0; ; {
		before, after, found := strings.Cut(rest, "%")
		if out.WriteString(before); !found {
			return out.String(), nil
		}
		if rest, found = strings.CutPrefix(after, "%"); found {
			out.WriteByte('%')
			continue
		}
		name, tail, closed := strings.Cut(after, ")s")
		name, opened := strings.CutPrefix(name, "(")
		if !opened || !closed || !f.options.Has(f.fold(name)) {
			return nil, fmt.Errorf("in the option %s, a %% is followed by neither %% nor (another option)s", key)
		}
		rest = f.raw(name) + tail
		if made++; made > maxInterpolations || out.Len()+len(rest) > maxInterpolatedSize {
			return nil, fmt.Errorf("the references in the option %s form a loop or expand too far", key)
		}
	}
}

// listTexts returns the names of options and the lines of their values.
func listTexts(options *value.Dict) (texts []string) {
	for name, lines := range options.Named() {
		texts = append(append(texts, name), value.Strings(lines)...)
	}
	return texts
}
