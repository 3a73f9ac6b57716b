package lookup

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"nozzle/runner/pypath"
)

// NotFoundError says where Find looked. It is an fs.ErrNotExist.
type NotFoundError struct {
	Name     string
	Searched []string
}

func (e *NotFoundError) Error() string {
	text := fmt.Sprintf("Could not find or access '%s'", e.Name)
	if len(e.Searched) > 0 {
		text += "\nSearched in:\n\t" + strings.Join(e.Searched, "\n\t")
	}
	return text
}

func (e *NotFoundError) Unwrap() error { return fs.ErrNotExist }

// Find is Ansible's search for a file or directory that a task names. In each directory of searchPath it tries
// subdir/name and then name, where subdir is files, templates or vars.
func Find(searchPath []string, subdir, name string) (string, error) {
	if name == "" {
		return "", &NotFoundError{}
	}
	if name[0] == '/' || name[0] == '~' {
		if path := filepath.Clean(pypath.Expand(name)); exists(path) {
			return path, nil
		}
		return "", &NotFoundError{Name: name}
	}
	var searched []string
	for _, dir := range searchPath {
		candidates := []string{pypath.Join(dir, subdir, name), pypath.Join(dir, name)}
		if parent := filepath.Dir(dir); filepath.Base(parent) == "tasks" { // a task file in a folder of a role's tasks
			candidates = append([]string{pypath.Join(filepath.Dir(parent), subdir, name), pypath.Join(parent, name)}, candidates...)
		}
		for _, path := range candidates {
			if exists(path) {
				return path, nil
			}
			if !slices.Contains(searched, path) {
				searched = append(searched, path)
			}
		}
	}
	return "", &NotFoundError{name, searched}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// playbookDir is where relative paths that are not searched for start.
func (c *call) playbookDir() string {
	if dirs := c.SearchPath(); len(dirs) > 0 {
		return dirs[len(dirs)-1]
	}
	return "."
}
