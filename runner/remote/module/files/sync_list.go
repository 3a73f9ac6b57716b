package files

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

// Synchronize works in three steps, each of which can run on a host or on the controller: sync_list describes the
// source, sync_apply brings the destination in line, and sync_send streams the files that a dry sync_apply asked for.
func init() {
	module.Register(spec.Module{Name: "nozzle.internal.sync_list", Internal: true, ReadOnly: true}, runSyncList)
	module.Register(spec.Module{Name: "nozzle.internal.sync_send", Internal: true, ReadOnly: true}, runSyncSend)
	module.Register(spec.Module{Name: "nozzle.internal.sync_apply", Internal: true, CheckMode: true}, runSyncApply)
}

// syncOptions are rsync's, by the names that synchronize gives them.
type syncOptions struct {
	Recursive    bool     `arg:"recursive"`
	Dirs         bool     `arg:"dirs"`
	Links        bool     `arg:"links"`
	CopyLinks    bool     `arg:"copy_links"`
	Perms        bool     `arg:"perms"`
	Times        bool     `arg:"times"`
	Owner        bool     `arg:"owner"`
	Group        bool     `arg:"group"`
	Checksum     bool     `arg:"checksum"`
	Delete       bool     `arg:"delete"`
	ExistingOnly bool     `arg:"existing_only"`
	Exclude      []string `arg:"exclude"`
}

// excludes reads patterns as rsync does: one with a leading slash starts at the top, any other matches the last parts
// of a name, and one with a trailing slash matches only directories.
func (o syncOptions) excludes(name string, isDir bool) bool {
	parts := strings.Split(name, "/")
	return name != "." && slices.ContainsFunc(o.Exclude, func(pattern string) bool {
		pattern, onlyDirs := strings.CutSuffix(pattern, "/")
		pattern, anchored := strings.CutPrefix(pattern, "/")
		tail := name
		if !anchored {
			tail = strings.Join(parts[max(0, len(parts)-1-strings.Count(pattern, "/")):], "/")
		}
		matches, _ := path.Match(strings.ReplaceAll(pattern, "[!", "[^"), tail)
		return matches && (isDir || !onlyDirs)
	})
}

// syncEntry is a file, directory or link, named from the top of the transfer. A directory precedes what is in it.
type syncEntry struct {
	Name     string `arg:"name,required"`
	Kind     string `arg:"kind,required" choices:"file,directory,link"`
	Mode     int    `arg:"mode"`
	Size     int    `arg:"size"`
	Modified int    `arg:"modified"`
	User     string `arg:"user"`
	Group    string `arg:"group"`
	UID      int    `arg:"uid"`
	GID      int    `arg:"gid"`
	Target   string `arg:"target"`
	Checksum string `arg:"checksum"`
}

type syncListArguments struct {
	Source  string      `arg:"src,required,path"`
	Options syncOptions `arg:"options"`
}

// runSyncList returns the entries, and the directory "root" that their names start from.
func runSyncList(ctx context.Context, c *module.Call, a *syncListArguments) (module.Result, error) {
	root, top := filepath.Split(a.Source)
	if top == "" || top == "." || top == ".." {
		root, top = a.Source, "."
	}
	l := listing{syncOptions: a.Options, call: c, root: root, accounts: sys.NewAccounts(ctx, c.Env)}
	err := l.add(ctx, top)
	return module.Result{"root": root, "entries": value.NewList(l.entries...)}, err
}

type listing struct {
	syncOptions
	call     *module.Call
	root     string
	accounts *sys.Accounts
	entries  []any
}

func (l *listing) add(ctx context.Context, name string) error {
	file, stat := join(l.root, name), os.Lstat
	if l.CopyLinks {
		stat = os.Stat
	}
	info, err := stat(file)
	if err != nil || l.excludes(name, info.IsDir()) {
		return err
	}
	ids := info.Sys().(*syscall.Stat_t)
	user, _ := l.accounts.UserByID(int(ids.Uid))
	group, _ := l.accounts.GroupByID(int(ids.Gid))
	entry := value.DictOf("name", name, "mode", modeOf(info), "modified", info.ModTime().Unix(), "user", user.Name, "group", group.Name, "uid", ids.Uid, "gid", ids.Gid)
	var detail string
	switch {
	case info.Mode().IsRegular():
		if l.Checksum {
			detail, err = Checksum(file, "sha1")
		}
		entry.Update(value.DictOf("kind", "file", "size", info.Size(), "checksum", detail))
	case info.Mode().Type() == fs.ModeSymlink && l.Links:
		detail, err = os.Readlink(file)
		entry.Update(value.DictOf("kind", "link", "target", detail))
	case info.IsDir() && (l.Recursive || l.Dirs):
		entry.Set("kind", "directory")
	default:
		l.call.Warnf("skipping %s, which is not a regular file", strconv.Quote(file))
		return nil
	}
	if l.entries = append(l.entries, entry); !info.IsDir() || !l.Recursive && name != "." {
		return err
	}
	children, err := os.ReadDir(file)
	for _, child := range children {
		if err == nil {
			err = ctx.Err()
		}
		if err == nil {
			err = l.add(ctx, path.Join(name, child.Name()))
		}
	}
	return err
}

type syncSendArguments struct {
	Root    string      `arg:"root"`
	Entries []syncEntry `arg:"entries"`
}

// runSyncSend writes the files one after another.
func runSyncSend(_ context.Context, c *module.Call, a *syncSendArguments) (module.Result, error) {
	for _, entry := range a.Entries {
		if err := entry.copyFrom(a.Root, c.Output); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

// copyFrom writes exactly as many bytes as were listed.
func (e syncEntry) copyFrom(root string, to io.Writer) error {
	file, err := os.Open(join(root, e.Name))
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || info.Size() != int64(e.Size) {
		return fmt.Errorf("%s changed while it was being synchronized", file.Name())
	}
	_, err = io.CopyN(to, file, int64(e.Size))
	return err
}
