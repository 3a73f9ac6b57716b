package filter

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"nozzle/runner/jinja"
	"nozzle/runner/pyregex"
	"nozzle/runner/value"
)

func init() {
	jinja.RegisterFilter("regex_replace", jinja.Pure, regexReplace)
	jinja.RegisterFilter("regex_search", jinja.Pure, regexSearch)
	jinja.RegisterFilter("regex_findall", jinja.Pure, regexFindAll)
	jinja.RegisterFilter("regex_escape", jinja.Pure, regexEscape)
	jinja.RegisterTest("match", jinja.Pure, regexTest("match"))
	jinja.RegisterTest("search", jinja.Pure, regexTest("search"))
	jinja.RegisterTest("regex", jinja.Pure, regexTest(""))
}

// pattern is the arguments that every regex filter takes.
type pattern struct {
	text                  string
	ignoreCase, multiline bool
}

func (p *pattern) bind(c *jinja.Call, signature string, targets ...any) (*pyregex.Regexp, error) {
	if err := c.Bind(signature, targets...); err != nil {
		return nil, err
	}
	var flags pyregex.Flags
	if p.ignoreCase {
		flags |= pyregex.IgnoreCase
	}
	if p.multiline {
		flags |= pyregex.Multiline
	}
	return pyregex.Compile(p.text, flags)
}

func regexReplace(c *jinja.Call) (any, error) {
	var p pattern
	var replacement string
	var count, mandatory int
	re, err := p.bind(c, "pattern? replacement? ignorecase? multiline? count? mandatory_count?",
		&p.text, &replacement, &p.ignoreCase, &p.multiline, &count, &mandatory)
	if err != nil {
		return nil, err
	}
	return runPattern(c, re, value.Str(c.Input), func(text string) (string, error) {
		result, made, err := re.Sub(text, replacement, count)
		if err == nil && mandatory != 0 && made != mandatory {
			err = fmt.Errorf("'%s' should match %d times, but matches %d times", p.text, mandatory, made)
		}
		return result, err
	})
}

func regexSearch(c *jinja.Call) (any, error) {
	var p pattern
	var references []any
	re, err := p.bind(c, "regex *groups ignorecase? multiline?", &p.text, &references, &p.ignoreCase, &p.multiline)
	if err != nil {
		return nil, err
	}
	groups := make([]int, len(references))
	for i, reference := range references {
		if groups[i], err = groupNumber(re, value.Str(reference)); err != nil {
			return nil, err
		}
	}
	match, err := runPattern(c, re, value.Str(c.Input), re.Search)
	if match == nil {
		return nil, err
	}
	if len(groups) == 0 {
		return match.Group(0), nil
	}
	found := make([]any, len(groups))
	for i, group := range groups {
		if match.Matched(group) {
			found[i] = match.Group(group)
		}
	}
	return value.NewList(found...), nil
}

// groupNumber reads \1 or \g<name>.
func groupNumber(re *pyregex.Regexp, reference string) (int, error) {
	if !strings.HasPrefix(reference, `\`) {
		return 0, errors.New(`Unknown argument: name a group as \1 or \g<name>`)
	}
	name := strings.TrimSuffix(strings.TrimPrefix(reference[1:], "g<"), ">")
	number, err := strconv.Atoi(name)
	if err != nil {
		number = re.GroupIndex(name)
	}
	if number < 0 || number > re.NumGroups() {
		return 0, fmt.Errorf("no such group: %s", reference)
	}
	return number, nil
}

func regexFindAll(c *jinja.Call) (any, error) {
	var p pattern
	re, err := p.bind(c, "regex multiline? ignorecase?", &p.text, &p.multiline, &p.ignoreCase)
	if err != nil {
		return nil, err
	}
	matches, err := runPattern(c, re, value.Str(c.Input), re.FindAll)
	found := make([]any, len(matches))
	for i, match := range matches {
		if re.NumGroups() > 1 {
			found[i] = value.NewTuple(value.ListOf(match.Groups()).Items...)
		} else {
			found[i] = match.Group(re.NumGroups())
		}
	}
	return value.NewList(found...), err
}

func regexEscape(c *jinja.Call) (any, error) {
	kind, text := "python", value.Str(c.Input)
	err := c.Bind("re_type?", &kind)
	switch kind {
	case "python":
		return pyregex.Escape(text), err
	case "posix_basic":
		return strings.NewReplacer(`]`, `\]`, `[`, `\[`, `.`, `\.`, `^`, `\^`, `$`, `\$`, `*`, `\*`, `\`, `\\`).Replace(text), err
	case "posix_extended":
		return nil, fmt.Errorf("Regex type (%s) not yet implemented", kind)
	}
	return nil, fmt.Errorf("Invalid regex type (%s)", kind)
}

// regexTest makes a test that uses one of re's methods, or lets match_type choose.
func regexTest(fixed string) jinja.Test {
	return func(c *jinja.Call) (bool, error) {
		var p pattern
		method := "search"
		re, err := p.bind(c, "pattern? ignorecase? multiline? match_type?", &p.text, &p.ignoreCase, &p.multiline, &method)
		if err != nil {
			return false, err
		}
		var match *pyregex.Match
		switch text := value.Str(c.Input); cmp.Or(fixed, method) {
		case "search":
			match, err = runPattern(c, re, text, re.Search)
		case "match":
			match, err = runPattern(c, re, text, re.Match)
		case "fullmatch":
			match, err = runPattern(c, re, text, re.FullMatch)
		default:
			err = fmt.Errorf("match_type must be search, match or fullmatch, got %s", method)
		}
		return match != nil, err
	}
}

// runPattern returns operation(text), where operation is a method of re. A backtracking search can be interrupted.
func runPattern[T any](c *jinja.Call, re *pyregex.Regexp, text string, operation func(string) (T, error)) (T, error) {
	if !re.MayBacktrack(text) {
		return operation(text)
	}
	return jinja.RunInterruptibly(c.Context, func() (T, error) { return operation(text) })
}
