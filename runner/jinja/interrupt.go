package jinja

import "context"

// Interruptible may be implemented by a Context, so that a long evaluation ends when the run is interrupted.
type Interruptible interface {
	// GetRunContext returns the context that an interrupt cancels.
	GetRunContext() context.Context
}

// pollInterval is the number of loop iterations and plugin calls between two checks for an interrupt.
const pollInterval = 256

func (r *run) pollInterrupt() {
	if r.pollCount++; r.pollCount%pollInterval == 0 {
		r.checkInterrupt()
	}
}

func (r *run) checkInterrupt() {
	if interruptible, ok := r.context.(Interruptible); ok {
		check(context.Cause(interruptible.GetRunContext()))
	}
}

// RunInterruptibly returns the result of compute, or at once the cause of an interrupt. It is for a slow library call that
// takes no context. After an interrupt compute continues in the background, so it must change nothing.
func RunInterruptibly[T any](c Context, compute func() (T, error)) (T, error) {
	interruptible, ok := c.(Interruptible)
	if !ok {
		return compute()
	}
	var result, zero T
	ctx, done := interruptible.GetRunContext(), make(chan error, 1)
	go func() {
		var err error
		result, err = compute()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return zero, context.Cause(ctx)
	}
}
