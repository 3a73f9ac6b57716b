package playbook

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"nozzle/runner/value"
)

var errNoRoleFile = errors.New("the role has no file")

// roleFiles names a role's folder and the files to use in place of main.yml.
type roleFiles struct{ path, tasks, vars, defaults, handlers string }

// roleContent is what is the same for every use of the same roleFiles.
type roleContent struct {
	defaults, vars          []*value.Dict
	meta, argumentSpecs     *value.Dict
	tasksFile, handlersFile string
	library                 []string
}

func (l *Loader) readRole(files roleFiles) (*roleContent, error) {
	read, _ := l.disk.roles.LoadOrStore(files, sync.OnceValues(func() (*roleContent, error) { return l.readRoleFiles(files) }))
	content, err := read.(func() (*roleContent, error))()
	if err != nil {
		l.disk.roles.Delete(files) // a later task may write what is missing
	}
	return content, err
}

// readAhead parses the first files of each role in a list, side by side. Loading the list reports what is wrong.
func (l *Loader) readAhead(entries []any, around *Surround) {
	inParallel(len(entries), func(i int) {
		name, _ := entries[i].(string)
		if entry, ok := entries[i].(*value.Dict); ok {
			name = value.Field[string](entry, "role")
		}
		if name == "" {
			return
		}
		role, err := l.findRole(name, around)
		if err != nil || isBuiltin(role.Path) {
			return
		}
		if content, err := l.readRole(roleFiles{path: role.Path}); err == nil && content.tasksFile != "" {
			_, _ = l.read(content.tasksFile)
		}
	})
}

func (l *Loader) readRoleFiles(files roleFiles) (*roleContent, error) {
	var failure error
	// find returns the files of one part of the role. Only variables can be a folder of files.
	find := func(part, chosen string) []string {
		stem := within(filepath.Join(files.path, part), cmp.Or(chosen, "main"))
		switch path := l.withExtension(stem); {
		case !strings.HasPrefix(stem, files.path+"/"):
			failure = fmt.Errorf("'%s' of role %s is refused, as it is not inside the expected role path '%s'",
				stem, filepath.Base(files.path), filepath.Join(files.path, part))
		case path != "":
			return []string{path}
		case (part == "vars" || part == "defaults") && l.isDir(stem):
			return l.variableFiles(stem)
		case chosen != "" && part != "meta":
			failure = fmt.Errorf("%w %s/%s", errNoRoleFile, part, chosen)
		}
		return nil
	}
	mappings := func(part, chosen string) []*value.Dict {
		paths := find(part, chosen)
		all, faults := make([]*value.Dict, len(paths)), make([]error, len(paths))
		inParallel(len(paths), func(i int) { all[i], faults[i] = l.readMapping(paths[i]) })
		failure = cmp.Or(failure, cmp.Or(faults...))
		return all
	}
	content := &roleContent{
		defaults:     mappings("defaults", files.defaults),
		vars:         mappings("vars", files.vars),
		meta:         cmp.Or(mappings("meta", "")...),
		tasksFile:    cmp.Or(find("tasks", files.tasks)...),
		handlersFile: cmp.Or(find("handlers", files.handlers)...),
	}
	content.argumentSpecs = value.Field[*value.Dict](cmp.Or(append(mappings("meta", "argument_specs"), content.meta)...), "argument_specs")
	if library := filepath.Join(files.path, "library"); l.isDir(library) {
		content.library = []string{library}
	}
	return content, failure
}

// variableFiles lists the YAML files below a folder, in name order, without hidden ones and editors' backups.
func (l *Loader) variableFiles(dir string) (paths []string) {
	entries, _ := fs.ReadDir(l.open(dir))
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		switch {
		case strings.HasPrefix(entry.Name(), ".") || strings.HasSuffix(path, "~"):
		case l.isDir(path):
			paths = append(paths, l.variableFiles(path)...)
		case slices.Contains([]string{".yml", ".yaml", ".json", ""}, filepath.Ext(path)):
			paths = append(paths, path)
		}
	}
	return paths
}
