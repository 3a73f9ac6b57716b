package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"nozzle/runner/e2e/lab"
)

// BenchmarkTrial runs kubespray's own playbooks on fresh clusters, and checks that every contender's outcome is the same.
func BenchmarkTrial(b *testing.B) {
	for _, row := range []struct {
		name, scenario, latency string
		contenders              []string
	}{
		{"remove-node", "remove-node", "", []string{nozzle, "builtin", "floor", mitogen, ansible}},
		{"reset-limit", "reset-limit", "", []string{nozzle, mitogen, ansible}},
		{"reset-all", "reset-all", "", []string{nozzle, "builtin", mitogen}},
		{"remove-etcd", "remove-etcd", "", []string{nozzle, mitogen}},
		{"remove-node-50ms", "remove-node", "50", []string{nozzle, mitogen}},
	} {
		b.Run(row.name, func(b *testing.B) {
			s, agreed := newSite(b, kubespray(b)), ""
			contest(b, row.contenders, func(contender string) lab.Run {
				switch contender {
				case "floor":
					return s.floor()
				case "builtin":
					return s.builtin(row.scenario)
				}
				run, outcome := s.trial(contender, row.scenario, row.latency)
				if agreed == "" {
					agreed = outcome
				} else if outcome != agreed {
					diff := exec.Command("diff", lab.Write(b, s.scratch+"/agreed", agreed), s.scratch+"/outcome")
					b.Errorf("the outcome of %s differs from the first:\n%s", contender, lab.Measure(b, diff).Output)
				}
				return run
			})
		})
	}
}

func (s *site) trial(contender, scenario, latency string) (run lab.Run, outcome string) {
	trial := exec.Command(lab.Tool("trial"), strings.Replace(contender, nozzle, lab.Nozzle(), 1), s.dir, scenario, s.scratch)
	trial.Env = append(os.Environ(), "LATENCY_MS="+latency)
	lab.Measure(s, trial).Succeeded(s)
	if outcome = lab.Read(s, s.scratch+"/outcome"); !strings.HasPrefix(outcome, "exit 0\n") {
		s.Fatalf("%s failed:\n%s", contender, lab.Read(s, s.scratch+"/output"))
	}
	return lab.Run{Elapsed: lab.Seconds(s, lab.Read(s, s.scratch+"/seconds"))}, outcome
}

// builtinFor holds the arguments by which our own playbooks do a scenario's job.
var builtinFor = map[string][]string{
	"remove-node": {"nozzle.kube.remove_node", "-e", "node=w2 skip_confirmation=yes"},
	"reset-all":   {"nozzle.kube.reset", "--limit", "k8s_cluster", "-e", "reset_confirmation=yes"},
}

func (s *site) builtin(scenario string) lab.Run {
	return s.fresh(1, 2, func(inventory string) lab.Run {
		lab.Do(s, "cluster")
		return s.play(nozzle, append([]string{"-i", inventory, "-b"}, builtinFor[scenario]...)...)
	})
}

func (s *site) floor() lab.Run {
	return s.fresh(1, 2, func(string) lab.Run {
		lab.Do(s, "cluster")
		return lab.Run{Elapsed: lab.Seconds(s, lab.Output(s, "bash", lab.Tool("floor.sh")))}
	})
}

// BenchmarkFootprint measures what remove-node takes beside time: memory on both sides, and round trips.
func BenchmarkFootprint(b *testing.B) {
	s := newSite(b, kubespray(b))
	s.fresh(1, 2, func(inventory string) lab.Run {
		lab.Do(b, "cluster")
		agentPeak := watchAgents()
		run := s.play(nozzle, "-i", s.inventory("lab", lab.Read(b, inventory)), "-b", "-vvv", "remove-node.yml", "-e", "node=w2 skip_confirmation=yes").Succeeded(b)
		trips, err := strconv.Atoi(regexp.MustCompile(`(\d+) round trips`).FindStringSubmatch(run.Output)[1])
		lab.Must(b, err)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(float64(run.PeakMB), "controller-MB")
		b.ReportMetric(float64(agentPeak()>>10), "agent-MB")
		b.ReportMetric(float64(trips), "round-trips")
		b.ReportMetric(float64(remoteTasks(run.Output)), "remote-tasks")
		return run
	})
}

// remoteTasks counts, in -vvv output, each host's run of a task whose module does not stay on the controller.
func remoteTasks(output string) (count int) {
	place, result := regexp.MustCompile(`task path: (.*):(\d+)`), regexp.MustCompile(`(?m)^(?:ok|changed|fatal|failed): \[([^] ]+)`)
	local := regexp.MustCompile(`^\s+(ansible\.builtin\.)?(assert|set_fact|group_by|debug|include_vars|fail|pause):`)
	for _, task := range strings.Split(output, "\nTASK [")[1:] {
		at := place.FindStringSubmatch(task)
		content, _ := os.ReadFile(at[1])
		line, _ := strconv.Atoi(at[2])
		hosts := map[string]bool{}
		for _, match := range result.FindAllStringSubmatch(task, -1) {
			hosts[match[1]] = true
		}
		for _, text := range strings.Split(string(content), "\n")[line:] {
			if local.MatchString(text) {
				clear(hosts)
			}
			if strings.HasPrefix(strings.TrimSpace(text), "- name:") {
				break
			}
		}
		count += len(hosts)
	}
	return count
}

