package command

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"nozzle/runner/pyregex"
	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
	"nozzle/runner/shellwords"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

type expectArgs struct {
	Command   string      `arg:"command,required"`
	Responses *value.Dict `arg:"responses,required"`
	Echo      bool        `arg:"echo"`
	Conditions
	// Rest holds timeout, for which null means "for ever" and not "the default".
	Rest *value.Dict `arg:",rest"`
}

func init() {
	module.Register(spec.Module{Name: "ansible.builtin.expect", Summary: "Run a program on a terminal, and answer its prompts."}, expect)
}

// promptWindow is how far back in the output a prompt may start, which keeps the search linear.
const promptWindow = 16 << 10

var errExpectTimeout = errors.New("command exceeded timeout")

// prompt has one answer that repeats, or a list of answers that is used up.
type prompt struct {
	pattern *pyregex.Regexp
	answers []string
	repeats bool
}

func expect(ctx context.Context, c *module.Call, args *expectArgs) (module.Result, error) {
	timeout, err := args.timeout()
	if err != nil {
		return nil, err
	}
	argv, err := shellwords.Split(args.Command)
	if err != nil || len(argv) == 0 {
		return module.Result{"rc": usageStatus}, errors.Join(errors.New("no command given"), err)
	}
	var prompts []*prompt
	for pattern, answer := range args.Responses.Named() {
		compiled, err := pyregex.Compile(pattern, pyregex.DotAll)
		if err != nil {
			return nil, err
		}
		_, isList := answer.(*value.List)
		prompts = append(prompts, &prompt{compiled, value.Strings(answer), !isList})
	}
	dir, err := args.directory(c)
	if err != nil {
		return nil, err
	}
	if reason := args.reasonToSkip(c, dir); reason != nil {
		return module.Result{"cmd": args.Command, "stdout": reason.stdout(), "rc": 0}, nil
	}

	ours, theirs, err := openTerminal(args.Echo)
	if err != nil {
		return nil, fmt.Errorf("opening a terminal: %w", err)
	}
	defer ours.Close()
	start := time.Now()
	process, err := sys.Command{Argv: argv, Env: c.Env, Dir: dir}.Start(ctx, theirs, theirs, theirs, true)
	theirs.Close()
	if err != nil {
		return nil, fmt.Errorf("The command was not found or was not executable: %w", err)
	}
	defer context.AfterFunc(ctx, func() { ours.Close() })()
	output, err := converse(ours, prompts, timeout)
	if err == nil {
		select {
		case <-process.Ended:
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	result := module.Result{"cmd": args.Command, "stdout": strings.TrimRight(output, "\r\n"), "rc": nil, "changed": true}
	addTimes(result, start)
	if err != nil {
		process.Terminate()
		return result, err
	}
	if result["rc"] = process.Status(); process.Status() != 0 {
		return result, errNonZero
	}
	return result, nil
}

// timeout is 0 for none.
func (args *expectArgs) timeout() (time.Duration, error) {
	timeout := 30 * time.Second
	for name, v := range args.Rest.Named() {
		seconds, ok := spec.Convert(v, "int")
		switch {
		case name != "timeout":
			return 0, fmt.Errorf("expect: unknown argument %q", name)
		case v == nil:
			timeout = 0
		case !ok:
			return 0, fmt.Errorf("argument 'timeout' is of type %s and we were unable to convert to int", value.TypeName(v))
		default:
			timeout = max(time.Duration(seconds.(int))*time.Second, time.Millisecond)
		}
	}
	return timeout, nil
}

// converse answers prompts until the terminal closes. The timeout starts again with each answer.
func converse(terminal *os.File, prompts []*prompt, timeout time.Duration) (string, error) {
	var output strings.Builder
	buffer := make([]byte, promptWindow)
	for unanswered, answered := 0, true; ; {
		if answered && timeout > 0 {
			if err := terminal.SetDeadline(time.Now().Add(timeout)); err != nil {
				return output.String(), nil // it was closed, and the caller knows why
			}
		}
		n, err := terminal.Read(buffer)
		unanswered = max(unanswered, output.Len()-promptWindow)
		output.Write(buffer[:n])
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			return output.String(), errExpectTimeout
		case err != nil: // a terminal that the program has left reads as an I/O error
			return output.String(), nil
		case output.Len() > sys.MaxOutput:
			return "", sys.ErrTooMuchOutput
		}
		used, err := answer(terminal, prompts, output.String()[unanswered:])
		if err != nil {
			return output.String(), err
		}
		unanswered, answered = unanswered+used, used > 0
	}
}

// answer replies to each prompt in text, earliest first, and returns where the last of them ends.
func answer(terminal *os.File, prompts []*prompt, text string) (used int, err error) {
	for {
		var first *prompt
		var at *pyregex.Match
		for _, p := range prompts {
			match, err := p.pattern.Search(text[used:])
			if err != nil {
				return used, err
			}
			if match != nil && match.End() > 0 && (at == nil || match.Start() < at.Start()) {
				first, at = p, match
			}
		}
		if first == nil {
			return used, nil
		}
		used += at.End()
		if len(first.answers) == 0 {
			return used, fmt.Errorf("No remaining responses for '%s', output was '%s'", first.pattern, text[:used])
		}
		_, _ = terminal.WriteString(strings.TrimRight(first.answers[0], "\n") + "\n") // the next read tells what became of the program
		if !first.repeats {
			first.answers = first.answers[1:]
		}
	}
}
