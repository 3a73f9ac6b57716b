package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"nozzle/runner/keyvalue"
	"nozzle/runner/source"
	"nozzle/runner/value"
)

// Load reads the settings for a process with the given environment and working directory.
func Load(environ []string, dir string) (*Config, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	l := loader{config: &Config{origins: map[string]string{}, values: map[string]any{}}, env: map[string]string{}, dir: dir}
	for _, entry := range environ {
		name, text, _ := strings.Cut(entry, "=")
		l.env[name] = text
	}
	if l.env["NO_COLOR"] != "" {
		l.env["ANSIBLE_NOCOLOR"] = "true"
	}
	if l.config.File = l.findFile(); l.config.File != "" {
		data, err := source.ReadFile(l.config.File)
		if err != nil {
			return nil, err
		}
		if l.file, err = parseINI(data, l.config.File); err != nil {
			return nil, err
		}
	}
	for field, target := range reflect.ValueOf(l.config).Elem().Fields() {
		if field.Tag != "" {
			if err := l.fill(field.Tag, target); err != nil {
				return nil, err
			}
		}
	}
	return l.config, nil
}

// Setting returns a setting, as a playbook value, by the name of Ansible's constant or plugin option.
func (c *Config) Setting(name string) (any, bool) {
	if name == "CONFIG_FILE" && c.File != "" {
		return c.File, true
	}
	v, known := c.values[name]
	return v, known || name == "CONFIG_FILE"
}

// Origin says where a setting came from: "env: NAME", the file's path, or "default".
func (c *Config) Origin(name string) string { return cmp.Or(c.origins[name], "default") }

// InventorySources is Inventory, less the default source where it does not exist: only that one may be missing.
func (c *Config) InventorySources() []string {
	if c.origins["DEFAULT_HOST_LIST"] == "" && len(c.Inventory) > 0 {
		if _, err := os.Stat(c.Inventory[0]); err != nil {
			return nil
		}
	}
	return c.Inventory
}

type loader struct {
	config *Config
	env    map[string]string
	dir    string
	file   map[string]setting
}

// setting is text that the user wrote, in the file if at has one, else in the variable that key names.
type setting struct {
	key, text string
	at        source.Position
}

func (l *loader) findFile() string {
	if named := l.env["ANSIBLE_CONFIG"]; named != "" {
		path := l.resolve(named, l.dir)
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			path = filepath.Join(path, "ansible.cfg")
		}
		if exists(path) {
			return path
		}
		l.config.Warnings = append(l.config.Warnings, fmt.Sprintf("ANSIBLE_CONFIG names %s, which does not exist", path))
	}
	if path := filepath.Join(l.dir, "ansible.cfg"); exists(path) {
		// Anyone could have put it there, and it can name programs to run.
		if info, err := os.Stat(l.dir); err == nil && info.Mode()&0o002 == 0 {
			return path
		}
		l.config.Warnings = append(l.config.Warnings, fmt.Sprintf(
			"the ansible.cfg in %s is not read, as that directory is world writable; set ANSIBLE_CONFIG to use it", l.dir))
	}
	for _, path := range []string{l.resolve("~/.ansible.cfg", l.dir), "/etc/ansible/ansible.cfg"} {
		if exists(path) {
			return path
		}
	}
	return ""
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// find returns what the user wrote for a setting. Empty text counts only if keepEmpty is set.
func (l *loader) find(tag reflect.StructTag, keepEmpty bool) (setting, bool) {
	names, keys := strings.Split(tag.Get("env"), ","), strings.Split(tag.Get("ini"), ",")
	if name, key, found := strings.Cut(tag.Get("sudo"), ","); found && l.config.BecomeMethod == "sudo" {
		names, keys = append(names, name), append(keys, "sudo_become_plugin."+key)
	}
	for _, name := range slices.Backward(names) {
		name, literal := strings.CutPrefix(name, "$")
		if !literal {
			name = "ANSIBLE_" + name
		}
		if text, set := l.env[name]; set && (keepEmpty || text != "") {
			return setting{key: name, text: text}, true
		}
	}
	for _, key := range slices.Backward(keys) {
		if !strings.Contains(key, ".") {
			key = "defaults." + key
		}
		if s, set := l.file[key]; set && (keepEmpty || s.text != "") {
			return s, true
		}
	}
	return setting{text: tag.Get("default")}, false
}

