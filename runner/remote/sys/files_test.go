package sys_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/sys/unix"

	"nozzle/runner/remote/sys"
	"nozzle/runner/testkit"
)

func need(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func plant(t testing.TB, paths ...string) {
	t.Helper()
	for _, path := range paths {
		need(t, os.MkdirAll(filepath.Dir(path), 0o755))
		need(t, os.WriteFile(path, []byte("old"), 0o640))
	}
}

func wantContent(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); string(got) != want {
		t.Errorf("%s holds %.20q (%v), want %q", path, got, err, want)
	}
}

func wantEntries(t *testing.T, dir string, want int) {
	t.Helper()
	if entries, _ := os.ReadDir(dir); len(entries) != want {
		t.Errorf("%s holds %v, want %d entries", dir, entries, want)
	}
}

func mountAt(t *testing.T, point string, argv ...string) {
	t.Helper()
	_, err := sys.Command{Argv: slices.Concat([]string{"mount"}, argv, []string{point}), Env: os.Environ()}.Output(t.Context())
	need(t, err)
	t.Cleanup(func() { need(t, unix.Unmount(point, 0)) })
}

func TestWriteFileKeepsModeOrOldContent(t *testing.T) {
	dir := t.TempDir()
	path := dir + "/file"
	plant(t, path)
	need(t, os.Chmod(path, 0o604))
	broken := io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrUnexpectedEOF))
	if err := sys.WriteFile(t.Context(), nil, path, broken, sys.Attributes{}); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
	wantContent(t, path, "old")
	need(t, sys.WriteFile(t.Context(), nil, path, strings.NewReader("new"), sys.Attributes{Mode: "u+x"}))
	wantContent(t, path, "new")
	wantEntries(t, dir, 1)
	if info, _ := os.Stat(path); info.Mode() != 0o704 {
		t.Errorf("mode is %v", info.Mode())
	}
}

func TestResolve(t *testing.T) {
	dir := sys.Resolve(t.TempDir())
	need(t, errors.Join(os.MkdirAll(dir+"/a/b", 0o755), os.Symlink("a/b", dir+"/link"), os.Symlink("link/new", dir+"/dangling"), os.Symlink("loop", dir+"/loop")))
	for path, want := range map[string]string{"/link/..": "/a", "/link/x/y": "/a/b/x/y", "/dangling": "/a/b/new", "/loop": "/loop", "/loop/x": "/loop/x"} {
		if got := sys.Resolve(dir + path); got != dir+want {
			t.Errorf("%s: got %s, want %s", path, got, want)
		}
	}
	need(t, os.Symlink("inward/x", dir+"/inward"))
	if got := sys.Resolve(dir + "/inward"); !strings.HasPrefix(got, dir) {
		t.Errorf("a link into itself gave %s", got)
	}
}

func TestRemoveTreeFollowsNoSymlink(t *testing.T) {
	dir := t.TempDir()
	plant(t, dir+"/tree/a/b/c", dir+"/kept/data")
	need(t, errors.Join(os.Symlink(dir+"/kept", dir+"/tree/a/link"), os.Symlink("kept", dir+"/link")))
	for _, path := range []string{"/tree", "/link/", "/missing", "/kept/data/below"} {
		need(t, sys.RemoveTree(t.Context(), dir+path))
	}
	wantEntries(t, dir, 1)
	wantContent(t, dir+"/kept/data", "old")
}

func TestSystemDirectoriesAreRefusedHoweverSpelled(t *testing.T) {
	dir := t.TempDir()
	need(t, os.Symlink("/", dir+"/root"))
	for _, path := range []string{"/", "//", "/.", "/etc/", "/usr/../etc", "//usr//", "/bin", dir + "/root/usr", dir + "/root/.", dir + "/."} {
		if err := sys.ForeseeRemoveTree(path); err == nil || !strings.Contains(err.Error(), "refusing") {
			t.Errorf("%s: got %v", path, err)
		}
	}
	need(t, sys.ForeseeRemoveTree(dir+"/root"))
}

func TestAccountsAskGetentForStrangers(t *testing.T) {
	dir := t.TempDir()
	need(t, os.WriteFile(dir+"/getent", []byte("#!/bin/sh\n[ \"$2 $3\" = 'passwd roaming' ] && echo 'roaming:*:70001:70002::/net/roaming:/bin/sh'\n"), 0o755))
	accounts := sys.NewAccounts(t.Context(), sys.Env{"PATH=" + dir})
	if user, _ := accounts.User("roaming"); user.UID != 70001 || user.Home != "/net/roaming" {
		t.Errorf("got %+v", user)
	}
	if user, _ := accounts.UserByID(0); user.Name != "root" {
		t.Errorf("got %+v", user)
	}
	if group, found := accounts.Group("no-such-group"); found {
		t.Errorf("got %+v", group)
	}
}

