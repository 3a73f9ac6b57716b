package files

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/module/moduletest"
	"nozzle/runner/value"
)

type args = moduletest.Args

func need(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// inTree makes a directory of files, each given as a name and its content, and a call that starts there.
func inTree(t testing.TB, pairs ...string) module.Call {
	t.Helper()
	dir := t.TempDir()
	for i := 0; i < len(pairs); i += 2 {
		path := filepath.Join(dir, pairs[i])
		need(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, isLink := strings.CutPrefix(pairs[i+1], "-> "); isLink {
			need(t, os.Symlink(target, path))
		} else {
			need(t, os.WriteFile(path, []byte(pairs[i+1]), 0o644))
		}
	}
	return module.Call{Dir: dir}
}

func wantFile(t *testing.T, c module.Call, name, want string) {
	t.Helper()
	got, err := os.ReadFile(join(c.Dir, name))
	if target, notLink := os.Readlink(join(c.Dir, name)); notLink == nil {
		got = []byte("-> " + target)
	} else if err != nil {
		got = []byte("(none)")
	}
	if string(got) != want {
		t.Errorf("%s holds %q, want %q", name, got, want)
	}
}

func wantFailure(t *testing.T, c module.Call, name string, a args, message string) {
	t.Helper()
	if result := moduletest.Try(t, c, name, a); result.Value("failed") != true || !strings.Contains(value.Str(result.Value("msg")), message) {
		t.Errorf("%s %v: got %s, want a failure with %q", name, a, value.Repr(result), message)
	}
}

func TestEdits(t *testing.T) {
	const block = "# BEGIN ANSIBLE MANAGED BLOCK\nx\n# END ANSIBLE MANAGED BLOCK\n"
	for _, c := range []struct {
		module, before string
		args           args
		after, message string
	}{
		{"lineinfile", "a", args{"line": "b"}, "a\nb\n", "line added"},
		{"lineinfile", "a=1\na=2\n", args{"regexp": "^a=", "line": "a=3"}, "a=1\na=3\n", "line replaced"},
		{"lineinfile", "a=1\na=2\n", args{"search_string": "a=", "line": "a=3", "firstmatch": true}, "a=3\na=2\n", "line replaced"},
		{"lineinfile", "k=1\n", args{"regexp": `^(k)=\d`, "line": `\1=2`, "backrefs": true}, "k=2\n", "line replaced"},
		{"lineinfile", "a\nb\na", args{"line": "x", "insertafter": "^a"}, "a\nb\na\nx\n", "line added"},
		{"lineinfile", "a\nb\n", args{"line": "x", "insertbefore": "^b"}, "a\nx\nb\n", "line added"},
		{"lineinfile", "a\n", args{"line": "x", "insertbefore": "BOF"}, "x\na\n", "line added"},
		{"lineinfile", "a\r\n\xff\na\n", args{"line": "a", "state": "absent"}, "\xff\n", "2 line(s) removed"},
		{"blockinfile", "a", args{"block": "x"}, "a\n" + block, "Block inserted"},
		{"blockinfile", "a\nb\n", args{"block": "x", "insertafter": "^a", "append_newline": true, "prepend_newline": true}, "a\n\n" + block + "\nb\n", "Block inserted"},
		{"blockinfile", "a\nb\nc\n", args{"block": "x", "insertafter": `(?m)a\nb`}, "a\nb\n" + block + "c\n", "Block inserted"},
		{"blockinfile", "a\r\n" + strings.ReplaceAll(block, "\n", "\r\n"), args{"state": "absent"}, "a\r\n", "Block removed"},
		{"blockinfile", block + "mine\n# BEGIN ANSIBLE MANAGED BLOCK\n", args{"state": "absent"}, "mine\n# BEGIN ANSIBLE MANAGED BLOCK\n", "Block removed"},
		{"replace", "a1\na2\n", args{"regexp": `^a(?=\d)`, "replace": "b"}, "b1\nb2\n", "2 replacements made"},
		{"replace", "a<a>a", args{"regexp": "a", "replace": "b", "after": "<", "before": ">"}, "a<b>a", "1 replacements made"},
		{"ini_file", "", args{"section": "s", "option": "k", "value": 1}, "\n[s]\nk = 1\n", "section and option added"},
		{"ini_file", "[s]\n#k=0\nk=2\n", args{"section": "s", "option": "k", "value": 1, "no_extra_spaces": true}, "[s]\nk=1\n", "option changed"},
		{"ini_file", "[s]\na=1\n\n; t\n[t]\n", args{"section": "s", "option": "k", "values": []int{1, 2}}, "[s]\na=1\nk = 1\nk = 2\n\n; t\n[t]\n", "option added"},
		{"ini_file", "\ufeff[s]\r\nk=0\r\n", args{"section": "s", "option": "k", "value": 1}, "\ufeff[s]\r\nk = 1\r\n", "option changed"},
		{"ini_file", "[s]\nk=0\n[t]\nk=0\n", args{"section": "s", "state": "absent"}, "[t]\nk=0\n", "section removed"},
		{"known_hosts", "*.a,!x.a ssh-rsa K1\nx.a ssh-rsa K2", args{"name": "X.a", "key": "x.a ssh-rsa K3"}, "*.a,!x.a ssh-rsa K1\nx.a ssh-rsa K3\n", ""},
		{"known_hosts", "[h]:22 ssh-rsa K\n@revoked [h]:22 ssh-rsa R\n", args{"name": "[h]:22", "state": "absent"}, "@revoked [h]:22 ssh-rsa R\n", ""},
	} {
		call := inTree(t, "f", c.before)
		c.args["path"] = "f"
		if got := value.Field[string](moduletest.Converge(t, call, c.module, c.args), "msg"); got != c.message {
			t.Errorf("%s %v said %q, want %q", c.module, c.args, got, c.message)
		}
		wantFile(t, call, "f", c.after)
	}
}

func TestEditValidatesBacksUpAndFollowsLinks(t *testing.T) {
	c := inTree(t, "real", "old\n", "link", "-> real")
	wantFailure(t, c, "lineinfile", args{"path": "link", "line": "bad", "validate": "grep -q good %s"}, "failed to validate")
	wantFailure(t, c, "lineinfile", args{"path": "link", "line": "x", "owner": "no such user"}, "failed to look up user")
	wantFailure(t, c, "lineinfile", args{"path": "missing", "line": "x"}, "does not exist !")
	result := moduletest.Converge(t, c, "lineinfile", args{"path": "link", "line": "good", "validate": "sh -c 'grep -q good %s'", "backup": true})
	wantFile(t, c, "link", "-> real")
	wantFile(t, c, "real", "old\ngood\n")
	wantFile(t, c, value.Field[string](result, "backup"), "old\n")
	if entries, _ := os.ReadDir(c.Dir); len(entries) != 3 {
		t.Errorf("left %v", entries)
	}
}

func TestConcurrentEditsLoseNothing(t *testing.T) {
	c := inTree(t)
	var group sync.WaitGroup
	for i := range 20 {
		group.Go(func() { moduletest.Try(t, c, "lineinfile", args{"path": "new/f", "line": i, "create": true}) })
	}
	group.Wait()
	if text, _ := os.ReadFile(c.Dir + "/new/f"); len(strings.Fields(string(text))) != 20 {
		t.Errorf("got %q", text)
	}
}

func TestHashedHostConverges(t *testing.T) {
	c := inTree(t, "f", "")
	moduletest.Converge(t, c, "known_hosts", args{"path": "f", "name": "h", "key": "h ssh-rsa K", "hash_host": true})
	moduletest.Converge(t, c, "known_hosts", args{"path": "f", "name": "h", "state": "absent"})
	wantFile(t, c, "f", "")
}

func TestAuthorizedKeys(t *testing.T) {
	const old = "# note\nno-pty,command=\"a \\\" b\" ssh-rsa A it's mine\nssh-rsa B"
	for _, c := range []struct {
		arguments  authorizedKeyArguments
		key, after string
	}{
		{authorizedKeyArguments{State: "present"}, `command="a \" b",no-pty ssh-rsa A it's mine`, old},
		{authorizedKeyArguments{State: "present"}, "ssh-ed25519 C", old + "\nssh-ed25519 C \n"},
		{authorizedKeyArguments{State: "present", Exclusive: true}, "ssh-rsa A", "ssh-rsa A \n"},
		{authorizedKeyArguments{State: "present"}, "ssh-rsa A new", "# note\nssh-rsa B\nssh-rsa A new\n"},
		{authorizedKeyArguments{State: "absent"}, "ssh-rsa A", "# note\nssh-rsa B"},
	} {
		key, _ := parseAuthorizedKey(c.key)
		if got := c.arguments.rewrite(old, []authorizedKey{key}); got != c.after {
			t.Errorf("%s: got %q, want %q", c.key, got, c.after)
		}
	}
}

func FuzzLineParsers(f *testing.F) {
	f.Add("[s]\nk = 1\n", "k")
	f.Add(`@revoked |1|YQ==|x ssh-rsa "K`, "h")
	f.Fuzz(func(t *testing.T, text, name string) {
		entry, _ := parseHostKey(text)
		entry.covers(name)
		parseAuthorizedKey(text)
		one := "1"
		a := iniArguments{State: "present", Section: "s", Exclusive: true, iniSetting: iniSetting{Option: "k", Value: &one}}
		once, _ := a.rewrite(text)
		if _, message := a.rewrite(once); message != "OK" && !strings.Contains(text, "\r") {
			t.Errorf("%q became %q, and then: %s", text, once, message)
		}
	})
}

func BenchmarkLineInFile(b *testing.B) {
	c := inTree(b, "f", strings.Repeat("some.setting.of.ordinary.length = a value 1234567\n", 1<<20))
	for i := 0; b.Loop(); i++ {
		moduletest.Run(b, c, "lineinfile", args{"path": "f", "regexp": fmt.Sprintf(`^#?\s*key%d\b`, i), "line": fmt.Sprintf("key%d = 1", i)})
	}
}
