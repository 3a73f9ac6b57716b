package files

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/module/moduletest"
	"nozzle/runner/testkit"
	"nozzle/runner/value"
)

func statOf(t *testing.T, c module.Call, path string) *value.Dict {
	t.Helper()
	return value.Field[*value.Dict](moduletest.Run(t, c, "stat", args{"path": path}), "stat")
}

func TestFileStates(t *testing.T) {
	for _, c := range []struct {
		args      args
		path, key string
		want      any
	}{
		{args{"path": "a/b", "state": "directory", "mode": "0710"}, "a", "mode", "0710"},
		{args{"path": "d", "recurse": true, "mode": "u=rwX,go="}, "d/x", "mode", "0600"},
		{args{"path": "l", "mode": 0o600}, "f", "mode", "0600"},
		{args{"path": "l", "state": "link", "src": "d/x"}, "l", "lnk_target", "d/x"},
		{args{"path": "f", "state": "link", "src": "d", "force": true}, "f", "islnk", true},
		{args{"path": "h", "state": "hard", "src": "f"}, "f", "nlink", 2},
		{args{"path": "n", "state": "touch", "access_time": "preserve", "modification_time": "1970-01-02 +0000", "modification_time_format": "%Y-%m-%d %z"}, "n", "mtime", 86400.0},
		{args{"path": "d", "state": "absent"}, "d", "exists", false},
		{args{"path": "l", "state": "absent"}, "f", "checksum", "4a0a19218e082a343a1b17e5333409af9d98f0f5"},
	} {
		call := inTree(t, "f", "f", "d/x", "x", "d/loop", "-> .", "l", "-> f")
		moduletest.Converge(t, call, "file", c.args)
		if got := statOf(t, call, c.path).Value(c.key); got != c.want {
			t.Errorf("after %v, %s of %s is %v, want %v", c.args, c.key, c.path, got, c.want)
		}
	}
}

func TestRefusals(t *testing.T) {
	c := inTree(t, "f", "f", "d/x", "x")
	wantFailure(t, c, "file", args{"path": "none"}, "is absent, cannot continue")
	wantFailure(t, c, "file", args{"path": "f", "state": "directory"}, "already exists as a file")
	wantFailure(t, c, "file", args{"path": "f", "state": "link", "src": "d"}, "refusing to convert from file to symlink")
	wantFailure(t, c, "file", args{"path": "d", "state": "link", "src": "f", "force": true}, "is not empty")
	wantFailure(t, c, "slurp", args{"src": "d"}, "source is a directory")
	wantFailure(t, c, "nozzle.internal.copy", args{"src": "d", "dest": "d/inner", "remote_src": true}, "into itself")
	wantFile(t, c, "f", "f")
	wantFile(t, c, "d/x", "x")
	c.Check = true
	wantFailure(t, c, "file", args{"path": "/", "state": "absent"}, "refusing to remove")
	wantFailure(t, c, "file", args{"path": "//", "recurse": true}, "refusing to recurse")
}

func TestFind(t *testing.T) {
	c := inTree(t, "a.log", "one\ntwo\n", "b.txt", "", ".c.log", "", "d/e.log", "", "d/up", "-> ..")
	for want, a := range map[string]args{
		"a.log b.txt":         {},
		"a.log d/e.log":       {"patterns": "*.log", "recurse": true, "follow": true},
		".c.log a.log":        {"patterns": `.*\.l`, "use_regex": true, "hidden": true},
		"a.log":               {"contains": "tw", "size": "2", "age": "-1d"},
		"b.txt d":             {"file_type": "any", "excludes": "a*", "recurse": true, "depth": 1},
		"d/up":                {"file_type": "link", "recurse": true},
		"a.log b.txt d/e.log": {"recurse": true, "mode": "u=r", "exact_mode": false},
	} {
		a["paths"] = c.Dir
		var got []string
		for _, file := range value.Items(moduletest.Run(t, c, "find", a).Value("files")) {
			got = append(got, value.Field[string](file.(*value.Dict), "path")[len(c.Dir)+1:])
		}
		if slices.Sort(got); strings.Join(got, " ") != want {
			t.Errorf("%v: got %v, want %s", a, got, want)
		}
	}
}

