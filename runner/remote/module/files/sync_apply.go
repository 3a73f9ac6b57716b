package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
)

type syncApplyArguments struct {
	Dest    string      `arg:"dest,required,path"`
	Entries []syncEntry `arg:"entries"`
	Options syncOptions `arg:"options"`
	// Root is the source's directory if that is on this machine. If not, the payload holds the entries that Sent numbers.
	Root *string `arg:"root"`
	Sent []int   `arg:"sent"`
}

// syncing is one run of sync_apply.
type syncing struct {
	*syncApplyArguments
	call     *module.Call
	accounts *sys.Accounts
	payload  io.Reader
	// kinds maps each entry's name to its kind. absent holds the directories that a check or existing_only did not make.
	kinds  map[string]string
	absent map[string]bool
	// mounts are the mount points below the destination, which delete does not enter unless the source has them too.
	mounts map[string]bool
	needed []int
	// changes are in the form of rsync's --itemize-changes.
	changes []string
}

// runSyncApply returns "changes", and as "needed" the numbers of the entries whose content differs.
func runSyncApply(ctx context.Context, c *module.Call, a *syncApplyArguments) (module.Result, error) {
	s := &syncing{syncApplyArguments: a, call: c, accounts: sys.NewAccounts(ctx, c.Env), kinds: map[string]string{}, absent: map[string]bool{}}
	if err := s.verifyNames(); err != nil || len(a.Entries) == 0 {
		return nil, err
	}
	if c.Payload != nil {
		payload, err := c.Payload()
		if err != nil {
			return nil, err
		}
		defer payload.Close()
		s.payload = payload
	}
	err := s.apply(ctx)
	return module.Result{"changed": s.changes != nil, "changes": s.changes, "needed": s.needed}, err
}

// verifyNames distrusts the listing, which another machine made: every entry must lie in a directory listed before it,
// so that none is reached through ".." or a symlink.
func (s *syncing) verifyNames() error {
	for i, entry := range s.Entries {
		inListed := s.kinds[path.Dir(entry.Name)] == "directory" || i == 0 && path.Dir(entry.Name) == "."
		if !fs.ValidPath(strings.ToValidUTF8(entry.Name, "?")) || !inListed || s.kinds[entry.Name] != "" || entry.Name == "." && entry.Kind != "directory" {
			return fmt.Errorf("the source lists %q, which is not a path inside it", entry.Name)
		}
		s.kinds[entry.Name] = entry.Kind
	}
	return nil
}

func (s *syncing) apply(ctx context.Context) error {
	if s.Entries[0].Kind != "directory" && !strings.HasSuffix(s.Dest, "/") && !isDirectory(s.Dest) {
		return s.place(ctx, 0, s.Dest)
	}
	if s.Entries[0].Name != "." && !isDirectory(s.Dest) && !s.call.Check && !s.Options.ExistingOnly {
		if err := os.Mkdir(s.Dest, 0o777); err != nil {
			return err
		}
	}
	var err error
	if s.Dest, err = filepath.Abs(sys.Resolve(s.Dest)); err != nil {
		return err
	}
	if s.Options.Delete {
		mounts, err := sys.MountsBelow(s.Dest)
		if err != nil {
			return err
		}
		s.mounts = map[string]bool{}
		for _, mount := range mounts {
			s.mounts[mount.Mountpoint] = true
		}
	}
	for i, entry := range s.Entries {
		if err := errors.Join(ctx.Err(), s.place(ctx, i, path.Join(s.Dest, entry.Name))); err != nil {
			return err
		}
	}
	// Directories come last: filling one changes its time, and its mode may forbid that.
	for _, entry := range slices.Backward(s.Entries) {
		if dest := path.Join(s.Dest, entry.Name); entry.Kind == "directory" && !s.absent[entry.Name] {
			if err := s.prune(ctx, entry.Name, dest); err != nil {
				return err
			}
			if err := s.adjust(ctx, entry, dest); err != nil {
				return err
			}
		}
	}
	return nil
}

// place makes an entry exist with the right content.
func (s *syncing) place(ctx context.Context, i int, dest string) (err error) {
	entry := s.Entries[i]
	info, _ := os.Lstat(dest)
	if s.absent[path.Dir(entry.Name)] {
		info = nil
	}
	if info == nil && s.Options.ExistingOnly {
		s.absent[entry.Name] = true
		return nil
	}
	if s.isCurrent(entry, dest, info) {
		if entry.Kind == "directory" {
			return nil
		}
		return s.adjust(ctx, entry, dest)
	}
	item := map[string]string{"file": ">f", "directory": "cd", "link": "cL"}[entry.Kind] + "+++++++++ "
	if info != nil && entry.Kind == "file" {
		item = ">f.st...... "
	}
	if s.changes = append(s.changes, item+entry.Name); entry.Kind == "file" {
		s.needed = append(s.needed, i)
	}
	if s.absent[entry.Name] = s.call.Check; s.call.Check {
		return nil
	}
	if info != nil && info.IsDir() != (entry.Kind == "directory") {
		if err := os.Remove(dest); err != nil { // as with rsync, a directory gives way only if it is empty
			return err
		}
	}
	switch entry.Kind {
	case "directory":
		return os.Mkdir(dest, fs.FileMode(entry.Mode)&fs.ModePerm|0o700)
	case "link":
		err = placeLink(os.Symlink, entry.Target, dest)
	default:
		err = s.write(ctx, i, dest, info == nil)
	}
	if err != nil {
		return err
	}
	listed := len(s.changes)
	err = s.adjust(ctx, entry, dest)
	s.changes = s.changes[:listed]
	return err
}

