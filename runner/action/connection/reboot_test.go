package connection

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"testing/synctest"

	"nozzle/runner/remote/sys"
	"nozzle/runner/transport"
)

// scriptedHost answers each command with the next of its replies; the last one repeats. "down" drops the connection.
type scriptedHost struct {
	replies, heard []string
}

func (h *scriptedHost) Reset() {}

func (h *scriptedHost) Raw(_ context.Context, command string) (sys.Outcome, error) {
	reply := h.replies[min(len(h.heard), len(h.replies)-1)]
	h.heard = append(h.heard, command)
	switch reply {
	case "down":
		return sys.Outcome{}, &transport.UnreachableError{Err: errors.New("connection lost")}
	case "denied":
		return sys.Outcome{Status: 1, Stderr: reply}, nil
	}
	return sys.Outcome{Stdout: outputMarker + reply + outputMarker}, nil
}

func TestReboot(t *testing.T) {
	for _, test := range []struct {
		replies, failure string
		rebooted         bool
	}{
		{"id,/sbin/shutdown,old,down,old,down,new,denied,root", "", true},
		{"id,/sbin/shutdown,old,,down", "Timed out waiting for last boot time check (timeout=600): connection lost", true},
		{"id,/sbin/shutdown,old,,old", "boot time has not changed", true},
		{"id,/sbin/shutdown,old,denied", "Reboot command failed", false},
		{"id,", `command "shutdown" is in none`, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			host := &scriptedHost{replies: strings.Split(test.replies, ",")}
			result, err := (&rebootArgs{RebootTimeout: 600, PreRebootDelay: 130, Msg: "it's time"}).reboot(t.Context(), host)
			if (err == nil) != (test.failure == "") || err != nil && !strings.Contains(err.Error(), test.failure) || result.Value("rebooted") != test.rebooted {
				t.Errorf("%s: got %v, rebooted=%v", test.replies, err, result.Value("rebooted"))
			}
			if _, unreachable := errors.AsType[*transport.UnreachableError](err); unreachable {
				t.Errorf("%s: running out of time made the host unreachable", test.replies)
			}
			if test.rebooted && host.heard[3] != `/sbin/shutdown -r 2 'it'"'"'s time'` {
				t.Errorf("sent %s", host.heard[3])
			}
		})
	}
}

func TestRebootSparesTheController(t *testing.T) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		t.Skip("needs Linux's boot id")
	}
	host := &scriptedHost{replies: []string{string(id)}}
	if _, err := (&rebootArgs{}).reboot(t.Context(), host); err == nil || len(host.heard) != 1 {
		t.Errorf("got %v after %q", err, host.heard)
	}
}
