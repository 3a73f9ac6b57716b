package report

import (
	"fmt"
	"slices"

	"github.com/fatih/color"

	"nozzle/runner/event"
	"nozzle/runner/value"
)

func (t *Text) recap(recap event.Recap) {
	t.banner("PLAY RECAP")
	for _, tally := range recap.Hosts {
		t.tally(tally)
	}
	t.Println("")
	if t.Config.ShowCustomStats && recap.Custom.Len() > 0 {
		t.customStats(recap.Custom)
	}
	if recap.Check && t.Config.CheckModeMarkers {
		t.banner("DRY RUN")
	}
	if recap.Stopped != nil {
		t.banner("INTERRUPTED")
	}
	for _, stop := range recap.Stopped {
		when := "during"
		if stop.Finished {
			when = "after"
		}
		line := fmt.Sprintf("%-26s : stopped %s [%s] (%s:%d)", stop.Host, when, stop.Task.Name, stop.Task.At.File, stop.Task.At.Line)
		if stop.Detail != "" {
			line += "; " + stop.Detail
		}
		t.Println(line)
	}
}

func (t *Text) tally(tally event.Tally) {
	shade := colorOK
	if tally.Failed+tally.Unreachable > 0 {
		shade = colorError
	} else if tally.Changed > 0 {
		shade = colorChanged
	}
	bare := fmt.Sprintf("%-26s", printable(tally.Host))
	line := t.paint(shade, bare) + " :"
	bare += " :"
	for _, count := range []struct {
		name  string
		n     int
		shade color.Attribute
	}{
		{"ok", tally.OK, colorOK}, {"changed", tally.Changed, colorChanged}, {"unreachable", tally.Unreachable, colorUnreachable},
		{"failed", tally.Failed, colorError}, {"skipped", tally.Skipped, colorSkipped}, {"rescued", tally.Rescued, colorOK},
		{"ignored", tally.Ignored, colorWarning},
	} {
		if count.n == 0 {
			count.shade = plain
		}
		cell := fmt.Sprintf("%s=%-4d", count.name, count.n)
		line, bare = line+" "+t.paint(count.shade, cell), bare+" "+cell
	}
	t.write(line, bare)
}

func (t *Text) customStats(custom *value.Dict) {
	t.banner("CUSTOM STATS: ")
	show := func(label, owner string) {
		t.Println("\t" + label + ": { " + asJSON(custom.Value(owner), value.JSONStyle{SortKeys: true})[1:])
	}
	for _, owner := range slices.Sorted(slices.Values(custom.Names())) {
		if owner != "_run" {
			show(owner, owner)
		}
	}
	if custom.Has("_run") {
		t.Println("")
		show("RUN", "_run")
	}
	t.Println("")
}
