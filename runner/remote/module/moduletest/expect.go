package moduletest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
	"nozzle/runner/value"
)

// Holds checks some keys of a result.
func Holds(t testing.TB, result *value.Dict, want Args) {
	t.Helper()
	for key, v := range want {
		if !value.Equal(result.Value(key), value.Of(v)) {
			t.Errorf("want %s=%s in %s", key, value.Repr(value.Of(v)), value.Repr(result))
		}
	}
}

// Refuses checks that a module fails with a message that holds some text.
func Refuses(t testing.TB, call module.Call, name string, args Args, text string) {
	t.Helper()
	if result := Try(t, call, name, args); result.Value("failed") != true || !strings.Contains(value.Str(result.Value("msg")), text) {
		t.Errorf("%s %v: want a failure that says %q, got %s", name, args, text, value.Repr(result))
	}
}

// Shell runs a script that must succeed, and returns its trimmed output.
func Shell(t testing.TB, script string) string {
	t.Helper()
	output, err := sys.Command{Argv: []string{"sh", "-ec", script}, Env: os.Environ()}.Output(t.Context())
	if err != nil {
		t.Fatalf("%s: %v", script, err)
	}
	return strings.TrimSpace(output)
}

// StandIns makes a call whose PATH starts with shell scripts in place of real programs. $STATE is a folder for their use.
// ran returns the command lines that they have been given since it was last called.
func StandIns(t testing.TB, scripts map[string]string) (call module.Call, ran func() string) {
	t.Helper()
	dir := t.TempDir()
	for name, script := range scripts {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\necho "+name+` "$@" >>"$STATE/log"`+"\n"+script+"\n"), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	call.Env = sys.Env(os.Environ()).With("PATH="+dir+":"+os.Getenv("PATH"), "STATE="+dir)
	return call, func() string {
		log, _ := os.ReadFile(dir + "/log") // there is none if nothing ran
		os.Remove(dir + "/log")
		return strings.TrimSpace(string(log))
	}
}
