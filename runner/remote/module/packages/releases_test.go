package packages

import (
	"testing"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/module/moduletest"
	"nozzle/runner/testkit"
)

// The expected values in this file are those of ansible-core 2.21.

func TestYumRepositoryCountme(t *testing.T) {
	directory := t.TempDir()
	converge(t, "yum_repository", args{"name": "p", "description": "p", "baseurl": "file:///x", "reposdir": directory, "countme": true})
	const expected = "[p]\nbaseurl = file:///x\ncountme = 1\nname = p\n\n"
	if actual := content(directory + "/p.repo"); actual != expected {
		t.Errorf("expected %q, actual %q", expected, actual)
	}
}

func TestSandboxDeb822FileNames(t *testing.T) {
	testkit.RequireSandbox(t)
	const directory = "/etc/apt/sources.list.d/"
	older, newer := moduletest.SelectRelease(module.Call{}, 20), moduletest.SelectRelease(module.Call{}, 21)
	existing := args{"name": "Old_Name", "uris": "file:/srv/apt", "suites": "./", "install_python_debian": true}
	moduletest.Holds(t, moduletest.Converge(t, older, "deb822_repository", existing), args{"dest": directory + "old-name.sources"})
	moduletest.Holds(t, moduletest.Run(t, newer, "deb822_repository", existing), args{"changed": false})
	added := args{"name": "New_Name.a B", "uris": "file:/srv/apt", "suites": "./", "include": "a,b"}
	moduletest.Holds(t, moduletest.Converge(t, newer, "deb822_repository", added), args{
		"dest": directory + "New_Name.a-B.sources",
		"repo": "Include: a b\nX-Repolib-Name: New_Name.a B\nSuites: ./\nTypes: deb\nURIs: file:/srv/apt\n",
	})
	for _, name := range []string{"Old_Name", "New_Name.a B"} {
		moduletest.Converge(t, newer, "deb822_repository", args{"name": name, "state": "absent"})
	}
	moduletest.Refuses(t, newer, "deb822_repository", args{"name": "../a"}, "contains a slash")
	moduletest.Refuses(t, newer, "deb822_repository", args{"name": "a", "include": "a", "exclude": "b"}, "mutually exclusive")
}
