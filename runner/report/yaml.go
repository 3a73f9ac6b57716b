package report

import (
	"crypto/rand"
	"strconv"
	"strings"

	"nozzle/runner/value"
	"nozzle/runner/yamlout"
)

// communityYAML is a result as community.general.yaml shows it.
func communityYAML(data *value.Dict) string {
	head := ""
	if changed, ok := data.Get("changed"); ok {
		head = "changed=" + strings.ToLower(value.Str(changed)) + " "
		data.Delete("changed")
	}
	return head + resultYAML(data, yamlout.Style{Indent: 2, Width: 1000, SortKeys: true}, true)
}

// resultYAML is a result as indented YAML that starts on a new line. If readable, text of several lines is written
// as a block, and not repeated as a list.
func resultYAML(data *value.Dict, style yamlout.Style, readable bool) string {
	if data.Len() == 0 {
		return ""
	}
	var text string
	if readable {
		blocks := textBlocks{mark: rand.Text()}
		text = blocks.restore(yamlout.Marshal(blocks.extract(data), style), style)
	} else {
		text = yamlout.Marshal(data, style)
	}
	return indented("\n"+strings.TrimSuffix(text, "\n"), style.Indent)
}

// indented moves every line but the first to the right. An empty line stays empty.
func indented(text string, by int) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		if i > 0 && line != "" {
			lines[i] = strings.Repeat(" ", by) + line
		}
	}
	return strings.Join(lines, "\n")
}

// textBlocks gives some scalars of a document a style of their own, where yamlout has one for all: each is replaced by
// a numbered mark, and written into the mark's place afterwards.
type textBlocks struct {
	mark  string
	texts []string
}

func (b *textBlocks) extract(v any) any {
	switch v := v.(type) {
	case string:
		if !strings.Contains(v, "\n") {
			return v
		}
		lines := strings.Split(strings.TrimRight(v, " \t\r\n"), "\n")
		for i, line := range lines { // YAML has no block form for tabs or for space at the end of a line
			lines[i] = strings.ReplaceAll(strings.TrimRight(line, " \t\r"), "\t", "        ")
		}
		b.texts = append(b.texts, strings.Join(lines, "\n"))
		return b.mark + strconv.Itoa(len(b.texts)-1)
	case *value.List:
		list := &value.List{Items: make([]any, len(v.Items))}
		for i, item := range v.Items {
			list.Items[i] = b.extract(item)
		}
		return list
	case *value.Dict:
		dict := value.NewDict(v.Len())
		for key, item := range v.All() {
			if key == "stdout_lines" && v.Has("stdout") || key == "stderr_lines" && v.Has("stderr") {
				item = "<omitted>"
			}
			dict.Set(key, b.extract(item))
		}
		return dict
	}
	return v
}

func (b *textBlocks) restore(document string, style yamlout.Style) string {
	style.Quote = '|'
	var restored strings.Builder
	for line := range strings.Lines(document) {
		before, number, marked := strings.Cut(line, b.mark)
		if restored.WriteString(before); !marked {
			continue
		}
		// A block is indented from its key, or from its dash if it has no key.
		column := len(before) - len(strings.TrimLeft(before, " -"))
		if column == len(before) {
			column = strings.LastIndexByte(before, '-')
		}
		i, _ := strconv.Atoi(strings.TrimSpace(number))
		restored.WriteString(indented(strings.TrimSuffix(yamlout.Marshal(b.texts[i], style), "\n"), column) + "\n")
	}
	return restored.String()
}
