package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"nozzle/runner/compat"
	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

type statArguments struct {
	Path              string `arg:"path,required,path" alias:"dest,name"`
	Follow            bool   `arg:"follow"`
	GetChecksum       bool   `arg:"get_checksum" default:"true"`
	GetMIME           bool   `arg:"get_mime" alias:"mime,mime_type,mime-type" default:"true"`
	GetAttributes     bool   `arg:"get_attributes" alias:"attr,attributes" default:"true"`
	GetSELinuxContext bool   `arg:"get_selinux_context"`
	Algorithm         string `arg:"checksum_algorithm" alias:"checksum,checksum_algo" choices:"md5,sha1,sha224,sha256,sha384,sha512" default:"sha1"`
}

func init() {
	module.Register(spec.Module{Name: "ansible.builtin.stat", Summary: "Describe a path.", ReadOnly: true}, runStat)
}

func runStat(ctx context.Context, c *module.Call, a *statArguments) (module.Result, error) {
	var stat unix.Stat_t
	read := unix.Lstat
	if a.Follow {
		read = unix.Stat
	}
	if err := read(a.Path, &stat); errors.Is(err, fs.ErrNotExist) {
		return module.Result{"stat": value.DictOf("exists", false)}, nil
	} else if err != nil {
		return nil, errors.New(cause(err))
	}
	facts := value.DictOf("exists", true)
	describeInode(c, facts, a.Path, &stat)
	facts.Update(value.DictOf("blocks", stat.Blocks, "block_size", stat.Blksize, "device_type", stat.Rdev,
		"readable", unix.Access(a.Path, unix.R_OK) == nil, "writeable", unix.Access(a.Path, unix.W_OK) == nil,
		"executable", unix.Access(a.Path, unix.X_OK) == nil))
	kind := stat.Mode & unix.S_IFMT
	if target, err := os.Readlink(a.Path); err == nil && kind == unix.S_IFLNK {
		source, _ := filepath.Abs(sys.Resolve(a.Path))
		facts.Update(value.DictOf("lnk_source", source, "lnk_target", target))
	}
	accounts := sys.NewAccounts(ctx, c.Env)
	if user, found := accounts.UserByID(int(stat.Uid)); found {
		facts.Set("pw_name", user.Name)
	}
	if group, found := accounts.GroupByID(int(stat.Gid)); found {
		facts.Set("gr_name", group.Name)
	}
	if a.GetChecksum && kind == unix.S_IFREG && facts.Value("readable") == true {
		sum, err := Checksum(a.Path, a.Algorithm)
		if err != nil {
			return nil, err
		}
		facts.Set("checksum", sum)
	}
	if a.GetMIME {
		mimeType, charset := identify(ctx, c, a.Path)
		facts.Update(value.DictOf("mimetype", mimeType, "charset", charset))
	}
	if a.GetAttributes {
		facts.Update(value.DictOf("version", nil, "attributes", []string{}, "attr_flags", ""))
		if kind == unix.S_IFREG || kind == unix.S_IFDIR {
			if flags, version, err := sys.ReadInodeFlags(a.Path); err == nil && version >= 0 {
				facts.Update(value.DictOf("version", strconv.Itoa(version), "attributes", flags.Names(), "attr_flags", flags.String()))
			}
		}
	}
	if a.GetSELinuxContext {
		facts.Set("selinux_context", readSELinuxContext(a.Path))
	}
	return module.Result{"stat": facts}, nil
}

// readSELinuxContext returns user, role, type and level; or three nulls if path has no context.
func readSELinuxContext(path string) *value.List {
	if label := sys.SELinuxLabel(path); label != "" {
		return value.ListOf(strings.SplitN(label, ":", 4))
	}
	return value.NewList(nil, nil, nil)
}

// statBlockSize is the unit of st_blocks, in bytes.
const statBlockSize = 512

// describeInode adds the keys that stat and find share.
func describeInode(c *module.Call, facts *value.Dict, path string, stat *unix.Stat_t) {
	mode := uint32(stat.Mode) //nolint:unconvert // 16 bits on macOS
	facts.Append("path", path)
	facts.Append("mode", fmt.Sprintf("%04o", mode&^unix.S_IFMT)) // "1777", where other modules give "01777"
	for _, kind := range inodeKinds {
		facts.Append(kind.key, mode&unix.S_IFMT == kind.bits)
	}
	facts.Append("uid", int(stat.Uid))
	facts.Append("gid", int(stat.Gid))
	facts.Append("size", int(stat.Size))
	facts.Append("inode", value.Of(stat.Ino))
	facts.Append("dev", int(stat.Dev))
	facts.Append("nlink", int(stat.Nlink))
	facts.Append("atime", seconds(stat.Atim))
	facts.Append("mtime", seconds(stat.Mtim))
	facts.Append("ctime", seconds(stat.Ctim))
	for _, permission := range permissions {
		facts.Append(permission.key, mode&permission.bits != 0)
	}
	if c.Behaviour.Has(compat.ExtendedResultKeys) {
		facts.Append("blocks", int(stat.Blocks))
		facts.Append("disk_usage_bytes", int(stat.Blocks)*statBlockSize)
	}
}

// modeFact has its key boxed once, not for each of the files that find describes.
type modeFact struct {
	key  any
	bits uint32
}

var inodeKinds = [...]modeFact{
	{"isdir", unix.S_IFDIR}, {"ischr", unix.S_IFCHR}, {"isblk", unix.S_IFBLK}, {"isreg", unix.S_IFREG},
	{"isfifo", unix.S_IFIFO}, {"islnk", unix.S_IFLNK}, {"issock", unix.S_IFSOCK},
}

var permissions = [...]modeFact{
	{"wusr", 0o200}, {"rusr", 0o400}, {"xusr", 0o100}, {"wgrp", 0o20}, {"rgrp", 0o40}, {"xgrp", 0o10},
	{"woth", 0o2}, {"roth", 0o4}, {"xoth", 0o1}, {"isuid", 0o4000}, {"isgid", 0o2000},
}

// identify answers as the host's `file` does, and starts it only when the answer depends on content.
func identify(ctx context.Context, c *module.Call, path string) (mimeType, charset string) {
	info, err := os.Lstat(path)
	switch {
	case err != nil || !c.HasTool("file"):
		return "unknown", "unknown"
	case info.IsDir():
		return "inode/directory", "binary"
	case info.Mode().IsRegular() && info.Size() == 0:
		return "inode/x-empty", "binary"
	}
	said, _ := c.Tool("file", "--brief", "--mime-type", "--mime-encoding", "--", path).Output(ctx)
	if mimeType, charset, found := strings.Cut(strings.TrimSpace(said), "; charset="); found {
		return mimeType, charset
	}
	return "unknown", "unknown"
}
