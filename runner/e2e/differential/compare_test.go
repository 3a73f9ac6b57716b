package differential

import (
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// difference is a key whose values differ. A missing key has the value "".
type difference struct{ key, expected, actual string }

func findDifferences(expected, actual observation) (differences []difference) {
	union := maps.Clone(expected)
	maps.Copy(union, actual)
	for _, key := range slices.Sorted(maps.Keys(union)) {
		if expected[key] != actual[key] {
			differences = append(differences, difference{key, expected[key], actual[key]})
		}
	}
	return differences
}

// String omits the lines that both values start and end with.
func (d difference) String() string {
	expected, actual := strings.Split(d.expected, "\n"), strings.Split(d.actual, "\n")
	for len(expected) > 1 && len(actual) > 1 && expected[0] == actual[0] {
		expected, actual = expected[1:], actual[1:]
	}
	for len(expected) > 1 && len(actual) > 1 && expected[len(expected)-1] == actual[len(actual)-1] {
		expected, actual = expected[:len(expected)-1], actual[:len(actual)-1]
	}
	return fmt.Sprintf("%s: expected <%.400s>, actual <%.400s>", d.key, strings.Join(expected, `\n`), strings.Join(actual, `\n`))
}

// compareSequence runs tasks on Nozzle's twin, and reports each undocumented difference from the expected records.
// After a difference in files, the twin takes over the expected files, so that the next task is comparable again.
// Packages and units cannot be taken over: it returns the number of tasks that follow a documented difference in those.
func compareSequence(t *testing.T, seed uint64, tasks []task, expected records, nozzle *twin, initialState observation) uint64 {
	var uncomparedCount uint64
	request, isComparable := buildPlaybook(t, tasks), true
	previousState := initialState
	for index, generated := range tasks {
		reply := nozzle.exchangeLine(t, request)
		if len(reply) == 1 {
			output := readRecords(t, reply[0])["output"]
			t.Fatalf("NOZZLE_SEED=%d: Nozzle did not reach task %d:\n%s", seed, index, output[max(0, len(output)-2000):])
		}
		if request = ""; !isComparable {
			uncomparedCount++
			continue
		}
		expectedResult, expectedArchive := expected[fmt.Sprint(index, ".json")], expected[fmt.Sprint(index, ".tar")]
		compared := comparison{
			task: generated, expected: observeResult(t, expectedResult), actual: observeResult(t, reply[0]),
			previousState: previousState, expectedJSON: string(expectedResult), actualJSON: string(reply[0]),
		}
		previousState = observeState(t, expectedArchive)
		stateDifferences := findDifferences(previousState, observeState(t, reply[1]))
		var report []string
		for _, found := range append(findDifferences(compared.expected, compared.actual), stateDifferences...) {
			if !compared.isDocumented(found) {
				report = append(report, found.String())
			}
		}
		if report != nil {
			t.Errorf("NOZZLE_SEED=%d, task %d: %s\n%s\nAnsible: %.1000s\nNozzle:  %.1000s", seed, index,
				formatJSON(t, generated.buildKeywords()), strings.Join(report, "\n"), expectedResult, reply[0])
		}
		if stateDifferences != nil {
			request = base64.StdEncoding.EncodeToString(expectedArchive)
			isComparable = !slices.ContainsFunc(stateDifferences, func(d difference) bool { return packageOrUnitPath.MatchString(d.key) })
		}
	}
	nozzle.exchangeLine(t, request)
	if t.Failed() {
		return 0
	}
	return uncomparedCount
}

// observeInitialState returns the state that every sequence starts from.
func observeInitialState(t *testing.T, nozzle *twin) observation {
	reply := nozzle.exchangeLine(t, buildPlaybook(t, []task{{module: "ping", invocations: []arguments{{}}}}))
	if len(reply) == 1 {
		t.Fatalf("Nozzle cannot run a task:\n%s", readRecords(t, reply[0])["output"])
	}
	nozzle.exchangeLine(t, "")
	return observeState(t, reply[1])
}

var packageOrUnitPath = regexp.MustCompile(`^/(opt/packages|etc/packages|etc/systemd|srv/units\.log)`)
