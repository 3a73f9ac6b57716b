package sshconfig

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
)

// Limits on configuration files. ssh has the same one on depth.
const (
	maxIncludeDepth = 16
	maxFiles        = 10_000
)

// line is one directive of a file.
type line struct {
	place, keyword, rest string
	// words is rest, split, for Host and Match; included holds the files of an Include.
	words    []string
	included [][]line
}

// fileReader reads a file and those that it includes, whose relative paths start from dir.
type fileReader struct {
	home, dir string
	files     int
}

func (r *fileReader) read(name string, depth int) ([]line, error) {
	if r.files++; depth > maxIncludeDepth || r.files > maxFiles {
		return nil, fmt.Errorf("%s: too many nested Include directives", name)
	}
	data, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	lines := parseLines(name, string(data))
	for i, l := range lines {
		if l.keyword != "include" {
			continue
		}
		for _, pattern := range fields(l.rest) {
			if pattern = expandHome(pattern, r.home); !filepath.IsAbs(pattern) {
				pattern = filepath.Join(r.dir, pattern)
			}
			names, _ := filepath.Glob(pattern) // A malformed pattern matches nothing.
			for _, name := range names {
				included, err := r.read(name, depth+1)
				if err != nil && !errors.Is(err, fs.ErrNotExist) {
					return nil, err
				}
				lines[i].included = append(lines[i].included, included)
			}
		}
	}
	return lines, nil
}

func parseLines(name, text string) (lines []line) {
	for i, text := range strings.Split(strings.TrimPrefix(text, "\ufeff"), "\n") {
		keyword, rest := splitLine(text)
		if keyword == "" || keyword[0] == '#' {
			continue
		}
		l := line{place: fmt.Sprintf("%s:%d", name, i+1), keyword: keyword, rest: rest}
		if keyword == "host" || keyword == "match" {
			l.words = fields(rest)
		}
		lines = append(lines, l)
	}
	return lines
}

// apply adds the options of the blocks that match.
func (l *lookup) apply(lines []line) (err error) {
	active := true
	for _, directive := range lines {
		switch {
		case directive.keyword == "host":
			name := l.alias
			if l.final {
				name = l.hostName()
			}
			active = MatchList(directive.words, name)
		case directive.keyword == "match":
			if active, err = l.match(directive.words); err != nil {
				return fmt.Errorf("%s: %w", directive.place, err)
			}
		case !active:
		case directive.keyword == "include":
			for _, included := range directive.included {
				if err := l.apply(included); err != nil {
					return err
				}
			}
		default:
			l.options.add(directive.keyword, directive.rest)
		}
	}
	return nil
}

func (l *lookup) match(criteria []string) (bool, error) {
	all := true
	for len(criteria) > 0 {
		criterion, negated := strings.CutPrefix(strings.ToLower(criteria[0]), "!")
		criteria = criteria[1:]
		holds := true
		switch criterion {
		case "all":
		case "final", "canonical":
			holds, l.wantsFinal = l.final, l.wantsFinal || criterion == "final"
		default:
			if len(criteria) == 0 {
				return false, fmt.Errorf("Match %s needs a value", criterion)
			}
			argument := criteria[0]
			criteria = criteria[1:]
			subjects := map[string]string{
				"host": l.hostName(), "originalhost": l.alias, "user": l.user(), "localuser": l.LocalUser, "tagged": l.options.first("tag"),
			}
			if subject, ok := subjects[criterion]; ok {
				holds = MatchList(strings.Split(argument, ","), subject)
			} else if criterion != "exec" {
				return false, fmt.Errorf("Match %s is not supported", criterion)
			} else if all {
				holds = exec.Command("/bin/sh", "-c", l.expand(argument)).Run() == nil
			}
		}
		all = all && holds != negated
	}
	return all, nil
}

// MatchList reports whether some pattern matches name and no negated one does.
func MatchList(patterns []string, name string) (matched bool) {
	for _, pattern := range patterns {
		if pattern, negated := strings.CutPrefix(pattern, "!"); matchPattern(pattern, name) {
			if negated {
				return false
			}
			matched = true
		}
	}
	return matched
}

// matchPattern knows * and ? only.
func matchPattern(pattern, name string) bool {
	matched, _ := path.Match(strings.ReplaceAll(strings.ReplaceAll(pattern, `\`, `\\`), "[", `\[`), name)
	return matched
}

func expandHome(name, home string) string {
	if name == "~" || strings.HasPrefix(name, "~/") {
		return home + name[1:]
	}
	return name
}
