package report

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"nozzle/runner/config"
	"nozzle/runner/event"
	"nozzle/runner/source"
	"nozzle/runner/value"
)

// JUnit is the callback junit: an XML file for each playbook, with a test case for each task on each host.
// It takes its settings from the JUNIT_* variables.
type JUnit struct {
	suite   *junitSuite
	play    string
	started map[*event.Task]time.Time
	err     error
}

type junitCounts struct {
	Disabled int     `xml:"disabled,attr"`
	Errors   int     `xml:"errors,attr"`
	Failures int     `xml:"failures,attr"`
	Tests    int     `xml:"tests,attr"`
	Time     seconds `xml:"time,attr"`
}

type junitSuite struct {
	Name    string `xml:"name,attr"`
	Skipped int    `xml:"skipped,attr"`
	junitCounts
	Cases []junitCase `xml:"testcase"`
}

type junitCase struct {
	Class   string      `xml:"classname,attr"`
	Name    string      `xml:"name,attr"`
	Time    seconds     `xml:"time,attr"`
	Failure *junitFault `xml:"failure"`
	Skipped *string     `xml:"skipped"`
	Output  string      `xml:"system-out,omitempty"`
}

type junitFault struct {
	Message string `xml:"message,attr"`
	Type    string `xml:"type,attr"`
	Output  string `xml:",chardata"`
}

// seconds is written without an exponent, which JUnit's schema does not allow.
type seconds time.Duration

func (s seconds) MarshalText() ([]byte, error) {
	return fmt.Appendf(nil, "%.6f", time.Duration(s).Seconds()), nil
}

func junitSwitch(name string, unset bool) bool {
	if on, ok := value.ParseBool(os.Getenv("JUNIT_" + name)); ok {
		return on
	}
	return unset
}

// NewJUnit makes an empty report. As its cases are named with their arguments, it sets c to put those into events.
func NewJUnit(c *config.Config) *JUnit {
	c.DisplayArgsToStdout = c.DisplayArgsToStdout || !junitSwitch("HIDE_TASK_ARGUMENTS", false)
	return &JUnit{}
}

// Emit records an event.
func (j *JUnit) Emit(e event.Event) {
	switch e := e.(type) {
	case event.PlaybookStart:
		j.suite = &junitSuite{Name: strings.TrimSuffix(filepath.Base(e.Path), filepath.Ext(e.Path))}
	case event.PlayStart:
		j.play, j.started = e.Name, map[*event.Task]time.Time{}
	case *event.Task:
		j.started[e] = time.Now()
	case event.Included:
		j.add(e.Task, "include", junitCase{Output: e.Name})
	case event.Result:
		if !e.Item && (!e.Silent || e.Status != event.OK) {
			j.result(e)
		}
	case event.Recap:
		j.err = j.Close()
	}
}

func (j *JUnit) result(r event.Result) {
	style := value.JSONStyle{Lines: true, SortKeys: true}
	if r.Shown {
		style.Indent = 4
	}
	output, message := printable(asJSON(wholeData(r), style)), r.Data.Value("msg")
	failed := r.Status >= event.Failed && (!r.Ignored || junitSwitch("FAIL_ON_IGNORE", false)) ||
		r.Status == event.Changed && junitSwitch("FAIL_ON_CHANGE", false)
	if strings.Contains(r.Task.Name, "TOGGLE RESULT") {
		failed = !failed
	}
	switch {
	case r.Status == event.Skipped:
		j.add(r.Task, r.Host, junitCase{Skipped: new(printable(cmp.Or(value.Field[string](r.Data, "skip_reason"), "skipped")))})
	case failed && !strings.Contains(r.Task.Name, "EXPECTED FAILURE"):
		if message == nil {
			message = "rc=" + value.Str(cmp.Or(r.Data.Value("rc"), any(0)))
		}
		j.add(r.Task, r.Host, junitCase{Failure: &junitFault{printable(value.Str(message)), "failure", output}})
	default:
		j.add(r.Task, r.Host, junitCase{Output: output})
	}
}

func (j *JUnit) add(task *event.Task, host string, c junitCase) {
	isSetup := task.Module == "setup" || task.Module == "gather_facts"
	if isSetup && !junitSwitch("INCLUDE_SETUP_TASKS_IN_REPORT", true) ||
		c.Failure == nil && !strings.HasPrefix(task.Name, os.Getenv("JUNIT_TEST_CASE_PREFIX")) {
		return
	}
	c.Class, c.Name = junitClass(task.At), "["+host+"] "+j.play+": "+task.Name
	if !junitSwitch("HIDE_TASK_ARGUMENTS", false) {
		c.Name += writtenArgs(task)
	}
	if start, ok := j.started[task]; ok {
		c.Time = seconds(time.Since(start))
	}
	c.Name = printable(c.Name)
	suite := j.suite
	suite.Cases, suite.Tests, suite.Time = append(suite.Cases, c), suite.Tests+1, suite.Time+c.Time
	if c.Failure != nil {
		suite.Failures++
	} else if c.Skipped != nil {
		suite.Skipped++
	}
}

func junitClass(at source.Position) string {
	if base := os.Getenv("JUNIT_TASK_RELATIVE_PATH"); base != "" {
		base, _ = filepath.Abs(base)
		if relative, err := filepath.Rel(base, at.File); err == nil {
			at.File = relative
		}
	}
	if replacement, set := os.LookupEnv("JUNIT_REPLACE_OUT_OF_TREE_PATH"); set && strings.HasPrefix(at.File, "../") {
		at.File = replacement + filepath.Base(at.File)
	}
	if junitSwitch("TASK_CLASS", false) {
		return strings.TrimSuffix(strings.TrimSuffix(at.File, ".yml"), ".yaml")
	}
	return place(at)
}

// Close writes the playbook's file, unless that has been done, and tells of any that could not be written.
func (j *JUnit) Close() error {
	suite := j.suite
	if j.suite = nil; suite == nil {
		return j.err
	}
	text, err := xml.MarshalIndent(struct {
		XMLName xml.Name `xml:"testsuites"`
		junitCounts
		Suite *junitSuite `xml:"testsuite"`
	}{junitCounts: suite.junitCounts, Suite: suite}, "", "\t")
	dir := cmp.Or(os.Getenv("JUNIT_OUTPUT_DIR"), filepath.Join(os.Getenv("HOME"), ".ansible.log"))
	if err = cmp.Or(err, os.MkdirAll(dir, 0o755)); err == nil {
		name := fmt.Sprintf("%s-%.6f.xml", suite.Name, float64(time.Now().UnixMicro())/1e6)
		err = os.WriteFile(filepath.Join(dir, name), []byte(xml.Header+string(text)+"\n"), 0o644)
	}
	if err != nil {
		err = fmt.Errorf("cannot write the JUnit report: %w", err)
	}
	return errors.Join(j.err, err)
}
