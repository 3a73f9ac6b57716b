// Package node implements the nozzle.kube modules that run on a Kubernetes host: inspection, etcd membership, endpoint
// removal and reset. Package nodeapi defines their arguments and results.
//
// A reset consists of finders. A finder lists one kind of Kubernetes object on the host, and returns the function that
// removes those objects. Check mode and nozzle.kube.verify run the same finders and remove nothing. An object that cannot be
// attributed to Kubernetes is kept, and no removal crosses a mount point.
package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/nodeapi"
	"nozzle/runner/remote/sys"
)

const (
	// maxConcurrency limits the number of pods, mounts or directory trees that are processed at once.
	maxConcurrency = 32
	// defaultTimeoutSeconds applies to the modules that have no timeout argument.
	defaultTimeoutSeconds = 60
	// unlimitedTimeout is 146 years, which can be added to another duration without overflow.
	unlimitedTimeout time.Duration = 1 << 62
)

// host is the state of one module call.
type host struct {
	*module.Call
	layout
	// timeout limits one operation that can hang: a call to the runtime, an unmount or a health check.
	timeout time.Duration
	// gracePeriod is the time between a container's stop signal and SIGKILL.
	gracePeriod time.Duration
	sshPort     int
	upstreamDNS []string

	// mutex guards rebootRequired and the warnings of Call.
	mutex          sync.Mutex
	rebootRequired bool
}

// newHost interprets a timeoutSeconds of 0 as no timeout.
func newHost(call *module.Call, paths nodeapi.Layout, timeoutSeconds float64) *host {
	h := &host{Call: call, layout: layout(paths), timeout: unlimitedTimeout}
	if timeoutSeconds != 0 {
		h.timeout = time.Duration(min(timeoutSeconds, unlimitedTimeout.Seconds()) * float64(time.Second))
	}
	return h
}

// validateCall checks the arguments and the effective user.
func (h *host) validateCall() error {
	if h.timeout < 0 {
		return fmt.Errorf("timeout must not be negative, and is %s", h.timeout)
	}
	if err := h.validatePaths(); err != nil {
		return err
	}
	if uid := os.Geteuid(); uid != 0 {
		return fmt.Errorf("the module requires root, and runs with UID %d; add -b, or become: true", uid)
	}
	return nil
}

func (h *host) addWarning(format string, arguments ...any) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.Warnf(format, arguments...)
}

// requireReboot reports an object that only a reboot removes.
func (h *host) requireReboot(format string, arguments ...any) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.rebootRequired = true
	h.Warnf("reboot this host: "+format, arguments...)
}

// runWithInput runs a system program with input on its stdin.
func (h *host) runWithInput(ctx context.Context, input string, argv ...string) error {
	command := h.Tool(argv...)
	command.Stdin = strings.NewReader(input)
	return command.Do(ctx)
}

// replaceFile replaces the target of path atomically, or overwrites it if it is a mount point.
func (h *host) replaceFile(ctx context.Context, path, content string) error {
	return sys.WriteFile(ctx, h.Env, sys.Resolve(path), strings.NewReader(content), sys.Attributes{UnsafeWrites: new(true)})
}

// finding is a set of objects on the host. remove is called only if descriptions is not empty.
type finding struct {
	descriptions []string
	remove       func(context.Context) error
}

type finder func(*host, context.Context) (finding, error)

// joinFindings returns a finding that removes findings in order, and stops at the first error.
func joinFindings(findings ...finding) (joined finding) {
	for _, found := range findings {
		joined.descriptions = append(joined.descriptions, found.descriptions...)
	}
	joined.remove = func(ctx context.Context) error {
		for _, found := range findings {
			if err := found.removeIfPresent(ctx); err != nil {
				return err
			}
		}
		return nil
	}
	return joined
}

func (f finding) removeIfPresent(ctx context.Context) error {
	if len(f.descriptions) == 0 {
		return nil
	}
	return f.remove(ctx)
}

// combineConcurrently returns a finder that runs finders concurrently, and also removes their findings concurrently.
func combineConcurrently(finders ...finder) finder {
	return func(h *host, ctx context.Context) (finding, error) {
		findings := make([]finding, len(finders))
		err := runConcurrently(finders, func(index int, find finder) (err error) {
			findings[index], err = find(h, ctx)
			return err
		})
		return finding{joinFindings(findings...).descriptions, func(ctx context.Context) error {
			return runConcurrently(findings, func(_ int, found finding) error { return found.removeIfPresent(ctx) })
		}}, err
	}
}

// removeFindings runs finders in order, and removes each finding before it runs the next finder. The result has the keys
// of nodeapi.ChangeResult.
func (h *host) removeFindings(ctx context.Context, finders ...finder) (module.Result, error) {
	if err := h.validateCall(); err != nil {
		return nil, err
	}
	var removed []string
	var err error
	for _, find := range finders {
		var found finding
		found, err = find(h, ctx)
		if err != nil {
			break
		}
		removed = append(removed, found.descriptions...)
		if !h.Check {
			err = found.removeIfPresent(ctx)
		}
		if err != nil {
			break
		}
	}
	return module.Result{"changed": len(removed) > 0, "removed": removed, "reboot_required": h.rebootRequired}, err
}

// runConcurrently calls process for each item, at most maxConcurrency at a time, and joins the errors.
func runConcurrently[T any](items []T, process func(index int, item T) error) error {
	errs, semaphore := make([]error, len(items)), make(chan struct{}, maxConcurrency)
	var group sync.WaitGroup
	for index, item := range items {
		semaphore <- struct{}{}
		group.Go(func() {
			errs[index] = process(index, item)
			<-semaphore
		})
	}
	group.Wait()
	return errors.Join(errs...)
}

// retryUntilSuccess calls attempt until it returns nil, or timeout expires. It then returns the error of the last attempt
// that the timeout did not interrupt. The interval between attempts doubles from 2 ms to 128 ms.
func retryUntilSuccess(ctx context.Context, timeout time.Duration, attempt func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var lastErr error
	for interval := 2 * time.Millisecond; ; interval = min(2*interval, 128*time.Millisecond) {
		err := attempt(ctx)
		if err == nil {
			return nil
		}
		if lastErr == nil || ctx.Err() == nil {
			lastErr = err
		}
		if sys.Sleep(ctx, interval) != nil {
			return lastErr
		}
	}
}

// encodeResult converts a struct with json tags to a module result.
func encodeResult(structure any) (result module.Result, err error) {
	encoded, err := json.Marshal(structure)
	if err == nil {
		err = json.Unmarshal(encoded, &result)
	}
	return result, err
}
