package lab

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// RanInSandbox runs the calling top-level test again, as root inside a throwaway host of its own, takes over its
// verdict and returns true. Inside that host it returns false, and the test goes on to do its work:
//
//	if lab.RanInSandbox(t) {
//		return
//	}
//
// The named variables are required, and hold folders that the sandbox is to see.
func RanInSandbox(t *testing.T, folders ...string) bool {
	t.Helper()
	Require(t, folders...)
	if _, err := os.Stat("/.nozzle-sandbox"); err == nil {
		return false
	}
	t.Parallel()
	self, err := os.Executable()
	Must(t, err)
	// Mounted under /opt, since the host has a /tmp of its own.
	binds := []string{self + ":/opt/test", Nozzle() + ":/opt/nozzle"}
	argv := []string{"env", "NOZZLE_BIN=/opt/nozzle"}
	for _, name := range []string{"NOZZLE_LAB", "NOZZLE_SOAK", "NOZZLE_SEED"} {
		argv = append(argv, name+"="+os.Getenv(name))
	}
	for _, name := range folders {
		inside := filepath.Join("/opt", name)
		binds, argv = append(binds, os.Getenv(name)+":"+inside), append(argv, name+"="+inside)
	}
	command := exec.Command(Tool("sandbox"), append(argv, "/opt/test", "-test.v", "-test.timeout=1h", "-test.run=^"+t.Name()+"$")...)
	command.Env = append(os.Environ(), "LAB_BIND="+strings.Join(binds, " "))
	run := Measure(t, command)
	t.Log(run.Output)
	if run.Status != 0 || !strings.Contains(run.Output, "--- PASS: "+t.Name()+" ") {
		t.Errorf("the sandbox ended with status %d", run.Status)
	}
	return true
}
