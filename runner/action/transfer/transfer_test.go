package transfer

import (
	"crypto/sha1"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"nozzle/inventory"
	"nozzle/runner/action"
	"nozzle/runner/config"
	"nozzle/runner/remote/agent"
	"nozzle/runner/spec"
	"nozzle/runner/value"
	"nozzle/runner/vars"
	"nozzle/runner/vault"
	"nozzle/runner/yamldoc"
)

func need(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// plant makes files, each given as a name and its content. A content of "-> x" makes a symlink.
func plant(t *testing.T, dir string, pairs ...string) string {
	for i := 0; i < len(pairs); i += 2 {
		path := filepath.Join(dir, pairs[i])
		need(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, isLink := strings.CutPrefix(pairs[i+1], "-> "); isLink {
			need(t, os.Symlink(target, path))
		} else {
			need(t, os.WriteFile(path, []byte(pairs[i+1]), 0o644))
		}
	}
	return dir
}

func wantFiles(t *testing.T, dir string, pairs ...string) {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		path := filepath.Join(dir, pairs[i])
		got, err := os.ReadFile(path)
		if target, notLink := os.Readlink(path); notLink == nil {
			got = []byte("-> " + target)
		} else if err != nil {
			got = []byte("(none)")
		}
		if string(got) != pairs[i+1] {
			t.Errorf("%s holds %q, want %q", pairs[i], got, pairs[i+1])
		}
	}
}

// newTask makes a task of a playbook in dir.
func newTask(t *testing.T, dir, name string, args ...any) *action.Task {
	hosts, err := inventory.Load(t.Context(), []string{"web,"}, inventory.Options{})
	need(t, err)
	settings, err := config.Load([]string{"ANSIBLE_CONFIG=" + plant(t, t.TempDir(), "ansible.cfg", "") + "/ansible.cfg"}, dir)
	need(t, err)
	store, err := vars.NewStore(t.Context(), vars.Options{Inventory: hosts, Loader: &yamldoc.Loader{}, Config: settings})
	need(t, err)
	scope := store.Scope(hosts.HostOrStranger("web"), &vars.Layers{SearchPath: []string{dir}})
	return &action.Task{Module: spec.Find(name), Args: value.DictOf(args...), Host: "web", Vars: scope}
}

// perform prepares a task and runs its calls here. It returns the result, and how many calls there were.
func perform(t *testing.T, task *action.Task) (*value.Dict, int) {
	t.Helper()
	remote, err := action.For(task.Module).Prepare(t.Context(), task)
	need(t, err)
	var results []*value.Dict
	for _, call := range remote.Calls {
		results = append(results, agent.Execute(t.Context(), call))
	}
	if remote.Finish != nil {
		results[0], err = remote.Finish(results)
		need(t, err)
	}
	return results[0], len(remote.Calls)
}

func converge(t *testing.T, task *action.Task, wantCalls int) {
	t.Helper()
	for i, changed := range []bool{true, true, false} {
		task.Base.Check = i == 0
		if result, calls := perform(t, task); failed(result) || result.Value("changed") != changed || calls != wantCalls {
			t.Fatalf("%s, run %d: %d calls gave %s", value.Repr(task.Args), i, calls, value.Repr(result))
		}
	}
}

func TestOneCallAFile(t *testing.T) {
	dir := plant(t, t.TempDir(), "files/plain", "plain", "templates/t.j2", "{{ inventory_hostname }}\n[[ 1 + 1 ]]\n", "parts/b", "b\n", "parts/a", "a")
	out := t.TempDir()
	converge(t, newTask(t, dir, "copy", "src", "plain", "dest", out+"/new/dir/", "mode", "preserve"), 1)
	converge(t, newTask(t, dir, "copy", "content", value.DictOf("a", []int{1}), "dest", out+"/json"), 1)
	converge(t, newTask(t, dir, "copy", "content", "", "dest", out+"/empty"), 1)
	converge(t, newTask(t, dir, "template", "src", "t.j2", "dest", out), 1)
	converge(t, newTask(t, dir, "template", "src", "t.j2", "dest", out+"/dos", "newline_sequence", `\r\n`, "variable_start_string", "[[", "variable_end_string", "]]"), 1)
	converge(t, newTask(t, dir, "assemble", "src", "parts", "dest", out+"/whole", "remote_src", false), 1)
	converge(t, newTask(t, plant(t, dir, "files/large", strings.Repeat("x", largeFile)), "copy", "src", "large", "dest", out), 1)
	wantFiles(t, out, "new/dir/plain", "plain", "json", `{"a": [1]}`, "empty", "", "t.j2", "web\n[[ 1 + 1 ]]\n", "dos", "{{ inventory_hostname }}\r\n2\r\n", "whole", "a\nb\n")
}

func TestCopyKeepsTheOldContentOnFailure(t *testing.T) {
	dir := plant(t, t.TempDir(), "new", "new", "dest", "old")
	for _, guard := range [][]any{{"checksum", "0"}, {"validate", "false %s"}} {
		task := newTask(t, dir, "copy", append(guard, "src", "new", "dest", dir+"/dest")...)
		task.Base.Diff = true
		result, _ := perform(t, task)
		if diff := value.Items(result.Value("diff"))[0].(*value.Dict); !failed(result) || diff.Value("before") != "old" || diff.Value("after") != "new" {
			t.Errorf("%v: got %s", guard, value.Repr(result))
		}
	}
	wantFiles(t, dir, "dest", "old")
}

func TestCopyNeverSendsAVaultUnasked(t *testing.T) {
	sealed, err := vault.Encrypt([]byte("secret"), "password", "", nil)
	need(t, err)
	dir := plant(t, t.TempDir(), "sealed", string(sealed))
	task := newTask(t, dir, "copy", "src", "sealed", "dest", dir+"/out")
	if _, err := action.For(task.Module).Prepare(t.Context(), task); err == nil || !strings.HasPrefix(err.Error(), "A vault password or secret must be specified") {
		t.Errorf("got %v", err)
	}
	task.Args.Set("decrypt", false)
	converge(t, task, 1)
	wantFiles(t, dir, "out", string(sealed))
}

func TestCopyTree(t *testing.T) {
	dir, out := plant(t, t.TempDir(), "d/a", "a", "d/e/b", "b", "d/link", "-> a", "d/e/up", "-> ..", "d/only/dangling", "-> nowhere"), t.TempDir()
	converge(t, newTask(t, dir, "copy", "src", "d", "dest", out), 6)
	converge(t, newTask(t, dir, "copy", "src", "d/", "dest", out+"/kept", "local_follow", false), 6)
	wantFiles(t, out, "d/e/b", "b", "d/link", "a", "d/e/up", "-> ..", "d/only/dangling", "-> nowhere", "kept/link", "-> a", "kept/a", "a")
}

func TestScript(t *testing.T) {
	dir := plant(t, t.TempDir(), "a b.sh", "#!/bin/sh -e\nprintf '%s|' \"$@\"\nfalse\nexit 0\n")
	if result, _ := perform(t, newTask(t, dir, "script", "cmd", `'a b.sh' "x y" $((1+1))`)); result.Value("stdout") != "x y|2|" || result.Value("rc") != 1 {
		t.Errorf("got %s", value.Repr(result))
	}
	if result, _ := perform(t, newTask(t, dir, "script", "cmd", `a\ b.sh`, "creates", dir)); result.Value("skipped") != true {
		t.Errorf("got %s", value.Repr(result))
	}
}

func TestFetchStaysInsideItsDestination(t *testing.T) {
	root := t.TempDir()
	for _, c := range []struct {
		host, source string
		flat         bool
		want         string
	}{
		{"web", "/etc/hosts", false, "/web/etc/hosts"},
		{"web", "../../../x", false, "/web/x"},
		{"../..", "/a/../../x", false, "/x"},
		{"web", "/a/b/..", true, "/a"},
	} {
		if got, err := fetchDestination(root+"/", c.host, c.source, c.flat); got != root+c.want {
			t.Errorf("%+v: got %s, %v", c, got, err)
		}
	}
}

func TestArrivalIsWholeOrAbsent(t *testing.T) {
	dir := plant(t, t.TempDir(), "f", "old")
	for _, want := range []string{"old", "new"} {
		a := &arrival{ctx: t.Context(), path: dir + "/f", sum: sha1.New()}
		_, err := a.Write([]byte("new"))
		if need(t, err); want == "new" {
			need(t, a.commit())
		}
		a.discard()
		if entries, _ := os.ReadDir(dir); len(entries) != 1 {
			t.Errorf("left %v", entries)
		}
		wantFiles(t, dir, "f", want)
	}
}

func TestSynchronize(t *testing.T) {
	type elsewhere struct{ controller }
	for _, to := range []end{controller{}, elsewhere{}} {
		from := plant(t, t.TempDir(), "a", "a", "d/b", "bb", "d/l", "-> b", "skip.tmp", "x")
		out := plant(t, t.TempDir(), "a", "stale", "d", "-> "+t.TempDir(), "extra/gone", "x", "extra/kept.tmp", "x")
		for _, a := range []synchronizeArguments{
			{Source: from + "/", Dest: out, Archive: true, Delete: true, RsyncOptions: []string{"--exclude=*.tmp"}},
			{Source: from + "/a", Dest: out + "/renamed", Checksum: true},
		} {
			options, err := a.options()
			need(t, err)
			for i, changed := range []bool{true, true, false} {
				task := &action.Task{Check: i == 0}
				task.Base.Check = task.Check
				if result, err := a.transfer(t.Context(), task, controller{}, to, options); err != nil || result.Value("changed") != changed {
					t.Fatalf("%+v, run %d: got %s, %v", a, i, value.Repr(result), err)
				}
			}
		}
		wantFiles(t, out, "a", "a", "renamed", "a", "d/b", "bb", "d/l", "-> b", "skip.tmp", "(none)", "extra/gone", "(none)", "extra/kept.tmp", "x")
	}
	if _, err := (&synchronizeArguments{RsyncOptions: []string{"--inplace"}}).options(); err == nil || !strings.Contains(err.Error(), "--inplace") {
		t.Errorf("got %v", err)
	}
}
