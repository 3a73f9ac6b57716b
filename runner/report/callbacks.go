package report

import (
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"nozzle/runner/config"
	"nozzle/runner/event"
)

type newReport func(*Display, *config.Config) event.Sink

// stdoutCallbacks are the reports of which one has standard output, and extraCallbacks those that callbacks_enabled adds.
var (
	stdoutCallbacks = map[string]newReport{
		"default": newText,
		"yaml":    newText,
		"minimal": func(d *Display, c *config.Config) event.Sink { return &Minimal{Display: d, Config: c} },
		"oneline": func(d *Display, c *config.Config) event.Sink { return &Minimal{Display: d, Config: c, OneLine: true} },
		"json":    func(d *Display, _ *config.Config) event.Sink { return NewJSON(d) },
	}
	extraCallbacks = map[string]newReport{
		"profile_tasks": func(d *Display, c *config.Config) event.Sink { return NewProfile(d, c) },
		"timer":         func(d *Display, _ *config.Config) event.Sink { return &Timer{d, time.Now()} },
		"junit":         func(_ *Display, c *config.Config) event.Sink { return NewJUnit(c) },
	}
)

func newText(d *Display, c *config.Config) event.Sink {
	return &Text{Display: d, Config: c, ShowArgs: c.DisplayArgsToStdout}
}

// CallbackNames lists what stdout_callback and callbacks_enabled can name.
func CallbackNames() (stdout, extra []string) {
	return slices.Sorted(maps.Keys(stdoutCallbacks)), slices.Sorted(maps.Keys(extraCallbacks))
}

// Callbacks hands each event to every report that the configuration asks for, one event at a time.
type Callbacks struct {
	display *Display
	mu      sync.Mutex
	reports []event.Sink
	// isStdoutJSON sends plans and summaries to standard error, so that standard output stays one JSON document.
	isStdoutJSON bool
}

// NewAdhocCallbacks is NewCallbacks for a single task, which heeds the configured ones only under bin_ansible_callbacks.
// It records its choice in c. tree, if not empty, is a folder for each host's result.
func NewAdhocCallbacks(d *Display, c *config.Config, oneLine bool, tree string) *Callbacks {
	stdout, extra := "minimal", []string(nil)
	if c.LoadCallbackPlugins {
		extra = c.CallbacksEnabled
	}
	if oneLine {
		stdout = "oneline"
	} else if c.LoadCallbackPlugins && c.StdoutCallback != "default" {
		stdout = c.StdoutCallback
	}
	c.StdoutCallback, c.CallbacksEnabled = stdout, extra
	callbacks := NewCallbacks(d, c)
	if tree != "" {
		callbacks.reports = append(callbacks.reports, &Tree{Dir: tree})
	}
	return callbacks
}

// NewCallbacks picks reports by the names of Ansible's callbacks. One that Nozzle lacks only warns, as under Ansible.
func NewCallbacks(d *Display, c *config.Config) *Callbacks {
	callbacks := &Callbacks{display: d, isStdoutJSON: shortName(c.StdoutCallback) == "json"}
	if d.screen != nil {
		callbacks.reports = append(callbacks.reports, &Status{display: d, running: map[string]event.Working{}, since: map[string]time.Time{}})
	}
	first := stdoutCallbacks[shortName(c.StdoutCallback)]
	if first == nil {
		first = newText
		d.Warn("the stdout callback '" + c.StdoutCallback + "' is not supported: using the default")
	}
	callbacks.reports = append(callbacks.reports, first(d, c))
	added := map[string]bool{}
	for _, name := range c.CallbacksEnabled {
		switch short := shortName(name); {
		case added[short] || stdoutCallbacks[short] != nil:
		case extraCallbacks[short] == nil:
			d.Warn("Skipping callback plugin '" + name + "', which is not supported")
		default:
			added[short], callbacks.reports = true, append(callbacks.reports, extraCallbacks[short](d, c))
		}
	}
	return callbacks
}

func shortName(name string) string { return name[strings.LastIndexByte(name, '.')+1:] }

// Emit passes an event on.
func (c *Callbacks) Emit(e event.Event) {
	switch original := e.(type) {
	case event.Warning:
		c.display.Warn(original.Text)
		return
	case event.Report:
		c.display.printReport(original.Text, c.isStdoutJSON)
		return
	case event.Result:
		e = resultWithoutPasswords(original)
	case event.Retry:
		original.Result = resultWithoutPasswords(original.Result)
		e = original
	case event.Included:
		original.Label = withoutPasswords(original.Label)
		e = original
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, report := range c.reports {
		report.Emit(e)
	}
}

// Close ends the reports, also of a run that an error cut short, and tells of files that could not be written.
func (c *Callbacks) Close() (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, report := range c.reports {
		if closer, ok := report.(io.Closer); ok {
			err = errors.Join(err, closer.Close())
		}
	}
	return err
}