func TestCopyWithinHost(t *testing.T) {
	c := inTree(t, "d/x", "x", "d/e/y", "y", "d/l", "-> x", "parts/1", "one", "parts/2", "two\n")
	moduletest.Converge(t, c, "nozzle.internal.copy", args{"src": "d", "dest": "out", "remote_src": true})
	moduletest.Converge(t, c, "nozzle.internal.copy", args{"src": "d/x", "dest": "new/dir/", "remote_src": true, "mode": "preserve"})
	moduletest.Converge(t, c, "nozzle.internal.assemble", args{"src": "parts", "dest": "whole", "delimiter": `#\t`})
	wantFile(t, c, "out/d/e/y", "y")
	wantFile(t, c, "out/d/l", "-> x")
	wantFile(t, c, "new/dir/x", "x")
	wantFile(t, c, "whole", "one\n#\t\ntwo\n")
}

func zipOf(t *testing.T, pairs ...string) string {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	for i := 0; i < len(pairs); i += 2 {
		header := &zip.FileHeader{Name: pairs[i]}
		content, isLink := strings.CutPrefix(pairs[i+1], "-> ")
		if header.SetMode(0o755); isLink {
			header.SetMode(0o777 | fs.ModeSymlink)
		}
		member, err := archive.CreateHeader(header)
		need(t, err)
		_, err = member.Write([]byte(content))
		need(t, err)
	}
	need(t, archive.Close())
	return packed.String()
}

func TestUnzip(t *testing.T) {
	c := inTree(t, "good.zip", zipOf(t, "top/a", "a", "top/b", "b", "top/l", "-> a"), "up.zip", zipOf(t, "../escaped", "x"),
		"link.zip", zipOf(t, "l", "-> ..", "l/escaped", "x"), "out/kept", "")
	unzip := func(name string) args {
		return args{"src": name, "dest": c.Dir + "/out", "remote_src": true, "exclude": "*/b"}
	}
	moduletest.Converge(t, c, "nozzle.internal.unarchive", unzip("good.zip"))
	wantFile(t, c, "out/top/a", "a")
	wantFile(t, c, "out/top/b", "(none)")
	wantFile(t, c, "out/top/l", "-> a")
	wantFailure(t, c, "nozzle.internal.unarchive", unzip("up.zip"), "would land outside")
	wantFailure(t, c, "nozzle.internal.unarchive", unzip("link.zip"), "failed to unpack")
	wantFile(t, c, "escaped", "(none)")
}

func TestUntar(t *testing.T) {
	if version, _ := exec.Command("tar", "--version").Output(); !bytes.Contains(version, []byte("GNU")) {
		t.Skip("needs GNU tar")
	}
	c := inTree(t, "top/bin/tool é?", "tool", "out/kept", "")
	need(t, exec.Command("tar", "-C", c.Dir, "-czf", c.Dir+"/a.tgz", "top").Run())
	untar := args{"src": "a.tgz", "dest": c.Dir + "/out", "remote_src": true, "mode": "0750", "extra_opts": "--strip-components=1", "list_files": true}
	for i, changed := range []bool{true, false, true} {
		if i == 2 {
			need(t, os.WriteFile(c.Dir+"/out/bin/tool é?", nil, 0o750))
		}
		result := moduletest.Run(t, c, "nozzle.internal.unarchive", untar)
		if result.Value("changed") != changed || !slices.Equal(value.Strings(result.Value("files")), []string{"bin/", "bin/tool é?"}) {
			t.Errorf("run %d: %s", i, value.Repr(result))
		}
	}
	wantFile(t, c, "out/bin/tool é?", "tool")
	if mode := statOf(t, c, "out/bin/tool é?").Value("mode"); mode != "0750" {
		t.Errorf("mode is %v", mode)
	}
}

func TestSyncDistrustsTheListing(t *testing.T) {
	c := inTree(t, "out/kept", "")
	entry := func(name, kind string) args { return args{"name": name, "kind": kind, "target": ".."} }
	for _, entries := range [][]args{
		{entry("../escaped", "file")},
		{entry("..", "directory")},
		{entry(".", "link")},
		{entry("asked", "file"), entry("another", "file")},
		{entry(".", "directory"), entry("l", "link"), entry("l/escaped", "file")},
		{entry(".", "directory"), entry("l", "directory"), entry("l", "link")},
	} {
		wantFailure(t, c, "nozzle.internal.sync_apply", args{"dest": "out", "entries": entries}, "not a path inside it")
	}
}

func TestSandboxAuthorizedKeyBelongsToItsUser(t *testing.T) {
	testkit.RequireSandbox(t)
	c := inTree(t)
	moduletest.Converge(t, c, "authorized_key", args{"user": "ops", "key": "ssh-rsa AAAA", "path": ".ssh/keys"})
	for path, mode := range map[string]string{".ssh": "0700", ".ssh/keys": "0600"} {
		if stat := statOf(t, c, path); stat.Value("pw_name") != "ops" || stat.Value("mode") != mode {
			t.Errorf("got %s", value.Repr(stat))
		}
	}
}
