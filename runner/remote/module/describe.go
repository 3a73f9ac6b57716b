package module

import (
	"context"
	"io/fs"
	"os"
	"strconv"
	"syscall"

	"nozzle/runner/remote/sys"
)

// Describe adds what Ansible says of a result's path or dest, if that exists: uid, gid, owner, group, mode, state,
// size and secontext. It returns result.
func (c *Call) Describe(ctx context.Context, result Result, path string) Result {
	info, err := os.Lstat(path)
	if err != nil {
		return result
	}
	if _, err := os.Stat(path); err != nil {
		return result
	}
	stat := info.Sys().(*syscall.Stat_t)
	uid, gid := int(stat.Uid), int(stat.Gid)
	result["uid"], result["gid"], result["owner"], result["group"] = uid, gid, strconv.Itoa(uid), strconv.Itoa(gid)
	accounts := sys.NewAccounts(ctx, c.Env)
	if user, found := accounts.UserByID(uid); found {
		result["owner"] = user.Name
	}
	if group, found := accounts.GroupByID(gid); found {
		result["group"] = group.Name
	}
	result["mode"], result["state"], result["size"] = sys.FormatMode(uint32(stat.Mode)), StateOf(info), info.Size() //nolint:unconvert // 16 bits on macOS
	if label := sys.SELinuxLabel(path); label != "" {
		result["secontext"] = label
	}
	return result
}

// StateOf is the file module's word for what Lstat found: link, directory, hard or file.
func StateOf(info fs.FileInfo) string {
	switch {
	case info.Mode()&fs.ModeSymlink != 0:
		return "link"
	case info.IsDir():
		return "directory"
	case info.Sys().(*syscall.Stat_t).Nlink > 1:
		return "hard"
	}
	return "file"
}
