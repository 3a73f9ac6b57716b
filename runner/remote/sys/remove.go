package sys

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const openDirectory = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC

var systemDirectories = [...]string{
	"/", "/bin", "/boot", "/dev", "/etc", "/home", "/lib", "/lib32", "/lib64", "/libx32", "/media", "/mnt", "/opt",
	"/proc", "/root", "/run", "/sbin", "/srv", "/sys", "/tmp", "/usr", "/var",
	"/Applications", "/Library", "/System", "/Users", "/Volumes", "/private",
}

// ErrMountPoint says that a directory was emptied but stays, because something is mounted on it.
var ErrMountPoint = errors.New("Device or resource busy: it is a mount point, and was emptied")

// MountsError names the mounts inside a tree that is to be removed.
type MountsError struct {
	Path   string
	Mounts []string
}

func (e *MountsError) Error() string {
	return fmt.Sprintf("%s cannot be removed in full: what is mounted at %s is left untouched; unmount it first", e.Path, strings.Join(e.Mounts, ", "))
}

// RefuseSystemDirectory fails if path is / or a top-level system directory. It goes by what path is, not by how it is
// spelled, so "..", symlinked parents and bind mounts make no difference.
func RefuseSystemDirectory(path string) error {
	info, err := os.Lstat(path)
	if err != nil || info.Mode().IsRegular() {
		return nil //nolint:nilerr // what cannot be seen cannot be removed
	}
	for _, dir := range systemDirectories {
		system, err := os.Lstat(dir)
		if err == nil && !os.SameFile(info, system) && system.Mode()&fs.ModeSymlink != 0 {
			system, err = os.Stat(dir)
		}
		if err == nil && os.SameFile(info, system) {
			return fmt.Errorf("refusing to remove %s: it is the system directory %s; is a variable in the path empty?", path, dir)
		}
	}
	return nil
}

// removable returns path without trailing slashes, which would make a symlink stand for its target.
func removable(path string) (string, error) {
	if trimmed := strings.TrimRight(path, "/"); trimmed != "" {
		path = trimmed
	}
	if err := RefuseSystemDirectory(path); err != nil {
		return "", err
	}
	if name := filepath.Base(path); name == "." || name == ".." {
		return "", fmt.Errorf("refusing to remove %q: name the directory itself", path)
	}
	return path, nil
}

// ForeseeRemoveTree gives the refusal or *MountsError that RemoveTree would, and changes nothing.
func ForeseeRemoveTree(path string) error {
	path, err := removable(path)
	if info, statErr := os.Lstat(path); err != nil || statErr != nil || !info.IsDir() {
		return err
	}
	absolute, err := filepath.Abs(Resolve(path))
	if err != nil {
		return err
	}
	mounts, _ := MountsBelow(absolute) // without /proc there is nothing to foresee; RemoveTree does not need it
	var points []string
	for _, mount := range mounts {
		points = append(points, mount.Mountpoint)
	}
	if points == nil {
		return nil
	}
	slices.Sort(points)
	return &MountsError{Path: path, Mounts: slices.Compact(points)}
}

// RemoveTree removes path and all below it. It follows no symlink and enters no mount: it removes the rest and returns
// a *MountsError. A path that is itself a mount is emptied, and gives ErrMountPoint. A missing path is no error.
func RemoveTree(ctx context.Context, path string) error {
	path, err := removable(path)
	if err != nil {
		return err
	}
	fd, err := unix.Open(path, openDirectory, 0)
	if err != nil { // not a directory, or an unreadable one that may be empty
		if err = os.Remove(path); errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
			return nil
		}
		return err
	}
	var r removal
	r.empty(ctx, fd, path)
	if r.mounts != nil {
		slices.Sort(r.mounts)
		return errors.Join(&MountsError{Path: path, Mounts: r.mounts}, r.failure)
	}
	if r.failure == nil {
		if err = unix.Rmdir(path); errors.Is(err, unix.EBUSY) {
			err = ErrMountPoint
		}
		r.note(path, err)
	}
	return r.failure
}

// removal goes on past what it cannot remove, and keeps the first failure.
type removal struct {
	mounts  []string
	failure error
}

func (r *removal) note(path string, err error) {
	switch {
	case err == nil || errors.Is(err, fs.ErrNotExist):
	case errors.Is(err, unix.EBUSY) || errors.Is(err, unix.EXDEV):
		r.mounts = append(r.mounts, path)
	case r.failure == nil:
		r.failure = &fs.PathError{Op: "remove", Path: path, Err: err}
	}
}

// empty removes the entries of an open directory, and closes it.
func (r *removal) empty(ctx context.Context, fd int, path string) {
	dir := os.NewFile(uintptr(fd), path)
	defer dir.Close()
	names, err := dir.Readdirnames(-1)
	r.note(path, err)
	for _, name := range names {
		if err := ctx.Err(); err != nil {
			r.note(path, err)
			return
		}
		if err := unix.Unlinkat(fd, name, 0); errors.Is(err, unix.EISDIR) || errors.Is(err, unix.EPERM) {
			r.removeDirectory(ctx, fd, name, path+"/"+name)
		} else if err != nil {
			r.note(path+"/"+name, err)
		}
	}
}

// removeDirectory tries rmdir first: the kernel answers EBUSY for a mount point, bind mounts included, without asking
// the mounted file system, which may hang. So only a directory found "not empty" is entered.
func (r *removal) removeDirectory(ctx context.Context, parent int, name, path string) {
	err := unix.Unlinkat(parent, name, unix.AT_REMOVEDIR)
	if errors.Is(err, unix.ENOTDIR) {
		err = unix.EPERM // what unlink said of this file
	}
	if !errors.Is(err, unix.ENOTEMPTY) && !errors.Is(err, unix.EEXIST) {
		r.note(path, err)
		return
	}
	fd, err := openSubdirectory(parent, name)
	if err != nil {
		r.note(path, err)
		return
	}
	mounts := len(r.mounts)
	if r.empty(ctx, fd, path); len(r.mounts) == mounts {
		r.note(path, unix.Unlinkat(parent, name, unix.AT_REMOVEDIR))
	}
}
