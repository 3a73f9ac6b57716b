package playbook

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"nozzle/runner/compat"
	"nozzle/runner/source"
	"nozzle/runner/value"
)

const (
	// maxNesting bounds how deep includes, imports and roles go. A file that includes itself to retry stays far below.
	maxNesting = 1000
	// maxSteps bounds the tasks, roles and plays of one playbook with its imports. Kubespray's cluster.yml has under 3,000.
	maxSteps = 200_000
)

// unit is one load: of a playbook, or of a dynamic include.
type unit struct {
	*Loader
	faults []error
	// steps is shared with the units that load parts of this one.
	steps *atomic.Int64
	// gained is what roles add to the play as a whole.
	gained *Gained
}

func (l *Loader) newUnit() *unit { return &unit{Loader: l, steps: new(atomic.Int64)} }

// Gained is what roles add to a play, beside their tasks.
type Gained struct {
	// Roles are those whose variables the rest of the play sees.
	Roles []*Role
	// Handlers holds one list for each file of handlers.
	Handlers [][]*Task
}

// report records a fault, once however often its file is imported.
func (u *unit) report(at source.Position, err error) {
	if err = source.Locate(at, err); err == nil {
		return
	}
	if !slices.ContainsFunc(u.faults, func(known error) bool { return known.Error() == err.Error() }) {
		u.faults = append(u.faults, err)
	}
}

// admit counts one more step, and reports whether loading may go on.
func (u *unit) admit(at source.Position) bool {
	steps := u.steps.Add(1)
	if steps == maxSteps+1 {
		u.report(at, source.Errorf(at, "the playbook grows to more than the limit of %d plays, roles and tasks with its imports", maxSteps))
	}
	return steps <= maxSteps
}

// Load reads a playbook by its path, or by its name in a collection. Beside an error it returns what could be loaded.
func (l *Loader) Load(name string) (*Playbook, error) {
	dir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	path, collection, err := l.findPlaybook(name, dir)
	if err != nil {
		return nil, err
	}
	u, around := l.newUnit(), Surround{Play: &Play{Dir: dir}}
	if collection != "" {
		around.Keywords.Set(Collections, collection, source.Position{})
	}
	plays := u.loadPlaybook(path, around)
	return &Playbook{Path: name, Plays: plays}, errors.Join(u.faults...)
}

// FindPlaybook returns the path of the playbook that Load would read for name, or "" if there is no such file on disk.
func (l *Loader) FindPlaybook(name, workingDirectory string) string {
	if strings.HasPrefix(name, "nozzle.") && !l.isFile(within(workingDirectory, name)) {
		return ""
	}
	path, _, _ := l.findPlaybook(name, workingDirectory) // Load reports the error
	return path
}

// LoadPlay makes a play from its mapping, as if it were written in a playbook in dir.
func (l *Loader) LoadPlay(written *value.Dict, dir string) (*Play, error) {
	u := l.newUnit()
	play, err := u.loadPlay(written, Surround{Play: &Play{Dir: dir}})
	return play, errors.Join(append(u.faults, err)...)
}

func (l *Loader) findPlaybook(name, dir string) (path, collection string, err error) {
	if collection, rest, ok := splitCollection(name); ok {
		if root := l.collectionDir(collection, "playbooks", dir); root != "" {
			stem := strings.ReplaceAll(strings.TrimSuffix(strings.TrimSuffix(rest, ".yml"), ".yaml"), ".", "/")
			if path := l.withExtension(filepath.Join(root, stem)); path != "" {
				return path, collection, nil
			}
		}
	}
	if path = within(dir, name); l.isFile(path) {
		return path, "", nil
	}
	fault := source.Errorf(source.Position{}, "the playbook: %s could not be found", name)
	if strings.HasPrefix(name, "nozzle.") {
		return "", "", fault.Hintf("the built-in playbooks are %s", strings.Join(l.BuiltinNames(), ", "))
	}
	siblings, _ := filepath.Glob(filepath.Join(filepath.Dir(name), "*.y*ml"))
	return "", "", fault.Suggest(name, siblings)
}

// BuiltinNames lists the playbooks that are part of the program.
func (l *Loader) BuiltinNames() []string {
	files, _ := fs.Glob(l.BuiltinPlaybooks, "*.yml")
	for i, file := range files {
		files[i] = builtinCollection + "." + strings.TrimSuffix(file, ".yml")
	}
	return files
}

