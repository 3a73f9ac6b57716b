package hosts

import (
	"context"
	"fmt"
	"strings"
	"time"
)

// hedgeDelay is the time after which the next host is tried in parallel with a host that has not responded.
const hedgeDelay = 500 * time.Millisecond

// findFirstSuccess calls attempt for one host after another, and returns the first successful result. A healthy first host
// is the only one contacted, and a dead one costs hedgeDelay. The error lists each host's failure as text, so that an
// unreachable intermediary is not taken for an unreachable target.
func findFirstSuccess[T any](ctx context.Context, hostNames []string, attempt func(context.Context, string) (*T, error)) (*T, error) {
	type response struct {
		hostName string
		result   *T
		err      error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	responses := make(chan response, len(hostNames))
	var failures []string
	for startedCount := 0; len(failures) < len(hostNames); {
		var hedge <-chan time.Time
		if startedCount < len(hostNames) {
			hostName := hostNames[startedCount]
			go func() {
				result, err := attempt(ctx, hostName)
				responses <- response{hostName, result, err}
			}()
			startedCount, hedge = startedCount+1, time.After(hedgeDelay)
		}
		select {
		case <-hedge:
		case received := <-responses:
			if received.err == nil {
				return received.result, nil
			}
			failures = append(failures, fmt.Sprintf("\n  %s: %v", received.hostName, received.err))
		}
	}
	return nil, fmt.Errorf("%s", strings.Join(failures, ""))
}
