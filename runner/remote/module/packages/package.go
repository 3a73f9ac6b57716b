// Package packages holds the modules that install software and say where it comes from.
//
// They read the package databases themselves where the format allows, so that a task with nothing to do is quick, and
// leave every change to the host's own tools. A name from a task is never passed where it could be read as an option.
package packages

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"reflect"
	"slices"
	"strings"

	"nozzle/runner/pyregex"
	"nozzle/runner/remote/module"
	"nozzle/runner/remote/module/facts"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

type packageArgs struct {
	Use  string      `arg:"use" default:"auto"`
	Rest *value.Dict `arg:",rest"`
}

func init() {
	module.Register(spec.Module{Name: "ansible.builtin.package", Summary: "Manage packages with the host's own package manager", CheckMode: true}, forward)
}

func forward(ctx context.Context, c *module.Call, args *packageArgs) (module.Result, error) {
	name := args.Use
	if name == "auto" {
		if name = facts.PackageManager(c); name == "unknown" {
			return nil, errors.New("the host's package manager is unknown: name it with use")
		}
	}
	if m := spec.Find(name); m == nil || !slices.Contains([]string{"apt", "dnf", "zypper", "pip"}, m.ShortName()) {
		return nil, fmt.Errorf(`Could not find a matching action for the "%s" package manager.`, name)
	}
	return c.Delegate(ctx, name, args.Rest)
}

// cleanNames trims names, drops empty ones, and refuses one that a tool would take for an option.
func cleanNames(names []string) ([]string, error) {
	var clean []string
	for _, name := range names {
		if name = strings.TrimSpace(name); strings.HasPrefix(name, "-") || strings.ContainsAny(name, "\n\x00") {
			return nil, fmt.Errorf("%q is not a package name", name)
		} else if name != "" {
			clean = append(clean, name)
		}
	}
	return clean, nil
}

// matcher tests text against a shell pattern. A pattern that is faulty matches only itself.
func matcher(pattern string) func(string) bool {
	if pyregex.IsGlob(pattern) {
		if glob, err := pyregex.Glob(pattern); err == nil {
			return func(text string) bool {
				match, _ := glob.FullMatch(text)
				return match != nil
			}
		}
	}
	return func(text string) bool { return text == pattern }
}

// options builds a command line.
type options []string

func (o *options) addIf(condition bool, words ...string) {
	if condition {
		*o = append(*o, words...)
	}
}

// addValue adds prefix+v, unless v is empty.
func (o *options) addValue(prefix, v string) { o.addIf(v != "", prefix+v) }

// readOptional reads a file that may be missing.
func readOptional(path string) (string, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(data), err
}

// removeOptional removes a file that may be missing, and reports whether it was there.
func removeOptional(c *module.Call, path string) (bool, error) {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil || c.Check {
		return err == nil, err
	}
	return true, os.Remove(path)
}

// singleLine refuses values that would add lines of their own to a file or to a tool's input.
func singleLine(argument string, values ...string) error {
	if slices.ContainsFunc(values, func(v string) bool { return strings.ContainsAny(v, "\r\n") }) {
		return fmt.Errorf("%s must not hold a line break", argument)
	}
	return nil
}

// givenOptions yields the name and words of each argument in a struct of pointers and slices that the task gave.
func givenOptions(arguments any, yes, no string) iter.Seq2[string, []string] {
	return func(yield func(string, []string) bool) {
		for field, v := range reflect.ValueOf(arguments).Fields() {
			if v.IsNil() {
				continue
			}
			given := reflect.Indirect(v).Interface()
			if truth, isBool := given.(bool); isBool {
				given = map[bool]string{true: yes, false: no}[truth]
			}
			if name, _, _ := strings.Cut(field.Tag.Get("arg"), ","); !yield(name, value.Strings(value.Of(given))) {
				return
			}
		}
	}
}
