package connection

import (
	"context"
	"errors"
	"fmt"
	"time"

	"nozzle/runner/action"
	"nozzle/runner/remote/sys"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

type waitArgs struct {
	ConnectTimeout int `arg:"connect_timeout" default:"5"`
	Delay          int `arg:"delay"`
	Sleep          int `arg:"sleep" default:"1"`
	Timeout        int `arg:"timeout" default:"600"`
}

func init() {
	action.Register(spec.Module{
		Name: "ansible.builtin.wait_for_connection", Summary: "Wait until a host can run modules.", ReadOnly: true,
	}, action.Traits{}, waitForConnection)
}

func waitForConnection(ctx context.Context, t *action.Task, args *waitArgs) (*value.Dict, error) {
	if t.Check {
		return value.DictOf("changed", false, "skipped", true), nil
	}
	start := time.Now()
	conn, err := t.Conn()
	if err != nil {
		return nil, err
	}
	if err := sys.Sleep(ctx, seconds(args.Delay)); err != nil {
		return nil, err
	}
	patience := patience{total: seconds(args.Timeout), attempt: seconds(args.ConnectTimeout), pause: seconds(args.Sleep)}
	err = patience.retry(ctx, conn, func(ctx context.Context) error {
		reply, err := t.Send(ctx, t.Call("ansible.builtin.ping", &value.Dict{}))
		if err == nil && reply.Value("ping") != "pong" {
			return fmt.Errorf("ping test failed: %s", value.Str(reply.Value("msg")))
		}
		return err
	})
	result := value.DictOf("changed", false, "elapsed", int(time.Since(start).Seconds()))
	if err != nil {
		return result, fmt.Errorf("timed out waiting for ping module test: %w", err)
	}
	return result, nil
}

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }

// patience says how long to keep trying a host, how long one attempt may take, and how long to pause between two.
type patience struct{ total, attempt, pause time.Duration }

// shortestPause keeps `sleep: 0` from flooding a host with connections.
const shortestPause = 100 * time.Millisecond

// retry tries on a fresh connection after each failure. Its error is the last attempt's, as plain text: running out of
// time fails the task, and does not make the host unreachable.
func (p patience) retry(ctx context.Context, conn interface{ Reset() }, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, max(p.total, shortestPause))
	defer cancel()
	var last error
	for p.attempt = max(p.attempt, time.Second); ; {
		attempt, cancel := context.WithTimeout(ctx, p.attempt)
		err := try(attempt)
		if attempt.Err() != nil { // an attempt covers more than connecting, and a slow link must get through in the end
			p.attempt += p.attempt / 2
		}
		cancel()
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		conn.Reset()
		if sys.Sleep(ctx, max(p.pause, shortestPause)) != nil {
			return errors.New(last.Error())
		}
	}
}
