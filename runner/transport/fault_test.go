package transport_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"nozzle/runner/transport"
	"nozzle/runner/transport/sshtest"
	"nozzle/runner/value"
	"nozzle/runner/wire"
)

func requireLinux(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only agents on Linux can be reattached to")
	}
}

// notices collects what a pool tells the user.
type notices struct {
	mu   sync.Mutex
	text string
}

func (n *notices) add(_, text string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.text += text + "\n"
}

func (n *notices) await(t *testing.T, text string) {
	t.Helper()
	eventually(t, "the user is told "+text, func() bool {
		n.mu.Lock()
		defer n.mu.Unlock()
		return strings.Contains(n.text, text)
	})
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestCutConnectionsRunNothingTwice(t *testing.T) {
	requireLinux(t)
	server := newServer(t, sshtest.Config{})
	conn := connect(t, server.Target("h"))
	random := rand.New(rand.NewPCG(1, 2))
	var calls []wire.Call
	var want []string
	for i := range 40 {
		calls, want = append(calls, shell(fmt.Sprint("echo ", i, " >>log"))), append(want, strconv.Itoa(i))
	}
	data, back := randomBytes(8<<20), &bytes.Buffer{}
	transfer := echo()
	transfer.Payload, transfer.Output = payloadOf(data), writerFunc(func(p []byte) (int, error) {
		if random.IntN(40) == 0 {
			server.Cut()
		}
		return back.Write(p)
	})
	calls = slices.Insert(calls, 20, transfer)
	err := conn.Run(t.Context(), calls, func(i int, result *value.Dict) {
		if value.Truth(result.Value("failed")) {
			t.Errorf("call %d: %s", i, value.Repr(result))
		}
		if random.IntN(5) == 0 && i < len(calls)-1 {
			server.Cut()
		}
	})
	log, _ := os.ReadFile(server.Home + "/log")
	if err != nil || !slices.Equal(strings.Fields(string(log)), want) || !bytes.Equal(back.Bytes(), data) || server.Logins() < 3 {
		t.Fatalf("%v after %d logins and %d bytes; the log holds %q", err, server.Logins(), back.Len(), log)
	}
}

// gated is a command that notes its process id, and ends once the file "go" exists.
func gated(dir string) wire.Call {
	return shell("cd " + dir + "; echo $$ >>pid; until [ -e go ]; do sleep 0.01; done; wc -l <pid | tr -d ' '")
}

func TestSilentHostIsNoticedAndFoundAgain(t *testing.T) {
	requireLinux(t)
	t.Parallel()
	server, said := newServer(t, sshtest.Config{}), &notices{}
	target := server.Target("w2")
	target.SSHArgs += " -o ServerAliveInterval=500ms -o ServerAliveCountMax=2"
	pool := newPool(t, transport.Options{Notice: said.add})
	wait := background(t.Context(), pool.Conn(target, transport.Become{}), gated(server.Home))
	awaitPID(t, server.Home+"/pid")
	thaw := server.Freeze()
	defer thaw()
	wantOutput(t, pool.Conn(newServer(t, sshtest.Config{}).Target("other"), transport.Become{}), "touch "+server.Home+"/go", "")
	said.await(t, "lost the connection to w2")
	thaw()
	if result, err := wait(); err != nil || result.Value("stdout") != "1" {
		t.Fatalf("got %s, %v", value.Repr(result), err)
	}
}

func TestLeaseEndsBothSides(t *testing.T) {
	t.Parallel()
	server := newServer(t, sshtest.Config{})
	conn := newPool(t, transport.Options{Lease: 3 * time.Second}).Conn(server.Target("h"), transport.Become{})
	agent := run(t, conn, echo()).Value("pid").(int)
	wait := background(t.Context(), conn, gated(server.Home))
	command := awaitPID(t, server.Home+"/pid")
	server.Close()
	_, err := wait()
	wantError(t, err, true, "did not come back within 3s")
	awaitDeath(t, command)
	awaitDeath(t, agent)
}

func TestCloseKillsRunningCommands(t *testing.T) {
	server, pool := newServer(t, sshtest.Config{}), newPool(t, transport.Options{Lease: time.Hour})
	wait := background(t.Context(), pool.Conn(server.Target("h"), transport.Become{}), gated(server.Home))
	command := awaitPID(t, server.Home+"/pid")
	pool.Close()
	_, err := wait()
	wantError(t, err, false, "the run has ended")
	awaitDeath(t, command)
}

func TestCrashedAgentFailsOneTask(t *testing.T) {
	conn := connect(t, newServer(t, sshtest.Config{}).Target("h"))
	_, err := try(t.Context(), conn, echo("crash", true))
	wantError(t, err, false, "panic: deliberate crash")
	_, err = try(t.Context(), conn, shell("kill -9 $PPID"))
	wantError(t, err, false, "the agent ended unexpectedly")
	wantOutput(t, conn, "echo again", "again")
}

func TestRebootUnderATaskIsUnreachable(t *testing.T) {
	server := newServer(t, sshtest.Config{})
	conn := connect(t, server.Target("h"))
	agent := run(t, conn, echo()).Value("pid").(int)
	wait := background(t.Context(), conn, gated(server.Home))
	command := awaitPID(t, server.Home+"/pid")
	thaw := server.Freeze()
	server.Cut()
	for _, pid := range []int{agent, command} {
		_ = syscall.Kill(pid, syscall.SIGKILL)
		awaitDeath(t, pid)
	}
	thaw()
	_, err := wait()
	wantError(t, err, true, "may or may not have been done")
	wantOutput(t, conn, "wc -l <pid | tr -d ' '", "1")
}

func TestDeadHostIsNamed(t *testing.T) {
	t.Parallel()
	server, said := newServer(t, sshtest.Config{}), &notices{}
	defer server.Freeze()()
	target := server.Target("w2")
	target.Timeout = 300 * time.Second
	pool := newPool(t, transport.Options{Notice: said.add, Lease: time.Second})
	wait := background(t.Context(), pool.Conn(target, transport.Become{}), echo())
	said.await(t, fmt.Sprintf("still waiting for w2 (127.0.0.1:%d) since ", server.Port))

	target.Timeout = 50 * time.Millisecond
	wantError(t, pool.Conn(target, transport.Become{}).Warm(t.Context()), true, "Connection timed out")
	pool.Close()
	if _, err := wait(); err == nil {
		t.Fatal("a host that never answered gave no error")
	}
}

func TestMoreHostsThanDescriptors(t *testing.T) {
	server := newServer(t, sshtest.Config{InProcess: true})
	pool := newPool(t, transport.Options{})
	pool.LimitConnections(5)
	var hosts sync.WaitGroup
	for i := range 30 {
		hosts.Go(func() {
			for range 3 {
				if _, err := try(t.Context(), pool.Conn(server.Target(strconv.Itoa(i)), transport.Become{}), echo()); err != nil {
					t.Error(err)
				}
			}
		})
	}
	hosts.Wait()
}

func BenchmarkTask(b *testing.B) {
	conn := connect(b, newServer(b, sshtest.Config{}).Target("h"))
	run(b, conn, echo())
	for b.Loop() {
		run(b, conn, echo("data", "text"))
	}
}

func BenchmarkThousandHosts(b *testing.B) {
	server, pool := newServer(b, sshtest.Config{InProcess: true}), newPool(b, transport.Options{})
	task := func() {
		var hosts sync.WaitGroup
		for i := range 1000 {
			hosts.Go(func() {
				if _, err := try(b.Context(), pool.Conn(server.Target(strconv.Itoa(i)), transport.Become{}), echo()); err != nil {
					b.Error(err)
				}
			})
		}
		hosts.Wait()
	}
	start := time.Now()
	task()
	connecting := time.Since(start)
	for b.Loop() {
		task()
	}
	b.ReportMetric(connecting.Seconds(), "s/connect")
}

func BenchmarkTransfer(b *testing.B) {
	const size = 256 << 20
	conn := connect(b, newServer(b, sshtest.Config{}).Target("h"))
	run(b, conn, echo())
	up, down := echo(), echo("send", size)
	up.Payload = &wire.Payload{Size: size, Open: func() (io.ReadCloser, error) { return io.NopCloser(io.LimitReader(zeros{}, size)), nil }}
	down.Output = io.Discard
	for name, call := range map[string]wire.Call{"up": up, "down": down} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(size)
			for b.Loop() {
				run(b, conn, call)
			}
		})
	}
}
