package bench

import (
	"cmp"
	"encoding/xml"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"nozzle/runner/e2e/lab"
)

// junitInto is the environment that has any contender write down its tasks' times.
func junitInto(dir string) []string {
	return []string{"ANSIBLE_CALLBACKS_ENABLED=junit", "JUNIT_OUTPUT_DIR=" + dir, "JUNIT_HIDE_TASK_ARGUMENTS=true", "JUNIT_FAIL_ON_IGNORE=true"}
}

// taskTimes reads a JUnit report. It leaves out a task that failed, unless it ran into its timeout.
func taskTimes(b *testing.B, report string) map[string]float64 {
	var cases struct {
		All []struct {
			Name    string  `xml:"name,attr"`
			Place   string  `xml:"classname,attr"`
			Time    float64 `xml:"time,attr"`
			Failure string  `xml:"failure"`
			Error   string  `xml:"error"`
		} `xml:"testsuite>testcase"`
	}
	lab.Must(b, xml.Unmarshal([]byte(report), &cases))
	times := map[string]float64{}
	for _, c := range cases.All {
		fault := c.Failure + c.Error
		if fault == "" || strings.Contains(fault, "expected time frame") || strings.Contains(fault, "Timed out after") {
			_, name, _ := strings.Cut(c.Name, ": ")
			times[name+" at "+filepath.Base(c.Place)] += c.Time
		}
	}
	return times
}

// raceTasks compares each task's median time, and reports the lowest ratio and the one in the middle.
func raceTasks(b *testing.B, report func(contender string) string) {
	reference, runReference := mitogen, func() string { return report(mitogen) }
	runNozzle := func() string { return report(nozzle) }
	if hasBaseline() {
		reference, runReference = baseline, func() string { return runWithBaseline(b, runNozzle) }
	}
	times := map[string]map[string][]float64{nozzle: {}, reference: {}}
	for range rounds(b) {
		for contender, run := range map[string]func() string{nozzle: runNozzle, reference: runReference} {
			for task, seconds := range taskTimes(b, run()) {
				times[contender][task] = append(times[contender][task], seconds)
			}
		}
	}
	median := func(contender, task string) float64 {
		all := times[contender][task]
		return slices.Sorted(slices.Values(all))[len(all)/2]
	}
	ratios := map[string]float64{}
	for task := range times[nozzle] {
		if times[reference][task] != nil {
			ratios[task] = median(reference, task) / median(nozzle, task)
		}
	}
	tasks := slices.SortedFunc(maps.Keys(ratios), func(x, y string) int { return cmp.Compare(ratios[x], ratios[y]) })
	for i, task := range tasks {
		if i < 5 || ratios[task] < 1.5 && reference != baseline {
			b.Logf("%.2fx: %s takes %.1f ms", ratios[task], task, 1000*median(nozzle, task))
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(len(tasks)), "tasks")
	b.ReportMetric(float64(len(times[nozzle])-len(tasks)), "not-compared")
	b.ReportMetric(ratios[tasks[0]], "lowest-ratio")
	b.ReportMetric(ratios[tasks[len(tasks)/2]], "median-ratio")
}

// BenchmarkEveryModule gives each module a small input, over SSH.
func BenchmarkEveryModule(b *testing.B) {
	s := newSite(b, "")
	raceTasks(b, func(contender string) string {
		prepare := "cp -r " + lab.Tool("../modules") + "/. .; sh prepare.sh; " +
			// Python on the host lacks what some modules need, such as pexpect.
			"sed -i '/^  tasks:/i\\  ignore_errors: true' play.yml; export " + strings.Join(junitInto("/srv/junit"), " ")
		return s.sandboxed(contender, prepare, 10*time.Minute, "-b", "-u", "ops", "-e", "ansible_host=127.0.0.11").JUnit
	})
}
