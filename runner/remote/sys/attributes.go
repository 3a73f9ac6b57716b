package sys

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"nozzle/runner/value"
)

// Attributes are the arguments of every module that makes files. Embed it in the module's own.
type Attributes struct {
	// Mode is an integer, octal text or chmod's symbolic form.
	Mode    any    `arg:"mode"`
	Owner   string `arg:"owner"`
	Group   string `arg:"group"`
	SEUser  string `arg:"seuser"`
	SERole  string `arg:"serole"`
	SEType  string `arg:"setype"`
	SELevel string `arg:"selevel"`
	// Flags are chattr's letters, after an optional +, - or =.
	Flags        string `arg:"attributes" alias:"attr"`
	UnsafeWrites *bool  `arg:"unsafe_writes"`
	// InheritsLabel leaves a new file with its directory's SELinux context, as unzip and rsync do.
	InheritsLabel bool
}

// Change is how a file's attributes were, or would be, altered, under the keys of Ansible's diffs.
type Change struct{ Before, After map[string]any }

// Any reports whether anything differs.
func (c Change) Any() bool { return len(c.After) > 0 }

func (c *Change) note(key string, before, after any) {
	if c.After == nil {
		c.Before, c.After = map[string]any{}, map[string]any{}
	}
	c.Before[key], c.After[key] = before, after
}

// Apply gives path these attributes, or with check only says what that would change. It never follows a final symlink.
// With check, a path that does not exist yet is no error and shows no change.
func (a Attributes) Apply(ctx context.Context, env Env, path string, check bool) (Change, error) {
	return a.Setter(ctx, env, check).Apply(path)
}

// CompareWithDefaults returns how these attributes made the new file at path differ from one created without them.
func (a Attributes) CompareWithDefaults(path string) (change Change) {
	var stat unix.Stat_t
	if unix.Lstat(path, &stat) != nil {
		return change
	}
	if a.Owner != "" && int(stat.Uid) != os.Geteuid() {
		change.note("owner", os.Geteuid(), int(stat.Uid))
	}
	if a.Group != "" && int(stat.Gid) != os.Getegid() {
		change.note("group", os.Getegid(), int(stat.Gid))
	}
	mode, defaultMode := FormatMode(uint32(stat.Mode)), FormatMode(0o666&^Umask()) //nolint:unconvert // 16 bits on macOS
	if a.Mode != nil && mode != defaultMode {
		change.note("mode", defaultMode, mode)
	}
	return change
}

// Setter applies one set of attributes to many files.
type Setter struct {
	Attributes
	check    bool
	accounts *Accounts
	ctx      context.Context
	env      Env
}

// Setter is Apply for many paths: accounts are looked up once.
func (a Attributes) Setter(ctx context.Context, env Env, check bool) *Setter {
	return &Setter{Attributes: a, check: check, accounts: NewAccounts(ctx, env), ctx: ctx, env: env}
}

// Verify finds what can be wrong with the attributes before a file is made: a faulty mode, an unknown account.
func (s *Setter) Verify() error {
	if _, err := ResolveMode(s.Mode, 0, false); err != nil {
		return err
	}
	_, _, err := s.ids(-1, -1)
	return err
}

// ids gives the owner and group to have, for a file that now has uid and gid.
func (s *Setter) ids(uid, gid int) (int, int, error) {
	if n, err := strconv.Atoi(s.Owner); err == nil {
		uid = n
	} else if user, found := s.accounts.User(s.Owner); found {
		uid = user.UID
	} else if s.Owner != "" {
		return 0, 0, fmt.Errorf("chown failed: failed to look up user %s", s.Owner)
	}
	if n, err := strconv.Atoi(s.Group); err == nil {
		gid = n
	} else if group, found := s.accounts.Group(s.Group); found {
		gid = group.GID
	} else if s.Group != "" {
		return 0, 0, fmt.Errorf("chgrp failed: failed to look up group %s", s.Group)
	}
	return uid, gid, nil
}

// Apply is Attributes.Apply.
func (s *Setter) Apply(path string) (change Change, err error) {
	if s.Mode == nil && s.Owner+s.Group+s.SEUser+s.SERole+s.SEType+s.SELevel+s.Flags == "" {
		return change, nil
	}
	var stat unix.Stat_t
	if err := unix.Lstat(path, &stat); err != nil {
		if s.check && errors.Is(err, fs.ErrNotExist) {
			return change, nil
		}
		return change, &fs.PathError{Op: "lstat", Path: path, Err: err}
	}
	// An immutable file takes no other change, so flags are cleared first and set last.
	clearing := s.Flags != "" && s.Flags[0] == '-'
	if clearing {
		err = s.applyFlags(path, &stat, &change)
	}
	if err == nil {
		err = s.applyLabel(path, path, &change)
	}
	if err == nil {
		err = s.applyPermissions(path, &stat, &change)
	}
	if err == nil && !clearing {
		err = s.applyFlags(path, &stat, &change)
	}
	return change, err
}

func (s *Setter) applyPermissions(path string, stat *unix.Stat_t, change *Change) error {
	kind, current := stat.Mode&unix.S_IFMT, uint32(stat.Mode&permissionBits) //nolint:unconvert // 16 bits on macOS
	mode, err := ResolveMode(s.Mode, current, kind == unix.S_IFDIR)
	if err != nil {
		return err
	}
	uid, gid, err := s.ids(int(stat.Uid), int(stat.Gid))
	if err != nil {
		return err
	}
	if uid != int(stat.Uid) {
		change.note("owner", int(stat.Uid), uid)
	}
	if gid != int(stat.Gid) {
		change.note("group", int(stat.Gid), gid)
	}
	chowned := uid != int(stat.Uid) || gid != int(stat.Gid)
	if chowned && !s.check {
		if err := os.Lchown(path, uid, gid); err != nil {
			return fmt.Errorf("chown failed: %w", err)
		}
		// The kernel has dropped any set-id bits, and only a mode that names them brings them back.
		if err := unix.Lstat(path, stat); err != nil {
			return &fs.PathError{Op: "lstat", Path: path, Err: err}
		}
		return s.applyPermissions(path, stat, change)
	}
	if mode == current || kind == unix.S_IFLNK {
		return nil
	}
	change.note("mode", FormatMode(current), FormatMode(mode))
	if s.check {
		return nil
	}
	if err := unix.Chmod(path, mode); err != nil {
		return fmt.Errorf("chmod failed: %s: %w", path, err)
	}
	return nil
}

// allowsUnsafeWrites reads unsafe_writes, which falls back on a variable of the task's environment.
func (a Attributes) allowsUnsafeWrites(env Env) bool {
	if a.UnsafeWrites != nil {
		return *a.UnsafeWrites
	}
	allowed, _ := value.ParseBool(env.Get("ANSIBLE_UNSAFE_WRITES"))
	return allowed
}
