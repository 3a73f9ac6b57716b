package command

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"nozzle/runner/remote/module"
)

// Conditions are the arguments that say where a command runs, and whether it needs to.
type Conditions struct {
	Chdir string `arg:"chdir,path"`
	// Creates and Removes are not flagged as paths, since they start from Chdir.
	Creates string `arg:"creates"`
	Removes string `arg:"removes"`
}

func (args *Conditions) directory(c *module.Call) (string, error) {
	if args.Chdir == "" {
		return c.Dir, nil
	}
	// The dot makes this fail for a file, and for a folder that may not be entered.
	if _, err := os.Stat(args.Chdir + "/."); err != nil {
		return "", fmt.Errorf("Unable to change directory before execution: %s: %w", args.Chdir, errors.Unwrap(err))
	}
	return args.Chdir, nil
}

type skipReason struct{ pattern, finding string }

func (r *skipReason) stdout() string { return "skipped, since " + r.pattern + " " + r.finding }

// reasonToSkip is nil if the command has to run.
func (args *Conditions) reasonToSkip(c *module.Call, dir string) *skipReason {
	if pattern := c.Env.ExpandPath(args.Creates); pattern != "" && anyMatch(dir, pattern) {
		return &skipReason{pattern, "exists"}
	}
	if pattern := c.Env.ExpandPath(args.Removes); pattern != "" && !anyMatch(dir, pattern) {
		return &skipReason{pattern, "does not exist"}
	}
	return nil
}

// anyMatch reports whether a pattern matches a path as in Python's glob, where wildcards pass over hidden names and a
// backslash is an ordinary character.
func anyMatch(dir, pattern string) bool {
	if filepath.IsAbs(pattern) {
		dir, pattern = "/", strings.TrimLeft(pattern, "/")
	}
	dir = filepath.Clean(dir)
	first := strings.IndexAny(pattern, "*?[")
	if first < 0 {
		_, err := os.Lstat(dir + "/" + pattern)
		return err == nil
	}
	fixed := strings.LastIndexByte(pattern[:first], '/') + 1
	dir += "/" + pattern[:fixed]
	part, rest, deeper := strings.Cut(pattern[fixed:], "/")
	wildcard := strings.NewReplacer(`\`, `\\`, "[!", "[^", "[^", `[\^`).Replace(part)
	entries, _ := os.ReadDir(dir) // what cannot be listed holds no match
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		name := entry.Name()
		matched, err := filepath.Match(wildcard, name)
		if err != nil {
			matched = name == part
		}
		return matched && (name[0] != '.' || part[0] == '.') && (!deeper || anyMatch(dir+name, strings.TrimLeft(rest, "/")))
	})
}
