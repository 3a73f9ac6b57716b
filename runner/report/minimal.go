package report

import (
	"cmp"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fatih/color"

	"nozzle/runner/config"
	"nozzle/runner/event"
	"nozzle/runner/value"
)

// Minimal is the callback minimal, or oneline: each host's result and nothing else.
type Minimal struct {
	*Display
	Config  *config.Config
	OneLine bool
}

var minimalWords = [...]struct {
	word  string
	shade color.Attribute
}{
	event.Skipped: {"SKIPPED", colorSkipped}, event.OK: {"SUCCESS", colorOK}, event.Changed: {"CHANGED", colorChanged},
	event.Failed: {"FAILED", colorError}, event.Unreachable: {"UNREACHABLE", colorUnreachable},
}

// Emit shows an event.
func (m *Minimal) Emit(e event.Event) {
	switch e := e.(type) {
	case event.Result:
		if e.Diff && e.Status == event.Changed && !m.OneLine {
			m.diff(e.Data.Value("diff"), m.Config.DiffContext)
		}
		if !e.Item && (!e.Silent || e.Status > event.Changed) {
			m.print(minimalWords[e.Status].shade, e.Host+" | "+minimalWords[e.Status].word+m.details(e))
		}
	case event.Message:
		if e.Text != "" {
			m.Println(e.Text)
		}
	case event.Trace:
		m.printTrace(e, m.Config.Verbosity)
	}
}

func (m *Minimal) details(r event.Result) string {
	field := func(name string) string { return value.Str(cmp.Or(r.Data.Value(name), any(""))) }
	isCommand := slices.Contains([]string{"command", "shell", "raw"}, r.Task.Module) && !r.Data.Has("ansible_job_id") && !r.Looped
	rc := value.Str(cmp.Or(r.Data.Value("rc"), any(-1)))
	arrow := " => "
	if r.Status >= event.Failed {
		arrow = "! => "
	}
	switch {
	case r.Status == event.Skipped:
		return ""
	case r.Status == event.Unreachable && m.OneLine:
		return "!: " + strings.ReplaceAll(field("msg"), "\n", " ")
	case isCommand && r.Status != event.Unreachable && !m.OneLine:
		return " | rc=" + rc + " >>\n" + strings.TrimSuffix(field("stdout")+field("stderr")+field("msg"), "\n")
	case isCommand && r.Status < event.Failed:
		line := " | rc=" + rc + " | (stdout) " + field("stdout")
		if field("stderr") != "" {
			line += " (stderr) " + field("stderr")
		}
		return strings.NewReplacer("\n", `\n`, "\r", `\r`).Replace(line)
	case m.OneLine:
		style := value.JSONStyle{Lines: true, SortKeys: true}
		if r.Shown || m.Config.Verbosity > 2 {
			style.Indent = 4
		}
		return arrow + strings.ReplaceAll(asJSON(wholeData(r), style), "\n", "")
	}
	return arrow + dumpData(shownData(r, m.Config), m.Config, true)
}

// wholeData is a result with only the keys left out that its status tells.
func wholeData(r event.Result) *value.Dict {
	data := r.Data.Copy()
	for _, key := range []string{"failed", "skipped", "invocation", "diff"} {
		data.Delete(key)
	}
	if !data.Has("changed") {
		data.Set("changed", r.Status == event.Changed)
	}
	return data
}

// Tree is the callback tree: each host's latest result, in a file of its name.
type Tree struct {
	Dir string
	err error
}

// Emit writes a result.
func (t *Tree) Emit(e event.Event) {
	if r, ok := e.(event.Result); ok && !r.Item && r.Status != event.Skipped && t.err == nil {
		text := printable(asJSON(wholeData(r), value.JSONStyle{SortKeys: true}))
		t.err = errors.Join(os.MkdirAll(t.Dir, 0o755), os.WriteFile(filepath.Join(t.Dir, url.PathEscape(r.Host)), []byte(text), 0o644))
	}
}

// Close tells of a file that could not be written.
func (t *Tree) Close() error { return t.err }
