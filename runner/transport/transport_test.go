package transport_test

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha1"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"nozzle/runner/remote/module"
	"nozzle/runner/spec"
	"nozzle/runner/transport"
	"nozzle/runner/transport/sshtest"
	"nozzle/runner/value"
	"nozzle/runner/wire"
)

// agentCache is shared by the tests' servers, so that the test binary is sent once.
var agentCache string

func TestMain(m *testing.M) {
	if status, served := transport.ServeIfAgent(); served {
		os.Exit(status)
	}
	// Under -race, each agent would otherwise linger for a second.
	os.Setenv("GORACE", "atexit_sleep_ms=0")
	var err error
	if agentCache, err = os.MkdirTemp("", "nozzle-test"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(agentCache)
	m.Run()
}

type echoArgs struct {
	Data  any  `arg:"data"`
	Crash bool `arg:"crash"`
	Send  int  `arg:"send"`
}

// The echo module returns its data, and streams its payload back if it can.
func init() {
	module.Register(spec.Module{Name: "nozzle.test.echo", Internal: true}, func(_ context.Context, c *module.Call, args *echoArgs) (module.Result, error) {
		if args.Crash {
			go panic("deliberate crash")
			select {}
		}
		result := module.Result{"data": args.Data, "pid": os.Getpid()}
		if args.Send > 0 {
			_, err := io.CopyN(c.Output, zeros{}, int64(args.Send))
			return result, err
		}
		if c.Payload == nil {
			return result, nil
		}
		payload, err := c.Payload()
		if err != nil {
			return nil, err
		}
		defer payload.Close()
		output := c.Output
		if output == nil {
			output = io.Discard
		}
		result["size"], err = io.Copy(output, payload)
		return result, err
	})
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) { return len(p), nil }

func echo(pairs ...any) wire.Call {
	return wire.Call{Module: "nozzle.test.echo", Args: value.DictOf(pairs...)}
}

func shell(script string) wire.Call {
	return wire.Call{Module: "ansible.builtin.shell", Args: value.DictOf("cmd", script)}
}

func payloadOf(data []byte) *wire.Payload {
	return &wire.Payload{Size: int64(len(data)), Open: func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }}
}

