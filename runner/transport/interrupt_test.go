package transport_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
	"nozzle/runner/spec"
	"nozzle/runner/transport"
	"nozzle/runner/transport/sshtest"
	"nozzle/runner/value"
	"nozzle/runner/wire"
)

type transactionArgs struct {
	Script string `arg:"script"`
}

func init() {
	module.Register(spec.Module{Name: "nozzle.test.transaction", Internal: true},
		func(ctx context.Context, c *module.Call, args *transactionArgs) (module.Result, error) {
			return nil, sys.Command{Argv: []string{"sh", "-c", args.Script}, Env: c.Env, Transaction: true}.Do(ctx)
		})
}

// fakeTransaction is a script named dpkg. It writes its pid, waits for finish, prints more than a pipe holds, and then
// creates the file committed.
type fakeTransaction struct{ directory string }

func newFakeTransaction(t *testing.T) fakeTransaction {
	directory := t.TempDir()
	write(t, directory+"/dpkg", "#!/bin/sh -e\ncd "+directory+
		"\necho $$ >pid\nuntil [ -e go ]; do sleep 0.02; done\nhead -c 300000 /dev/zero\ntouch committed\n", 0o700)
	return fakeTransaction{directory}
}

func (f fakeTransaction) buildMarkedCall() wire.Call {
	return wire.Call{Module: "nozzle.test.transaction", Args: value.DictOf("script", ". "+f.directory+"/dpkg")}
}

func (f fakeTransaction) buildShellCall() wire.Call {
	return shell(f.directory + "/dpkg; exec sleep 600")
}

func (f fakeTransaction) finish(t *testing.T) {
	t.Helper()
	write(t, f.directory+"/go", "", 0o600)
	eventually(t, "the transaction has committed", func() bool {
		_, err := os.Stat(f.directory + "/committed")
		return err == nil
	})
}

func TestInterruptWaitsForPackageTransaction(t *testing.T) {
	requireLinux(t)
	runCall := func(build func(fakeTransaction) wire.Call) func(context.Context, *transport.Conn, fakeTransaction) error {
		return func(ctx context.Context, conn *transport.Conn, f fakeTransaction) error {
			return conn.Run(ctx, []wire.Call{build(f), shell("touch " + f.directory + "/next")}, func(int, *value.Dict) {})
		}
	}
	for name, start := range map[string]func(context.Context, *transport.Conn, fakeTransaction) error{
		"package module": runCall(fakeTransaction.buildMarkedCall),
		"shell":          runCall(fakeTransaction.buildShellCall),
		"raw": func(ctx context.Context, conn *transport.Conn, f fakeTransaction) error {
			_, err := conn.Raw(ctx, f.directory+"/dpkg; exec sleep 600")
			return err
		},
	} {
		targets := map[string]transport.Target{"local": {Local: true}, "ssh": newServer(t, sshtest.Config{}).Target("h")}
		for connection, target := range targets {
			t.Run(name+" over "+connection, func(t *testing.T) {
				transaction, output := newFakeTransaction(t), &notices{}
				conn := newPool(t, transport.Options{Notice: output.add}).Conn(target, transport.Become{})
				run(t, conn, echo())
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				result := make(chan error, 1)
				go func() { result <- start(ctx, conn, transaction) }()
				awaitPID(t, transaction.directory+"/pid")
				cancel()
				output.await(t, "waiting for the package transaction")
				transaction.finish(t)
				err := <-result
				actual, ok := errors.AsType[*transport.TransactionError](err)
				if !ok || !actual.Finished || !errors.Is(err, context.Canceled) {
					t.Errorf("expected a cancellation with a finished transaction, actual %v", err)
				}
				if _, err := os.Stat(transaction.directory + "/next"); err == nil {
					t.Error("the next call ran after the interrupt")
				}
			})
		}
	}
}

