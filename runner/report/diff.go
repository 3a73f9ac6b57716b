package report

import (
	"cmp"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"nozzle/runner/value"
)

var diffNotes = [][2]string{
	{"dst_binary", "diff skipped: destination file appears to be binary"},
	{"src_binary", "diff skipped: source file appears to be binary"},
	{"dst_larger", "diff skipped: destination file size is greater than "},
	{"src_larger", "diff skipped: source file size is greater than "},
}

// diff shows a result's "diff", which is one entry or a list of them.
func (d *Display) diff(entries any, context int) {
	for _, entry := range value.Items(entries) {
		entry, _ := entry.(*value.Dict)
		for _, note := range diffNotes {
			if v, ok := entry.Get(note[0]); ok && strings.HasSuffix(note[1], " ") {
				d.Println(note[1] + value.Str(v))
			} else if ok {
				d.Println(note[1])
			}
		}
		if entry.Has("before") && entry.Has("after") {
			d.unified(entry, context)
		}
		if prepared := value.Field[string](entry, "prepared"); prepared != "" {
			d.Println(prepared)
		}
	}
}

func (d *Display) unified(entry *value.Dict, context int) {
	side := func(name string) (header, text string) {
		header = name
		if more := entry.Value(name + "_header"); more != nil {
			header += ": " + value.Str(more)
		}
		if dict, ok := entry.Value(name).(*value.Dict); ok {
			return header, asJSON(dict, value.JSONStyle{Indent: 4, SortKeys: true}) + "\n"
		}
		return header, value.Str(cmp.Or(entry.Value(name), any("")))
	}
	beforeHeader, before := side("before")
	afterHeader, after := side("after")
	text, err := udiff.ToUnified(beforeHeader, afterHeader, before, udiff.Lines(before, after), context)
	if err != nil {
		d.Warn("cannot show the diff: " + err.Error())
	}
	if text == "" {
		return
	}
	for line := range strings.SplitSeq(text, "\n") {
		switch {
		case strings.HasPrefix(line, "+"):
			d.print(colorOK, line)
		case strings.HasPrefix(line, "-"):
			d.print(colorError, line)
		case strings.HasPrefix(line, "@@"):
			d.print(colorSkipped, line)
		default:
			d.Println(line)
		}
	}
}