// watchAgents follows the peak memory of agents on the lab's hosts, and returns a function that gives the highest, in kB.
func watchAgents() func() int {
	stop, highest := make(chan struct{}), make(chan int)
	go func() {
		peak, pattern := 0, regexp.MustCompile(`VmHWM:\s+(\d+)`)
		for {
			programs, _ := filepath.Glob("/proc/[0-9]*/exe")
			for _, program := range programs {
				if target, _ := os.Readlink(program); strings.Contains(target, "/nozzle") && strings.Contains(target, "cache") {
					status, _ := os.ReadFile(filepath.Dir(program) + "/status")
					if match := pattern.FindSubmatch(status); match != nil {
						kB, _ := strconv.Atoi(string(match[1]))
						peak = max(peak, kB)
					}
				}
			}
			select {
			case <-stop:
				highest <- peak
				return
			case <-time.After(20 * time.Millisecond):
			}
		}
	}()
	return func() int {
		close(stop)
		return <-highest
	}
}

func BenchmarkFactsOn20Hosts(b *testing.B) {
	s := newSite(b, kubespray(b))
	contest(b, []string{nozzle, mitogen}, func(contender string) lab.Run {
		return s.fresh(1, 19, func(inventory string) lab.Run {
			lab.Must(b, os.RemoveAll(s.scratch+"/facts"))
			return s.play(contender, "-i", s.inventory("lab", lab.Read(b, inventory)), "-b", "playbooks/facts.yml")
		})
	})
}

// absentWorkers are inventory lines for hosts that nothing connects to.
func absentWorkers(n int) string {
	var lines strings.Builder
	for i := range n {
		fmt.Fprintf(&lines, "node%d ansible_host=127.1.%d.%d ip=127.1.%[2]d.%[3]d\n", i, i/250, i%250+1)
	}
	return lines.String()
}

func (s *site) absentCluster(hosts int) string {
	return s.inventory(strconv.Itoa(hosts), "[kube_control_plane]\ncp1 ansible_host=127.1.255.1\n[etcd]\ncp1\n[kube_node]\n"+absentWorkers(hosts-1))
}

func BenchmarkBoilerplate(b *testing.B) {
	b.Run("100-hosts", func(b *testing.B) {
		s := newSite(b, kubespray(b))
		inventory := s.absentCluster(100)
		contest(b, []string{nozzle, ansible}, func(contender string) lab.Run { return s.play(contender, "-i", inventory, "playbooks/boilerplate.yml") })
	})
	b.Run("growth", func(b *testing.B) {
		s := newSite(b, kubespray(b))
		inventories := map[string]string{"500": s.absentCluster(500), "5000": s.absentCluster(5000)}
		contest(b, []string{"500", "5000"}, func(hosts string) lab.Run {
			return s.play(nozzle, "-i", inventories[hosts], "playbooks/boilerplate.yml")
		})
	})
}

// BenchmarkRemoveNodeGrowth removes one real node of a cluster whose other hosts exist only in the inventory and the fact cache.
func BenchmarkRemoveNodeGrowth(b *testing.B) {
	s := newSite(b, kubespray(b))
	contest(b, []string{"500", "5000"}, func(size string) lab.Run {
		return s.fresh(1, 2, func(path string) lab.Run {
			lab.Do(b, "cluster")
			lab.Must(b, os.RemoveAll(s.scratch+"/facts"))
			labHosts := lab.Read(b, path)
			s.play(nozzle, "-i", s.inventory("lab", labHosts), "-b", "playbooks/facts.yml").Succeeded(b)
			hosts, _ := strconv.Atoi(size)
			facts := regexp.MustCompile(`"_nozzle_address": .*\n`).ReplaceAllString(lab.Read(b, s.scratch+"/facts/w1"), "")
			for i := range hosts - 3 {
				lab.Write(b, fmt.Sprintf("%s/facts/node%d", s.scratch, i), facts)
			}
			inventory := s.inventory(size, strings.Replace(labHosts, "\n[k8s_cluster:children]", absentWorkers(hosts-3)+"[k8s_cluster:children]", 1))
			return s.play(nozzle, "-i", inventory, "-b", "remove-node.yml", "--limit", "w2", "-e", "node=w2 skip_confirmation=yes")
		})
	})
}

func BenchmarkListTasks(b *testing.B) {
	s := newSite(b, kubespray(b))
	inventory := s.absentCluster(3)
	contest(b, []string{nozzle, ansible}, func(contender string) lab.Run {
		return s.play(contender, "-i", inventory, "--list-tasks", "cluster.yml")
	})
}

func BenchmarkListInventory(b *testing.B) {
	s := newSite(b, "")
	inventory := s.absentCluster(5000)
	contest(b, []string{nozzle, ansible}, func(contender string) lab.Run {
		return lab.Measure(b, s.command(contender, "inventory", "-i", inventory, "--list", "--output", s.scratch+"/list.json"))
	})
}