func (s *syncing) isCurrent(entry syncEntry, dest string, info fs.FileInfo) bool {
	switch {
	case info == nil:
		return false
	case entry.Kind == "directory":
		return info.IsDir()
	case entry.Kind == "link":
		target, _ := os.Readlink(dest)
		return target == entry.Target
	case !info.Mode().IsRegular() || info.Size() != int64(entry.Size):
		return false
	case s.Options.Checksum:
		sum, _ := Checksum(dest, "sha1")
		return sum == entry.Checksum
	}
	return info.ModTime().Unix() == int64(entry.Modified)
}

func (s *syncing) write(ctx context.Context, i int, dest string, isNew bool) error {
	entry := s.Entries[i]
	attributes := s.attributes(entry)
	attributes.InheritsLabel = true
	if isNew && !s.Options.Perms {
		attributes.Mode = entry.Mode & 0o777 &^ int(sys.Umask())
	}
	_, err := s.call.Write(ctx, module.Target{Path: dest, Attributes: attributes}, func(file io.Writer) error {
		if s.Root != nil {
			return entry.copyFrom(*s.Root, file)
		}
		if len(s.Sent) == 0 || s.Sent[0] != i || s.payload == nil {
			return fmt.Errorf("%s changed while it was being synchronized", s.Dest)
		}
		s.Sent = s.Sent[1:]
		_, err := io.CopyN(file, s.payload, int64(entry.Size))
		return err
	})
	return err
}

// attributes match accounts by name, else by number. As with rsync, only root keeps owners.
func (s *syncing) attributes(entry syncEntry) (attributes sys.Attributes) {
	if s.Options.Perms {
		attributes.Mode = entry.Mode
	}
	if s.Options.Owner && os.Geteuid() == 0 {
		if user, found := s.accounts.User(entry.User); found {
			entry.UID = user.UID
		}
		attributes.Owner = strconv.Itoa(entry.UID)
	}
	if group, found := s.accounts.Group(entry.Group); found {
		entry.GID = group.GID
	}
	if groups, _ := os.Getgroups(); s.Options.Group && (os.Geteuid() == 0 || slices.Contains(groups, entry.GID)) {
		attributes.Group = strconv.Itoa(entry.GID)
	}
	return attributes
}

func (s *syncing) adjust(ctx context.Context, entry syncEntry, dest string) error {
	change, err := s.attributes(entry).Apply(ctx, s.call.Env, dest, s.call.Check)
	info, _ := os.Lstat(dest)
	touched := err == nil && s.Options.Times && entry.Kind != "link" && info != nil && info.ModTime().Unix() != int64(entry.Modified)
	if touched && !s.call.Check {
		err = os.Chtimes(dest, time.Time{}, time.Unix(int64(entry.Modified), 0))
	}
	if touched || change.Any() {
		item := []byte("." + map[string]string{"file": "f", "directory": "d", "link": "L"}[entry.Kind] + "..tpog... ")
		for i, differs := range []bool{touched, change.After["mode"] != nil, change.After["owner"] != nil, change.After["group"] != nil} {
			if !differs {
				item[4+i] = '.'
			}
		}
		s.changes = append(s.changes, string(item)+entry.Name)
	}
	return err
}

// prune removes what the source does not have from one directory. What is excluded stays.
func (s *syncing) prune(ctx context.Context, name, dir string) error {
	if !s.Options.Delete || !s.Options.Recursive {
		return nil
	}
	if err := sys.RefuseSystemDirectory(dir); err != nil {
		return fmt.Errorf("delete: %w", err)
	}
	children, err := os.ReadDir(dir)
	for _, child := range children {
		name, file := path.Join(name, child.Name()), join(dir, child.Name())
		if s.kinds[name] != "" || s.Options.excludes(name, child.IsDir()) {
			continue
		}
		if s.mounts[file] {
			return &sys.MountsError{Path: dir, Mounts: []string{file}}
		}
		if child.IsDir() && s.Options.Exclude != nil {
			if err := s.prune(ctx, name, file); err != nil {
				return err
			}
			if kept, _ := os.ReadDir(file); len(kept) > 0 {
				continue
			}
		}
		if s.changes = append(s.changes, "*deleting   "+name); !s.call.Check {
			if err := sys.RemoveTree(ctx, file); err != nil {
				return err
			}
		}
	}
	return err
}
