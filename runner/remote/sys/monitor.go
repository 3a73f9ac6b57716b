package sys

import (
	"context"
	"sync/atomic"
)

// Monitor tracks the commands that run under one context.
type Monitor struct {
	// OnTransaction, if not nil, receives the program's name when a package transaction starts, and "" when it ends.
	OnTransaction func(program string)

	runningCount atomic.Int32
	transaction  atomic.Value
}

type monitorKey struct{}

// WithMonitor returns a context whose commands report to monitor.
func WithMonitor(ctx context.Context, monitor *Monitor) context.Context {
	return context.WithValue(ctx, monitorKey{}, monitor)
}

func getMonitor(ctx context.Context) *Monitor {
	if monitor, found := ctx.Value(monitorKey{}).(*Monitor); found {
		return monitor
	}
	return &Monitor{}
}

// HasRunningCommand reports whether a call of Command.Run has not returned yet.
func (m *Monitor) HasRunningCommand() bool { return m.runningCount.Load() > 0 }

// GetTransaction returns the program of the package transaction that is running, or "".
func (m *Monitor) GetTransaction() string {
	program, _ := m.transaction.Load().(string)
	return program
}

func (m *Monitor) beginTransaction(program string) (endTransaction func()) {
	m.setTransaction(program)
	return func() { m.setTransaction("") }
}

func (m *Monitor) setTransaction(program string) {
	m.transaction.Store(program)
	if m.OnTransaction != nil {
		m.OnTransaction(program)
	}
}

var startedCommandCount atomic.Uint64

// CountStartedCommands returns how many commands this process has started.
func CountStartedCommands() uint64 { return startedCommandCount.Load() }
