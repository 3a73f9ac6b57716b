package kubespray

import (
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/diff"

	"nozzle/runner/e2e/lab"
)

// versionCheckName matches the name of kubespray's version check, which shows the bound that is overridden for Ansible only.
var versionCheckName = regexp.MustCompile(`Check [\d.]+ <= Ansible version`)

// readResults returns each task's results and the recap, from the file "output" in directory.
func readResults(t *testing.T, directory string) string {
	t.Helper()
	results := lab.Output(t, lab.Tool("results"), directory+"/output")
	if !strings.Contains(results, " TASK [") {
		t.Fatalf("%s/output has no task results", directory)
	}
	return versionCheckName.ReplaceAllString(results, "Check Ansible version")
}

// assertEqualOutcomes compares the runs that are recorded in two directories. readState reads the file "state" of each.
func assertEqualOutcomes(t *testing.T, expectedDirectory, actualDirectory string, readState func(t testing.TB, path string) string) {
	t.Helper()
	expected := readResults(t, expectedDirectory) + readState(t, expectedDirectory+"/state")
	actual := readResults(t, actualDirectory) + readState(t, actualDirectory+"/state")
	if difference := diff.Diff("expected (Ansible)", []byte(expected), "actual (Nozzle)", []byte(actual)); difference != nil {
		t.Errorf("the outcomes differ:\n%.20000s", difference)
	}
}
