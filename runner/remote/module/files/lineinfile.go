package files

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"nozzle/runner/pyregex"
	"nozzle/runner/remote/module"
	"nozzle/runner/spec"
)

type lineArguments struct {
	editArguments
	State        string  `arg:"state" choices:"absent,present" default:"present"`
	Regexp       *string `arg:"regexp" alias:"regex"`
	SearchString *string `arg:"search_string"`
	Line         *string `arg:"line" alias:"value"`
	InsertAfter  string  `arg:"insertafter"`
	InsertBefore string  `arg:"insertbefore"`
	Backrefs     bool    `arg:"backrefs"`
	Create       bool    `arg:"create"`
	FirstMatch   bool    `arg:"firstmatch"`
}

func init() {
	module.Register(spec.Module{
		Name: "ansible.builtin.lineinfile", Summary: "Make sure that a line is in a file, or is not.", CheckMode: true,
		Exclusive: [][]string{{"insertbefore", "insertafter"}, {"regexp", "search_string"}, {"backrefs", "search_string"}},
	}, runLineInFile)
}

// lineTest picks lines, which it is given with their endings.
type lineTest func(line string) (bool, error)

func matching(re *pyregex.Regexp) lineTest {
	return func(line string) (bool, error) {
		match, err := re.Search(line)
		return match != nil, err
	}
}

// span is a line's place in a text.
type span struct{ start, end int }

// findLine returns the last line that test picks, or the first; it looks from that end, and no further than it must.
func findLine(text string, first bool, test lineTest) (line span, found bool, err error) {
	for rest := (span{0, len(text)}); rest.start < rest.end; {
		if line = rest; !first {
			line.start = strings.LastIndexByte(text[:rest.end-1], '\n') + 1
			rest.end = line.start
		} else if n := strings.IndexByte(text[rest.start:], '\n'); n >= 0 {
			line.end = rest.start + n + 1
			rest.start = line.end
		} else {
			rest.start = rest.end
		}
		if found, err = test(text[line.start:line.end]); found || err != nil {
			return line, found, err
		}
	}
	return span{}, false, nil
}

func equalTo(wanted string) lineTest {
	return func(line string) (bool, error) { return withoutEnding(line) == wanted, nil }
}

func runLineInFile(ctx context.Context, c *module.Call, a *lineArguments) (module.Result, error) {
	const matchesAll = "The %s is an empty string, which will match every line in the file. This may have unintended consequences, " +
		"such as replacing the last line in the file rather than appending.%s"
	var re *pyregex.Regexp
	var test lineTest
	switch {
	case a.Regexp != nil:
		if *a.Regexp == "" {
			c.Warnf(matchesAll, "regular expression", " If this is desired, use '^' to match every line in the file and avoid this warning.")
		}
		var err error
		if re, err = pyregex.Compile(*a.Regexp, 0); err != nil {
			return nil, fmt.Errorf("regexp: %w", err)
		}
		test = matching(re)
	case a.SearchString != nil:
		if *a.SearchString == "" {
			c.Warnf(matchesAll, "search string", "")
		}
		test = func(line string) (bool, error) { return strings.Contains(line, *a.SearchString), nil }
	}
	present := a.State == "present"
	switch {
	case present && a.Backrefs && re == nil:
		return nil, errors.New("regexp is required with backrefs=true")
	case present && a.Line == nil:
		return nil, errors.New("line is required with state=present")
	case test == nil && a.Line == nil:
		return nil, errors.New("state=absent needs line, regexp or search_string")
	}
	if result, err := a.check(a.Create || !present, "Destination"); err != nil {
		return result, err
	}
	if !present && !exists(a.Path) {
		return module.Result{"msg": "file not present"}, nil
	}
	var message string
	var removed int
	edited, err := a.editText(ctx, c, a.target(), withUniversalNewlines(c, func(old string, _ bool) (text string, err error) {
		if present {
			text, message, err = a.ensure(old, re, test)
			return text, err
		}
		if test == nil {
			test = equalTo(*a.Line)
		}
		text, removed, err = removeLines(old, test)
		message = fmt.Sprintf("%d line(s) removed", removed)
		return text, err
	}))
	if err != nil {
		return nil, err
	}
	result := editResult(a.Path, edited, message)
	delete(result, "backup_file")
	if result["backup"] = edited.Backup; !present {
		result["found"] = removed
	}
	return result, nil
}

func removeLines(text string, test lineTest) (rest string, removed int, err error) {
	var kept strings.Builder
	copied, at := 0, 0
	for line := range strings.Lines(text) {
		picked, err := test(line)
		if err != nil {
			return "", 0, err
		}
		if picked {
			kept.Grow(len(text) - copied)
			kept.WriteString(text[copied:at])
			copied = at + len(line)
			removed++
		}
		at += len(line)
	}
	if removed == 0 {
		return text, 0, nil
	}
	kept.WriteString(text[copied:])
	return kept.String(), removed, nil
}

// ensure replaces the line that test picks; failing that, it adds the line unless it is there.
func (a *lineArguments) ensure(text string, re *pyregex.Regexp, test lineTest) (edited, message string, err error) {
	line, found := *a.Line, false
	var at span
	if test != nil {
		if at, found, err = findLine(text, a.FirstMatch, test); err != nil {
			return "", "", err
		}
	}
	if found && a.Backrefs {
		match, err := re.Search(text[at.start:at.end])
		if err == nil {
			line, err = match.Expand(line)
		}
		if err != nil {
			return "", "", fmt.Errorf("line: %w", err)
		}
	}
	if !found {
		at, found, _ = findLine(text, false, equalTo(line))
	}
	if found {
		if line = strings.TrimSuffix(line, "\n") + "\n"; text[at.start:at.end] == line {
			return text, "", nil
		}
		return text[:at.start] + line + text[at.end:], "line replaced", nil
	}
	if a.Backrefs {
		return text, "", nil
	}
	offset, err := insertionPoint(text, a.InsertAfter, a.InsertBefore, a.FirstMatch)
	return terminated(text[:offset]) + line + "\n" + text[offset:], "line added", err
}

// insertionPoint is the offset that insertafter or insertbefore names. A pattern that matches nothing means the end.
func insertionPoint(text, after, before string, first bool) (int, error) {
	pattern := after + before
	switch {
	case pattern == "BOF":
		return 0, nil
	case pattern == "" || after == "EOF":
		return len(text), nil
	}
	re, err := pyregex.Compile(pattern, 0)
	if err != nil {
		return 0, fmt.Errorf("insertafter or insertbefore: %w", err)
	}
	switch line, found, err := findLine(text, first, matching(re)); {
	case !found:
		return len(text), err
	case after != "":
		return line.end, nil
	default:
		return line.start, nil
	}
}
