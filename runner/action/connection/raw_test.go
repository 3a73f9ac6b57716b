package connection

import (
	"os"
	"testing"

	"nozzle/runner/action"
	_ "nozzle/runner/remote/module/command"
	"nozzle/runner/remote/module/moduletest"
	"nozzle/runner/spec"
	"nozzle/runner/transport"
	"nozzle/runner/value"
)

func TestMain(m *testing.M) {
	if status, served := transport.ServeIfAgent(); served {
		os.Exit(status)
	}
	os.Exit(m.Run())
}

type localRunner struct {
	action.Runner
	pool *transport.Pool
}

func (r localRunner) Conn() (*transport.Conn, error) {
	return r.pool.Conn(transport.Target{Name: "localhost", Local: true}, transport.Become{}), nil
}

func (localRunner) PlayUsesAgent() bool { return true }

func TestOnALocalConnection(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	pool := transport.NewPool(transport.Options{})
	defer pool.Close()
	type args = moduletest.Args
	for _, test := range []struct {
		module       string
		check, fails bool
		given, want  args
	}{
		{"raw", false, false, args{"_raw_params": "echo a | tr a b"}, args{"stdout": "b\n", "rc": 0, "changed": true}},
		{"raw", false, true, args{"_raw_params": `echo "it's $0" >&2; exit 3`, "executable": "sh"}, args{"stderr": "it's sh\n", "rc": 3}},
		{"raw", false, false, args{"_raw_params": "echo hello", "creates": "/"}, args{"stdout": "hello\n"}},
		{"raw", true, false, args{"_raw_params": "exit 1"}, args{"skipped": true}},
		{"wait_for_connection", false, false, args{}, args{"changed": false}},
	} {
		task := &action.Task{Module: spec.Find(test.module), Args: value.Of(test.given).(*value.Dict), Check: test.check, Runner: localRunner{pool: pool}}
		result, err := action.For(task.Module).Run(t.Context(), task)
		if (err != nil) != test.fails {
			t.Errorf("%s %v: got %v", test.module, test.given, err)
		}
		moduletest.Holds(t, result, test.want)
	}
}
