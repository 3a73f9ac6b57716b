package inventory

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"nozzle/runner/source"
)

const emptyHint = "is a shell variable unset? To mean every host, write all"

// Limit returns the hosts that --limit allows. A term @FILE stands for the terms on the lines of that file.
//
// Ansible takes an empty limit for every host, and passes over a mistyped name. Both would widen a run that destroys,
// so both are errors here, as is a limit that leaves no host.
func (inv *Inventory) Limit(text string) ([]*Host, error) {
	var terms []string
	for _, term := range SplitPattern(text) {
		path, isFile := strings.CutPrefix(term, "@")
		if !isFile {
			terms = append(terms, term)
			continue
		}
		data, err := source.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("Unable to find limit file %s: %w", path, err)
		}
		count := len(terms)
		for index, line := range source.Lines(data) {
			if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
				continue
			}
			if err := source.CheckText(line, source.Position{File: path, Line: index + 1}); err != nil {
				return nil, err
			}
			terms = append(terms, line)
		}
		if len(terms) == count {
			return nil, source.Errorf(source.Position{File: path}, "the limit file names no host")
		}
	}
	inv.mutex.Lock()
	defer inv.mutex.Unlock()
	if err := inv.graph.checkTerms(text, terms); err != nil {
		return nil, fmt.Errorf("--limit: %w", err)
	}
	found, err := inv.graph.evaluate(terms)
	if err == nil && len(found.hosts) == 0 {
		err = errors.New("no hosts to target: the inventory, the host pattern and --limit have none in common")
	}
	return found.hosts, err
}

// CheckNames refuses a pattern from the command line that is empty, or that has a plain name that is no host or group.
func (inv *Inventory) CheckNames(pattern string) error {
	inv.mutex.Lock()
	defer inv.mutex.Unlock()
	return inv.graph.checkTerms(pattern, SplitPattern(pattern))
}

func (g *graph) checkTerms(text string, terms []string) error {
	fail := func(format string, args ...any) *source.Error {
		return source.Errorf(source.Position{}, format, args...)
	}
	if len(terms) == 0 {
		return fail("the host pattern is empty").Hintf(emptyHint)
	}
	// "$NODES:!cp1" with NODES unset would mean every host but cp1.
	if bare := strings.TrimSpace(text); !slices.ContainsFunc(terms, selects) && (strings.Trim(bare, ",:") != bare) {
		return fail("the host pattern %q has an empty term, and selects nothing itself", text).Hintf(emptyHint)
	}
	for _, term := range terms {
		_, expression := cutOperator(term)
		name, _ := cutSubscript(expression)
		if name == "" || name == "~" {
			return fail("the host pattern %q has nothing after %s", text, term).Hintf("is a shell variable unset?")
		}
		if !isPlainName(name) || g.hosts[name] != nil || g.groups[name] != nil || isLocalhost(name) {
			continue
		}
		var names []string
		for _, m := range g.hostOrder {
			names = append(names, m.Name)
		}
		for _, group := range g.groupOrder {
			names = append(names, group.Name)
		}
		return fail("%q is no host or group in the inventory", name).Suggest(name, names)
	}
	return nil
}
