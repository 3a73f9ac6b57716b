package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"nozzle/runner/action"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

type pauseArgs struct {
	Prompt  string   `arg:"prompt"`
	Echo    bool     `arg:"echo" default:"true"`
	Minutes *float64 `arg:"minutes"`
	Seconds *float64 `arg:"seconds"`
}

func init() {
	action.Register(spec.Module{
		Name: "ansible.builtin.pause", Summary: "Wait for a time, or for an answer", ReadOnly: true,
		Exclusive: [][]string{{"minutes", "seconds"}},
	}, action.Traits{Once: true}, pause)
}

func pause(ctx context.Context, t *action.Task, args *pauseArgs) (*value.Dict, error) {
	start, unit := time.Now(), time.Minute
	var answer string
	var err error
	switch {
	case args.Seconds != nil:
		unit, err = time.Second, wait(ctx, t, args.Prompt, *args.Seconds)
	case args.Minutes != nil:
		err = wait(ctx, t, args.Prompt, *args.Minutes*60)
	default:
		answer, err = ask(ctx, t, args)
	}
	const layout = "2006-01-02 15:04:05.000000"
	elapsed, unitName := time.Since(start), map[time.Duration]string{time.Second: "seconds", time.Minute: "minutes"}[unit]
	return value.DictOf(
		"changed", false, "rc", 0, "stderr", "", "echo", args.Echo, "user_input", answer,
		"stdout", "Paused for "+value.FormatFloat(math.Round(float64(elapsed)/float64(unit)*100)/100)+" "+unitName,
		"start", start.Format(layout), "stop", start.Add(elapsed).Format(layout), "delta", int(elapsed.Seconds()),
	), err
}

func wait(ctx context.Context, t *action.Task, prompt string, seconds float64) error {
	whole := max(1, int(seconds))
	t.Say(strings.TrimSpace(fmt.Sprintf("Pausing for %d seconds\n%s", whole, prompt)))
	select {
	case <-time.After(time.Duration(whole) * time.Second):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// ask names the play's hosts above the question, since a confirmation that does not say what it covers is a guess.
func ask(ctx context.Context, t *action.Task, args *pauseArgs) (string, error) {
	question := cmp.Or(args.Prompt, "Press enter to continue, Ctrl+C to interrupt")
	if !args.Echo {
		question += " (output is hidden)"
	}
	hosts := t.PlayHosts()
	answer, err := t.Ask(ctx, fmt.Sprintf("Hosts in this play (%d): %s\n[%s]\n%s:\n", len(hosts), strings.Join(hosts, ", "), t.Name, question), args.Echo)
	if errors.Is(err, action.ErrNoTerminal) {
		t.Vars.Warn("Not waiting for response to prompt as stdin is not interactive")
		return "", nil
	}
	return answer, err
}
