package playbook

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"nozzle/runner/compat"
	"nozzle/runner/source"
	"nozzle/runner/spec"
)

// Program is a module of the user's own: a binary or a script that is given a file with its arguments.
type Program struct {
	Name, Path string
	// Style is "binary", "json" or "keyvalue".
	Style string
}

// FindModule resolves a module's name as a task in some surround would. A user's program comes with the module that runs it.
func (l *Loader) FindModule(name string, around *Surround) (*spec.Module, *Program, error) {
	native := spec.Find(name)
	for _, pair := range around.qualified(name) {
		if native == nil {
			native = spec.Find(pair[0] + "." + pair[1])
		}
	}
	if native != nil && native.Internal && !around.Play.Builtin {
		native = nil
	}
	if native != nil && strings.HasPrefix(native.Name, "ansible.builtin.") && slices.Contains(l.RejectedModules, native.ShortName()) {
		return nil, nil, source.Errorf(source.Position{}, "the module '%s' is in module_rejectlist", name).
			Hintf("the list is in the file that plugin_filters_cfg names, by default /etc/ansible/plugin_filters.yml")
	}
	if native == legacyInclude {
		if err := l.Behaviour.RequireFeature(compat.IncludeAction, "`include`", "use include_tasks or import_tasks"); err != nil {
			return nil, nil, err
		}
	}
	// A module that we carry stands in for its collection's, or kubespray's, Python file. Only Ansible's own can be
	// overridden from library/, and only by their short name.
	if native != nil && (!strings.HasPrefix(native.Name, "ansible.builtin.") || name == native.Name) {
		return native, nil, nil
	}
	if path := l.findProgram(name, around); path != "" {
		program, err := readProgram(name, path)
		return spec.Find("nozzle.internal.external"), program, err
	}
	if native != nil {
		return native, nil, nil
	}
	return nil, nil, source.Errorf(source.Position{}, "couldn't resolve module/action '%s'", name).
		Hintf("docs/compatibility.md lists the modules that Nozzle has").
		Suggest(name, slices.Concat(spec.Names(), KeywordNames()))
}

func (l *Loader) findProgram(name string, around *Surround) string {
	name = strings.TrimPrefix(name, "ansible.legacy.")
	for _, pair := range around.qualified(name) {
		if dir := l.collectionDir(pair[0], "plugins/modules", around.Play.Dir); dir != "" && pair[0] != "ansible.builtin" {
			if path := l.programsIn(dir)[pair[1]]; path != "" {
				return path
			}
		}
	}
	if around.Play.Builtin {
		return ""
	}
	var dirs []string
	for role := around.Role; role != nil; role = role.Parent {
		dirs = append(dirs, role.libraries...)
	}
	for _, role := range around.Play.Roles {
		dirs = append(dirs, role.libraries...)
	}
	for _, dir := range slices.Concat(dirs, []string{around.Play.Dir + "/library"}, l.LibraryPath) {
		if path := l.programsIn(dir)[name]; path != "" {
			return path
		}
	}
	return ""
}

// programsIn maps module names, which leave out the extension, to the files below a library folder.
func (l *Loader) programsIn(dir string) map[string]string {
	if known, ok := l.disk.programs.Load(dir); ok {
		return known.(map[string]string)
	}
	programs := map[string]string{}
	// The callback returns no error: a folder that is not there, as most are not, simply has no modules.
	_ = filepath.WalkDir(dir+"/", func(path string, entry fs.DirEntry, err error) error {
		extension := filepath.Ext(path)
		if err == nil && !entry.IsDir() && !slices.Contains([]string{".yml", ".yaml", ".md", ".txt", ".rst", ".pyc", ".ps1"}, extension) {
			programs[strings.TrimSuffix(entry.Name(), extension)] = path
			programs[entry.Name()] = path
		}
		return nil
	})
	l.disk.programs.Store(dir, programs)
	return programs
}

func readProgram(name, path string) (*Program, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	has := func(text string) bool { return bytes.Contains(content, []byte(text)) }
	program := &Program{Name: name, Path: path, Style: "keyvalue"}
	switch {
	case bytes.IndexByte(content[:min(len(content), 1024)], 0) >= 0:
		program.Style = "binary"
	case has("ansible.module_utils") || has(".module_utils.") || has("<<INCLUDE_ANSIBLE_MODULE"):
		return nil, source.Errorf(source.Position{}, "the module '%s' (%s) is written against Ansible's Python API, which Nozzle does not have", name, path).
			Hintf("a binary or a script that reads its arguments from a JSON or key=value file works")
	case has("WANT_JSON"):
		program.Style = "json"
	}
	return program, nil
}
