package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"nozzle/runner/action"
	"nozzle/runner/lookup"
	"nozzle/runner/pyregex"
	"nozzle/runner/spec"
	"nozzle/runner/value"
	"nozzle/runner/vars"
)

type includeVarsArgs struct {
	File          string   `arg:"file"`
	Dir           string   `arg:"dir"`
	Name          string   `arg:"name"`
	Depth         int      `arg:"depth"`
	Matching      string   `arg:"files_matching"`
	Ignore        []string `arg:"ignore_files"`
	Extensions    []string `arg:"extensions" default:"json,yaml,yml"`
	IgnoreUnknown bool     `arg:"ignore_unknown_extensions"`
	HashBehaviour string   `arg:"hash_behaviour" choices:"replace,merge"`
}

func init() {
	action.Register(spec.Module{
		Name: "ansible.builtin.include_vars", Summary: "Load variables from a file or a folder", ReadOnly: true,
		Positional: "file", Exclusive: [][]string{{"file", "dir"}},
	}, action.Traits{Instant: true}, includeVars)
}

func includeVars(_ context.Context, t *action.Task, args *includeVarsArgs) (*value.Dict, error) {
	paths, err := args.files(t.Vars.SearchPath())
	loaded := &value.Dict{}
	for _, path := range paths {
		more, encrypted, fault := t.Vars.Store().ReadVars(path)
		t.Effects.Hidden = t.Effects.Hidden || encrypted
		if err = cmp.Or(err, fault); len(paths) == 1 {
			loaded = more // shared by all hosts
		} else {
			loaded.Update(more)
		}
	}
	if err != nil {
		return value.DictOf("message", err.Error(), "ansible_facts", &value.Dict{}, "ansible_included_var_files", value.NewList()), err
	}
	if args.Name != "" {
		loaded = value.DictOf(args.Name, loaded)
	}
	if args.HashBehaviour == "merge" {
		if loaded, err = mergedWithPresent(t, loaded); err != nil {
			return nil, err
		}
	}
	t.Effects.Included = loaded
	return value.DictOf("ansible_facts", vars.AsWritten(loaded), "ansible_included_var_files", paths), nil
}

func mergedWithPresent(t *action.Task, loaded *value.Dict) (*value.Dict, error) {
	present := &value.Dict{}
	for name, v := range loaded.Named() {
		if _, isDict := v.(*value.Dict); isDict {
			existing, _, err := t.Vars.Var(name)
			if err != nil {
				return nil, err
			}
			present.Set(name, existing)
		}
	}
	return value.Merge(present, loaded), nil
}

func (a *includeVarsArgs) files(searchPath []string) ([]string, error) {
	if a.Dir == "" && a.File == "" {
		return nil, errors.New("Could not find file on the controller: neither file nor dir has a value")
	}
	if a.Dir == "" {
		path, err := lookup.Find(searchPath, "vars", strings.TrimRight(a.File, "\n"))
		if err != nil {
			return nil, err
		}
		return []string{path}, nil
	}
	dir, err := lookup.Find(searchPath, "vars", a.Dir)
	if err != nil {
		return nil, fmt.Errorf("%s directory does not exist", a.Dir)
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("%s is not a directory", dir)
	}
	return a.filesBelow(dir, 1)
}

// filesBelow lists a folder's own files in name order, then those of its subfolders.
func (a *includeVarsArgs) filesBelow(dir string, depth int) ([]string, error) {
	entries, err := os.ReadDir(dir)
	var own, deeper []string
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if info, fault := os.Stat(path); fault == nil && info.IsDir() { // links are followed; the system ends a circle of them
			if depth != a.Depth {
				more, fault := a.filesBelow(path, depth+1)
				deeper, err = append(deeper, more...), cmp.Or(err, fault)
			}
			continue
		}
		wanted, fault := a.wants(path)
		if err = cmp.Or(err, fault); wanted {
			own = append(own, path)
		}
	}
	return append(own, deeper...), err
}

func (a *includeVarsArgs) wants(path string) (bool, error) {
	name := filepath.Base(path)
	if matched, err := search(a.Matching, name); !matched {
		return false, err
	}
	for _, pattern := range a.Ignore {
		if matched, err := search(pattern+"$", name); matched || err != nil {
			return false, err
		}
	}
	known := slices.Contains(a.Extensions, strings.TrimPrefix(filepath.Ext(name), "."))
	if !known && !a.IgnoreUnknown {
		return false, errors.New(path + " does not have a valid extension: " + strings.Join(a.Extensions, ", "))
	}
	return known, nil
}

func search(pattern, text string) (bool, error) {
	re, err := pyregex.Compile(pattern, 0)
	if err != nil {
		return false, err
	}
	match, err := re.Search(text)
	return match != nil, err
}
