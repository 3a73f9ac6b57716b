package files

import (
	"context"
	"errors"
	"fmt"

	"nozzle/runner/pyregex"
	"nozzle/runner/remote/module"
	"nozzle/runner/spec"
)

type replaceArguments struct {
	editArguments
	Regexp  string `arg:"regexp,required"`
	Replace string `arg:"replace"`
	After   string `arg:"after"`
	Before  string `arg:"before"`
}

func init() {
	module.Register(spec.Module{
		Name: "ansible.builtin.replace", Summary: "Replace every match of a pattern in a file.", CheckMode: true,
	}, runReplace)
}

var errNoSection = errors.New("Pattern for before/after params did not match the given file")

func runReplace(ctx context.Context, c *module.Call, a *replaceArguments) (module.Result, error) {
	if result, err := a.check(false, "Path"); err != nil {
		return result, err
	}
	var made int
	edited, err := a.editText(ctx, c, a.target(), withUniversalNewlines(c, func(text string, _ bool) (string, error) {
		section, err := a.section(text)
		if err != nil {
			return "", err
		}
		re, err := pyregex.Compile(a.Regexp, pyregex.Multiline)
		if err != nil {
			return "", fmt.Errorf("regexp: %w", err)
		}
		if _, _, err := re.Sub("", a.Replace, 0); err != nil { // a faulty replacement fails whether or not anything matches
			return "", fmt.Errorf("Unable to process replace: %w", err)
		}
		var replaced string
		if replaced, made, err = re.Sub(text[section.start:section.end], a.Replace, 0); err != nil {
			return "", err
		}
		return text[:section.start] + replaced + text[section.end:], nil
	}))
	if errors.Is(err, errNoSection) {
		return module.Result{"msg": err.Error(), "rc": 0}, nil
	} else if err != nil {
		return nil, err
	}
	result := editResult(a.Path, edited, fmt.Sprintf("%d replacements made", made))
	delete(result, "diff")
	if result["rc"] = 0; c.Diff && edited.Content {
		edited.Diff["before_header"], edited.Diff["after_header"] = a.Path, a.Path
		result["diff"] = edited.Diff
	}
	return result, nil
}

// section is the part of text between after and before.
func (a *replaceArguments) section(text string) (span, error) {
	if a.After+a.Before == "" {
		return span{0, len(text)}, nil
	}
	between := "(?P<subsection>.*)"
	if a.After != "" && a.Before != "" {
		between = "(?P<subsection>.*?)"
	}
	re, err := pyregex.Compile(a.After+between+a.Before, pyregex.DotAll)
	if err != nil {
		return span{}, fmt.Errorf("after or before: %w", err)
	}
	match, err := re.Search(text)
	if err != nil {
		return span{}, err
	}
	if match == nil || !match.Matched(re.GroupIndex("subsection")) {
		return span{}, fmt.Errorf("%w: %s", errNoSection, re)
	}
	start, end := match.Span(re.GroupIndex("subsection"))
	return span{start, end}, nil
}
