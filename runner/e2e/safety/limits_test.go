package safety

import (
	"testing"

	"nozzle/runner/e2e/lab"
)

// The limits that are reached in a moment, and with no host, are tested in cmd/nozzle.

// capped runs play.yml with 40 s of processor time and 1 GiB of memory.
func (s *site) capped() lab.Run {
	command := s.command()
	command.Path, command.Args = "/usr/bin/prlimit", []string{"prlimit", "--cpu=40", "--data=1073741824", lab.Nozzle(), "play.yml"}
	return lab.Start(s.t, command).Wait()
}

func TestEndlessOutputIsCutOff(t *testing.T) {
	if lab.RanInSandbox(t) {
		return
	}
	sh(t, "echo 'ops hard data 1048576' >/etc/security/limits.d/cap.conf")
	for _, task := range []string{"command: cat /dev/zero", "raw: cat /dev/zero"} {
		want(t, newSite(t).tasks("one", "\n- "+task).capped(), statusFailed, "256 MiB")
		awaitNoProcess(t, "cat /dev/zero")
	}
}

func TestRunawayRegexIsCutOff(t *testing.T) {
	if lab.RanInSandbox(t) {
		return
	}
	run := newSite(t).tasks("one", `
- debug:
    msg: "{{ ('a' * 100 ~ '!') is match('(?=a)(a|aa)+$') }}"`).capped()
	want(t, run, statusFailed, "10s")
}