func TestPackageTransactionOutlivesLease(t *testing.T) {
	requireLinux(t)
	t.Parallel()
	server, transaction := newServer(t, sshtest.Config{}), newFakeTransaction(t)
	conn := newPool(t, transport.Options{Lease: 3 * time.Second}).Conn(server.Target("h"), transport.Become{})
	agentPID := run(t, conn, echo()).Value("pid").(int)
	wait := background(t.Context(), conn, transaction.buildMarkedCall())
	awaitPID(t, transaction.directory+"/pid")
	background(t.Context(), conn, gated(server.Home))
	commandPID := awaitPID(t, server.Home+"/pid")
	run(t, conn, echo()) // The controller has now received the transaction's start.
	server.Close()
	_, err := wait()
	wantError(t, err, true, "the package transaction (sh) continues on the host")
	awaitDeath(t, commandPID)
	transaction.finish(t)
	awaitDeath(t, agentPID)
}

func TestTimeoutFailsTaskAndLeavesPackageTransactionRunning(t *testing.T) {
	t.Parallel()
	transaction := newFakeTransaction(t)
	conn := connect(t, newServer(t, sshtest.Config{}).Target("h"))
	agentPID := run(t, conn, echo()).Value("pid").(int)
	call := transaction.buildMarkedCall()
	call.Timeout = 2 * time.Second
	result, err := try(t.Context(), conn, call)
	actual := value.Repr(result)
	if err != nil || !strings.Contains(actual, "time frame") || !strings.Contains(actual, "continues on the host") {
		t.Errorf("expected a timeout with a warning, actual %s, %v", actual, err)
	}
	_ = syscall.Kill(agentPID, syscall.SIGKILL)
	awaitDeath(t, agentPID)
	transaction.finish(t)
}

func TestCommandGetsSIGTERMBeforeSIGKILL(t *testing.T) {
	t.Parallel()
	for name, interrupt := range map[string]func(cancel func(), agentPID int){
		"interrupt":    func(cancel func(), _ int) { cancel() },
		"agent killed": func(_ func(), agentPID int) { _ = syscall.Kill(agentPID, syscall.SIGKILL) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := newServer(t, sshtest.Config{})
			conn := connect(t, server.Target("h"))
			agentPID := run(t, conn, echo()).Value("pid").(int)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			background(ctx, conn, shell("exec 2>/dev/null; trap 'echo $$ >terminated' TERM; "+
				"sleep 0.2; echo $$ >pid; while :; do sleep 0.1; done"))
			commandPID := awaitPID(t, server.Home+"/pid")
			interrupt(cancel, agentPID)
			awaitDeath(t, commandPID)
			if _, err := os.Stat(server.Home + "/terminated"); err != nil {
				t.Errorf("the command's SIGTERM handler did not run: %v", err)
			}
		})
	}
}

func TestBatchPausesWhileControllerIsAbsent(t *testing.T) {
	requireLinux(t)
	t.Parallel()
	for name, closeConnection := range map[string]bool{"closed connection": true, "silent connection": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := newServer(t, sshtest.Config{})
			conn := connect(t, server.Target("h"))
			calls := []wire.Call{gated(server.Home)}
			for i := range 3 {
				calls = append(calls, shell(fmt.Sprint("echo ", i, " >>log")))
			}
			result := make(chan error, 1)
			go func() { result <- conn.Run(t.Context(), calls, func(int, *value.Dict) {}) }()
			commandPID := awaitPID(t, server.Home+"/pid")
			thaw := server.Freeze()
			defer thaw()
			if closeConnection {
				server.Cut()
			}
			time.Sleep(10 * wire.HeartbeatInterval)
			write(t, server.Home+"/go", "", 0o600)
			awaitDeath(t, commandPID)
			time.Sleep(5 * wire.HeartbeatInterval)
			if actual, err := os.ReadFile(server.Home + "/log"); err == nil {
				t.Errorf("expected no call to start without the controller, actual %q", actual)
			}
			thaw()
			err := <-result
			if actual, _ := os.ReadFile(server.Home + "/log"); err != nil || string(actual) != "0\n1\n2\n" {
				t.Errorf("expected each call to run once, actual %q, %v", actual, err)
			}
		})
	}
}