func randomBytes(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func newServer(t testing.TB, config sshtest.Config) *sshtest.Server {
	config.Env = append([]string{"NOZZLE_AGENT_DIR=" + agentCache}, config.Env...)
	return sshtest.Start(t, config)
}

func newPool(t testing.TB, options transport.Options) *transport.Pool {
	pool := transport.NewPool(options)
	t.Cleanup(pool.Close)
	return pool
}

func connect(t testing.TB, target transport.Target) *transport.Conn {
	return newPool(t, transport.Options{}).Conn(target, transport.Become{})
}

func try(ctx context.Context, conn *transport.Conn, call wire.Call) (result *value.Dict, err error) {
	err = conn.Run(ctx, []wire.Call{call}, func(_ int, r *value.Dict) { result = r })
	return result, err
}

func run(t testing.TB, conn *transport.Conn, call wire.Call) *value.Dict {
	t.Helper()
	result, err := try(t.Context(), conn, call)
	if err != nil || value.Truth(result.Value("failed")) {
		t.Fatalf("%s: got %s, %v", call.Module, value.Repr(result), err)
	}
	return result
}

func wantOutput(t testing.TB, conn *transport.Conn, script, want string) {
	t.Helper()
	if got := run(t, conn, shell(script)).Value("stdout"); got != want {
		t.Fatalf("%s: got %q, want %q", script, got, want)
	}
}

func wantError(t testing.TB, err error, unreachable bool, text string) {
	t.Helper()
	_, isUnreachable := errors.AsType[*transport.UnreachableError](err)
	if err == nil || isUnreachable != unreachable || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v (unreachable: %t), want %q (unreachable: %t)", err, isUnreachable, text, unreachable)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// awaitPID waits for a command to write its process id to a file.
func awaitPID(t testing.TB, file string) (pid int) {
	t.Helper()
	eventually(t, "the command has started", func() bool {
		data, _ := os.ReadFile(file)
		pid, _ = strconv.Atoi(strings.TrimSpace(string(data)))
		return pid > 0
	})
	return pid
}

func awaitDeath(t testing.TB, pid int) {
	t.Helper()
	eventually(t, "the process is dead", func() bool {
		stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
		return syscall.Kill(pid, 0) != nil || bytes.Contains(stat, []byte(") Z "))
	})
}

// background runs a call, and returns the function that waits for it.
func background(ctx context.Context, conn *transport.Conn, call wire.Call) func() (*value.Dict, error) {
	wait := sync.OnceValues(func() (*value.Dict, error) { return try(ctx, conn, call) })
	go func() { _, _ = wait() }()
	return wait
}

// everyWay runs a test in-process and through an agent.
func everyWay(t *testing.T, test func(*testing.T, *transport.Conn)) {
	t.Run("local", func(t *testing.T) { test(t, connect(t, transport.Target{Local: true})) })
	t.Run("ssh", func(t *testing.T) { test(t, connect(t, newServer(t, sshtest.Config{}).Target("h"))) })
}

func TestBatchIsOneRoundTrip(t *testing.T) {
	pool := newPool(t, transport.Options{})
	conn := pool.Conn(newServer(t, sshtest.Config{}).Target("h"), transport.Become{})
	for trips, size := range []int{1, 3000} {
		var calls []wire.Call
		for i := range size {
			call := echo("data", "\xff"+strconv.Itoa(i))
			call.Payload = payloadOf(make([]byte, 2000))
			calls = append(calls, call)
		}
		next := 0
		err := conn.Run(t.Context(), calls, func(i int, result *value.Dict) {
			if i != next || result.Value("data") != "\xff"+strconv.Itoa(i) || result.Value("size") != 2000 {
				t.Fatalf("result %d came as number %d: %s", i, next, value.Repr(result))
			}
			next++
		})
		if err != nil || next != size || pool.RoundTrips() != trips+1 {
			t.Fatalf("%d calls: %d results, %d round trips so far, %v", size, next, pool.RoundTrips(), err)
		}
	}
}

func TestBatchStopsAtArgumentsThatCannotBeSent(t *testing.T) {
	conn := connect(t, newServer(t, sshtest.Config{}).Target("h"))
	for _, size := range []int{1, 1 << 20} {
		results := 0
		calls := []wire.Call{echo("data", strings.Repeat("x", size)), echo("data", &value.Template{Source: "{{ x }}"}), echo()}
		wantError(t, conn.Run(t.Context(), calls, func(int, *value.Dict) { results++ }), false, "cannot be sent")
		if results != 1 {
			t.Fatalf("got %d results, want 1", results)
		}
	}
}

func TestLargeFiles(t *testing.T) {
	everyWay(t, func(t *testing.T, conn *transport.Conn) {
		data, back := randomBytes(9<<20), &bytes.Buffer{}
		call := echo()
		call.Payload, call.Output = payloadOf(data), back
		if run(t, conn, call); !bytes.Equal(back.Bytes(), data) {
			t.Fatalf("%d bytes came back, and differ", back.Len())
		}

		call = shell("true")
		call.Payload = &wire.Payload{Size: 1 << 30, Open: func() (io.ReadCloser, error) { panic("opened without need") }}
		run(t, conn, call)

		call = echo()
		call.Payload = &wire.Payload{Size: 1, Open: func() (io.ReadCloser, error) { return nil, errors.New("unreadable source") }}
		if result, err := try(t.Context(), conn, call); err != nil || result.Value("msg") != "unreadable source" {
			t.Fatalf("got %s, %v", value.Repr(result), err)
		}
	})
}

func TestChecksumFollowsALargeFile(t *testing.T) {
	everyWay(t, func(t *testing.T, conn *transport.Conn) {
		data, dest := randomBytes(1<<20), t.TempDir()+"/file"
		right := fmt.Sprintf("%x", sha1.Sum(data))
		for _, step := range []struct {
			checksum, want string
			fault          error
			opens          int32
		}{
			{checksum: "0", want: "the file that arrived has the wrong checksum", opens: 1},
			{fault: errors.New("unreadable source"), want: "unreadable source", opens: 1},
			{checksum: right, want: "changed", opens: 1},
			{checksum: right, want: "ok"},
		} {
			var opens atomic.Int32
			call := wire.Call{Module: "nozzle.internal.copy", Args: value.DictOf("dest", dest, "size", len(data)), Payload: &wire.Payload{
				Size:     int64(len(data)),
				Checksum: func() (string, error) { return step.checksum, step.fault },
				Open: func() (io.ReadCloser, error) {
					opens.Add(1)
					return payloadOf(data).Open()
				},
			}}
			result, err := try(t.Context(), conn, call)
			got := cmp.Or(value.Field[string](result, "msg"), map[any]string{true: "changed", false: "ok"}[result.Value("changed")])
			held, _ := os.ReadFile(dest)
			if err != nil || got != step.want || opens.Load() != step.opens || bytes.Equal(held, data) != (step.checksum == right) {
				t.Fatalf("want %s, got %s, %v after %d opens", step.want, value.Repr(result), err, opens.Load())
			}
		}
	})
}

func TestCancelKillsCommandsAndStopsTheBatch(t *testing.T) {
	everyWay(t, func(t *testing.T, conn *transport.Conn) {
		dir := t.TempDir()
		ctx, cancel := context.WithCancel(t.Context())
		done := make(chan error)
		go func() {
			calls := []wire.Call{shell("sleep 600 & echo $! >" + dir + "/pid; wait"), shell("touch " + dir + "/second")}
			done <- conn.Run(ctx, calls, func(int, *value.Dict) { t.Error("got a result") })
		}()
		pid := awaitPID(t, dir+"/pid")
		cancel()
		if err := <-done; !errors.Is(err, context.Canceled) {
			t.Fatalf("got %v", err)
		}
		awaitDeath(t, pid)
		wantOutput(t, conn, "ls "+dir, "pid")
	})
}

func TestTimeoutAndAsync(t *testing.T) {
	everyWay(t, func(t *testing.T, conn *transport.Conn) {
		t.Parallel()
		dir := t.TempDir()
		env := []string{"ANSIBLE_ASYNC_DIR=" + dir + "/jobs"}
		timed, late, quick := shell("sleep 600"), shell("sleep 600"), shell("echo hi")
		timed.Timeout = time.Second
		late.Async, late.Env = time.Second, env
		quick.Async, quick.Env = time.Hour, env
		awaitTimed, awaitLate := background(t.Context(), conn, timed), background(t.Context(), conn, late)
		if result, _ := awaitTimed(); result.Value("msg") != "The shell action failed to execute in the expected time frame (1) and was terminated" {
			t.Errorf("timeout: got %s", value.Repr(result))
		}
		if result, _ := awaitLate(); result.Value("msg") != "the async task ran past its limit of 1s" {
			t.Errorf("async: got %s", value.Repr(result))
		}
		if result := run(t, conn, quick); result.Value("finished") != 1 || result.Value("stdout") != "hi" || !result.Has("ansible_job_id") {
			t.Errorf("async: got %s", value.Repr(result))
		}
	})
}

func TestDetachedJobOutlivesTheRun(t *testing.T) {
	server := newServer(t, sshtest.Config{})
	pool := newPool(t, transport.Options{})
	job := shell("until [ -e go ]; do sleep 0.01; done; echo done")
	job.Async, job.Detach = time.Minute, true
	id := run(t, pool.Conn(server.Target("h"), transport.Become{}), job).Value("ansible_job_id")
	pool.Close()

	conn := connect(t, server.Target("h"))
	status := func(pairs ...any) wire.Call {
		return wire.Call{Module: "ansible.builtin.async_status", Args: value.DictOf(pairs...)}
	}
	if result := run(t, conn, status("jid", id)); result.Value("finished") != 0 {
		t.Fatalf("got %s", value.Repr(result))
	}
	run(t, conn, shell("touch go"))
	eventually(t, "the job is done", func() bool {
		result := run(t, conn, status("jid", id))
		return result.Value("finished") == 1 && result.Value("stdout") == "done"
	})
	run(t, conn, status("jid", id, "mode", "cleanup"))
	for jid, want := range map[any]string{id: "could not find job", "../go": `"../go" is not a job id`} {
		if result, _ := try(t.Context(), conn, status("jid", jid, "mode", "cleanup")); result.Value("msg") != want {
			t.Errorf("%s: got %s", jid, value.Repr(result))
		}
	}
}

func TestCommandsSeeTheLoginAndNothingOfTheAgent(t *testing.T) {
	server := newServer(t, sshtest.Config{})
	conn := connect(t, server.Target("h"))
	home, _ := filepath.EvalSymlinks(server.Home)
	wantOutput(t, conn, `pwd -P; cat; echo "[$OLDPWD$agent$args]"; for fd in 3 4 5 6 7 8 9; do (true <&$fd) 2>/dev/null && echo $fd; done; true`, home+"\n[]")
}

func TestRawIsTheSameWithAndWithoutAnAgent(t *testing.T) {
	conn := connect(t, newServer(t, sshtest.Config{}).Target("h"))
	for _, way := range []string{"in a session", "through the agent"} {
		got, err := conn.Raw(t.Context(), "echo out; echo err >&2; test -t 0 && exit 3")
		if err != nil || got.Status != 3 || got.Stdout != "out\r\nerr\r\n" || got.Stderr != "" {
			t.Fatalf("%s: got %+v, %v", way, got, err)
		}
		if err := conn.Warm(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	got, err := connect(t, transport.Target{Local: true}).Raw(t.Context(), "echo out; echo err >&2")
	if err != nil || got.Stdout != "out\n" || got.Stderr != "err\n" {
		t.Fatalf("locally: got %+v, %v", got, err)
	}
}

func TestDial(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	data := randomBytes(5 << 20)
	go func() {
		if peer, err := listener.Accept(); err == nil {
			_, _ = io.CopyN(peer, peer, int64(len(data)))
			peer.Close()
		}
	}()
	conn := connect(t, newServer(t, sshtest.Config{}).Target("h"))
	through, err := conn.Dial(t.Context(), "tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer through.Close()
	go func() { _, _ = through.Write(data) }()
	// A stream that nobody reads holds up no other.
	wantOutput(t, conn, "echo free", "free")
	if back, err := io.ReadAll(through); err != nil || !bytes.Equal(back, data) {
		t.Fatalf("%d bytes came back, %v", len(back), err)
	}
	_, err = conn.Dial(t.Context(), "unix", t.TempDir()+"/none")
	wantError(t, err, false, "no such file")
}

func TestOneLoginAndOneAgentUntilReset(t *testing.T) {
	server := newServer(t, sshtest.Config{})
	conn := connect(t, server.Target("h"))
	var waits []func() (*value.Dict, error)
	for range 50 {
		waits = append(waits, background(t.Context(), conn, echo()))
	}
	pid := run(t, conn, echo()).Value("pid")
	for _, wait := range waits {
		if result, err := wait(); err != nil || result.Value("pid") != pid {
			t.Fatalf("got %s, %v; want pid %v", value.Repr(result), err, pid)
		}
	}
	conn.Reset()
	awaitDeath(t, pid.(int))
	if run(t, conn, echo()); server.Logins() != 2 {
		t.Fatalf("%d logins, want 2", server.Logins())
	}
}

func TestUnsupportedPlatformStillRunsRaw(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(dir+"/uname", []byte("#!/bin/sh\necho Linux riscv64\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	conn := connect(t, newServer(t, sshtest.Config{Env: []string{"PATH=" + dir + ":" + os.Getenv("PATH")}}).Target("h"))
	wantError(t, conn.Warm(t.Context()), false, "the host is Linux riscv64")
	if got, err := conn.Raw(t.Context(), "echo ok"); err != nil || got.Stdout != "ok\r\n" {
		t.Fatalf("got %+v, %v", got, err)
	}
}
