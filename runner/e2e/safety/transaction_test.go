package safety

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"nozzle/runner/e2e/lab"
)

// buildBlockingPackage makes /tmp/blocking.deb, whose postinst creates /tmp/started, waits for /tmp/resume, and prints.
const buildBlockingPackage = `mkdir -p /tmp/blocking/DEBIAN && cd /tmp/blocking/DEBIAN
printf 'Package: blocking\nVersion: 1\nArchitecture: all\nMaintainer: test\nDescription: test\n' >control
printf '#!/bin/sh -e\ntouch /tmp/started\nuntil [ -e /tmp/resume ]; do sleep 0.05; done\necho configured\n' >postinst
chmod 755 postinst && dpkg-deb -b .. /tmp/blocking.deb`

func TestPackageTransactionSurvivesInterruption(t *testing.T) {
	if lab.RanInSandbox(t) {
		return
	}
	sh(t, buildBlockingPackage)
	const aptTask = "apt: {deb: /tmp/blocking.deb}"
	interruptOnce := func(t *testing.T, session *lab.Session) {
		session.Signal(syscall.SIGTERM).Await("waiting for the package transaction")
		sh(t, "touch /tmp/resume")
		run := session.Wait()
		if _, summary, _ := strings.Cut(run.Output, "INTERRUPTED"); !strings.Contains(summary, "was allowed to finish") {
			t.Errorf("expected the transaction in the summary, actual:\n%s", run.Output)
		}
	}
	interruptTwice := func(_ *testing.T, session *lab.Session) {
		session.Signal(syscall.SIGTERM).Await("waiting for the package transaction")
		session.Signal(syscall.SIGTERM).Wait()
	}
	for name, test := range map[string]struct {
		task      string
		interrupt func(*testing.T, *lab.Session)
	}{
		"module":                  {aptTask, interruptOnce},
		"shell":                   {"shell: dpkg -i /tmp/blocking.deb | cat", interruptOnce},
		"second interrupt":        {aptTask, interruptTwice},
		"second interrupt, local": {"{" + aptTask + ", connection: local}", interruptTwice},
		"killed agent": {aptTask, func(t *testing.T, session *lab.Session) {
			for _, pid := range agents() {
				sh(t, fmt.Sprint("kill -9 ", pid))
			}
			session.Wait()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			sh(t, "rm -f /tmp/started /tmp/resume; dpkg --purge blocking")
			session := newSite(t, "NOZZLE_LEASE=3").tasks("one", "\n- "+test.task).start("-b")
			awaitFile(t, "/tmp/started")
			test.interrupt(t, session)
			sh(t, "touch /tmp/resume")
			awaitNoProcess(t, "blocking.deb", "blocking.postinst", "dpkg", anyAgent)
			if actual := sh(t, "dpkg-query -Wf '${Status}' blocking"); actual != "install ok installed" {
				t.Errorf("expected an installed package, actual %q", actual)
			}
		})
	}
}
