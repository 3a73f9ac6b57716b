package safety

import (
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	"nozzle/runner/e2e/lab"
)

const stubbornChild = "sleep 1002"

// startStubborn returns once both hosts are in a command that has a child and ignores polite signals.
func startStubborn(t *testing.T, start func(*site, ...string) *lab.Session, env ...string) *lab.Session {
	t.Helper()
	s := newSite(t, env...).tasks("all", `
- block:
    - name: Wait for ever
      shell: trap '' INT TERM HUP; `+stubbornChild+` & touch {{ playbook_dir }}/{{ inventory_hostname }}; wait
      ignore_errors: true
    - command: touch /tmp/went-on
  rescue: [command: touch /tmp/went-on]
  always: [command: touch /tmp/went-on]`)
	session := start(s, "-b")
	awaitFile(t, s.dir+"/one")
	awaitFile(t, s.dir+"/two")
	return session
}

func TestInterruptionEndsCommandsAndSaysWhere(t *testing.T) {
	// Under nohup Nozzle would inherit an ignored SIGHUP, and rightly leave it so. A caught one is not inherited.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	if lab.RanInSandbox(t) {
		return
	}
	for name, interrupt := range map[string]func(*testing.T) *lab.Session{
		"Ctrl-C":  func(t *testing.T) *lab.Session { return startStubborn(t, (*site).startOnTerminal).Type(controlC) },
		"SIGTERM": func(t *testing.T) *lab.Session { return startStubborn(t, (*site).start).Signal(syscall.SIGTERM) },
		"SIGHUP":  func(t *testing.T) *lab.Session { return startStubborn(t, (*site).start).Signal(syscall.SIGHUP) },
	} {
		t.Run(name, func(t *testing.T) {
			run := interrupt(t).Wait()
			if left := processes(stubbornChild); len(left) > 0 || exists("/tmp/went-on") {
				t.Errorf("the hosts went on: %v", left)
			}
			want(t, run, statusInterrupted, "PLAY RECAP", "INTERRUPTED")
			_, stops, _ := strings.Cut(run.Output, "INTERRUPTED")
			if strings.Count(stops, "Wait for ever") == 0 || !strings.Contains(stops, "one") || !strings.Contains(stops, "two") {
				t.Errorf("it does not say where each host stopped:\n%s", run.Output)
			}
			awaitNoProcess(t, anyAgent)
		})
	}
}

func TestSecondSignalExitsAtOnce(t *testing.T) {
	if lab.RanInSandbox(t) {
		return
	}
	session := startStubborn(t, (*site).start)
	// With the hosts cut off, winding down takes seconds.
	sh(t, "iptables -A INPUT -p tcp --dport 22 -j DROP")
	session.Signal(syscall.SIGTERM)
	time.Sleep(200 * time.Millisecond)
	second := time.Now()
	run := session.Signal(syscall.SIGINT).Wait()
	if took := time.Since(second); took > time.Second {
		t.Errorf("it took %s to exit", took)
	}
	want(t, run, statusInterrupted)
}

func TestKilledControllerLeavesNothingAfterTheLease(t *testing.T) {
	if lab.RanInSandbox(t) {
		return
	}
	startStubborn(t, (*site).start, "NOZZLE_LEASE=3").Signal(syscall.SIGKILL).Wait()
	if len(processes(stubbornChild)) == 0 {
		t.Error("the commands did not outlive the connection")
	}
	awaitNoProcess(t, stubbornChild, anyAgent)
	sh(t, "test ! -e /tmp/went-on")
}

func TestKilledAgentFailsItsTaskAndLeavesNothing(t *testing.T) {
	if lab.RanInSandbox(t) {
		return
	}
	session := startStubborn(t, (*site).start)
	for _, pid := range agents() {
		sh(t, fmt.Sprint("kill -9 ", pid))
	}
	want(t, session.Wait(), 0, "the agent ended unexpectedly", "ignored=1")
	awaitNoProcess(t, stubbornChild, anyAgent)
	sh(t, "test -e /tmp/went-on")
}

func TestInterruptionReachesEveryKindOfWait(t *testing.T) {
	if lab.RanInSandbox(t) {
		return
	}
	const command = "touch /tmp/begun; " + stubbornChild + "; true"
	sh(t, "iptables -A INPUT -d 127.0.0.12 -j DROP")
	for name, task := range map[string]string{
		"raw":             `{raw: "` + command + `"}`,
		"raw as root":     `{raw: "` + command + `", become: true}`,
		"async":           `{shell: "` + command + `", async: 600, poll: 100}`,
		"local":           `{shell: "` + command + `", delegate_to: localhost}`,
		"lookup":          `{debug: {msg: "{{ lookup('pipe', '` + command + `') }}"}}`,
		"between retries": `{command: touch /tmp/begun, until: false, retries: 9, delay: 600}`,
		"pause":           `{block: [command: touch /tmp/begun, pause: {minutes: 10}]}`,
		"connecting":      `{block: [command: touch /tmp/begun, {ping: , delegate_to: two}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			sh(t, "rm -f /tmp/begun")
			session := newSite(t).tasks("one", "\n- "+task).start("-T", "600")
			awaitFile(t, "/tmp/begun")
			time.Sleep(100 * time.Millisecond)
			want(t, session.Signal(syscall.SIGTERM).Wait(), statusInterrupted, "PLAY RECAP")
			awaitNoProcess(t, stubbornChild, anyAgent)
		})
	}
}
