package connection

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"
	"time"

	"nozzle/runner/action"
	"nozzle/runner/remote/sys"
	"nozzle/runner/shellwords"
	"nozzle/runner/spec"
	"nozzle/runner/transport"
	"nozzle/runner/value"
)

type rebootArgs struct {
	PreRebootDelay  int      `arg:"pre_reboot_delay" alias:"pre_reboot_delay_sec"`
	PostRebootDelay int      `arg:"post_reboot_delay" alias:"post_reboot_delay_sec"`
	RebootTimeout   int      `arg:"reboot_timeout" alias:"reboot_timeout_sec" default:"600"`
	ConnectTimeout  int      `arg:"connect_timeout" alias:"connect_timeout_sec" default:"10"`
	TestCommand     string   `arg:"test_command" default:"whoami"`
	Msg             string   `arg:"msg" default:"Reboot initiated by Nozzle"`
	SearchPaths     []string `arg:"search_paths" default:"/sbin,/bin,/usr/sbin,/usr/bin,/usr/local/sbin"`
	BootTimeCommand string   `arg:"boot_time_command" default:"cat /proc/sys/kernel/random/boot_id"`
	RebootCommand   string   `arg:"reboot_command"`
}

func init() {
	action.Register(spec.Module{Name: "ansible.builtin.reboot", Summary: "Reboot a host, and wait until it is back.", CheckMode: true}, action.Traits{},
		func(ctx context.Context, t *action.Task, args *rebootArgs) (*value.Dict, error) {
			if t.Check {
				return value.DictOf("changed", true, "elapsed", 0, "rebooted", true), nil
			}
			conn, err := t.Conn()
			if err != nil {
				return nil, err
			}
			return args.reboot(ctx, conn)
		})
}

// shell is what reboot needs of a connection.
type shell interface {
	Raw(ctx context.Context, command string) (sys.Outcome, error)
	Reset()
}

// outputMarker delimits a command's output among what the login shell and PAM print on the same terminal.
const outputMarker = "<nozzle-output>"

// captureScript runs its first argument, and prints the output between two copies of its second. Like the agent's start
// script it has to pass through any login shell, and through `sudo -i`.
const captureScript = `text=$(eval "${1}"); status=${?}; printf %s "${2}${text}${2}"; exit ${status}`

// readOutput runs a command line in /bin/sh, and returns its standard output alone.
func readOutput(ctx context.Context, host shell, line string) (string, error) {
	outcome, err := host.Raw(ctx, shellwords.Join([]string{"/bin/sh", "-c", captureScript, "sh", line, outputMarker}))
	if err != nil {
		return "", err
	}
	head, _, _ := strings.CutLast(outcome.Stdout, outputMarker)
	_, text, found := strings.CutLast(head, outputMarker)
	if outcome.Status != 0 || !found {
		outcome.Stdout = strings.ReplaceAll(outcome.Stdout, outputMarker, "")
		return "", &sys.ExitError{Argv: []string{line}, Outcome: outcome}
	}
	return strings.TrimSpace(text), nil
}

func (args *rebootArgs) reboot(ctx context.Context, host shell) (*value.Dict, error) {
	result := value.DictOf("changed", false, "elapsed", 0, "rebooted", false)
	if err := refuseController(ctx, host); err != nil {
		return result, err
	}
	line, err := args.commandLine(ctx, host)
	if err != nil {
		return result, err
	}
	before, err := readOutput(ctx, host, args.BootTimeCommand)
	if err != nil {
		return result, fmt.Errorf("reboot: cannot tell when the host last booted: %w", err)
	}
	start := time.Now()
	if err := args.send(ctx, host, line); err != nil {
		return result, fmt.Errorf("Reboot command failed. Error was: %w", err)
	}
	host.Reset()
	result.Update(value.DictOf("changed", true, "rebooted", true))
	err = args.awaitReturn(ctx, host, before)
	result.Set("elapsed", int(time.Since(start).Seconds()))
	return result, err
}

// refuseController goes by the kernel's boot id, so it also catches this machine when it is reached over SSH. A local
// connection from macOS, which has no such id, shows by its system's name.
func refuseController(ctx context.Context, host shell) error {
	const bootID = "/proc/sys/kernel/random/boot_id"
	theirs, err := readOutput(ctx, host, "cat "+bootID+" 2>/dev/null || uname -sn")
	if err != nil {
		return err
	}
	ours, _ := os.ReadFile(bootID)
	name, _ := os.Hostname()
	if theirs == cmp.Or(strings.TrimSpace(string(ours)), "Darwin "+name) {
		return errors.New("Running reboot on this host would reboot the control node.")
	}
	return nil
}

func (args *rebootArgs) commandLine(ctx context.Context, host shell) (string, error) {
	program, rest := "shutdown", shellwords.Join([]string{"-r", strconv.Itoa(max(args.PreRebootDelay, 0) / 60), args.Msg})
	if given := strings.TrimSpace(args.RebootCommand); given != "" {
		program, rest, _ = strings.Cut(given, " ")
	}
	if path.IsAbs(program) {
		return program + " " + rest, nil
	}
	candidates := make([]string, len(args.SearchPaths))
	for i, dir := range args.SearchPaths {
		candidates[i] = path.Join(dir, program)
	}
	found, err := readOutput(ctx, host, "for p in "+shellwords.Join(candidates)+`; do if [ -x "${p}" ]; then echo "${p}"; break; fi; done`)
	if err == nil && found == "" {
		err = fmt.Errorf("command %q is in none of the search_paths: %s", program, value.Repr(value.ListOf(args.SearchPaths)))
	}
	return shellwords.Quote(found) + " " + rest, err
}

// send takes a connection that dies under the command for the reboot beginning.
func (args *rebootArgs) send(ctx context.Context, host shell, line string) error {
	limited, cancel := context.WithTimeout(ctx, seconds(max(args.RebootTimeout, 1)))
	defer cancel()
	outcome, err := host.Raw(limited, line)
	if _, lost := errors.AsType[*transport.UnreachableError](err); lost || limited.Err() != nil {
		return context.Cause(ctx)
	}
	const killedByShutdown = 128 + 15
	if err == nil && outcome.Status > 0 && outcome.Status != killedByShutdown {
		return &sys.ExitError{Argv: []string{line}, Outcome: outcome}
	}
	return err
}

func (args *rebootArgs) awaitReturn(ctx context.Context, host shell, before string) error {
	if err := sys.Sleep(ctx, seconds(args.PostRebootDelay)); err != nil {
		return err
	}
	patience := patience{total: seconds(args.RebootTimeout), attempt: seconds(args.ConnectTimeout), pause: time.Second}
	err := patience.retry(ctx, host, func(ctx context.Context) error {
		now, err := readOutput(ctx, host, args.BootTimeCommand)
		if err == nil && (now == before || now == "") {
			return errors.New("boot time has not changed")
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("Timed out waiting for last boot time check (timeout=%d): %w", args.RebootTimeout, err)
	}
	err = patience.retry(ctx, host, func(ctx context.Context) error {
		_, err := readOutput(ctx, host, args.TestCommand)
		return err
	})
	if err != nil {
		return fmt.Errorf("Timed out waiting for post-reboot test command (timeout=%d): %w", args.RebootTimeout, err)
	}
	return nil
}
