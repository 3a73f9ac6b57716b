// Package pypath handles the controller's paths as Python's os.path and glob do. Unlike path/filepath it never cleans
// a path that it was not asked to, since playbooks depend on trailing slashes and on ".." after a link.
package pypath

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"nozzle/runner/pyregex"
	"nozzle/runner/remote/sys"
)

// maxLinks bounds the symbolic links that Real follows, so that a loop ends.
const maxLinks = 255

// Join is os.path.join: an absolute part discards those before it.
func Join(parts ...string) string {
	var joined []byte
	for _, part := range parts {
		if strings.HasPrefix(part, "/") {
			joined = joined[:0]
		} else if len(joined) > 0 && joined[len(joined)-1] != '/' {
			joined = append(joined, '/')
		}
		joined = append(joined, part...)
	}
	return string(joined)
}

// Base is os.path.basename.
func Base(name string) string { return name[strings.LastIndexByte(name, '/')+1:] }

// Dir is os.path.dirname.
func Dir(name string) string {
	head, _ := path.Split(name)
	if trimmed := strings.TrimRight(head, "/"); trimmed != "" {
		return trimmed
	}
	return head
}

// Normal is os.path.normpath.
func Normal(name string) string {
	if strings.HasPrefix(name, "//") && !strings.HasPrefix(name, "///") {
		return "/" + path.Clean(name)
	}
	return path.Clean(name)
}

// Real is os.path.realpath: links are followed as far as the path exists.
func Real(name string) (string, error) {
	resolved, pending := "/", strings.Split(name, "/")
	if !filepath.IsAbs(name) {
		var err error
		if resolved, err = syscall.Getwd(); err != nil { // unlike os.Getwd's, it holds no link
			return "", err
		}
	}
	for links := 0; len(pending) > 0; {
		next := filepath.Join(resolved, pending[0])
		pending = pending[1:]
		target, err := os.Readlink(next)
		if err != nil || links == maxLinks {
			resolved = next
			continue
		}
		if links++; filepath.IsAbs(target) {
			resolved = "/"
		}
		pending = append(strings.Split(target, "/"), pending...)
	}
	return resolved, nil
}

// Expand replaces variables and a leading ~ from the controller's environment.
func Expand(name string) string {
	if !strings.ContainsAny(name, "$~") {
		return name
	}
	return sys.Env(os.Environ()).ExpandPath(name)
}

// ExpandUser is os.path.expanduser.
func ExpandUser(name string) string {
	head, _, _ := strings.Cut(name, "/")
	if !strings.HasPrefix(head, "~") || strings.Contains(head, "$") {
		return name
	}
	if home := Expand(head); home != "/" || head == name {
		return home + name[len(head):]
	}
	return name[len(head):]
}

// ExpandVars is os.path.expandvars.
func ExpandVars(name string) string { return Expand(" " + name)[1:] } // the space keeps a leading ~ as it is

// GlobFiles lists, sorted, the regular files that match a pattern. As in a shell, a wildcard skips hidden names.
func GlobFiles(pattern string) ([]string, error) {
	found, err := glob(pattern)
	return slices.DeleteFunc(found, func(name string) bool {
		info, err := os.Stat(name)
		return err != nil || !info.Mode().IsRegular()
	}), err
}

// glob may list names that do not exist.
func glob(pattern string) ([]string, error) {
	if !pyregex.IsGlob(pattern) {
		return []string{pattern}, nil
	}
	dirs, err := glob(Dir(pattern))
	if err != nil {
		return nil, err
	}
	base := Base(pattern)
	matcher, err := pyregex.Glob(base)
	if err != nil {
		return nil, err
	}
	var found []string
	for _, dir := range dirs {
		if !pyregex.IsGlob(base) {
			found = append(found, Join(dir, base))
			continue
		}
		entries, _ := os.ReadDir(Join(dir, ".")) // what cannot be listed holds no match
		for _, entry := range entries {
			match, err := matcher.Match(entry.Name())
			if err != nil {
				return nil, err
			}
			if match != nil && (entry.Name()[0] != '.' || base[0] == '.') {
				found = append(found, Join(dir, entry.Name()))
			}
		}
	}
	return found, nil
}
