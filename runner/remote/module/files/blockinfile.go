package files

import (
	"context"
	"fmt"
	"strings"

	"nozzle/runner/pyregex"
	"nozzle/runner/remote/module"
	"nozzle/runner/spec"
)

type blockArguments struct {
	editArguments
	State          string `arg:"state" choices:"absent,present" default:"present"`
	Block          string `arg:"block" alias:"content"`
	Marker         string `arg:"marker" default:"# {mark} ANSIBLE MANAGED BLOCK"`
	MarkerBegin    string `arg:"marker_begin" default:"BEGIN"`
	MarkerEnd      string `arg:"marker_end" default:"END"`
	InsertAfter    string `arg:"insertafter"`
	InsertBefore   string `arg:"insertbefore"`
	Create         bool   `arg:"create"`
	AppendNewline  bool   `arg:"append_newline"`
	PrependNewline bool   `arg:"prepend_newline"`
}

func init() {
	module.Register(spec.Module{
		Name: "ansible.builtin.blockinfile", Summary: "Keep a block of lines between two markers in a file.", CheckMode: true,
		Exclusive: [][]string{{"insertbefore", "insertafter"}},
	}, runBlockInFile)
}

func runBlockInFile(ctx context.Context, c *module.Call, a *blockArguments) (module.Result, error) {
	if result, err := a.check(a.Create, "Path"); err != nil {
		return result, err
	}
	if a.State == "absent" {
		if !exists(a.Path) {
			return module.Result{"msg": fmt.Sprintf("File %s not present", a.Path)}, nil
		}
		a.Block, a.AppendNewline, a.PrependNewline = "", false, false
	}
	target, message := a.target(), "Block inserted"
	target.MakeEmpty = true
	edited, err := a.editText(ctx, c, target, func(old string, exists bool) (string, error) {
		if !exists {
			message = "File created"
		} else if a.Block == "" {
			message = "Block removed"
		}
		return a.place(old)
	})
	if err != nil {
		return nil, err
	}
	return editResult(a.Path, edited, message), nil
}

func (a *blockArguments) place(text string) (string, error) {
	begin, end := strings.ReplaceAll(a.Marker, "{mark}", a.MarkerBegin), strings.ReplaceAll(a.Marker, "{mark}", a.MarkerEnd)
	opening, hasOpening, _ := findLine(text, false, equalTo(begin))
	closing, hasClosing, _ := findLine(text, false, equalTo(end))
	if earlier, found, _ := findLine(text[:closing.start], false, equalTo(begin)); found && begin != end {
		opening = earlier // a stray opening marker further down must not claim the lines before it
	}
	old := span{min(opening.start, closing.start), max(opening.end, closing.end)}
	if !hasOpening || !hasClosing {
		offset, err := a.insertionPoint(text)
		if err != nil {
			return "", err
		}
		old = span{offset, offset}
	}
	head, tail, block := terminated(text[:old.start]), text[old.end:], ""
	if a.Block != "" {
		block = begin + "\n" + terminated(a.Block) + end + "\n"
	}
	if a.PrependNewline && head != "" && head != "\n" && !strings.HasSuffix(head, "\n\n") {
		block = "\n" + block
	}
	if a.AppendNewline && tail != "" && tail[0] != '\n' {
		block += "\n"
	}
	return head + block + tail, nil
}

// insertionPoint also takes a pattern that starts with the flag (?m), which is sought across lines.
func (a *blockArguments) insertionPoint(text string) (int, error) {
	pattern := a.InsertAfter + a.InsertBefore
	flags, _, _ := strings.Cut(pattern, ")")
	if flags, ok := strings.CutPrefix(flags, "(?"); !ok || strings.Trim(flags, "aimsux") != "" || !strings.Contains(flags, "m") {
		return insertionPoint(text, a.InsertAfter, a.InsertBefore, false)
	}
	re, err := pyregex.Compile(pattern, 0)
	if err != nil {
		return 0, fmt.Errorf("insertafter or insertbefore: %w", err)
	}
	match, err := re.Search(text)
	if match == nil {
		return len(text), err
	}
	if a.InsertBefore != "" {
		return strings.LastIndexByte(text[:match.Start()], '\n') + 1, nil
	}
	_, rest, _ := strings.Cut(text[match.End():], "\n")
	return len(text) - len(rest), nil
}
