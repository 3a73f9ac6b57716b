// Package oracle runs the cases in testdata/versions, whose expected results were recorded from real Ansible.
//
// `make test` runs them under Nozzle with each ansible-core version's behaviour. The tests of this package run them
// under real Ansible, so the recorded results cannot drift from it.
package oracle

import (
	"fmt"
	"os"
	"strings"

	"nozzle/runner/compat"
)

// Case is one template or task list, with its result under each range of versions.
type Case struct {
	// Name is the case's file and line.
	Name string
	// Source is a template if it starts with a quote, and otherwise a YAML task or list of tasks in flow style.
	Source string
	// Expected is in ascending order of versions. Each result holds until the next.
	Expected []Expectation
}

// Expectation is a normalized result, from one minor version of ansible-core on.
type Expectation struct {
	Since  compat.Version
	Result string
}

// GetExpected returns the result under version, or false if the case does not apply to that version.
func (c Case) GetExpected(version compat.Version) (result string, applies bool) {
	for _, expectation := range c.Expected {
		if expectation.Since.Minor <= version.Minor {
			result, applies = expectation.Result, true
		}
	}
	return result, applies
}

// ReadCases parses a file in which each case is a line of source, followed by lines of the form TAB VERSION SPACE RESULT.
func ReadCases(path string) ([]Case, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var cases []Case
	for index, line := range strings.Split(string(content), "\n") {
		name := fmt.Sprintf("%s:%d", path, index+1)
		expectation, isExpectation := strings.CutPrefix(line, "\t")
		switch {
		case line == "" || line[0] == '#':
		case !isExpectation:
			cases = append(cases, Case{Name: name, Source: line})
		default:
			versionText, result, _ := strings.Cut(expectation, " ")
			version, err := compat.ParseVersion(versionText)
			if err != nil || cases == nil {
				return nil, fmt.Errorf("%s: expected a version and a result below a case", name)
			}
			last := &cases[len(cases)-1]
			last.Expected = append(last.Expected, Expectation{version, result})
		}
	}
	return cases, nil
}
