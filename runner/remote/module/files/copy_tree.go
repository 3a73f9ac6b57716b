package files

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"nozzle/runner/compat"
	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
)

func modeOf(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Mode & 0o7777) }

// treeCopy copies a directory within the host. What it writes gets its source's mode and the task's owner.
type treeCopy struct {
	*copyArguments
	call    *module.Call
	owner   *sys.Setter
	changed bool
}

// copyTree copies the directory itself, or with a trailing slash what is in it. As under Ansible, the task's mode goes
// to the destination alone.
func (a *copyArguments) copyTree(ctx context.Context, c *module.Call, source string) (module.Result, error) {
	dest := a.Dest
	if !strings.HasSuffix(source, "/") {
		dest = join(dest, filepath.Base(source))
	}
	if strings.HasPrefix(sys.Resolve(filepath.Clean(dest)), sys.Resolve(source)+"/") {
		return nil, fmt.Errorf("cannot copy %s into itself, at %s", source, dest)
	}
	t := &treeCopy{copyArguments: a, call: c, owner: sys.Attributes{Owner: a.Owner, Group: a.Group}.Setter(ctx, c.Env, c.Check)}
	if !c.Check {
		if err := a.makeDirectory(ctx, c, filepath.Dir(filepath.Clean(dest))); err != nil {
			return nil, err
		}
	}
	if err := t.copy(ctx, source, dest, nil); err != nil {
		return nil, err
	}
	attributes := a.Attributes
	if c.Behaviour.Has(compat.RemoteDirectoryMode) && a.DirectoryMode != nil {
		attributes.Mode = a.DirectoryMode
	}
	change, err := attributes.Apply(ctx, c.Env, dest, c.Check)
	result := module.Result{"changed": t.changed || change.Any(), "dest": dest, "src": source, "checksum": nil, "md5sum": nil}
	return c.Describe(ctx, result, dest), err
}

// copy handles one entry. above holds the directories that lead to it, to which a followed symlink could lead back.
func (t *treeCopy) copy(ctx context.Context, source, dest string, above []fs.FileInfo) error {
	info, err := os.Stat(source)
	target, notLink := os.Readlink(source)
	loops := err == nil && slices.ContainsFunc(above, func(dir fs.FileInfo) bool { return os.SameFile(dir, info) })
	switch {
	case notLink == nil && above != nil && (!t.LocalFollow || err != nil || loops):
		var changed bool
		changed, err = ensureSymlink(target, dest, t.call.Check)
		t.changed = t.changed || changed
	case err != nil:
	case info.IsDir():
		err = t.copyDirectory(ctx, source, dest, append(above, info))
	case info.Mode().IsRegular():
		err = t.copyFile(ctx, source, dest, info)
	default:
		err = fmt.Errorf("source '%s' is not a file, so it cannot be copied", source)
	}
	if err != nil {
		return err
	}
	change, err := t.owner.Apply(dest)
	t.changed = t.changed || change.Any()
	return err
}

func (t *treeCopy) copyDirectory(ctx context.Context, source, dest string, above []fs.FileInfo) error {
	missing := !isDirectory(dest)
	if t.changed = t.changed || missing; missing && t.call.Check {
		return nil
	}
	if missing {
		if err := os.Mkdir(dest, 0o700); err != nil {
			return err
		}
	}
	entries, err := os.ReadDir(source)
	for _, entry := range entries {
		if err = ctx.Err(); err == nil {
			err = t.copy(ctx, join(source, entry.Name()), join(dest, entry.Name()), above)
		}
		if err != nil {
			break
		}
	}
	if missing && err == nil {
		_, err = sys.Attributes{Mode: modeOf(above[len(above)-1])}.Apply(ctx, t.call.Env, dest, false)
	}
	return err
}

func (t *treeCopy) copyFile(ctx context.Context, source, dest string, info fs.FileInfo) error {
	wanted, err := contentOf(source, info.Size())
	if err != nil {
		return err
	}
	if isDirectory(dest) {
		return fmt.Errorf("cannot copy the file %s over the directory %s", source, dest)
	}
	placement := Placement{Dest: dest, Force: t.Force, Backup: t.Backup, Validate: t.Validate, Attributes: t.owner.Attributes}
	if placement.UnsafeWrites = t.UnsafeWrites; !exists(dest) {
		placement.Mode = modeOf(info)
	}
	result, err := placement.install(ctx, t.call, wanted)
	t.changed = t.changed || result["changed"] == true
	return err
}

func ensureSymlink(target, path string, check bool) (changed bool, err error) {
	if current, _ := os.Readlink(path); current == target || check {
		return current != target, nil
	}
	return true, placeLink(os.Symlink, target, path)
}