func (l *loader) fill(tag reflect.StructTag, target reflect.Value) error {
	name, fieldType := tag.Get("name"), target.Type()
	if fieldType.Kind() == reflect.Pointer {
		fieldType = fieldType.Elem()
	}
	kind := fieldType.Kind()
	s, given := l.find(tag, kind == reflect.Slice || kind == reflect.String && tag.Get("choices") == "")
	if given {
		l.config.origins[name] = cmp.Or(s.at.File, "env: "+s.key)
	} else if s.text == "" && kind != reflect.Slice && target.Kind() != reflect.Bool {
		l.config.values[name] = nil
		return nil
	}
	v, err := l.convert(s, kind, tag)
	if err != nil {
		return source.Errorf(s.at, "%s %w, not %q", s.key, err, s.text)
	}
	if items, _ := v.([]string); name == "VARIABLE_PRECEDENCE" && strings.Join(items, ",") != tag.Get("default") {
		return source.Errorf(s.at, "%s is not supported: group variables always have Ansible's default order", s.key)
	}
	l.config.values[name] = value.Of(v)
	if target.Kind() == reflect.Pointer {
		if !given {
			return nil
		}
		target.Set(reflect.New(fieldType))
		target = target.Elem()
	}
	target.Set(reflect.ValueOf(v))
	return nil
}

func (l *loader) convert(s setting, kind reflect.Kind, tag reflect.StructTag) (any, error) {
	// A switch, number or choice cannot hold a #, so there it can only start a comment.
	word, _, _ := strings.Cut(s.text, "#")
	word = keyvalue.Unquote(strings.TrimSpace(word))
	switch choices := tag.Get("choices"); {
	case kind == reflect.Bool:
		truth, ok := value.ParseBool(cmp.Or(word, "false"))
		if !ok {
			return nil, errors.New("must be true or false")
		}
		return truth, nil
	case kind == reflect.Int:
		n, err := strconv.Atoi(strings.TrimSuffix(word, ".0"))
		if least, unbounded := strconv.Atoi(tag.Get("min")); err != nil || unbounded == nil && n < least {
			return nil, fmt.Errorf("must be a whole number from %d up", least)
		}
		return n, nil
	case choices != "":
		if word = strings.ToLower(word); !slices.Contains(strings.Split(choices, ","), word) {
			return nil, fmt.Errorf("must be one of %s", strings.ReplaceAll(choices, ",", ", "))
		}
		return word, nil
	case kind == reflect.String:
		return l.item(s, s.text, tag), nil
	}
	separator := ","
	if tag.Get("kind") == "paths" {
		separator = ":"
	}
	if inner := keyvalue.Unquote(s.text); !strings.ContainsAny(inner, `"'`) {
		s.text = inner // the list is quoted as a whole
	}
	var items []string
	for text := range strings.SplitSeq(s.text, separator) {
		if text = l.item(s, strings.TrimSpace(text), tag); text != "" {
			items = append(items, text)
		}
	}
	return items, nil
}

// item finishes a string, or one item of a list.
func (l *loader) item(s setting, text string, tag reflect.StructTag) string {
	base := l.dir
	if s.at.File != "" {
		base, text = filepath.Dir(s.at.File), keyvalue.Unquote(text)
	}
	if text == "" || tag.Get("kind") == "" {
		return text
	}
	return l.resolve(text, base)
}

// resolve makes a path absolute, after expanding ~ and the variables that are set.
func (l *loader) resolve(path, base string) string {
	path = strings.ReplaceAll(strings.ReplaceAll(path, "{{CWD}}", l.dir), "{{ANSIBLE_HOME}}", l.config.Home)
	path = os.Expand(path, func(name string) string {
		if text, set := l.env[name]; set {
			return text
		}
		return "$" + name
	})
	if first, rest, _ := strings.Cut(path, "/"); strings.HasPrefix(first, "~") {
		path = filepath.Join(cmp.Or(l.home(first[1:]), first), rest)
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(base, path)
}

// home is a user's home directory, or "" if that is not known. An empty name is the present user.
func (l *loader) home(name string) string {
	if name == "" && l.env["HOME"] != "" {
		return l.env["HOME"]
	}
	account, err := user.Current()
	if name != "" {
		account, err = user.Lookup(name)
	}
	if err != nil {
		return ""
	}
	return account.HomeDir
}
