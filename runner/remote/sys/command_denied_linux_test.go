package sys

import (
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"

	"nozzle/runner/testkit"
)

// As under fapolicyd's default rules, one file may be executed by the shell and not by this program. The test starts
// itself as the program that is denied.
func TestSandboxProgramThatOnlyTheShellMayExecute(t *testing.T) {
	testkit.RequireSandbox(t)
	if program := os.Getenv("DENIED_PROGRAM"); program != "" {
		if actual, err := (Command{Argv: []string{program, "a b", "$c"}}).Output(t.Context()); err != nil || actual != "a b|$c|" {
			t.Errorf("expected both arguments, actual %q, %v", actual, err)
		}
		return
	}
	program := t.TempDir() + "/program"
	writeExecutable(t, program, "#!/bin/sh\nprintf '%s|' \"$@\"")
	descriptor, err := unix.FanotifyInit(unix.FAN_CLASS_CONTENT|unix.FAN_CLOEXEC|unix.FAN_NONBLOCK, unix.O_RDONLY)
	if err != nil {
		t.Skipf("needs fanotify: %v", err)
	}
	events := os.NewFile(uintptr(descriptor), "fanotify")
	defer events.Close()
	if err := unix.FanotifyMark(descriptor, unix.FAN_MARK_ADD, unix.FAN_OPEN_EXEC_PERM, unix.AT_FDCWD, program); err != nil {
		t.Skipf("needs fanotify's permission events: %v", err)
	}
	go denyOwnExecutable(events)
	child := exec.Command(os.Args[0], "-test.run", t.Name())
	child.Env = append(os.Environ(), "DENIED_PROGRAM="+program)
	if output, err := child.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, output)
	}
}

func denyOwnExecutable(events *os.File) {
	var event unix.FanotifyEventMetadata
	for binary.Read(events, binary.NativeEndian, &event) == nil {
		response := unix.FanotifyResponse{Fd: event.Fd, Response: unix.FAN_ALLOW}
		if ReadFileVersion(fmt.Sprintf("/proc/%d/exe", event.Pid)) == ReadFileVersion("/proc/self/exe") {
			response.Response = unix.FAN_DENY
		}
		_ = binary.Write(events, binary.NativeEndian, response)
		unix.Close(int(event.Fd))
	}
}
