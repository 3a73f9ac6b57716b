package bench

import (
	"cmp"
	"os"
	"slices"
	"testing"

	"nozzle/runner/e2e/lab"
)

// With BENCH_BASELINE set to the path of an earlier build, each benchmark compares Nozzle with that build instead of
// with the other contenders.

const baseline = "baseline"

func hasBaseline() bool { return os.Getenv("BENCH_BASELINE") != "" }

// runWithBaseline calls run with the earlier build as the program under test.
func runWithBaseline[T any](b *testing.B, run func() T) T {
	defer b.Setenv("NOZZLE_BIN", lab.Nozzle())
	b.Setenv("NOZZLE_BIN", os.Getenv("BENCH_BASELINE"))
	return run()
}

// compareWithBaseline reports, for each contender that is a run of Nozzle, its median time divided by the earlier build's.
func compareWithBaseline(b *testing.B, contenders []string, run func(contender string) lab.Run) map[string]lab.Run {
	medians := map[string]lab.Run{}
	b.ReportMetric(0, "ns/op")
	for _, contender := range contenders {
		if slices.Contains([]string{mitogen, ansible, "floor", "scp"}, contender) {
			continue
		}
		var current, earlier []lab.Run
		runOnce := func() lab.Run { return run(contender).Succeeded(b) }
		steps := []func(){
			func() { current = append(current, runOnce()) },
			func() { earlier = append(earlier, runWithBaseline(b, runOnce)) },
		}
		for range rounds(b) {
			steps[0]()
			steps[1]()
			slices.Reverse(steps) // neither build always runs first
		}
		medians[contender] = getMedianRun(current)
		b.ReportMetric(medians[contender].Elapsed.Seconds(), contender+"-s")
		b.ReportMetric(float64(medians[contender].Elapsed)/float64(getMedianRun(earlier).Elapsed), contender+"/"+baseline)
	}
	return medians
}

// getMedianRun sorts runs by elapsed time.
func getMedianRun(runs []lab.Run) lab.Run {
	slices.SortFunc(runs, func(x, y lab.Run) int { return cmp.Compare(x.Elapsed, y.Elapsed) })
	return runs[len(runs)/2]
}
