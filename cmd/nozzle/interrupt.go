package main

import (
	"context"
	"os"
	"os/exec"
	"os/signal"
	"sync/atomic"
	"syscall"

	"nozzle/runner/report"
)

// interrupts ends a context at the first signal, so that the run winds down, and the process at the second.
type interrupts struct {
	// foreground is the program that has the terminal for now, and so gets the signals instead.
	foreground atomic.Pointer[os.Process]
	cancel     context.CancelCauseFunc
}

func (i *interrupts) watch(display *report.Display) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(context.Background())
	i.cancel = cancel
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		for received := range signals {
			switch program := i.foreground.Load(); {
			case program != nil && received == os.Interrupt: // the terminal has sent it there too
			case program != nil:
				_ = program.Signal(received) // it may have just ended
			case ctx.Err() == nil:
				cancel(errInterrupted)
			default:
				display.Close()
				os.Exit(statusInterrupted)
			}
		}
	}()
	return ctx, func() { signal.Stop(signals) }
}

// watchOutput makes a failed write to standard output an interrupt. SIGPIPE itself is discarded, since a write to any
// closed socket raises it too.
func (i *interrupts) watchOutput(display *report.Display) {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	go func() {
		<-display.OutputFailed()
		i.cancel(errOutputClosed)
	}()
}

// leaveTo runs a program to its end, so that whatever signal comes, its caller gets to clean up.
func (i *interrupts) leaveTo(program *exec.Cmd) error {
	if err := program.Start(); err != nil {
		return err
	}
	i.foreground.Store(program.Process)
	defer i.foreground.Store(nil)
	return program.Wait()
}
