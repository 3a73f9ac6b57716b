package engine

import (
	"cmp"
	"context"
	"errors"

	"nozzle/runner/event"
	"nozzle/runner/transport"
	"nozzle/runner/value"
	"nozzle/runner/wire"
)

// canQueue reports whether the attempt's calls may wait for those of the loop's later items.
func (a *attempt) canQueue() bool {
	return a.item.Vars != nil && a.action.Prepare != nil && a.retry.tries == 1 && !a.call.Module.ReturnsFacts && a.task.Program == nil
}

// prepareCalls picks the connection and has the action make its calls.
func (a *attempt) prepareCalls(ctx context.Context) (err error) {
	if _, err = a.Conn(); err == nil {
		a.remote, err = a.action.Prepare(ctx, &a.call)
	}
	return err
}

func (a *attempt) queue(ctx context.Context) {
	if err := a.prepareCalls(ctx); err != nil {
		a.finish(nil, err)
		return
	}
	if len(a.queued) > 0 && !a.queued[0].conn.Same(a.conn) {
		a.sendQueued(ctx)
	}
	a.queued = append(a.queued, a)
	switch {
	case a.local:
		// On the controller itself there is no round trip to save, and one item may write what the next one's action reads.
		a.sendQueued(ctx)
	case len(a.remote.Calls) > 0 && a.warming == nil && a.linear():
		// The host logs in while the later items are being prepared. Under the free strategies that would escape `forks`.
		a.warming = a.conn.WarmAhead(ctx)
	}
}

// sendQueued sends the queued items' calls in one request, and ends each item as its replies arrive.
func (j *job) sendQueued(ctx context.Context) {
	queued, warming := j.queued, j.warming
	j.queued, j.warming = nil, nil
	j.send(ctx, queued, warming, func(a *attempt, result *value.Dict, err error) {
		if a.action != nil {
			result, err = a.judge(result, err), nil
		}
		a.end(result, err)
	})
}

func (a *attempt) prepareAndSend(ctx context.Context) (result *value.Dict, err error) {
	if err = a.prepareCalls(ctx); err == nil {
		a.send(ctx, []*attempt{a}, nil, func(_ *attempt, reply *value.Dict, fault error) { result, err = reply, fault })
	}
	return result, err
}

// send makes the calls of attempts that share a connection, and hands over each one's result, in order. warming, if
// not nil, tells how a login that is under way has ended.
func (j *job) send(ctx context.Context, attempts []*attempt, warming <-chan error, done func(*attempt, *value.Dict, error)) {
	var calls []wire.Call
	for _, a := range attempts {
		calls = append(calls, a.remote.Calls...)
	}
	var replies []*value.Dict
	var lost error
	handOver := func() {
		for len(attempts) > 0 && (len(replies) == len(attempts[0].remote.Calls) || lost != nil) {
			a := attempts[0]
			result, err := a.conclude(replies, lost)
			attempts, replies = attempts[1:], nil
			done(a, result, err)
		}
	}
	if handOver(); len(attempts) == 0 {
		return
	}
	first := attempts[0]
	j.willWait()
	limited := !first.call.Module.ReadOnly
	// Hosts dial all at once, so that those whose turn comes later do not each add a handshake to the task.
	if warming != nil {
		lost = <-warming
	} else if limited && j.slotsHeld == nil && len(j.members) > cap(j.slots) {
		lost = first.conn.Warm(ctx)
	}
	if lost == nil {
		lost = j.takeSlot(ctx, limited)
	}
	if lost == nil {
		j.traceCalls(calls)
		lost = first.conn.Run(ctx, calls, func(_ int, reply *value.Dict) {
			replies = append(replies, reply)
			handOver()
		})
	}
	if interrupted, ok := errors.AsType[*transport.TransactionError](lost); ok {
		j.member.latest.Detail = interrupted.DescribeTransaction()
	}
	handOver()
}

// traceCalls reports the module of each call, if verbosity or log_verbosity is at least 3.
func (j *job) traceCalls(calls []wire.Call) {
	if max(j.config.Verbosity, j.config.LogVerbosity) < event.TraceVerbosity {
		return
	}
	for _, call := range calls {
		j.emit(event.Trace{Host: j.member.Name, Text: "EXEC " + call.Module})
	}
}

// conclude makes an attempt's result from its replies, of which some are missing if the connection was lost.
func (a *attempt) conclude(replies []*value.Dict, lost error) (*value.Dict, error) {
	if len(replies) == len(a.remote.Calls) {
		lost = nil
	}
	if a.remote.Finish == nil {
		return cmp.Or(replies...), lost
	}
	result, err := a.remote.Finish(replies)
	if lost != nil {
		return nil, lost
	}
	return result, err
}
