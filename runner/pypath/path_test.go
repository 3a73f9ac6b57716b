package pypath

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestText(t *testing.T) {
	t.Setenv("HOME", "/home/me")
	for i, c := range [][2]string{
		{Join("a/", "../b", ""), "a/../b/"}, {Join("a", "/b"), "/b"}, {Base("a/b/"), ""}, {Dir("a//b"), "a"}, {Dir("//a"), "//"},
		{Dir("a"), ""}, {Normal("//a/../b/"), "//b"}, {ExpandUser("~/$HOME"), "/home/me/$HOME"}, {ExpandVars("~$HOME"), "~/home/me"},
	} {
		if c[0] != c[1] {
			t.Errorf("case %d: got %q, want %q", i, c[0], c[1])
		}
	}
}

func TestOnDisk(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	t.Chdir(root)
	if err := errors.Join(err, os.MkdirAll("a/b/dir.yml", 0o700), os.WriteFile("a/b/x.yml", nil, 0o600),
		os.WriteFile("a/b/.y.yml", nil, 0o600), os.Symlink("a/b", "link"), os.Symlink("loop", "loop")); err != nil {
		t.Fatal(err)
	}
	if got, err := GlobFiles("*/b/*.yml"); !slices.Equal(got, []string{"a/b/x.yml"}) {
		t.Errorf("GlobFiles: %q, %v", got, err)
	}
	for name, want := range map[string]string{"link/../new/file": "/a/new/file", "loop": "/loop"} {
		if got, err := Real(name); got != root+want {
			t.Errorf("Real(%s): %s, %v", name, got, err)
		}
	}
}
