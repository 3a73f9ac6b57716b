package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"nozzle/runner/e2e/lab"
	"nozzle/runner/value"
)

// BenchmarkEveryPlugin makes a task of each use of a filter or test. Where Mitogen is stopped, its ratio is a lower bound.
func BenchmarkEveryPlugin(b *testing.B) {
	for _, size := range []int{10, largeSize} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			s := newSite(b, "")
			variables, err := value.JSON(sizedInputs(b, size).Dict, value.JSONStyle{})
			lab.Must(b, err)
			lab.Write(b, s.scratch+"/inputs.json", variables)
			var tasks strings.Builder
			for _, use := range everyUse(b) {
				// An assertion is evaluated while the task's timeout runs, which its arguments are not.
				fmt.Fprintf(&tasks, "  - {name: %q, assert: {that: %q, quiet: true}, timeout: 3, ignore_errors: true}\n", use, "("+use+") is defined")
			}
			raceTasks(b, func(contender string) string {
				lab.Must(b, os.RemoveAll(s.scratch+"/junit"))
				command := s.command(contender, "playbook", "-i", "one,", "-c", "local", "-e", "@inputs.json", s.playbook(tasks.String()))
				command.Env = append(command.Env, junitInto(s.scratch+"/junit")...)
				lab.Measure(b, command).Succeeded(b)
				reports, _ := filepath.Glob(s.scratch + "/junit/*")
				return lab.Read(b, reports[0])
			})
		})
	}
}

// BenchmarkPluginGrowth sets each use on a large input against ten on a tenth of it, so that 10 is linear.
func BenchmarkPluginGrowth(b *testing.B) {
	small, large := sizedInputs(b, largeSize/10), sizedInputs(b, largeSize)
	for _, use := range everyUse(b) {
		b.Run(strings.ReplaceAll(use, " ", ""), func(b *testing.B) {
			cost := func(in inputs, times int) (elapsed time.Duration, allocated float64) {
				var before, after runtime.MemStats
				runtime.GC()
				runtime.ReadMemStats(&before)
				start := time.Now()
				for range times {
					lab.Must(b, in.evaluate(use))
				}
				elapsed = time.Since(start)
				runtime.ReadMemStats(&after)
				return elapsed / time.Duration(times), float64(after.TotalAlloc-before.TotalAlloc) / float64(times)
			}
			tenth, tenthBytes := cost(small, 10)
			whole, wholeBytes := cost(large, 1)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(whole.Seconds()*1000, "ms")
			b.ReportMetric(float64(whole)/float64(tenth), "time-growth")
			b.ReportMetric(wholeBytes/tenthBytes, "memory-growth")
		})
	}
}
