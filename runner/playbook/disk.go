package playbook

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"nozzle/runner/source"
	"nozzle/runner/value"
)

// Built-in content has paths below these two, which no name from the user can reach: those are all made absolute.
const (
	builtinCollection = "nozzle.kube"
	builtinPlaybooks  = builtinCollection + ":playbooks"
	builtinRoles      = builtinCollection + ":roles"
)

func isBuiltin(path string) bool { return strings.HasPrefix(path, builtinCollection+":") }

// disk remembers what was read of roles, since plays use the same ones again and again.
type disk struct {
	roles    sync.Map // roleFiles to func() (*roleContent, error)
	programs sync.Map // a library folder to its map of module names to paths
}

// open returns the file system that holds a path, and the path's name in it.
func (l *Loader) open(path string) (fs.FS, string) {
	if rest, ok := strings.CutPrefix(path, builtinPlaybooks); ok {
		return l.BuiltinPlaybooks, filepath.Join(".", rest)
	}
	if rest, ok := strings.CutPrefix(path, builtinRoles); ok {
		return l.BuiltinRoles, filepath.Join(".", rest)
	}
	return os.DirFS("/"), filepath.Join(".", path)
}

func (l *Loader) isFile(path string) bool {
	info, err := fs.Stat(l.open(path))
	return err == nil && !info.IsDir()
}

func (l *Loader) isDir(path string) bool {
	info, err := fs.Stat(l.open(path))
	return err == nil && info.IsDir()
}

func (l *Loader) read(path string) (any, error) {
	if !isBuiltin(path) {
		return l.YAML.File(path)
	}
	data, err := fs.ReadFile(l.open(path))
	if err != nil {
		return nil, err
	}
	return l.YAML.Parse(data, path)
}

func (l *Loader) readMapping(path string) (*value.Dict, error) {
	content, err := l.read(path)
	mapping, ok := content.(*value.Dict)
	if err == nil && !ok && value.Truth(content) {
		err = source.Errorf(source.Position{File: path, Line: 1}, "this file must hold a mapping, not a %s", value.TypeName(content))
	}
	return mapping, err
}

// within joins a name to a folder, unless the name is absolute.
func within(dir, name string) string {
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		return filepath.Join(os.Getenv("HOME"), rest)
	}
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(dir, name)
}

// splitCollection splits "namespace.collection.rest".
func splitCollection(name string) (collection, rest string, ok bool) {
	parts := strings.SplitN(name, ".", 3)
	if len(parts) < 3 || strings.Contains(name, "/") || parts[0] == "" || parts[1] == "" {
		return "", "", false
	}
	return parts[0] + "." + parts[1], parts[2], true
}

// collectionDir finds a folder such as "roles" of an installed collection, or returns "".
func (l *Loader) collectionDir(collection, kind, playbookDir string) string {
	if collection == builtinCollection {
		return map[string]string{"playbooks": builtinPlaybooks, "roles": builtinRoles}[kind]
	}
	for _, root := range append([]string{filepath.Join(playbookDir, "collections")}, l.CollectionsPath...) {
		if filepath.Base(root) != "ansible_collections" {
			root = filepath.Join(root, "ansible_collections")
		}
		if dir := filepath.Join(root, strings.Replace(collection, ".", "/", 1)); l.isDir(dir) {
			return filepath.Join(dir, kind)
		}
	}
	return ""
}

// collections lists those in which a name without a collection is looked for.
func (s *Surround) collections() []string {
	names := value.Strings(value.NewList(s.Keywords[Collections].All()...))
	if s.Role != nil && s.Role.Collection != "" {
		names = append([]string{s.Role.Collection}, names...)
	}
	return names
}

// qualified lists the (collection, name) pairs that a role's or module's name can stand for.
func (s *Surround) qualified(name string) (pairs [][2]string) {
	if collection, rest, ok := splitCollection(name); ok {
		return [][2]string{{collection, strings.ReplaceAll(rest, ".", "/")}}
	}
	for _, collection := range s.collections() {
		pairs = append(pairs, [2]string{collection, name})
	}
	return pairs
}