func TestSandboxRemoveTreeSparesMounts(t *testing.T) {
	testkit.RequireSandbox(t)
	dir := t.TempDir()
	tree := dir + "/tree"
	plant(t, dir+"/volume/data", tree+"/a/bound dir/hidden", tree+"/a/gone", tree+"/disk/hidden", tree+"/file", tree+"/z/gone")
	mountAt(t, tree+"/a/bound dir", "--bind", dir+"/volume")
	mountAt(t, tree+"/file", "--bind", dir+"/volume/data")
	mountAt(t, tree+"/disk", "-t", "tmpfs", "tmpfs")
	plant(t, tree+"/disk/sub/data")
	for _, err := range []error{sys.ForeseeRemoveTree(tree), sys.RemoveTree(t.Context(), tree)} {
		if left, ok := errors.AsType[*sys.MountsError](err); !ok || !slices.Equal(left.Mounts, []string{tree + "/a/bound dir", tree + "/disk", tree + "/file"}) {
			t.Errorf("got %v", err)
		}
	}
	wantContent(t, dir+"/volume/data", "old")
	wantContent(t, tree+"/disk/sub/data", "old")
	wantEntries(t, tree, 3)
	wantEntries(t, tree+"/a", 1)
	if err := sys.RemoveTree(t.Context(), tree+"/disk"); !errors.Is(err, sys.ErrMountPoint) {
		t.Errorf("got %v", err)
	}
	wantEntries(t, tree+"/disk", 0)
}

func TestSandboxFullDiskAndMountedFile(t *testing.T) {
	testkit.RequireSandbox(t)
	small, dir, allowed := t.TempDir(), t.TempDir(), true
	mountAt(t, small, "-t", "tmpfs", "-o", "size=64k", "tmpfs")
	plant(t, small+"/file", dir+"/hosts")
	mountAt(t, dir+"/hosts", "--bind", small+"/file")
	write := func(path, text string, attributes sys.Attributes) error {
		return sys.WriteFile(t.Context(), nil, path, strings.NewReader(text), attributes)
	}
	large, unsafe := strings.Repeat("x", 1<<20), sys.Attributes{UnsafeWrites: &allowed}
	for want, err := range map[error]error{
		unix.ENOSPC: errors.Join(write(small+"/file", large, sys.Attributes{}), write(dir+"/hosts", large, unsafe)),
		unix.EBUSY:  write(dir+"/hosts", "new", sys.Attributes{}),
	} {
		if !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	wantContent(t, small+"/file", "old")
	need(t, write(dir+"/hosts", "n", unsafe))
	wantContent(t, small+"/file", "n")
	wantEntries(t, small, 1)
	wantEntries(t, dir, 1)
}

func TestSandboxWriteKeepsOwnerAndExtendedAttributes(t *testing.T) {
	testkit.RequireSandbox(t)
	path := t.TempDir() + "/file"
	plant(t, path)
	need(t, errors.Join(os.Chown(path, 12, 34), unix.Chmod(path, 0o4750), unix.Setxattr(path, "user.note", []byte("kept"), 0)))
	need(t, sys.WriteFile(t.Context(), nil, path, strings.NewReader("new"), sys.Attributes{}))
	var stat unix.Stat_t
	need(t, unix.Stat(path, &stat))
	if size, err := unix.Getxattr(path, "user.note", nil); stat.Uid != 12 || stat.Gid != 34 || stat.Mode&0o7777 != 0o4750 || size != 4 {
		t.Errorf("got %d:%d %o, attribute of %d bytes (%v)", stat.Uid, stat.Gid, stat.Mode, size, err)
	}
	for _, step := range []struct {
		flags   string
		changed bool
	}{{"+A", true}, {"+A", false}, {"-A", true}, {"-A", false}} {
		if change, err := (sys.Attributes{Flags: step.flags}).Apply(t.Context(), nil, path, false); err != nil || change.Any() != step.changed {
			t.Errorf("%+v: got %v, %v", step, change, err)
		}
	}
}

func BenchmarkRemoveTree(b *testing.B) {
	for b.Loop() {
		b.StopTimer()
		dir := b.TempDir() + "/tree"
		for i := range 10_000 {
			plant(b, fmt.Sprintf("%s/%d/%d", dir, i%100, i))
		}
		b.StartTimer()
		need(b, sys.RemoveTree(b.Context(), dir))
	}
}
