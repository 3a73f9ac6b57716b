package agent

import (
	"testing"
	"time"

	"nozzle/runner/compat"
	_ "nozzle/runner/remote/module/command"
	"nozzle/runner/value"
	"nozzle/runner/wire"
)

// The expected values are those of each release of ansible-core.
func TestResultsByRelease(t *testing.T) {
	async := wire.Call{Module: "ping", Async: time.Minute}
	unknownJob := wire.Call{Module: "async_status", Args: value.DictOf("jid", "unknown")}
	slow := wire.Call{Module: "command", Args: value.DictOf("cmd", "sleep 30"), Timeout: time.Second}
	for name, test := range map[string]struct {
		minor         int
		call          wire.Call
		key, expected string
	}{
		"integer started":      {18, async, "started", "1"},
		"boolean started":      {19, async, "started", "True"},
		"boolean finished":     {19, async, "finished", "True"},
		"boolean async_status": {19, unknownJob, "finished", "True"},
		"no timedout":          {17, slow, "timedout", "None"},
		"timedout":             {18, slow, "timedout", "{'period': 1}"},
		"timeout message":      {19, slow, "msg", "'Task failed: Timed out after 1 second(s).'"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test.call.Env = []string{"ANSIBLE_ASYNC_DIR=" + t.TempDir()}
			test.call.Behaviour = compat.SelectBehaviour(compat.Version{Major: 2, Minor: test.minor})
			result := Execute(t.Context(), test.call)
			if actual := value.Repr(result.Value(test.key)); actual != test.expected {
				t.Errorf("expected %s to be %s, actual result %s", test.key, test.expected, value.Repr(result))
			}
		})
	}
}
