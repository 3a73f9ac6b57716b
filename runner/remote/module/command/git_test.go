package command

import (
	"os/exec"
	"strings"
	"testing"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/module/moduletest"
)

func TestGit(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("needs git")
	}
	t.Setenv("GIT_CONFIG_GLOBAL", "/dev/null")
	dir := t.TempDir()
	shell := func(script string) string { return moduletest.Shell(t, "cd '"+dir+"'; "+script) }
	commit := func(text string) string {
		return shell("cd repo; echo " + text + " >file; git add .; git -c user.name=t -c user.email=t@example.com commit -qm .; git tag " + text + "; git rev-parse HEAD")
	}
	shell("git init -q repo")
	first, second := commit("one"), commit("two")
	call, repo := module.Call{Dir: dir}, dir+"/repo"

	moduletest.Holds(t, moduletest.Converge(t, call, "git", args{"repo": repo, "dest": "clone", "version": "one"}), args{"before": nil, "after": first})
	moduletest.Holds(t, moduletest.Converge(t, call, "git", args{"repo": repo, "dest": "clone"}), args{"before": first, "after": second})
	shell("echo mine >clone/file")
	moduletest.Refuses(t, call, "git", args{"repo": repo, "dest": "clone", "version": first}, "Local modifications exist")
	moduletest.Converge(t, call, "git", args{"repo": repo, "dest": "clone", "version": first[:10], "force": true, "archive": "out/a.tar"})
	if got := shell("cat clone/file; tar -xOf out/a.tar"); got != "one\none" {
		t.Errorf("got %q", got)
	}

	shallow := args{"repo": repo, "dest": "shallow", "depth": 1, "umask": "077"}
	moduletest.Converge(t, call, "git", shallow)
	third := commit("three")
	moduletest.Holds(t, moduletest.Converge(t, call, "git", shallow), args{"after": third})
	if got := shell("git -C shallow rev-list --count HEAD; ls -l shallow/file"); !strings.HasPrefix(got, "1\n-rw-------") {
		t.Errorf("got %q", got)
	}
	moduletest.Refuses(t, call, "git", args{"repo": repo, "dest": "clone", "verify_commit": true}, "Failed to verify GPG signature")
	moduletest.Refuses(t, call, "git", args{"repo": "--upload-pack=id", "dest": "x"}, "for an option")
}

func TestSubversion(t *testing.T) {
	call, ran := moduletest.StandIns(t, map[string]string{"svn": `cd "$STATE"; case "$*" in
		*" info "*svn://*) printf 'URL: svn://r\nRevision: 2\n';;
		*" info "*) [ -f revision ] && printf 'URL: svn://r\nRevision: %s\n' "$(cat revision)";;
		*" checkout "*) echo 1 >revision;;
		*" switch "*) echo 2 >revision;;
		esac`})
	given := args{"repo": "svn://r", "dest": t.TempDir() + "/copy", "username": "me", "password": "sesame"}
	moduletest.Holds(t, moduletest.Run(t, call, "subversion", given), args{"before": nil, "after": []string{"Revision: 1", "URL: svn://r"}})
	moduletest.Holds(t, moduletest.Converge(t, call, "subversion", given), args{"after": []string{"Revision: 2", "URL: svn://r"}})
	if commands := ran(); strings.Contains(commands, "sesame") {
		t.Errorf("the password is in a command line:\n%s", commands)
	}
}
