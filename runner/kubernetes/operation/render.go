package operation

import (
	"slices"
	"strings"
)

const (
	// lineWidth is the width at which a list of names wraps.
	lineWidth = 120
	indent    = "  "
)

// Render returns the plan as text.
func (p *Plan) Render() string {
	sections := groupSections(p.Impacts, p.Notes)
	lines := []string{"Cluster: " + p.Cluster}
	for _, target := range p.Targets {
		if target.Description != "" {
			lines = append(lines, target.Description)
		}
		for _, section := range sections[target.Name] {
			lines = append(lines, renderNote(section, indent)...)
		}
	}
	for _, section := range sections[""] {
		lines = append(lines, renderNote(section, "")...)
	}
	return strings.Join(lines, "\n")
}

// groupSections returns, for each target, its notes followed by one note for each category of its impacts.
func groupSections(impacts []Impact, notes []Note) map[string][]Note {
	sections := map[string][]Note{}
	for _, note := range notes {
		note.Items = slices.Clip(note.Items)
		sections[note.Target] = append(sections[note.Target], note)
	}
	for _, impact := range impacts {
		targetSections := sections[impact.Target]
		index := slices.IndexFunc(targetSections, func(note Note) bool { return note.Text == impact.Category })
		if index < 0 {
			index, targetSections = len(targetSections), append(targetSections, Note{Text: impact.Category})
		}
		targetSections[index].Items = append(targetSections[index].Items, impact.Description)
		sections[impact.Target] = targetSections
	}
	return sections
}

// renderNote lists every item: names after the heading, separated by commas, and phrases on lines of their own.
func renderNote(note Note, prefix string) []string {
	if len(note.Items) == 0 {
		return []string{prefix + note.Text}
	}
	lines := []string{prefix + note.Text + ":"}
	isPhrase := func(item string) bool { return strings.Count(item, " ") > 1 || strings.Contains(item, ",") }
	hasPhrases := slices.ContainsFunc(note.Items, isPhrase)
	for i, item := range note.Items {
		if !hasPhrases && i < len(note.Items)-1 {
			item += ","
		}
		if last := &lines[len(lines)-1]; (!hasPhrases || len(note.Items) == 1) && len(*last)+len(item) < lineWidth {
			*last += " " + item
		} else {
			lines = append(lines, prefix+indent+item)
		}
	}
	return lines
}
