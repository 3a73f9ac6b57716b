package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"nozzle/runner/action"
	"nozzle/runner/charset"
	"nozzle/runner/jinja"
	"nozzle/runner/lookup"
	"nozzle/runner/remote/module/files"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

type templateArguments struct {
	Source string `arg:"src"`
	files.Placement
	BlockStart      string `arg:"block_start_string" default:"{%"`
	BlockEnd        string `arg:"block_end_string" default:"%}"`
	VariableStart   string `arg:"variable_start_string" default:"{{"`
	VariableEnd     string `arg:"variable_end_string" default:"}}"`
	CommentStart    string `arg:"comment_start_string" default:"{#"`
	CommentEnd      string `arg:"comment_end_string" default:"#}"`
	TrimBlocks      bool   `arg:"trim_blocks" default:"true"`
	LstripBlocks    bool   `arg:"lstrip_blocks"`
	NewlineSequence string `arg:"newline_sequence" default:"\\n"`
	OutputEncoding  string `arg:"output_encoding" default:"utf-8"`
}

func init() {
	action.RegisterRemote(spec.Module{
		Name: "ansible.builtin.template", Summary: "Render a Jinja template to a file on the host.", CheckMode: true,
	}, prepareTemplate)
}

func prepareTemplate(_ context.Context, t *action.Task, a *templateArguments) (remote action.Remote, err error) {
	newline := files.Unescape(a.NewlineSequence)
	switch {
	case a.Source == "" || a.Dest == "":
		return remote, errors.New("src and dest are required")
	case !slices.Contains([]string{"\n", "\r", "\r\n"}, newline):
		return remote, errors.New("newline_sequence must be \\n, \\r or \\r\\n")
	}
	source, err := find(t, "templates", a.Source)
	if err != nil {
		return remote, err
	}
	info, err := os.Stat(source)
	if err != nil {
		return remote, err
	}
	text, err := lookup.RenderFile(t.Vars.With(value.DictOf("template_destpath", a.Dest)), source, jinja.Syntax{
		BlockStart: a.BlockStart, BlockEnd: a.BlockEnd, VariableStart: a.VariableStart, VariableEnd: a.VariableEnd,
		CommentStart: a.CommentStart, CommentEnd: a.CommentEnd, TrimBlocks: a.TrimBlocks, LstripBlocks: a.LstripBlocks, NewlineSequence: newline,
	})
	if err != nil {
		return remote, err
	}
	encoded, err := charset.Encode(text, cmp.Or(a.OutputEncoding, "utf-8"))
	if err != nil {
		return remote, fmt.Errorf("output_encoding: %w", err)
	}
	file := inMemory([]byte(encoded))
	file.mode = modeOf(info)
	call, err := copyCall(t, file, source, filepath.Base(source))
	return only(call), err
}