// withExtension finds the YAML file that a name stands for, or returns "".
func (l *Loader) withExtension(stem string) string {
	for _, extension := range []string{".yml", ".yaml", ".json", ""} {
		if l.isFile(stem + extension) {
			return stem + extension
		}
	}
	return ""
}

func (u *unit) loadPlaybook(path string, around Surround) []*Play {
	at := source.Position{File: path}
	around, err := around.inFile(path)
	var content any
	if err == nil {
		content, err = u.read(path)
	}
	entries, isList := content.(*value.List)
	switch {
	case err != nil:
	case !value.Truth(content):
		err = source.Errorf(at, "A playbook must contain at least one play")
	case !isList:
		err = source.Errorf(at, "a playbook is a list of plays, not a %s", value.TypeName(content)).
			Hintf("start each play with a dash, as in `- hosts: all`")
	}
	if err != nil {
		u.report(at, err)
		return nil
	}
	// Built-in plays have no folder, so files that the user names to them are found from the working directory.
	around.Play = &Play{Dir: around.Play.Dir, Builtin: isBuiltin(path)}
	if !around.Play.Builtin {
		around.Play.Dir = filepath.Dir(path)
	}
	parts, plays := make([]unit, len(entries.Items)), make([][]*Play, len(entries.Items))
	inParallel(len(parts), func(i int) {
		part := &parts[i]
		part.Loader, part.steps = u.Loader, u.steps
		written, ok := entries.Items[i].(*value.Dict)
		if !ok {
			part.report(at, errors.New("each entry of a playbook must be a play or an import_playbook"))
		} else if part.admit(written.Position()) {
			var err error
			plays[i], err = part.loadEntry(written, path, around)
			part.report(written.Position(), err)
		}
	})
	for _, part := range parts {
		for _, fault := range part.faults {
			u.report(at, fault)
		}
	}
	return slices.Concat(plays...)
}

func (u *unit) loadEntry(written *value.Dict, file string, around Surround) ([]*Play, error) {
	for key := range written.Named() {
		switch strings.TrimPrefix(strings.TrimPrefix(key, "ansible.builtin."), "ansible.legacy.") {
		case "include":
			if err := u.Behaviour.RequireFeature(compat.PlaybookInclude, "`include` of a playbook", "use import_playbook"); err != nil {
				return nil, err
			}
			fallthrough
		case "import_playbook":
			return u.importPlaybook(written, key, file, around)
		}
	}
	play, err := u.loadPlay(written, around)
	if err != nil {
		return nil, err
	}
	return []*Play{play}, nil
}

func (u *unit) importPlaybook(written *value.Dict, key, file string, around Surround) ([]*Play, error) {
	if err := checkKeys(written, onImportPlaybook|onPlay, "PlaybookInclude", []string{key}); err != nil {
		return nil, err
	}
	around, err := u.enter(around, written, onImportPlaybook)
	if err != nil {
		return nil, err
	}
	target, err := u.static(written.Value(key), &around)
	if err != nil {
		return nil, err
	}
	name, ok := target.(string)
	if !ok || name == "" {
		return nil, errors.New("import_playbook needs the path of a file, as a string")
	}
	path, collection, err := u.findPlaybook(strings.TrimSpace(name), filepath.Dir(file))
	if err != nil {
		return nil, err
	}
	if collection != "" {
		around.Keywords.Set(Collections, collection, written.Position())
	}
	return u.loadPlaybook(path, around), nil
}

// inFile returns the surround for the content of one more file.
func (s Surround) inFile(path string) (Surround, error) {
	if imported := s.files[s.staticFrom:]; slices.Contains(imported, path) {
		return s, source.Errorf(source.Position{}, "A recursion loop was detected: %s imports itself", path).
			Hintf("the chain is %s", strings.Join(append(slices.Clip(imported), path), " -> "))
	}
	if len(s.files) > maxNesting {
		return s, source.Errorf(source.Position{}, "includes nest more than %d deep at %s", maxNesting, path).
			Hintf("a file that includes itself needs a `when` that ends it")
	}
	s.files, s.inBlock = append(slices.Clip(s.files), path), false
	return s, nil
}
