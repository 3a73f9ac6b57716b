package node

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	// proxyReloadTimeout limits the replacement of the workers. Both programs keep their workers if they reject a configuration.
	proxyReloadTimeout = 15 * time.Second
	// proxySignalInterval is the time after which the signal is repeated. HAProxy ignores it during an earlier reload.
	proxySignalInterval = 2 * time.Second
)

// reloadProxy makes master load content, and waits until the API is ready through the new workers.
func (h *host) reloadProxy(ctx context.Context, kind proxyType, master process, content string) error {
	var listener netip.AddrPort
	pattern := regexp.MustCompile(`\b(?:listen|bind)\s+(127\.0\.0\.1:\d+|\[::1\]:\d+)`)
	if match := pattern.FindStringSubmatch(blankComments(content)); match != nil {
		listener, _ = netip.ParseAddrPort(match[1])
	}
	if !listener.IsValid() {
		return fmt.Errorf("%s has no listener on a loopback address", kind.program)
	}
	if err := h.replaceWorkers(ctx, kind, master, listener.Port()); err != nil {
		return err
	}
	err := retryUntilSuccess(ctx, h.timeout, func(ctx context.Context) error { return h.checkReadiness(ctx, listener.String(), "") })
	if err != nil {
		return fmt.Errorf("the API was not ready through %s within timeout=%s: %w", kind.program, h.timeout, err)
	}
	return nil
}

// replaceWorkers signals master, and waits until only new workers accept connections on port. Until then, an old worker
// could answer the health check.
func (h *host) replaceWorkers(ctx context.Context, kind proxyType, master process, port uint16) error {
	oldWorkers := listChildProcesses(master)
	if len(oldWorkers) == 0 {
		return fmt.Errorf("%s (PID %d) has no worker process, so it cannot reload its configuration", kind.program, master.pid)
	}
	isNew := func(worker process) bool {
		return !slices.ContainsFunc(oldWorkers, func(oldWorker process) bool { return oldWorker.pid == worker.pid })
	}
	var signalTime time.Time
	return retryUntilSuccess(ctx, min(h.timeout, proxyReloadTimeout), func(context.Context) error {
		if !slices.ContainsFunc(listChildProcesses(master), isNew) {
			if time.Since(signalTime) > proxySignalInterval {
				signalTime = time.Now()
				if err := master.sendSignal(kind.reloadSignal); err != nil {
					return err
				}
			}
			return fmt.Errorf("%s (PID %d) started no new worker; see its log for a configuration error", kind.program, master.pid)
		}
		sockets := listListeningSockets(port)
		for _, worker := range oldWorkers {
			for _, descriptor := range listMatchingPaths(worker.getProcPath("fd"), "*") {
				if target, _ := os.Readlink(descriptor); slices.Contains(sockets, target) {
					return fmt.Errorf("the old %s worker with PID %d still listens on port %d", kind.program, worker.pid, port)
				}
			}
		}
		return nil
	})
}

func listChildProcesses(parent process) []process {
	return slices.DeleteFunc(listProcesses(), func(p process) bool { return p.parentPID != parent.pid })
}

// listListeningSockets returns the TCP sockets that listen on port, in the format of the symlinks in /proc/PID/fd.
func listListeningSockets(port uint16) (sockets []string) {
	const addressColumn, stateColumn, inodeColumn, listenState = 1, 3, 9, "0A"
	portSuffix := fmt.Sprintf(":%04X", port)
	for line := range strings.Lines(readText("/proc/net/tcp") + readText("/proc/net/tcp6")) {
		columns := strings.Fields(line)
		if len(columns) > inodeColumn && columns[stateColumn] == listenState && strings.HasSuffix(columns[addressColumn], portSuffix) {
			sockets = append(sockets, "socket:["+columns[inodeColumn]+"]")
		}
	}
	return sockets
}
