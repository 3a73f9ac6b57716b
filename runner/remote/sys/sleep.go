package sys

import (
	"context"
	"time"
)

// Sleep waits for a time, or fails as soon as ctx ends.
func Sleep(ctx context.Context, pause time.Duration) error {
	select {
	case <-time.After(pause):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
