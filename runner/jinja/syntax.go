package jinja

import (
	"strings"

	"nozzle/runner/value"
)

// Syntax holds the settings that decide how a template's text is read. Start from DefaultSyntax.
type Syntax struct {
	BlockStart, BlockEnd       string
	VariableStart, VariableEnd string
	CommentStart, CommentEnd   string
	// TrimBlocks drops the newline after a block tag, and LstripBlocks the indentation before one.
	TrimBlocks, LstripBlocks bool
	// NewlineSequence ends each line of the template's own text, whatever ended it in the file.
	NewlineSequence string

	keepTrailingNewline bool
}

// DefaultSyntax is Ansible's.
func DefaultSyntax() Syntax {
	return Syntax{
		BlockStart: "{%", BlockEnd: "%}", VariableStart: "{{", VariableEnd: "}}", CommentStart: "{#", CommentEnd: "#}",
		TrimBlocks: true, NewlineSequence: "\n",
	}
}

const headerPrefix = "#jinja2:"

// applyHeader reads the settings in a first line such as `#jinja2: trim_blocks: False, lstrip_blocks: True`.
func (s *Syntax) applyHeader(settings string) {
	texts := map[string]*string{
		"block_start_string": &s.BlockStart, "block_end_string": &s.BlockEnd,
		"variable_start_string": &s.VariableStart, "variable_end_string": &s.VariableEnd,
		"comment_start_string": &s.CommentStart, "comment_end_string": &s.CommentEnd,
		"newline_sequence": &s.NewlineSequence,
	}
	switches := map[string]*bool{
		"trim_blocks": &s.TrimBlocks, "lstrip_blocks": &s.LstripBlocks, "keep_trailing_newline": &s.keepTrailingNewline,
	}
	for pair := range strings.SplitSeq(settings, ",") {
		if strings.TrimSpace(pair) == "" {
			continue
		}
		name, literal, _ := strings.Cut(pair, ":")
		name = strings.TrimSpace(name)
		setting, ok := value.ParseLiteral(strings.TrimSpace(literal))
		text, isText := setting.(string)
		switch {
		case !ok:
			failf("failed to parse jinja2 override '%s': write it as key:value",
				strings.TrimSpace(pair))
		case switches[name] != nil:
			*switches[name] = value.Truth(setting)
		case texts[name] == nil:
			failf("the #jinja2 setting '%s' is not supported", name)
		case !isText:
			failf("the #jinja2 setting '%s' must be a quoted string", name)
		default:
			*texts[name] = text
		}
	}
}

func (s *Syntax) validate() {
	for _, delimiter := range [...]string{s.BlockStart, s.BlockEnd, s.VariableStart, s.VariableEnd, s.CommentStart, s.CommentEnd} {
		if delimiter == "" {
			failf("a template delimiter cannot be empty")
		}
	}
	if s.BlockStart == s.VariableStart || s.BlockStart == s.CommentStart || s.VariableStart == s.CommentStart {
		failf("block, variable and comment start strings must be different")
	}
	if s.NewlineSequence != "\n" && s.NewlineSequence != "\r\n" && s.NewlineSequence != "\r" {
		failf(`newline_sequence must be one of \n, \r or \r\n`)
	}
}
