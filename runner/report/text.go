package report

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"nozzle/runner/compat"
	"nozzle/runner/config"
	"nozzle/runner/event"
	"nozzle/runner/value"
)

// Text is Ansible's default output.
type Text struct {
	*Display
	Config *config.Config
	// ShowArgs puts a task's arguments into its banner.
	ShowArgs bool
	// headed is the task whose banner was shown last.
	headed *event.Task
}

// Emit shows an event.
func (t *Text) Emit(e event.Event) {
	switch e := e.(type) {
	case event.PlaybookStart:
		if t.Config.Verbosity > 1 {
			t.banner("PLAYBOOK: " + filepath.Base(e.Path))
			t.print(colorVerbose, fmt.Sprintf("%d plays in %s", e.Plays, e.Path))
		}
		if e.Check && t.Config.CheckModeMarkers {
			t.banner("DRY RUN")
		}
	case event.PlayStart:
		t.headed = nil
		t.banner("PLAY [" + strings.TrimSpace(e.Name) + "]" + t.checkMarker(e.Check))
	case event.NoHostsMatched:
		t.print(colorSkipped, "skipping: no hosts matched")
	case event.NoHostsLeft:
		t.banner("NO MORE HOSTS LEFT")
	case *event.Task:
		// Where some results are hidden, the banner waits for one that is not.
		if t.Config.DisplaySkippedHosts && t.Config.DisplayOKHosts && !e.Interleaved {
			t.head(e)
		}
	case event.HostStart:
		t.printHostStart(e)
	case event.Result:
		t.result(e)
	case event.Retry:
		t.retry(e)
	case event.Included:
		t.included(e)
	case event.Notified:
		if t.Config.Verbosity > 1 {
			t.print(colorVerbose, fmt.Sprintf("NOTIFIED HANDLER %s for %s", e.Handler, e.Host))
		}
	case event.Message:
		if t.head(e.Task); e.Text != "" {
			t.Println(e.Text)
		}
	case event.Trace:
		t.printTrace(e, t.Config.Verbosity)
	case event.Recap:
		t.recap(e)
	}
}

func (t *Text) checkMarker(check bool) string {
	if check && t.Config.CheckModeMarkers {
		return " [CHECK MODE]"
	}
	return ""
}

// head shows a task's banner, unless it is the last one shown.
func (t *Text) head(task *event.Task) {
	if task == nil || task == t.headed || task.Interleaved && t.headed != nil && task.ID == t.headed.ID {
		return
	}
	t.headed = task
	kind, title := "TASK", strings.TrimSpace(task.Name)
	if task.Handler {
		kind = "RUNNING HANDLER"
	}
	if t.ShowArgs {
		title += writtenArgs(task)
	}
	t.banner(kind + " [" + title + "]" + t.checkMarker(task.Check))
	if t.Config.Verbosity > 1 {
		t.taskPath(task)
	}
}

func (t *Text) printHostStart(start event.HostStart) {
	kind := "TASK"
	if start.Task.Handler {
		kind = "HANDLER"
	}
	t.print(colorOK, fmt.Sprintf(" [started %s: %s on %s]", kind, start.Task.Name, start.Host))
}

func (t *Text) taskPath(task *event.Task) {
	t.print(colorDebug, fmt.Sprintf("task path: %s:%d", task.At.File, task.At.Line))
}

func hostLabel(r event.Result) string {
	switch {
	case r.Delegate == "":
		return "[" + r.Host + "]"
	case r.DelegateAddress == "":
		return "[" + r.Host + " -> " + r.Delegate + "]"
	}
	return "[" + r.Host + " -> " + r.Delegate + "(" + r.DelegateAddress + ")]"
}

