package filter

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"nozzle/runner/jinja"
	"nozzle/runner/pypath"
	"nozzle/runner/value"
)

func init() {
	jinja.RegisterFilter("basename", jinja.Pure, textToText(pypath.Base))
	jinja.RegisterFilter("dirname", jinja.Pure, textToText(pypath.Dir))
	jinja.RegisterFilter("normpath", jinja.Pure, textToText(pypath.Normal))
	jinja.RegisterFilter("expanduser", readsAccountDatabase, textToText(pypath.ExpandUser))
	jinja.RegisterFilter("expandvars", jinja.ReadsEnvironment, textToText(pypath.ExpandVars))
	jinja.RegisterFilter("splitext", jinja.Pure, ofText(splitExtension))
	jinja.RegisterFilter("path_join", jinja.Pure, pathJoin)
	jinja.RegisterFilter("relpath", jinja.ReadsEnvironment, relativePath)
	jinja.RegisterFilter("commonpath", jinja.Pure, commonPath)
	jinja.RegisterFilter("realpath", jinja.Impure, readsDisk(func(path string) (any, error) { return pypath.Real(path) }))
	jinja.RegisterFilter("fileglob", jinja.Impure, readsDisk(func(pattern string) (any, error) {
		found, err := pypath.GlobFiles(pattern)
		return value.ListOf(found), err
	}))
	jinja.RegisterFilter("win_splitdrive", jinja.Pure, ofText(func(path string) any { return value.NewTuple(splitDrive(path)) }))
	jinja.RegisterFilter("win_basename", jinja.Pure, textToText(func(path string) string { _, base := splitWindows(path); return base }))
	jinja.RegisterFilter("win_dirname", jinja.Pure, textToText(func(path string) string { dir, _ := splitWindows(path); return dir }))

	for _, prefix := range []string{"", "is_"} {
		jinja.RegisterTest(prefix+"abs", jinja.Pure, ofText(filepath.IsAbs))
		jinja.RegisterTest(prefix+"file", jinja.Impure, fileIs(os.Stat, os.FileMode.IsRegular))
		jinja.RegisterTest(prefix+"link", jinja.Impure, fileIs(os.Lstat, func(mode os.FileMode) bool { return mode&os.ModeSymlink != 0 }))
		jinja.RegisterTest(prefix+"mount", jinja.Impure, readsDisk(isMount))
		jinja.RegisterTest(prefix+"same_file", jinja.Impure, sameFile)
	}
	jinja.RegisterTest("directory", jinja.Impure, fileIs(os.Stat, os.FileMode.IsDir))
	jinja.RegisterTest("is_dir", jinja.Impure, fileIs(os.Stat, os.FileMode.IsDir))
	jinja.RegisterTest("exists", jinja.Impure, fileIs(os.Stat, nil))
	jinja.RegisterTest("link_exists", jinja.Impure, fileIs(os.Lstat, nil))
}

// readsAccountDatabase is the purity of expanduser: ~NAME is resolved through the passwd file, and a bare ~ through HOME.
func readsAccountDatabase(c *jinja.Call) bool {
	path, _ := c.Input.(string)
	return strings.HasPrefix(path, "~") && !strings.HasPrefix(path+"/", "~/")
}

// readsDisk makes a filter or test of a function that looks at the controller's files.
func readsDisk[T any](fn func(path string) (T, error)) func(*jinja.Call) (T, error) {
	return func(c *jinja.Call) (result T, err error) {
		path, err := inputText(c)
		if err = cmp.Or(err, c.Bind("")); err != nil {
			return result, err
		}
		return fn(path)
	}
}

func fileIs(stat func(string) (os.FileInfo, error), kind func(os.FileMode) bool) jinja.Test {
	return readsDisk(func(path string) (bool, error) {
		info, err := stat(path)
		return err == nil && (kind == nil || kind(info.Mode())), nil
	})
}

func isMount(path string) (bool, error) {
	var own, parent syscall.Stat_t
	found := syscall.Lstat(path, &own) == nil && syscall.Lstat(path+"/..", &parent) == nil
	return found && own.Mode&syscall.S_IFMT == syscall.S_IFDIR && (own.Dev != parent.Dev || own.Ino == parent.Ino), nil
}

func sameFile(c *jinja.Call) (bool, error) {
	var other string
	bindErr := c.Bind("f2", &other)
	a, errA := os.Stat(value.Str(c.Input))
	b, errB := os.Stat(other)
	return os.SameFile(a, b), cmp.Or(bindErr, errA, errB)
}

func splitExtension(path string) any {
	extension := filepath.Ext(strings.TrimLeft(pypath.Base(path), "."))
	return value.NewTuple(strings.TrimSuffix(path, extension), extension)
}

// inputPaths reads a list of strings, or one string.
func inputPaths(c *jinja.Call) ([]string, error) {
	items := value.Items(c.Input)
	paths := only[string](items)
	if len(paths) == 0 || len(paths) < len(items) {
		return nil, fmt.Errorf("|%s expects string or sequence of strings, got %s instead.", c.Name, value.TypeName(c.Input))
	}
	return paths, c.Bind("")
}

func pathJoin(c *jinja.Call) (any, error) {
	parts, err := inputPaths(c)
	return pypath.Join(parts...), err
}

func relativePath(c *jinja.Call) (any, error) {
	start := "."
	path, err := inputText(c)
	if err = cmp.Or(err, c.Bind("start?", &start)); err != nil {
		return nil, err
	}
	path, pathErr := filepath.Abs(path)
	start, err = filepath.Abs(start)
	if err = cmp.Or(pathErr, err); err != nil {
		return nil, err
	}
	return filepath.Rel(start, path)
}

func commonPath(c *jinja.Call) (any, error) {
	paths, err := inputPaths(c)
	if err != nil {
		return nil, err
	}
	var common []string
	for i, path := range paths {
		if filepath.IsAbs(path) != filepath.IsAbs(paths[0]) {
			return nil, errors.New("Can't mix absolute and relative paths")
		}
		parts := slices.DeleteFunc(strings.Split(path, "/"), func(part string) bool { return part == "" || part == "." })
		shared := 0
		for shared < len(parts) && (i == 0 || shared < len(common) && common[shared] == parts[shared]) {
			shared++
		}
		common = parts[:shared]
	}
	if filepath.IsAbs(paths[0]) {
		return "/" + strings.Join(common, "/"), nil
	}
	return strings.Join(common, "/"), nil
}

// splitDrive parts C: or \\host\share from the rest.
func splitDrive(path string) (drive, rest string) {
	end := 0
	if slashed := strings.ReplaceAll(path, `\`, "/"); strings.HasPrefix(slashed, "//") {
		parts := strings.SplitN(slashed, "/", 5)
		end = len(strings.Join(parts[:min(len(parts), 4)], "/"))
	} else if len(path) > 1 && path[1] == ':' {
		end = 2
	}
	return path[:end], path[end:]
}

func splitWindows(path string) (dir, base string) {
	drive, rest := splitDrive(path)
	cut := strings.LastIndexAny(rest, `\/`) + 1
	return drive + cmp.Or(strings.TrimRight(rest[:cut], `\/`), rest[:cut]), rest[cut:]
}
