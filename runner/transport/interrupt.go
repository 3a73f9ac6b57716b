package transport

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"nozzle/runner/wire"
)

// interruptTimeout is how long an agent may be silent while the controller waits for it to stop its commands.
const interruptTimeout = time.Second

// TransactionError is the error of a call that was interrupted, or whose host was lost, during a package transaction.
type TransactionError struct {
	Cause   error
	Program string
	// Finished is false if the transaction was still running when the host was last heard from.
	Finished bool
}

func (e *TransactionError) Error() string { return e.Cause.Error() + "; " + e.DescribeTransaction() }
func (e *TransactionError) Unwrap() error { return e.Cause }

// DescribeTransaction returns the part of the message that follows the cause.
func (e *TransactionError) DescribeTransaction() string {
	if e.Finished {
		return fmt.Sprintf("the package transaction (%s) was allowed to finish", e.Program)
	}
	return fmt.Sprintf("the package transaction (%s) continues on the host until it has finished", e.Program)
}

// transactionTracker records the package transactions of one request.
type transactionTracker struct {
	ctx  context.Context
	conn *Conn

	mu sync.Mutex
	// program is the running transaction's, or that of one that finished after ctx ended.
	program  string
	finished bool
	// cancelNotice withdraws the notice that is shown when ctx ends.
	cancelNotice func() bool
}

// update is a wire.Call's OnTransaction.
func (t *transactionTracker) update(program string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.cancelNotice != nil {
		t.cancelNotice()
	}
	if t.finished = program == ""; !t.finished || t.ctx.Err() == nil {
		t.program = program
	}
	if !t.finished {
		t.cancelNotice = context.AfterFunc(t.ctx, func() {
			t.showNotice("waiting for the package transaction (" + program + ") to finish; a second interrupt leaves it running")
		})
	}
}

// finish ends the tracking, and adds to err what is known of a transaction.
func (t *transactionTracker) finish(err error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.cancelNotice != nil {
		t.cancelNotice()
	}
	if err == nil || t.program == "" {
		return err
	}
	failure := &TransactionError{Cause: err, Program: t.program, Finished: t.finished}
	if t.ctx.Err() != nil {
		t.showNotice(failure.DescribeTransaction()) // The error of an interrupted task is not shown.
	}
	return failure
}

func (t *transactionTracker) showNotice(text string) {
	if notice := t.conn.pool.options.Notice; notice != nil {
		notice(t.conn.target.Name, t.conn.target.Name+": "+text)
	}
}

// interruptOnCancel makes the agent stop the exchange's commands if ctx ends before stop is called. The exchange stays
// readable until the agent has done so, unless ctx ended by its deadline or the agent is silent for interruptTimeout.
func (e *exchange) interruptOnCancel(ctx context.Context) (stop func() bool) {
	return context.AfterFunc(ctx, func() {
		defer e.Abort(context.Cause(ctx))
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return
		}
		e.Interrupt(context.Cause(ctx))
		go e.sendHeartbeats()
		for timeout := interruptTimeout; timeout > 0; timeout = interruptTimeout - e.session.link.Silence() {
			select {
			case <-e.closed:
				return
			case <-time.After(timeout):
			}
		}
	})
}

// sendHeartbeats pings the agent until the exchange is closed.
func (e *exchange) sendHeartbeats() {
	ticker := time.NewTicker(wire.HeartbeatInterval)
	defer ticker.Stop()
	for {
		select {
		case <-e.closed:
			return
		case <-ticker.C:
			e.session.link.Ping()
		}
	}
}
