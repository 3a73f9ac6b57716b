package transfer

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"nozzle/runner/action"
	"nozzle/runner/remote/module/files"
	"nozzle/runner/spec"
	"nozzle/runner/value"
	"nozzle/runner/wire"
)

type copyArguments struct {
	Source  string `arg:"src"`
	Content any    `arg:"content"`
	files.Placement
	Remote      bool   `arg:"remote_src"`
	LocalFollow *bool  `arg:"local_follow"`
	Decrypt     bool   `arg:"decrypt" default:"true"`
	Checksum    string `arg:"checksum"`
}

func init() {
	action.RegisterRemote(spec.Module{
		Name: "ansible.builtin.copy", Summary: "Copy a file, a directory or some text to the host.", CheckMode: true,
	}, prepareCopy)
}

func prepareCopy(_ context.Context, t *action.Task, a *copyArguments) (action.Remote, error) {
	switch {
	case a.Source == "" && a.Content == nil:
		return action.Remote{}, errors.New("src (or content) is required")
	case a.Dest == "":
		return action.Remote{}, errors.New("dest is required")
	case a.Source != "" && a.Content != nil:
		return action.Remote{}, errors.New("src and content are mutually exclusive")
	case a.Content != nil:
		return a.prepareContent(t)
	case a.Remote:
		return only(forward(t, "nozzle.internal.copy", nil)), nil
	}
	source, err := find(t, "files", a.Source)
	if err != nil {
		return action.Remote{}, err
	}
	if info, err := os.Stat(source); err == nil && info.IsDir() {
		return a.prepareTree(t, source)
	}
	file, err := openLocal(t, source, a.Decrypt)
	if err != nil {
		return action.Remote{}, err
	}
	if a.Checksum != "" {
		file.checksum = func() (string, error) { return a.Checksum, nil }
	}
	call, err := copyCall(t, file, source, filepath.Base(source))
	return only(call), err
}

func (a *copyArguments) prepareContent(t *action.Task) (remote action.Remote, err error) {
	var text string
	switch a.Content.(type) {
	case *value.Dict, *value.List:
		if text, err = value.JSON(a.Content, value.JSONStyle{ASCII: true}); err != nil {
			return remote, fmt.Errorf("content: %w", err)
		}
	default:
		text = value.Str(a.Content)
	}
	file := inMemory([]byte(text))
	file.mode = 0o600 // what Ansible's temporary file has, should the task ask to preserve it
	call, err := copyCall(t, file, "", "")
	return only(call), err
}

// tree gathers the calls that copy a directory.
type tree struct {
	*copyArguments
	task *action.Task
	// dest ends in a slash. Links come last, when the directories that hold them are there.
	dest         string
	calls, links []wire.Call
}

// prepareTree copies the directory itself, or with a trailing slash what is in it.
func (a *copyArguments) prepareTree(t *action.Task, source string) (action.Remote, error) {
	w := &tree{copyArguments: a, task: t, dest: strings.TrimSuffix(a.Dest, "/") + "/"}
	name := filepath.Base(source)
	if strings.HasSuffix(a.Source, "/") {
		name = ""
	}
	if _, err := w.walk(source, name, nil); err != nil {
		return action.Remote{}, err
	}
	calls := append(w.calls, w.links...) //nolint:gocritic // w is done with
	return action.Remote{Calls: calls, Finish: func(results []*value.Dict) (*value.Dict, error) {
		if len(calls) == 1 && len(results) == 1 {
			return results[0], nil
		}
		changed, diffs := false, value.NewList()
		for _, result := range results {
			if value.Truth(result.Value("changed")) {
				changed, diffs.Items = true, append(diffs.Items, value.Items(result.Value("diff"))...)
			}
		}
		summary := value.DictOf("dest", w.dest, "src", source)
		if i := slices.IndexFunc(results, failed); i >= 0 {
			summary = results[i]
		} else if t.Diff {
			summary.Set("diff", diffs)
		}
		summary.Set("changed", changed)
		return summary, nil
	}}, nil
}

// walk adds a directory, and reports whether a file lies below it. above holds the real paths that led to it.
func (w *tree) walk(dir, name string, above []string) (holdsFile bool, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return false, err
	}
	resolved, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return false, err
	}
	above, first := append(above, resolved+"/"), len(w.calls)
	// A directory's own files go before its subdirectories, as under Ansible.
	files := slices.DeleteFunc(slices.Clone(entries), os.DirEntry.IsDir)
	for _, entry := range append(files, slices.DeleteFunc(entries, func(e os.DirEntry) bool { return !e.IsDir() })...) {
		source, name := filepath.Join(dir, entry.Name()), path.Join(name, entry.Name())
		found := true
		if target, kept := w.keptLink(source, entry, above); kept {
			found = false
			w.links = append(w.links, w.fileCall(name, "state", "link", "src", target, "force", true, "follow", false, "mode", nil))
		} else if info, statErr := os.Stat(source); statErr == nil && info.IsDir() {
			found, err = w.walk(source, name, above)
		} else {
			err = w.addFile(source, name)
		}
		if err != nil {
			return false, err
		}
		holdsFile = holdsFile || found
	}
	// Copying a file makes the directories above it, and leaves those that exist as they are.
	if !holdsFile {
		attributes := []any{"state", "directory", "src", nil, "mode", w.DirectoryMode}
		if name == "" {
			attributes = append(attributes, "owner", nil, "group", nil, "mode", nil)
		}
		w.calls = slices.Insert(w.calls, first, w.fileCall(name, attributes...))
	}
	return holdsFile, nil
}

// keptLink says whether an entry is a symlink that stays one: as asked, or because it leads nowhere or in a circle.
func (w *tree) keptLink(source string, entry os.DirEntry, above []string) (target string, kept bool) {
	if entry.Type() != os.ModeSymlink {
		return "", false
	}
	target, _ = os.Readlink(source)
	resolved, err := filepath.EvalSymlinks(source)
	return target, err != nil || w.LocalFollow != nil && !*w.LocalFollow ||
		slices.ContainsFunc(above, func(dir string) bool { return strings.HasPrefix(dir, strings.TrimSuffix(resolved, "/")+"/") })
}

func (w *tree) addFile(source, name string) error {
	file, err := openLocal(w.task, source, w.Decrypt)
	if err != nil {
		return err
	}
	call, err := copyCall(w.task, file, source, name, "dest", w.dest, "follow", false)
	w.calls = append(w.calls, call)
	return err
}

func (w *tree) fileCall(name string, overrides ...any) wire.Call {
	return forward(w.task, "ansible.builtin.file", nil, append(overrides, "path", w.dest+name)...)
}
