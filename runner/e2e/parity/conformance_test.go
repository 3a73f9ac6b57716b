package parity

import (
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"nozzle/runner/e2e/lab"
)

const (
	targetListPath  = "../../../testdata/lab/targets"
	differencesPath = "../../../docs/differences.md"
	// targetsTree holds the integration targets of the release that testdata/lab/conformance runs.
	targetsTree = "v2.17.5:test/integration/targets"
	// conformanceShardCount is the number of sandboxes that run at a time. Several targets mostly sleep.
	conformanceShardCount = 3
)

// targetClass is the second column of the target list, whose header defines each value.
type targetClass string

const (
	classPass    targetClass = "pass"
	classDiffers targetClass = "differs"
)

var targetClasses = []targetClass{classPass, classDiffers, "sandbox", "internet", "command", "plugin", "platform", "harness"}

// targetRow is one line of the target list. For classDiffers, detail is text that the failed run's log must contain.
type targetRow struct {
	pattern string
	class   targetClass
	detail  string
}

func (r targetRow) matches(name string) bool {
	matched, _ := path.Match(r.pattern, name)
	return matched
}

func readTargetList(t *testing.T) (rows []targetRow) {
	t.Helper()
	for line := range strings.Lines(lab.Read(t, targetListPath)) {
		fields := strings.Fields(line)
		if len(fields) == 0 || strings.HasPrefix(line, "#") {
			continue
		}
		if len(fields) < 2 || !slices.Contains(targetClasses, targetClass(fields[1])) {
			t.Fatalf("%s: expected a name and one of %v, actual %q", targetListPath, targetClasses, line)
		}
		rows = append(rows, targetRow{pattern: fields[0], class: targetClass(fields[1]), detail: strings.Join(fields[2:], " ")})
	}
	return rows
}

func TestConformanceDifferencesAreDocumented(t *testing.T) {
	_, section, _ := strings.Cut(lab.Read(t, differencesPath), "## Ansible's own test suite")
	for _, row := range readTargetList(t) {
		documented := strings.Contains(section, "`"+row.pattern+"`")
		if row.class == classDiffers && (!documented || row.detail == "") {
			t.Errorf("%s: expected a cause in %s and a log fragment in %s", row.pattern, differencesPath, targetListPath)
		}
	}
}

func TestConformanceListClassifiesEveryTarget(t *testing.T) {
	lab.Require(t, "ANSIBLE_GIT")
	names := strings.Fields(lab.Output(t, "git", "-C", os.Getenv("ANSIBLE_GIT"), "ls-tree", "-d", "--name-only", targetsTree))
	rows := readTargetList(t)
	for _, row := range rows {
		if !slices.ContainsFunc(names, row.matches) {
			t.Errorf("%s matches no target", row.pattern)
		}
	}
	for _, name := range names {
		matching := slices.DeleteFunc(slices.Clone(rows), func(row targetRow) bool { return !row.matches(name) })
		if len(matching) != 1 {
			t.Errorf("%s: expected one row, actual %v", name, matching)
		}
	}
}

func TestConformance(t *testing.T) {
	lab.Require(t, "NOZZLE_SOAK", "ANSIBLE_GIT")
	rows := slices.DeleteFunc(readTargetList(t), func(row targetRow) bool { return row.class != classPass && row.class != classDiffers })
	logDirectory := t.TempDir()
	verdicts := runConformance(t, rows, logDirectory)
	for _, row := range rows {
		t.Run(row.pattern, func(t *testing.T) {
			log := lab.Read(t, filepath.Join(logDirectory, row.pattern+".log"))
			logTail := log[max(0, len(log)-4000):]
			switch passed := slices.Contains(verdicts, "pass "+row.pattern); {
			case row.class == classPass && !passed:
				t.Errorf("expected the target to pass, actual log:\n%s", logTail)
			case row.class == classDiffers && passed:
				t.Errorf("expected the target to fail; update %s and %s", targetListPath, differencesPath)
			case row.class == classDiffers && !strings.Contains(log, row.detail):
				t.Errorf("expected a failure with %q, actual log:\n%s", row.detail, logTail)
			}
		})
	}
}

// runConformance runs the rows' targets under Nozzle, and returns the script's lines "pass NAME" and "FAIL NAME".
func runConformance(t *testing.T, rows []targetRow, logDirectory string) []string {
	t.Helper()
	var shards [conformanceShardCount][]string
	for i, row := range rows {
		shards[i%len(shards)] = append(shards[i%len(shards)], row.pattern)
	}
	var outputs [conformanceShardCount]string
	var group sync.WaitGroup
	for i, names := range shards {
		group.Go(func() {
			arguments := append([]string{lab.Nozzle(), os.Getenv("ANSIBLE_GIT"), logDirectory}, names...)
			// The exit status is 1 whenever a target fails, so the final line shows whether the script ran to its end.
			output, err := exec.Command(lab.Tool("conformance"), arguments...).CombinedOutput()
			if outputs[i] = string(output); !strings.HasSuffix(outputs[i], " targets pass\n") {
				t.Errorf("conformance ended early: %v\n%s", err, output)
			}
		})
	}
	group.Wait()
	return strings.Split(strings.Join(outputs[:], ""), "\n")
}
