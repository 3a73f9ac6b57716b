package report

import (
	"crypto/rand"
	"fmt"
	"time"

	"nozzle/runner/event"
	"nozzle/runner/source"
	"nozzle/runner/value"
)

// JSON is the callback ansible.posix.json: one document for each playbook, and nothing else on standard output.
type JSON struct {
	*Display
	plays []any
	play  *value.Dict
	// tasks are the current play's. Where hosts walk alone, their events for one task share an entry.
	tasks       map[*event.Task]*value.Dict
	interleaved map[event.TaskID]*value.Dict
}

// NewJSON makes an empty report.
func NewJSON(d *Display) *JSON { return &JSON{Display: d} }

func timestamp() string { return time.Now().UTC().Format("2006-01-02T15:04:05.000000Z") }

func place(at source.Position) string { return fmt.Sprintf("%s:%d", at.File, at.Line) }

func heading(name string, at source.Position) *value.Dict {
	id := make([]byte, 16)
	rand.Read(id)
	return value.DictOf("name", name, "path", place(at), "duration", value.DictOf("start", timestamp()),
		"id", fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:]))
}

// Emit records an event.
func (j *JSON) Emit(e event.Event) {
	switch e := e.(type) {
	case event.PlayStart:
		j.play = value.DictOf("play", heading(e.Name, e.At), "tasks", value.NewList())
		j.plays, j.tasks, j.interleaved = append(j.plays, j.play), map[*event.Task]*value.Dict{}, map[event.TaskID]*value.Dict{}
	case *event.Task:
		j.entry(e, "")
	case event.Result:
		if !e.Item {
			j.result(e)
		}
	case event.Message:
		if e.Text != "" {
			j.printError(plain, e.Text)
		}
	case event.Recap:
		j.recap(e)
	}
}

func (j *JSON) entry(task *event.Task, host string) *value.Dict {
	entry := j.tasks[task]
	if task.Interleaved {
		if entry = j.interleaved[task.ID]; value.Field[*value.Dict](entry, "hosts").Has(host) {
			entry = nil // the host runs this handler again
		}
	}
	if entry == nil {
		entry = value.DictOf("task", heading(task.Name, task.At), "hosts", value.NewDict(task.Hosts))
		tasks := value.Field[*value.List](j.play, "tasks")
		tasks.Items, j.tasks[task], j.interleaved[task.ID] = append(tasks.Items, entry), entry, entry
	}
	return entry
}

func (j *JSON) result(r event.Result) {
	entry, data := j.entry(r.Task, r.Host), wholeData(r)
	data.Set("action", r.Task.Module)
	switch r.Status {
	case event.Failed:
		data.Set("failed", true)
	case event.Skipped:
		data.Set("skipped", true)
	default:
	}
	if r.Diff && r.Data.Has("diff") {
		data.Set("diff", r.Data.Value("diff"))
	}
	value.Field[*value.Dict](entry, "hosts").Set(r.Host, data)
	for _, ended := range []*value.Dict{value.Field[*value.Dict](entry, "task"), value.Field[*value.Dict](j.play, "play")} {
		value.Field[*value.Dict](ended, "duration").Set("end", timestamp())
	}
}

func (j *JSON) recap(recap event.Recap) {
	stats, custom, global := value.NewDict(len(recap.Hosts)), value.NewDict(0), any(value.NewDict(0))
	for _, t := range recap.Hosts {
		stats.Set(t.Host, value.DictOf("ok", t.OK, "changed", t.Changed, "unreachable", t.Unreachable, "failures", t.Failed,
			"skipped", t.Skipped, "rescued", t.Rescued, "ignored", t.Ignored))
	}
	for owner, recorded := range recap.Custom.Named() {
		if owner == "_run" {
			global = recorded
		} else {
			custom.Set(owner, recorded)
		}
	}
	document := value.DictOf("plays", value.NewList(j.plays...), "stats", stats, "custom_stats", custom, "global_custom_stats", global)
	text, err := value.JSON(document, value.JSONStyle{Indent: 4, SortKeys: true, ASCII: true})
	if err != nil { // keys of mixed types have no order
		text = asJSON(document, value.JSONStyle{Indent: 4, ASCII: true})
	}
	j.Println(text)
	j.plays = nil
}

// Close shows the results of a playbook that ended without a recap.
func (j *JSON) Close() error {
	if j.plays != nil {
		j.recap(event.Recap{})
	}
	return nil
}
