package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
	"nozzle/runner/spec"
)

type fileArguments struct {
	Path    string `arg:"path,required,path" alias:"dest,name"`
	State   string `arg:"state" choices:"absent,directory,file,hard,link,touch"`
	Source  string `arg:"src"`
	Recurse bool   `arg:"recurse"`
	Force   bool   `arg:"force"`
	Follow  bool   `arg:"follow" default:"true"`
	timeArguments
	// Ansible's actions pass these two, and some playbooks imitate them.
	Basename string `arg:"_original_basename"`
	Peek     any    `arg:"_diff_peek"`
	sys.Attributes
}

func init() {
	module.Register(spec.Module{
		Name: "ansible.builtin.file", Summary: "Create, remove or link a path, or set its attributes.", CheckMode: true,
	}, runFile)
}

// fileTask is one run of the file module.
type fileTask struct {
	*fileArguments
	call   *module.Call
	setter *sys.Setter
	times  fileTimes
	// found is the state that the path was in.
	found         string
	changed       bool
	before, after map[string]any
	result        module.Result
}

func runFile(ctx context.Context, c *module.Call, a *fileArguments) (module.Result, error) {
	if a.Peek != nil {
		start, _ := readStart(a.Path, binaryProbeSize)
		return c.Describe(ctx, module.Result{"path": a.Path, "appears_binary": strings.Contains(start, "\x00")}, a.Path), nil
	}
	t := &fileTask{fileArguments: a, call: c, result: module.Result{}}
	err := t.prepare(ctx)
	if err == nil {
		err = t.converge(ctx)
	}
	key := "path"
	if a.State == "touch" || a.State == "link" || a.State == "hard" {
		key = "dest"
	}
	t.result[key], t.result["changed"] = a.Path, t.changed && err == nil
	if fault, ok := errors.AsType[*sys.ModeError](err); ok {
		t.result["details"] = "bad symbolic permission for mode: " + fault.Clause
	}
	if err == nil && (t.changed || a.State != "absent") && reportsAttributeDiff(c) {
		t.before["path"], t.after["path"] = a.Path, a.Path
		t.result["diff"] = map[string]any{"before": t.before, "after": t.after}
	}
	return c.Describe(ctx, t.result, a.Path), err
}

func (t *fileTask) prepare(ctx context.Context) (err error) {
	t.Source = t.call.Env.ExpandPath(t.Source)
	if t.State != "link" && t.State != "absent" && t.Basename+t.Source != "" && isDirectory(t.Path) {
		if t.Basename == "" {
			t.Basename = filepath.Base(t.Source)
		}
		t.Path = join(t.Path, t.Basename)
	}
	if t.found, err = stateAt(t.Path); err != nil {
		return err
	}
	switch {
	case t.State != "":
	case t.found != "absent":
		t.State = t.found
	case t.Recurse:
		t.State = "directory"
	default:
		t.State = "file"
	}
	switch {
	case t.Recurse && t.State != "directory":
		return errors.New("recurse needs state=directory")
	case t.Recurse && sys.Resolve(t.Path) == "/":
		return fmt.Errorf("refusing to recurse into %s: it is the root directory; is a variable in the path empty?", t.Path)
	case t.Source != "" && t.State != "link" && t.State != "hard":
		return errors.New("src option requires state to be 'link' or 'hard'.")
	case t.found == "link" && t.Follow && (t.State == "file" || t.State == "directory"):
		t.Path = sys.Resolve(t.Path)
		if t.found, err = stateAt(t.Path); err != nil {
			return err
		}
	}
	t.before, t.after = map[string]any{}, map[string]any{}
	if t.found != t.State {
		t.before["state"], t.after["state"] = t.found, t.State
	}
	if t.State == "absent" {
		return nil
	}
	if t.times, err = t.parse(t.State == "touch"); err != nil {
		return err
	}
	if t.call.Check {
		t.excuseUnknownAccounts(ctx)
	}
	t.setter = t.Setter(ctx, t.call.Env, t.call.Check)
	return t.setter.Verify()
}

// excuseUnknownAccounts lets a check go on past an account that an earlier task would have made.
func (t *fileTask) excuseUnknownAccounts(ctx context.Context) {
	accounts := sys.NewAccounts(ctx, t.call.Env)
	excuse := func(account *string, kind, idName string, hasName func(string) bool, hasID func(int) bool) {
		const warning = "failed to look up %[1]s %[2]s: outside check mode, the %[1]s must exist by this task"
		if id, err := strconv.Atoi(*account); err == nil && !hasID(id) {
			t.call.Warnf(warning, kind, "with "+idName+" "+*account)
		} else if err != nil && *account != "" && !hasName(*account) {
			t.call.Warnf(warning, kind, *account)
			*account, t.changed = "", true
		}
	}
	excuse(&t.Owner, "user", "uid", finds(accounts.User), finds(accounts.UserByID))
	excuse(&t.Group, "group", "gid", finds(accounts.Group), finds(accounts.GroupByID))
}

func finds[K, V any](lookup func(K) (V, bool)) func(K) bool {
	return func(key K) bool {
		_, found := lookup(key)
		return found
	}
}