func (t *Text) result(r event.Result) {
	if !t.Config.Behaviour.Has(compat.ConciseLoopOutput) && r.Data.Has("censored") {
		r.Looped = false // a no_log loop ends with a summary line
	}
	t.printAsyncEnd(r)
	switch r.Status {
	case event.Skipped:
		t.skipped(r)
	case event.OK, event.Changed:
		t.succeeded(r)
	default:
		t.failed(r)
	}
}

// printAsyncEnd prints the line that precedes the result of an async task that was polled to its end.
func (t *Text) printAsyncEnd(r event.Result) {
	jobID := value.Field[string](r.Data, "ansible_job_id")
	if jobID == "" || r.Task.Module == "async_status" || !value.Truth(r.Data.Value("finished")) {
		return
	}
	t.head(r.Task)
	outcome := "OK"
	if r.Status == event.Failed {
		outcome = "FAILED"
	}
	t.print(colorDebug, "ASYNC "+outcome+" on "+r.Host+": jid="+jobID)
}

func (t *Text) skipped(r event.Result) {
	if !t.Config.DisplaySkippedHosts {
		return
	}
	t.head(r.Task)
	line := "skipping: [" + r.Host + "]"
	if r.Item {
		line += " => (item=" + value.Str(r.Label) + ") "
	}
	t.print(colorSkipped, line+t.details(r))
}

func (t *Text) succeeded(r event.Result) {
	word, shade := "changed: ", colorChanged
	if r.Status == event.OK {
		if word, shade = "ok: ", colorOK; !t.Config.DisplayOKHosts {
			return
		}
	}
	if t.head(r.Task); r.Silent || r.Looped {
		return
	}
	if r.Diff && r.Status == event.Changed {
		t.diff(r.Data.Value("diff"), t.Config.DiffContext)
	}
	line := word + hostLabel(r)
	if r.Item {
		line += " => (item=" + value.Str(r.Label) + ")"
	}
	t.print(shade, line+t.details(r))
}

// details is the result's data, where it is to be shown without a failure. Gathered facts never are.
func (t *Text) details(r event.Result) string {
	if !r.Shown && t.Config.Verbosity == 0 || r.Task.Module == "setup" {
		return ""
	}
	return " => " + dump(r, t.Config)
}

func (t *Text) failed(r event.Result) {
	t.head(r.Task)
	show, shade := t.print, colorError
	if t.Config.DisplayFailedStderr {
		show = t.printError
	}
	if t.Config.ShowTaskPathOnFailure && t.Config.Verbosity < 2 && !r.Item {
		t.taskPath(r.Task)
	}
	switch {
	case r.Item:
		show(shade, "failed: "+hostLabel(r)+" (item="+value.Str(r.Label)+") => "+dump(r, t.Config))
	case r.Status == event.Unreachable:
		show(colorUnreachable, "fatal: "+hostLabel(r)+": UNREACHABLE! => "+dump(r, t.Config))
	case !r.Looped || r.Task.Module == "debug" && !r.Data.Has("censored"): // Ansible prints a failed loop's summary only for debug
		show(shade, "fatal: "+hostLabel(r)+": FAILED! => "+dump(r, t.Config))
	}
	if r.Ignored {
		t.print(colorSkipped, "...ignoring")
	}
}

func (t *Text) retry(r event.Retry) {
	t.head(r.Task)
	line := fmt.Sprintf("FAILED - RETRYING: %s: %s (%d retries left).", hostLabel(r.Result), cmp.Or(r.Name, r.Task.Name), r.Left)
	if r.Shown || t.Config.Verbosity > 2 {
		line += "Result was: " + formatData(dropStatusKeys(r.Data, t.Config.Verbosity), t.Config, true)
	}
	t.print(colorDebug, line)
}

func (t *Text) included(e event.Included) {
	t.head(e.Task) // display_ok_hosts does not hide an include
	line := "included: " + e.Name + " for " + strings.Join(e.Hosts, ", ")
	if value.Truth(e.Label) {
		line += " => (item=" + value.Str(e.Label) + ")"
	}
	t.print(colorSkipped, line)
}
