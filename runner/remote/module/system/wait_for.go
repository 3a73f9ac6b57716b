package system

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"nozzle/runner/pyregex"
	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
	"nozzle/runner/spec"
)

type waitForArgs struct {
	Host             string   `arg:"host" default:"127.0.0.1"`
	Port             *int     `arg:"port"`
	Path             *string  `arg:"path,path"`
	State            string   `arg:"state" choices:"absent,drained,present,started,stopped" default:"started"`
	SearchRegex      *string  `arg:"search_regex"`
	Timeout          int      `arg:"timeout" default:"300"`
	ConnectTimeout   int      `arg:"connect_timeout" default:"5"`
	Delay            int      `arg:"delay"`
	Sleep            int      `arg:"sleep"`
	ConnectionStates []string `arg:"active_connection_states" default:"ESTABLISHED,FIN_WAIT1,FIN_WAIT2,SYN_RECV,SYN_SENT,TIME_WAIT"`
	ExcludeHosts     []string `arg:"exclude_hosts"`
	Msg              string   `arg:"msg"`
}

func init() {
	module.Register(spec.Module{Name: "ansible.builtin.wait_for", Summary: "Wait for a port, a file, some text in either, or just a time.", ReadOnly: true}, waitFor)
}

// bannerWindow is how much of what a port has said is searched: the latest part.
const bannerWindow = 1 << 20

// watch is one wait_for call.
type watch struct {
	*waitForArgs
	pattern  *pyregex.Regexp
	match    *pyregex.Match
	resolver sys.Resolver
}

func waitFor(ctx context.Context, c *module.Call, args *waitForArgs) (module.Result, error) {
	if c.Check { // what it waits for was not started
		return module.Result{"skipped": true, "msg": "remote module (wait_for) does not support check mode"}, nil
	}
	w := &watch{waitForArgs: args, resolver: sys.Resolver{Env: c.Env}}
	if err := w.validate(); err != nil {
		return module.Result{"elapsed": 0}, err
	}
	start := time.Now()
	err := sys.Sleep(ctx, seconds(args.Delay))
	if err == nil && args.Port == nil && args.Path == nil {
		err = sys.Sleep(ctx, seconds(args.Timeout))
	} else if err == nil {
		err = w.poll(ctx, start.Add(seconds(args.Timeout)))
	}
	result := module.Result{"elapsed": int(time.Since(start).Seconds())}
	if err != nil {
		return result, err
	}
	groups, named := []any{}, map[string]any{}
	for i := 1; w.match != nil && i <= w.pattern.NumGroups(); i++ {
		var text any
		if w.match.Matched(i) {
			text = w.match.Group(i)
		}
		if groups = append(groups, text); w.pattern.GroupNames()[i] != "" {
			named[w.pattern.GroupNames()[i]] = text
		}
	}
	result["state"], result["port"], result["path"], result["search_regex"] = args.State, args.Port, args.Path, args.SearchRegex
	result["match_groups"], result["match_groupdict"] = groups, named
	if args.Path != nil {
		c.Describe(ctx, result, *args.Path)
	}
	return result, nil
}

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }

func (w *watch) validate() (err error) {
	switch {
	case w.Port != nil && w.Path != nil:
		return errors.New("give port or path, not both")
	case w.Path != nil && (w.State == "stopped" || w.State == "drained"), w.Port == nil && w.State == "drained":
		return fmt.Errorf("state=%s applies to a port, not to a path", w.State)
	case w.ExcludeHosts != nil && w.State != "drained":
		return errors.New("exclude_hosts needs state=drained")
	case w.SearchRegex != nil:
		if w.pattern, err = pyregex.Compile(*w.SearchRegex, pyregex.Multiline); err != nil {
			return fmt.Errorf("Invalid regular expression: %w", err)
		}
	}
	return nil
}

// poll looks often at first and then once a second, unless the task gives its own pause.
func (w *watch) poll(ctx context.Context, deadline time.Time) error {
	for pause := 20 * time.Millisecond; ; pause = min(pause*3/2, time.Second) {
		if done, err := w.look(ctx, deadline); err != nil || done {
			return err
		}
		left := time.Until(deadline)
		if left <= 0 {
			return errors.New(cmp.Or(w.Msg, w.timeoutMessage()))
		}
		if err := sys.Sleep(ctx, min(cmp.Or(seconds(max(w.Sleep, 0)), pause), left)); err != nil {
			return err
		}
	}
}

func (w *watch) wantsGone() bool { return w.State == "absent" || w.State == "stopped" }

func (w *watch) timeoutMessage() string {
	var subject string
	if w.Path != nil {
		subject = *w.Path
	} else {
		subject = w.Host + ":" + strconv.Itoa(*w.Port)
	}
	switch {
	case w.State == "drained":
		subject += " to drain"
	case w.wantsGone():
		subject += choose(w.Path != nil, " to be absent.", " to stop.")
	case w.pattern != nil:
		subject = "search string " + *w.SearchRegex + " in " + subject
	case w.Path != nil:
		subject = "file " + subject
	}
	return "Timeout when waiting for " + subject
}

func (w *watch) look(ctx context.Context, deadline time.Time) (done bool, err error) {
	if w.State == "drained" {
		return w.drained(ctx)
	}
	var there bool
	if w.Path != nil {
		there, err = w.lookAtFile()
	} else {
		there, err = w.lookAtPort(ctx, deadline)
	}
	return there != w.wantsGone(), cmp.Or(err, context.Cause(ctx))
}

func (w *watch) lookAtFile() (bool, error) {
	info, err := os.Stat(*w.Path)
	if errors.Is(err, os.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("Failed to stat %s, %w", *w.Path, errors.Unwrap(err))
	}
	if w.pattern == nil || w.wantsGone() {
		return true, nil
	}
	if !info.Mode().IsRegular() {
		return false, fmt.Errorf("search_regex needs a regular file, and %s is not one", *w.Path)
	}
	content, err := os.ReadFile(*w.Path)
	if err != nil { // it may yet become readable
		return false, nil
	}
	w.match, err = w.pattern.Search(string(content))
	return w.match != nil, err
}

func (w *watch) lookAtPort(ctx context.Context, deadline time.Time) (bool, error) {
	// A last look gets a second, so that running out of time is never taken for a closed port.
	timeout := max(min(seconds(w.ConnectTimeout), time.Until(deadline)), time.Second)
	conn, err := w.resolver.Dial(ctx, "tcp", net.JoinHostPort(strings.Trim(w.Host, "[]"), strconv.Itoa(*w.Port)), timeout)
	if err != nil {
		return false, nil
	}
	defer conn.Close()
	if w.pattern == nil || w.wantsGone() {
		return true, nil
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if err := conn.SetReadDeadline(deadline); err != nil {
		return false, err
	}
	return w.searchStream(conn)
}

func (w *watch) searchStream(stream io.Reader) (found bool, err error) {
	heard, buffer := "", make([]byte, bannerWindow/4)
	for {
		n, readErr := stream.Read(buffer)
		heard = heard[max(len(heard)+n-bannerWindow, 0):] + string(buffer[:n])
		if w.match, err = w.pattern.Search(heard); err != nil || w.match != nil || readErr != nil {
			return w.match != nil, err
		}
	}
}