func (t *fileTask) converge(ctx context.Context) error {
	switch t.State {
	case "absent":
		return t.remove(ctx)
	case "directory":
		return t.directory(ctx)
	case "touch":
		return t.touch()
	case "link":
		return t.symlink()
	case "hard":
		return t.hardLink()
	}
	if t.found != "file" && t.found != "hard" {
		t.result["state"] = t.found
		return fmt.Errorf("file (%s) is %s, cannot continue", t.Path, t.found)
	}
	return t.adjust(t.Path)
}

// adjust sets the attributes and times of one path. Only the task's own path shows in the diff.
func (t *fileTask) adjust(path string) error {
	change, err := t.setter.Apply(path)
	if err != nil {
		return err
	}
	maps.Copy(t.before, change.Before)
	maps.Copy(t.after, change.After)
	touched, err := t.times.apply(path, t.call.Check, t.before, t.after)
	t.changed = t.changed || change.Any() || touched
	return err
}

// followed is the path whose attributes are meant.
func (t *fileTask) followed() string {
	if t.Follow {
		return sys.Resolve(t.Path)
	}
	return t.Path
}

func (t *fileTask) remove(ctx context.Context) error {
	if t.found == "absent" {
		t.result["state"] = "absent"
		return nil
	}
	t.changed = true
	if t.call.Diff && t.found == "directory" {
		if err := sys.ForeseeRemoveTree(t.Path); err == nil {
			t.before["path_content"] = listTree(t.Path)
		}
	}
	if t.call.Check {
		// An earlier task, skipped by the check, may be the one that unmounts.
		err := sys.ForeseeRemoveTree(t.Path)
		if _, ok := errors.AsType[*sys.MountsError](err); ok {
			t.call.Warnf("%v", err)
			return nil
		}
		return err
	}
	err := sys.RemoveTree(ctx, t.Path)
	switch _, refusedBySystem := errors.AsType[*fs.PathError](err); {
	case err == nil:
		t.result["state"] = "absent"
	case refusedBySystem && t.found == "directory":
		err = fmt.Errorf("rmtree failed: %w", err)
	case refusedBySystem:
		err = fmt.Errorf("unlinking failed: %w", err)
	}
	return err
}

func listTree(root string) map[string]any {
	var directories, files []string
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error { // the removal reports what cannot be read
		switch {
		case err != nil || path == root:
		case entry.IsDir():
			directories = append(directories, path)
		default:
			files = append(files, path)
		}
		return nil
	})
	return map[string]any{"directories": directories, "files": files}
}

func (t *fileTask) touch() error {
	if t.found == "absent" {
		if t.changed = true; t.call.Check {
			return nil
		}
		file, err := os.OpenFile(t.Path, os.O_WRONLY|os.O_CREATE, 0o666)
		if err != nil {
			return fmt.Errorf("Error, could not touch target: %w", err)
		}
		file.Close()
	}
	err := t.adjust(t.followed())
	if err != nil && t.found == "absent" {
		os.Remove(t.Path)
	}
	return err
}

func (t *fileTask) directory(ctx context.Context) error {
	switch t.found {
	case "absent":
		if t.changed = true; t.call.Check {
			return nil
		}
		if err := makeDirectories(t.Path, t.adjust); err != nil {
			return fmt.Errorf("cannot create %s: %w", t.Path, err)
		}
		return nil
	case "directory":
		if err := t.adjust(t.Path); err != nil || !t.Recurse {
			return err
		}
		// What is below stays out of the diff.
		before, after := maps.Clone(t.before), maps.Clone(t.after)
		defer func() { t.before, t.after = before, after }()
		return t.adjustBelow(ctx, t.Path, map[string]bool{})
	}
	return fmt.Errorf("%s already exists as a %s", t.Path, t.found)
}

// makeDirectories is mkdir -p, which calls made for each directory that it creates.
func makeDirectories(path string, made func(string) error) error {
	path = strings.TrimRight(path, "/")
	if path == "" || isDirectory(path) {
		return nil
	}
	parent, _ := filepath.Split(path)
	if err := makeDirectories(parent, made); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o777); err != nil {
		if isDirectory(path) {
			return nil // another request was quicker
		}
		return err
	}
	return made(path)
}

// adjustBelow visits a tree. seen holds the symlinks' targets that it has been to, so that a loop ends.
func (t *fileTask) adjustBelow(ctx context.Context, dir string, seen map[string]bool) error {
	entries, err := os.ReadDir(dir)
	if err = errors.Join(err, ctx.Err()); err != nil {
		return err
	}
	for _, entry := range entries {
		path, descend := join(dir, entry.Name()), entry.IsDir()
		err := t.adjust(path)
		if err == nil && entry.Type() == fs.ModeSymlink && t.Follow {
			if path = sys.Resolve(path); seen[path] || !exists(path) {
				continue
			}
			seen[path], descend = true, isDirectory(path)
			err = t.adjust(path)
		}
		if err == nil && descend {
			err = t.adjustBelow(ctx, path, seen)
		}
		if err != nil && !isMissing(err) {
			return err
		}
	}
	return nil
}
