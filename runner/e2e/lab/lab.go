// Package lab drives testdata/lab and the built program from end-to-end tests and benchmarks.
// They run only where `make e2e`, `make soak` or `make bench` has set NOZZLE_LAB and NOZZLE_BIN.
package lab

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Require skips a test unless the lab, the program and any further variables are set.
func Require(t testing.TB, variables ...string) {
	t.Helper()
	for _, name := range append([]string{"NOZZLE_LAB", "NOZZLE_BIN"}, variables...) {
		if os.Getenv(name) == "" {
			t.Skipf("needs %s", name)
		}
	}
}

// Dir is where the lab keeps its hosts, its key and its inventory.
func Dir() string { return cmp.Or(os.Getenv("LAB_DIR"), "/var/tmp/kubelab") }

// Tool is the path of one of the lab's scripts.
func Tool(name string) string { return filepath.Join(os.Getenv("NOZZLE_LAB"), name) }

// Nozzle is the path of the program under test.
func Nozzle() string { return os.Getenv("NOZZLE_BIN") }

// Up boots fresh hosts, which are the test's alone until it ends, and returns the path of their inventory.
func Up(t testing.TB, controlPlanes, workers int) string {
	t.Helper()
	Require(t)
	Must(t, os.MkdirAll(Dir(), 0o755))
	lock, err := os.OpenFile(Dir()+"/lock", os.O_CREATE|os.O_WRONLY, 0o644)
	Must(t, err)
	Must(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
	t.Cleanup(func() {
		defer lock.Close()
		Do(t, "down")
	})
	Do(t, "up", strconv.Itoa(controlPlanes), strconv.Itoa(workers))
	return Dir() + "/inventory.ini"
}

// Do runs a subcommand of `lab`, which must succeed.
func Do(t testing.TB, arguments ...string) string {
	t.Helper()
	return Output(t, append([]string{Tool("lab")}, arguments...)...)
}

// Sh runs a script as root on a host. It must succeed, so it can serve as an assertion.
func Sh(t testing.TB, host, script string) string {
	t.Helper()
	return Do(t, "sh", host, "bash", "-ec", script)
}

// Output runs a command on this machine, which must succeed.
func Output(t testing.TB, argv ...string) string {
	t.Helper()
	return Measure(t, exec.Command(argv[0], argv[1:]...)).Succeeded(t).Output
}

// Command prepares a command in the lab's network, where the hosts can be reached.
func Command(argv ...string) *exec.Cmd {
	return exec.Command("nsenter", append([]string{"--net=/run/netns/kubelab", "--"}, argv...)...)
}

// Run is what a command left, and what it took.
type Run struct {
	Argv         []string
	Output       string
	Status       int
	Elapsed, CPU time.Duration
	PeakMB       int64
}

// Measure runs a command to its end, whatever its status.
func Measure(t testing.TB, command *exec.Cmd) Run {
	t.Helper()
	start := time.Now()
	output, err := command.CombinedOutput()
	state := command.ProcessState
	if state == nil {
		t.Fatal(err)
	}
	return Run{
		Argv: command.Args, Output: string(output), Status: state.ExitCode(), Elapsed: time.Since(start),
		CPU: state.UserTime() + state.SystemTime(), PeakMB: state.SysUsage().(*syscall.Rusage).Maxrss >> 10,
	}
}

// Succeeded ends the test unless the command did.
func (r Run) Succeeded(t testing.TB) Run {
	t.Helper()
	if r.Status != 0 {
		t.Fatalf("%q ended with status %d:\n%s", r.Argv, r.Status, r.Output[max(0, len(r.Output)-20_000):])
	}
	return r
}

// Seconds reads a time that one of the lab's scripts printed.
func Seconds(t testing.TB, text string) time.Duration {
	t.Helper()
	seconds, err := time.ParseDuration(strings.TrimSpace(text) + "s")
	Must(t, err)
	return seconds
}

// Write makes a file, and its folder, and returns its path.
func Write(t testing.TB, path, content string) string {
	t.Helper()
	Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// Read returns a file's content.
func Read(t testing.TB, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	Must(t, err)
	return string(content)
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
