package report

import (
	"io"
	"sync"
)

// monitoredWriter closes a channel at the first failed write.
type monitoredWriter struct {
	io.Writer
	failed       chan struct{}
	reportFailed func()
}

func newMonitoredWriter(writer io.Writer) *monitoredWriter {
	failed := make(chan struct{})
	return &monitoredWriter{writer, failed, sync.OnceFunc(func() { close(failed) })}
}

func (w *monitoredWriter) Write(data []byte) (int, error) {
	count, err := w.Writer.Write(data)
	if err != nil {
		w.reportFailed()
	}
	return count, err
}

// OutputFailed is closed when a write to standard output has failed.
func (d *Display) OutputFailed() <-chan struct{} { return d.monitor.failed }

// printReport prints an operation's plan or summary at once. It uses standard error if requested, or if standard output has failed.
func (d *Display) printReport(text string, toStandardError bool) {
	if !toStandardError {
		d.Println(text)
		d.Flush()
	}
	select {
	case <-d.OutputFailed():
		toStandardError = true
	default:
	}
	if toStandardError {
		d.printError(plain, text)
	}
}
