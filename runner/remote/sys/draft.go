package sys

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// Draft is a file's next content. It is written in private beside the file, and takes its place in one step, so
// nobody sees half of it and a failure leaves the old content.
type Draft struct {
	*os.File
	path    string
	setter  *Setter
	unsafe  bool
	renamed bool
	unwatch func()
}

// NewDraft starts the next content of path, which is replaced itself if it is a symlink. Call Discard when done.
func NewDraft(ctx context.Context, env Env, path string, attributes Attributes) (*Draft, error) {
	d := &Draft{path: path, setter: attributes.Setter(ctx, env, false), unsafe: attributes.allowsUnsafeWrites(env)}
	if err := d.setter.Verify(); err != nil {
		return nil, err
	}
	// The dot hides it from daemons that read a whole directory; validators may go by the extension.
	const longestExtension = 16
	pattern := ".nozzle-*"
	if extension := filepath.Ext(path); len(extension) <= longestExtension {
		pattern += extension
	}
	dir, _ := filepath.Split(path)
	var err error
	watchdogInput()
	if d.File, err = os.CreateTemp(dir+".", pattern); err != nil && d.unsafe && !errors.Is(err, fs.ErrNotExist) {
		d.File, err = os.CreateTemp(env.Get("TMPDIR"), pattern)
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("Destination directory %s does not exist", filepath.Dir(path))
		}
		return nil, fmt.Errorf("Destination %s not writable: %w", filepath.Dir(path), failed.Err)
	} else if err != nil {
		return nil, err
	}
	d.unwatch = watchFile(d.Name())
	return d, nil
}

// Discard removes the draft, unless it has become the file.
func (d *Draft) Discard() {
	d.Close()
	if !d.renamed {
		os.Remove(d.Name())
	}
	d.unwatch()
}

// Seal ends the writing, and gives the draft the owner, mode and extended attributes that the file is to have: those
// asked for, else those of the file it replaces, else the defaults of the umask and the SELinux policy. A validator can
// then read it by Name.
func (d *Draft) Seal() error { return d.SealAs(d.path) }

// SealAs is Seal with the file at modelPath in place of the replaced one.
func (d *Draft) SealAs(modelPath string) error {
	mode, uid, gid := 0o666&^Umask(), -1, -1
	var old unix.Stat_t
	if unix.Lstat(modelPath, &old) == nil && old.Mode&unix.S_IFMT == unix.S_IFREG {
		mode, uid, gid = uint32(old.Mode), int(old.Uid), int(old.Gid) //nolint:unconvert // 16 bits on macOS
	}
	replacing := uid >= 0
	uid, gid, err := d.setter.ids(uid, gid)
	if err != nil {
		return err
	}
	// As after chown(2), a program does not run as its new owner or group unless the task's mode says so.
	if replacing && (uid != int(old.Uid) || gid != int(old.Gid)) {
		if mode &^= unix.S_ISUID; mode&unix.S_IXGRP != 0 {
			mode &^= unix.S_ISGID
		}
	}
	if mode, err = ResolveMode(d.setter.Mode, mode, false); err != nil {
		return err
	}
	if err := d.Chown(uid, gid); errors.Is(err, fs.ErrPermission) && d.setter.Owner+d.setter.Group == "" {
		_ = d.Chown(-1, gid) // an ordinary user cannot give a file away, but may be in its group
	} else if err != nil {
		return fmt.Errorf("chown failed: %s: %w", d.path, errors.Unwrap(err))
	}
	if replacing {
		err = copyExtendedAttributes(modelPath, d.Name())
	} else if old.Mode&unix.S_IFMT != unix.S_IFLNK {
		err = d.setter.applyDefaultLabel(d.Name(), d.path)
	}
	if err != nil {
		return err
	}
	if err := d.setter.applyLabel(d.Name(), d.path, &Change{}); err != nil {
		return err
	}
	// File systems without modes, such as vfat, refuse any.
	if err := unix.Fchmod(int(d.Fd()), mode); err != nil && d.setter.Mode != nil {
		return fmt.Errorf("chmod failed: %s: %w", d.path, err)
	}
	// Waiting for the disk guards the old content against a power cut. A new file has none, and the wait would be most
	// of the time that a tree takes to copy.
	if replacing {
		d.outdate(&old)
		err = d.Sync()
	}
	return errors.Join(err, d.Close())
}

