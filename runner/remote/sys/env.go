package sys

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Env is a request's environment, as NAME=value entries of which later ones win.
type Env []string

// Lookup finds a variable.
func (e Env) Lookup(name string) (string, bool) {
	for _, entry := range slices.Backward(e) {
		if key, v, _ := strings.Cut(entry, "="); key == name {
			return v, true
		}
	}
	return "", false
}

// Get is a variable's value, or "".
func (e Env) Get(name string) string {
	v, _ := e.Lookup(name)
	return v
}

// With returns the environment with more NAME=value entries.
func (e Env) With(entries ...string) Env { return slices.Concat(e, entries) }

// LookPath finds a program on this environment's PATH. A name with a slash is returned as it is.
func (e Env) LookPath(name string) (string, error) { return e.lookPathFrom("", name) }

// lookPathFrom is LookPath for a command that runs in workDir, where the relative entries of PATH start.
func (e Env) lookPathFrom(workDir, name string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	searchPath, set := e.Lookup("PATH")
	if !set {
		searchPath = "/bin:/usr/bin"
	}
	for _, dir := range filepath.SplitList(searchPath) {
		path := filepath.Join(dir, name)
		if !filepath.IsAbs(path) {
			path = filepath.Join(workDir, path)
		}
		if info, err := os.Stat(path); err == nil && !info.IsDir() && info.Mode()&0o111 != 0 {
			return path, nil
		}
	}
	return "", fmt.Errorf("no program named %s on the PATH %s: %w", name, searchPath, fs.ErrNotExist)
}

var variableReference = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$(\w+|\{[^}]*\})`) })

// ExpandPath replaces $NAME, ${NAME} and a leading ~ or ~user. What is unknown stays as written, as in Python, so an
// unset variable never shortens a path.
func (e Env) ExpandPath(path string) string {
	if strings.Contains(path, "$") {
		path = variableReference().ReplaceAllStringFunc(path, func(reference string) string {
			if v, ok := e.Lookup(strings.Trim(reference, "${}")); ok {
				return v
			}
			return reference
		})
	}
	if !strings.HasPrefix(path, "~") {
		return path
	}
	name, _, _ := strings.Cut(path[1:], "/")
	home := e.Get("HOME")
	if name != "" {
		home = e.findHome(name)
	}
	if home == "" {
		return path
	}
	return cmp.Or(strings.TrimRight(home, "/")+path[1+len(name):], "/")
}

// findHome returns a user's home directory, or "". Without cgo, os/user reads only /etc/passwd on Linux, but it is the
// only way to the accounts of macOS.
func (e Env) findHome(name string) string {
	if account, err := user.Lookup(name); err == nil {
		return account.HomeDir
	}
	account, _ := NewAccounts(context.Background(), e).User(name)
	return account.Home
}
