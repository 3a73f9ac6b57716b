package bench

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"nozzle/runner/e2e/lab"
)

const (
	nozzle  = "nozzle"
	mitogen = "mitogen"
	ansible = "ansible"
)

func rounds(b *testing.B) int {
	n, err := strconv.Atoi(cmp.Or(os.Getenv("BENCH_ROUNDS"), "3"))
	lab.Must(b, err)
	return n
}

// contest runs each contender in turn, round after round, and reports the medians. The first is the one that the
// others' ratios refer to, and whose memory and processor time are reported too.
func contest(b *testing.B, contenders []string, run func(contender string) lab.Run) map[string]lab.Run {
	contenders = slices.DeleteFunc(contenders, func(name string) bool { return strings.Contains(os.Getenv("BENCH_WITHOUT"), name) })
	if hasBaseline() {
		return compareWithBaseline(b, contenders, run)
	}
	rounds := rounds(b)
	runs := map[string][]lab.Run{}
	for range rounds {
		for _, contender := range contenders {
			runs[contender] = append(runs[contender], run(contender).Succeeded(b))
		}
	}
	medians := map[string]lab.Run{}
	b.ReportMetric(0, "ns/op")
	for i, contender := range contenders {
		median := getMedianRun(runs[contender])
		medians[contender] = median
		b.ReportMetric(median.Elapsed.Seconds(), contender+"-s")
		if rounds > 1 {
			b.Logf("%s took from %.3f to %.3f s", contender, runs[contender][0].Elapsed.Seconds(), runs[contender][rounds-1].Elapsed.Seconds())
		}
		if i > 0 {
			b.ReportMetric(float64(median.Elapsed)/float64(medians[contenders[0]].Elapsed), contender+"-ratio")
		}
		if peak := slices.MaxFunc(runs[contender], func(x, y lab.Run) int { return cmp.Compare(x.PeakMB, y.PeakMB) }).PeakMB; peak > 0 && contender != ansible && contender != mitogen {
			b.ReportMetric(float64(peak), contender+"-MB")
		}
	}
	return medians
}

// site is a folder to run from, with settings that are the same for every contender.
type site struct {
	*testing.B
	dir, scratch string
	inLab        bool
}

func newSite(b *testing.B, dir string) *site {
	lab.Require(b)
	scratch, err := os.MkdirTemp("", "bench") // short, as it holds ssh's sockets
	lab.Must(b, err)
	b.Cleanup(func() { os.RemoveAll(scratch) })
	return &site{B: b, dir: cmp.Or(dir, scratch), scratch: scratch}
}

func kubespray(b *testing.B) string {
	lab.Require(b, "KUBESPRAY_DIR")
	return os.Getenv("KUBESPRAY_DIR")
}

// command prepares one of Ansible's programs, such as "playbook", for a contender, which opens its own connections.
func (s *site) command(contender, program string, arguments ...string) *exec.Cmd {
	argv := []string{lab.Nozzle(), program}
	if contender == ansible || contender == mitogen {
		argv = []string{strings.TrimSpace(lab.Do(s, "ansible")) + strings.TrimSuffix("/ansible-"+program, "-adhoc")}
	}
	command := exec.Command(argv[0], append(argv[1:], arguments...)...)
	if s.inLab {
		command = lab.Command(command.Args...)
	}
	lab.Must(s, os.RemoveAll(s.scratch+"/control"))
	command.Dir = s.dir
	command.Env = append(os.Environ(), "LC_ALL=C.UTF-8", "ANSIBLE_HOST_KEY_CHECKING=false", "ANSIBLE_PIPELINING=true",
		"ANSIBLE_CACHE_PLUGIN_CONNECTION="+s.scratch+"/facts", "ANSIBLE_SSH_CONTROL_PATH_DIR="+s.scratch+"/control",
		"ANSIBLE_SSH_ARGS=-o ControlMaster=auto -o ControlPersist=60s -o UserKnownHostsFile=/dev/null")
	if contender == mitogen {
		lab.Require(s, "MITOGEN_DIR")
		command.Env = append(command.Env, "ANSIBLE_STRATEGY=mitogen_linear",
			"ANSIBLE_STRATEGY_PLUGINS="+os.Getenv("MITOGEN_DIR")+"/ansible_mitogen/plugins/strategy")
	}
	return command
}

func (s *site) play(contender string, arguments ...string) lab.Run {
	return lab.Measure(s, s.command(contender, "playbook", arguments...))
}

// inventory writes an inventory that has kubespray's sample group_vars beside it.
func (s *site) inventory(name, content string) string {
	path := lab.Write(s, filepath.Join(s.scratch, name, "inventory.ini"), content)
	lab.Must(s, os.RemoveAll(filepath.Dir(path)+"/group_vars"))
	lab.Must(s, os.CopyFS(filepath.Dir(path)+"/group_vars", os.DirFS(kubespray(s.B)+"/inventory/sample/group_vars")))
	return path
}

// fresh runs something on new lab hosts, so that every contender finds the same ones and uploads what it needs.
func (s *site) fresh(controlPlanes, workers int, run func(inventory string) lab.Run) lab.Run {
	scope := &scoped{TB: s.B}
	defer scope.end()
	s.inLab = true
	return run(lab.Up(scope, controlPlanes, workers))
}

// scoped is a part of a benchmark whose clean-ups run when it ends.
type scoped struct {
	testing.TB
	cleanups []func()
}

func (s *scoped) Cleanup(cleanup func()) { s.cleanups = append(s.cleanups, cleanup) }

func (s *scoped) end() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
}

func microseconds(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
