package safety

import (
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"nozzle/runner/e2e/lab"
)

// resetLike has the shape of a reset. Each command writes its name in a journal, and then hangs if the test has put a
// hold on its agent, so that one which should have been killed cannot hide that by ending.
const resetLike = `
- hosts: one
  gather_facts: false
  vars:
    step: "step() { echo $1 >>/run/journal; sleep 0.01; if [ -e /run/hold-$PPID ]; then sleep 1003; fi; }; step"
  tasks:
    - {name: Step 0, setup: {gather_subset: min}}
    - {name: Step 1, shell: "{{ step }} stop; rm -f /srv/node/running"}
    - {name: Step 2, copy: {src: large, dest: /srv/node/etc/large}}
    - {name: Step 3, shell: "{{ step }} list; findmnt -rno TARGET | grep ^/srv/node/; true", register: mounts}
    - {name: Step 4, shell: "{{ step }} {{ item }}; umount {{ item }}", loop: "{{ mounts.stdout_lines }}"}
    - {name: Step 5, lineinfile: {path: /srv/node/etc/hosts, regexp: cluster, state: absent}}
    - {name: Step 6, shell: "{{ step }} flush", async: 600, poll: 1}
    - {name: Step 7, file: {path: "/srv/node/{{ item }}", state: absent}, loop: [kubelet, cni, etcd]}
    - {name: Step 8, template: {src: resolv.j2, dest: /srv/node/etc/resolv.conf}}
    - {name: Step 9, shell: "{{ step }} restart"}
`

const (
	steps       = 10
	heldCommand = "sleep 1003"
	resetState  = "./etc ./etc/hosts ./etc/large ./etc/resolv.conf"
)

// edits has the content of each file that the playbook changes, before and after.
var edits = map[string][2]string{
	"/srv/node/etc/large":       {strings.Repeat("old\n", 1<<18), strings.Repeat("new\n", 1<<19)},
	"/srv/node/etc/hosts":       {"localhost\ncluster\n", "localhost\n"},
	"/srv/node/etc/resolv.conf": {"search cluster\n", "search one\n"},
}

func TestSeededCuts(t *testing.T)            { testFaults(t, "cut") }
func TestSeededAgentKills(t *testing.T)      { testFaults(t, "kill-agent") }
func TestSeededControllerKills(t *testing.T) { testFaults(t, "kill-controller") }

// testFaults tries one kind's share of the points, which NOZZLE_SEED picks if it is set.
func testFaults(t *testing.T, kind string) {
	if lab.RanInSandbox(t) {
		return
	}
	rounds := 9
	if os.Getenv("NOZZLE_SOAK") != "" {
		rounds = 200
	}
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("NOZZLE_SEED"), "1"), 10, 64)
	lab.Must(t, err)
	random, wire := rand.New(rand.NewPCG(seed, 0)), newRelay(t)
	lab.Write(t, "/srv/volume/canary", "data")
	sh(t, "loginctl enable-linger ops") // or each login starts a systemd
	for round := range rounds {
		f := fault{
			kind: []string{"cut", "kill-agent", "kill-controller"}[round%3], step: random.IntN(steps),
			delay: time.Duration(random.IntN(20_000)) * time.Microsecond,
		}
		if f.step == 0 { // logging in and uploading the agent take longer than any task
			f.delay *= 15
		}
		if f.kind == kind && !t.Run(fmt.Sprintf("%d %s into step %d", round, f.delay, f.step), func(t *testing.T) { f.try(t, wire) }) {
			t.Fatalf("the seed was %d", seed)
		}
	}
}

type fault struct {
	kind  string
	step  int
	delay time.Duration
}

func (f fault) try(t *testing.T, wire *relay) {
	s := newSite(t)
	s.write("hosts", "one ansible_host=127.0.0.1 ansible_port="+wire.port)
	s.write("play.yml", resetLike)
	s.write("large", edits["/srv/node/etc/large"][1])
	s.write("resolv.j2", "search {{ inventory_hostname }}\n")
	sh(t, `rm -f /run/hold-*; : >/run/journal; mkdir -p /srv/node; cd /srv/node; mkdir -p kubelet/{a,b} cni etcd; touch running {cni,etcd}/{1..50}
		mount --bind /srv/volume kubelet/a; mount --bind /srv/volume kubelet/b`)
	for path, content := range edits {
		lab.Write(t, path, content[0])
	}
	if f.step == 0 {
		sh(t, "rm -rf /var/cache/nozzle-0")
	}

	s.env = []string{"NOZZLE_LEASE=" + map[string]string{"cut": "5", "kill-agent": "60", "kill-controller": "1"}[f.kind]}
	session := s.start("-b").Await(fmt.Sprint("TASK [Step ", f.step))
	time.Sleep(f.delay)
	f.strike(t, session, wire)
	run := session.Wait()
	// Once a task has run, a host that comes straight back loses nothing.
	if f.kind == "cut" && f.step > 0 {
		want(t, run, 0)
	}
	wantNone(t, "the output", run.Output, "goroutine ")
	t.Log("status ", run.Status)
	awaitNoProcess(t, heldCommand, "step()", anyAgent)
	wantNoDamage(t)

	sh(t, "rm -f /run/hold-*; : >/run/journal")
	s.env = nil
	want(t, s.run("-b"), 0)
	awaitNoProcess(t, anyAgent)
	wantNoDamage(t)
	for path, content := range edits {
		wantFile(t, path, content[1])
	}
	if state := sh(t, "cd /srv/node; find . -mindepth 1 | sort | xargs"); state != resetState {
		t.Fatalf("the second run left %s", state)
	}
}

func (f fault) strike(t *testing.T, session *lab.Session, wire *relay) {
	if f.kind == "cut" {
		wire.cut()
		return
	}
	pids := agents()
	for _, pid := range pids {
		lab.Write(t, fmt.Sprint("/run/hold-", pid), "")
	}
	if f.kind == "kill-controller" {
		session.Signal(syscall.SIGKILL)
		return
	}
	for _, pid := range pids {
		_ = syscall.Kill(pid, syscall.SIGKILL) // the run may be over
	}
}

// wantNoDamage checks what must hold wherever a run has stopped.
func wantNoDamage(t *testing.T) {
	t.Helper()
	wantFile(t, "/srv/volume/canary", "data")
	journal := slices.Sorted(strings.FieldsSeq(lab.Read(t, "/run/journal")))
	if len(slices.Compact(slices.Clone(journal))) != len(journal) {
		t.Fatalf("a command ran twice: %v", journal)
	}
	for path, content := range edits {
		if got := lab.Read(t, path); !slices.Contains(content[:], got) {
			t.Fatalf("%s is torn: %d bytes", path, len(got))
		}
	}
}

// relay leads to the sandbox's sshd over connections that can be cut.
type relay struct {
	port string
	open sync.Map
}

func newRelay(t *testing.T) *relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	lab.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	r := &relay{port: strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			if server, err := net.Dial("tcp", "127.0.0.1:22"); err == nil {
				go r.pass(client, server)
				go r.pass(server, client)
			}
		}
	}()
	return r
}

func (r *relay) pass(to, from net.Conn) {
	r.open.Store(to, nil)
	defer r.open.Delete(to)
	defer to.Close()
	_, _ = io.Copy(to, from) // being cut is what it is for
}

func (r *relay) cut() {
	for conn := range r.open.Range {
		conn.(net.Conn).Close()
	}
}
