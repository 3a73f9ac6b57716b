package main

import (
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"nozzle/runner/transport"
)

var update = flag.Bool("update", false, "rewrite generated documents and the expected output in scripts")

func TestMain(m *testing.M) {
	// The agent is a copy of this binary, under a name that testscript does not know.
	if status, served := transport.ServeIfAgent(); served {
		os.Exit(status)
	}
	programs := map[string]func(){"nozzle": main}
	for _, command := range commands() {
		if command.link != "" {
			programs[command.link] = main
		}
	}
	testscript.Main(m, programs)
}

// runScripts runs testdata/scripts/DIR/*.txtar. A script sees none of the user's settings, and has one more command:
// `status N PROGRAM ARGS...` is exec that expects that exit status.
func runScripts(t *testing.T, dir string, environment ...string) {
	t.Helper()
	testscript.Run(t, testscript.Params{
		Dir: filepath.Join("..", "..", "testdata", "scripts", dir), UpdateScripts: *update,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"status": expectStatus},
		Setup: func(env *testscript.Env) error {
			home := filepath.Join(env.WorkDir, ".home")
			env.Vars = append(env.Vars, "HOME="+home, "LC_ALL=C.UTF-8", "GORACE=atexit_sleep_ms=0")
			env.Vars = append(env.Vars, environment...)
			// An empty file here hides /etc/ansible/ansible.cfg, and lets a script bring its own.
			return errors.Join(os.Mkdir(home, 0o700), os.WriteFile(filepath.Join(home, ".ansible.cfg"), nil, 0o600))
		},
	})
}

func expectStatus(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: status N PROGRAM ARGS...")
	}
	status, err := 0, ts.Exec(args[1], args[2:]...)
	if ended, ok := errors.AsType[*exec.ExitError](err); ok {
		status, err = ended.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}
