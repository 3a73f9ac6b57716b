package facts

import (
	"os"
	"testing"
	"time"
)

func TestFQDN(t *testing.T) {
	hostname := uname().node
	for name, test := range map[string]struct {
		hosts, getent    string
		timeout          time.Duration
		expected         string
		expectedWarnings int
	}{
		"hosts file":       {"192.0.2.1 node.example.test " + hostname, "exit 2", time.Minute, "node.example.test", 0},
		"slow name server": {"", "sleep 0.6; echo 192.0.2.1 node.slow.test", time.Minute, "node.slow.test", 0},
		"unknown name":     {"", "exit 2", time.Minute, hostname, 0},
		"dead name server": {"", "exec sleep 600", 50 * time.Millisecond, hostname, 1},
	} {
		t.Run(name, func(t *testing.T) {
			h := hostOf(t, files{"/etc/hosts": test.hosts, "/bin/getent": "#!/bin/sh\n" + test.getent})
			h.timeout = test.timeout
			actual := new(fqdnCollector).gatherFQDN(t.Context(), h)["fqdn"]
			if actual != test.expected || len(h.warnings) != test.expectedWarnings {
				t.Errorf("expected %s and %d warnings, actual %s and %q", test.expected, test.expectedWarnings, actual, h.warnings)
			}
		})
	}
}

func TestSystemctlRunsOnceUntilItChanges(t *testing.T) {
	h := hostOf(t, files{"/run/systemd/system/.keep": "", "/bin/systemctl": "#!/bin/sh\necho >>$0.log; echo systemd 252"})
	time.Sleep(1100 * time.Millisecond) // A file that has just been written is never cached.
	gatherSystemdFacts(t.Context(), h)
	gatherSystemdFacts(t.Context(), h)
	if log, _ := os.ReadFile(h.root + "/bin/systemctl.log"); len(log) != 1 {
		t.Errorf("expected 1 run, actual %d", len(log))
	}
	if err := os.WriteFile(h.root+"/bin/systemctl", []byte("#!/bin/sh\necho systemd 257"), 0o700); err != nil {
		t.Fatal(err)
	}
	if actual := lookup(gatherSystemdFacts(t.Context(), h), "systemd/version"); actual != "257" {
		t.Errorf("expected version 257 after the upgrade, actual %s", actual)
	}
}
