package sys

import (
	"context"
	"errors"
	"sync"
	"syscall"
	"time"
)

const (
	// gracePeriod is the time between SIGTERM and SIGKILL.
	gracePeriod = 5 * time.Second
	// killTimeout bounds the wait after SIGKILL. A process in uninterruptible sleep is then abandoned.
	killTimeout = time.Second
	// exitPollInterval is for processes that are not children of this one, whose exit sends no signal.
	exitPollInterval = 10 * time.Millisecond
)

// deferredStops counts the cancelled commands whose package transaction is still running.
var deferredStops sync.WaitGroup

// WaitForTransactions returns when every package transaction that outlived its context has finished.
func WaitForTransactions() { deferredStops.Wait() }

// Stop ends the command after ctx has ended. If it runs a package transaction, Stop calls beforeWait and lets the
// transaction finish first; when ctx ended by its deadline, that happens in the background.
func (p *Process) Stop(ctx context.Context, beforeWait func()) {
	waitAndStop := func() { <-p.Ended }
	if !p.isTransaction {
		managers := findPackageManagers(p.cmd.Process.Pid)
		if len(managers) == 0 {
			p.Terminate()
			return
		}
		p.releaseWatchdog()
		endTransaction := getMonitor(ctx).beginTransaction(managers[0].name)
		waitAndStop = func() {
			waitForExit(managers)
			endTransaction()
			p.Terminate()
		}
	}
	beforeWait()
	stopped := make(chan struct{})
	deferredStops.Go(func() {
		defer close(stopped)
		waitAndStop()
	})
	if !errors.Is(ctx.Err(), context.DeadlineExceeded) {
		<-stopped
	}
}

// Terminate sends SIGTERM to the command's process group, and SIGKILL to what is left of it after gracePeriod.
func (p *Process) Terminate() {
	group := -p.cmd.Process.Pid
	_ = syscall.Kill(group, syscall.SIGTERM) // it may have exited already
	for deadline := time.Now().Add(gracePeriod); syscall.Kill(group, 0) == nil; time.Sleep(exitPollInterval) {
		if time.Now().After(deadline) {
			_ = syscall.Kill(group, syscall.SIGKILL)
			break
		}
	}
	select {
	case <-p.Ended:
	case <-time.After(killTimeout):
	}
}