// outdate makes the draft newer than the file it replaces. The kernel's clock for files ticks every few milliseconds,
// which is time enough for several tasks, and programs that watch a file's time would miss the change.
func (d *Draft) outdate(old *unix.Stat_t) {
	var draft unix.Stat_t
	if unix.Fstat(int(d.Fd()), &draft) == nil && min(draft.Mtim.Nano(), draft.Atim.Nano()) <= max(old.Mtim.Nano(), old.Atim.Nano()) {
		now := time.Now()
		_ = os.Chtimes(d.Name(), now, now) // the kernel's time will do where this is refused
	}
}

// Commit puts a sealed draft in the file's place. A file that cannot be replaced, as /etc/hosts in a container cannot,
// is overwritten if unsafe_writes allows that.
func (d *Draft) Commit() error {
	var old unix.Stat_t
	if unix.Lstat(d.path, &old) == nil && old.Mode&unix.S_IFMT != unix.S_IFREG && old.Mode&unix.S_IFMT != unix.S_IFLNK {
		return fmt.Errorf("Could not replace file: %s is not a regular file", d.path)
	}
	err := unix.Rename(d.Name(), d.path)
	d.renamed = err == nil
	switch {
	case err != nil && d.unsafe:
		err = d.overwrite()
	case errors.Is(err, unix.EBUSY):
		err = fmt.Errorf("%w; it is a mount point, which only unsafe_writes: true can write", err)
	}
	if err != nil {
		return fmt.Errorf("Could not replace file: %s: %w", d.path, err)
	}
	// While the symlink existed, matchpathcon would have answered for its target.
	if old.Mode&unix.S_IFMT == unix.S_IFLNK {
		if err := d.setter.applyDefaultLabel(d.path, d.path); err != nil {
			return err
		}
	}
	_, err = d.setter.Apply(d.path)
	return err
}

func (d *Draft) overwrite() error {
	draft, err := os.Open(d.Name())
	if err != nil {
		return err
	}
	defer draft.Close()
	info, err := draft.Stat()
	if err != nil {
		return err
	}
	file, err := os.OpenFile(d.path, os.O_WRONLY|os.O_CREATE|unix.O_NOFOLLOW, info.Mode().Perm())
	if err != nil {
		return err
	}
	defer file.Close()
	if err := reserve(file, info.Size()); err != nil {
		return err
	}
	if _, err := io.Copy(file, draft); err != nil {
		return err
	}
	return errors.Join(file.Truncate(info.Size()), file.Sync())
}

// WriteFile replaces the content of path atomically, through a Draft.
func WriteFile(ctx context.Context, env Env, path string, content io.Reader, attributes Attributes) error {
	draft, err := NewDraft(ctx, env, path, attributes)
	if err != nil {
		return err
	}
	defer draft.Discard()
	if _, err := io.Copy(draft.File, content); err != nil {
		return err
	}
	if err := draft.Seal(); err != nil {
		return err
	}
	return draft.Commit()
}

// Resolve follows every symlink in path, as Python's realpath does: the parts that do not exist stay as written.
func Resolve(path string) string {
	const maxLinks = 40
	links := maxLinks
	return resolve(path, &links)
}

// resolve counts down the dangling links that it may still follow, so that a loop ends.
func resolve(path string, links *int) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	dir, name := filepath.Split(path)
	target, err := os.Readlink(path)
	if err == nil && *links > 0 {
		if *links--; !filepath.IsAbs(target) {
			target = dir + target
		}
		return resolve(target, links)
	}
	if len(dir) <= 1 {
		return path
	}
	return filepath.Join(resolve(dir[:len(dir)-1], links), name)
}
