package files

import (
	"os"
	"testing"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/module/moduletest"
	"nozzle/runner/value"
)

func TestResultKeys(t *testing.T) {
	type arguments = moduletest.Args
	for _, test := range []struct {
		name, module        string
		arguments, expected arguments
	}{
		{"attributes of a created file", "lineinfile", arguments{"path": "new", "line": "a", "create": true, "mode": "0701"},
			arguments{"msg": "line added and ownership, perms or SE linux context changed"}},
		{"remote source without force", "nozzle.internal.copy", arguments{"src": "source", "dest": "old", "remote_src": true, "force": false},
			arguments{"msg": "file already exists", "state": "file", "md5sum": nil}},
		{"remote source", "nozzle.internal.copy", arguments{"src": "source", "dest": "old", "remote_src": true},
			arguments{"changed": true, "diff": nil}},
		{"no key", "known_hosts", arguments{"path": "old", "name": "host", "state": "absent"}, arguments{"key": nil}},
	} {
		t.Run(test.name, func(t *testing.T) {
			call := module.Call{Dir: t.TempDir()}
			moduletest.Shell(t, "cd '"+call.Dir+"'; echo source >source; : >old")
			moduletest.Holds(t, moduletest.Run(t, call, test.module, test.arguments), test.expected)
		})
	}
}

func TestINIFileCheckModeAcceptsAMissingOwner(t *testing.T) {
	call := module.Call{Dir: t.TempDir(), Check: true}
	moduletest.Shell(t, "touch '"+call.Dir+"/old'")
	result := moduletest.Run(t, call, "ini_file", moduletest.Args{"path": "old", "option": "a", "value": "b", "owner": "not-yet-created"})
	moduletest.Holds(t, result, moduletest.Args{"changed": true})
}

func TestEditingThroughASymlink(t *testing.T) {
	call := module.Call{Dir: t.TempDir()}
	runScript := func(script string) string { return moduletest.Shell(t, "cd '"+call.Dir+"'; "+script) }
	runScript("echo old >target; chmod 600 target; ln -s target link")
	moduletest.Run(t, call, "replace", moduletest.Args{"path": "link", "regexp": "old", "replace": "new", "backup": true})
	if actual := runScript("cat link.*~"); actual != "old" {
		t.Errorf("expected the backup beside the link to hold %q, actual %q", "old", actual)
	}
	result := moduletest.Run(t, call, "ini_file", moduletest.Args{"path": "link", "option": "a", "value": "b"})
	moduletest.Holds(t, result, moduletest.Args{"state": "file", "mode": "0600"})
}

func TestStatModeHasFourDigits(t *testing.T) {
	directory := t.TempDir()
	if err := os.Chmod(directory, os.ModeSticky|0o777); err != nil {
		t.Fatal(err)
	}
	result := moduletest.Run(t, module.Call{}, "stat", moduletest.Args{"path": directory})
	moduletest.Holds(t, value.Field[*value.Dict](result, "stat"), moduletest.Args{"mode": "1777"})
}
