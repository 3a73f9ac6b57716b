package agent

import (
	"context"
	"errors"
	"os"
	"time"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
	"nozzle/runner/value"
	"nozzle/runner/wire"
)

// abandonTimeout is how long a module whose context has ended may take to return, once its commands have been stopped.
// One that is blocked in the kernel is then abandoned.
const abandonTimeout = time.Second

// Execute runs one call in this process. Every failure comes back as a result.
func Execute(ctx context.Context, call wire.Call) *value.Dict {
	if call.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, call.Timeout,
			&module.TimeoutError{Module: call.Module, Seconds: int(call.Timeout.Seconds()), Behaviour: call.Behaviour})
		defer cancel()
	}
	if call.Async > 0 {
		return runAsync(ctx, call)
	}
	return runModule(ctx, call)
}

// runModule runs the call's module until it ends or ctx does; then the cause is the failure.
func runModule(ctx context.Context, call wire.Call) *value.Dict {
	env := replaceMissingLocale(ctx, environment(call))
	c := &module.Call{
		Check: call.Check, Diff: call.Diff, Behaviour: call.Behaviour, Env: env, Dir: call.Dir, Output: call.Output,
	}
	if call.Payload != nil {
		c.Payload, c.PayloadChecksum = call.Payload.Open, call.Payload.Checksum
	}
	monitor := &sys.Monitor{OnTransaction: call.OnTransaction}
	done := make(chan *value.Dict, 1)
	runOnWorker(func() { done <- module.Run(sys.WithMonitor(ctx, monitor), c, call.Module, call.Args) })
	select {
	case result := <-done:
		if ctx.Err() == nil {
			return result
		}
	case <-ctx.Done():
		waitForModule(done, monitor)
	}
	result := failure(context.Cause(ctx))
	if program := monitor.GetTransaction(); program != "" {
		result.Set("warnings", value.NewList("the package transaction ("+program+") continues on the host until it has finished"))
	}
	if timeout, ok := errors.AsType[*module.TimeoutError](context.Cause(ctx)); ok {
		timeout.AnnotateResult(result)
	}
	return result
}

func waitForModule(done <-chan *value.Dict, monitor *sys.Monitor) {
	for {
		select {
		case <-done:
			return
		case <-time.After(abandonTimeout):
			if !monitor.HasRunningCommand() {
				return
			}
		}
	}
}

func environment(call wire.Call) sys.Env { return append(os.Environ(), call.Env...) }

func failure(err error) *value.Dict {
	return value.DictOf("changed", false, "failed", true, "msg", err.Error())
}
