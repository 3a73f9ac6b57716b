package bench

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"nozzle/runner/e2e/lab"
	"nozzle/runner/transport/sshtest"
)

func repeat(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func (s *site) playbook(tasks string) string {
	return lab.Write(s, s.scratch+"/play.yml", "- hosts: all\n  gather_facts: false\n  tasks:\n"+tasks)
}

func BenchmarkOneHost(b *testing.B) {
	for _, row := range []struct {
		name, tasks string
		files       int
	}{
		{name: "500-tasks", tasks: repeat(250, "  - file: {path: /srv/d%[1]d, state: directory}\n  - command: echo %[1]d\n")},
		{name: "loop-of-5000", tasks: "  - {file: {path: '/srv/d{{ item }}', state: directory}, loop: '{{ range(5000) | list }}'}\n"},
		{name: "copy-2000-files", tasks: "  - copy: {src: tree, dest: /srv}\n", files: 2000},
		{name: "template-200", tasks: "  - {template: {src: unit.j2, dest: '/srv/{{ item }}.conf'}, loop: '{{ range(200) | list }}'}\n"},
	} {
		b.Run(row.name, func(b *testing.B) {
			s := newSite(b, "")
			lab.Write(b, s.scratch+"/unit.j2", "{% for n in range(20) %}\nkey{{ n }} = {{ item * n }} on {{ inventory_hostname | upper }}\n{% endfor %}\n")
			for i := range row.files {
				lab.Write(b, fmt.Sprintf("%s/tree/%d/%d.txt", s.scratch, i%40, i), repeat(i%200, "line %d\n"))
			}
			contest(b, []string{nozzle, mitogen}, func(contender string) lab.Run {
				return s.fresh(1, 0, func(inventory string) lab.Run { return s.play(contender, "-i", inventory, "-b", s.playbook(row.tasks)) })
			})
		})
	}
}

func BenchmarkGigabyte(b *testing.B) {
	const fill, remote = "head -c 1G /dev/urandom >", "ops@10.77.0.11:/var/tmp/big"
	for _, direction := range []string{"copy", "fetch"} {
		b.Run(direction, func(b *testing.B) {
			s := newSite(b, "")
			local := s.scratch + "/big"
			task, from, to := "copy: {dest: /var/tmp/big, src: "+local+"}", local, remote
			if direction == "fetch" {
				task, from, to = "fetch: {src: /var/tmp/big, flat: true, dest: "+local+"}", remote, local
			} else {
				lab.Output(b, "sh", "-c", fill+local)
			}
			contest(b, []string{nozzle, "scp"}, func(contender string) lab.Run {
				return s.fresh(1, 0, func(inventory string) lab.Run {
					if direction == "fetch" {
						lab.Output(b, "rm", "-f", local)
						lab.Sh(b, "cp1", fill+"/var/tmp/big")
					}
					lab.Output(b, "sync")
					if contender == nozzle {
						return s.play(nozzle, "-i", inventory, s.playbook("  - "+task+"\n"))
					}
					return lab.Measure(b, lab.Command("scp", "-i", lab.Dir()+"/key", "-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=/dev/null", from, to))
				})
			})
		})
	}
}

// BenchmarkThousandHosts has the server in this process, so that the controller's processor time can be told apart.
func BenchmarkThousandHosts(b *testing.B) {
	const hosts, tasks = 1000, 100
	if hasBaseline() {
		b.Skip("the agent runs in this process, and an earlier build may use another protocol")
	}
	s := newSite(b, "")
	server := sshtest.Start(b, sshtest.Config{InProcess: true})
	inventory := lab.Write(b, s.scratch+"/hosts.ini", fmt.Sprintf(
		"[all]\nnode[1:%d]\n[all:vars]\nansible_host=127.0.0.1\nansible_port=%d\nansible_private_key_file=%s\nansible_ssh_args=%s\n",
		hosts, server.Port, server.KeyFile, sshtest.Args))
	playbook := s.playbook(repeat(tasks, "  - {ping: {data: '%d on {{ inventory_hostname }}'}, register: pong}\n"))
	median := contest(b, []string{nozzle}, func(string) lab.Run {
		command := s.command(nozzle, "playbook", "-i", inventory, playbook)
		limited := exec.Command("sh", append([]string{"-c", `ulimit -n 1024 && exec "$@"`, "sh"}, command.Args...)...)
		limited.Dir, limited.Env = command.Dir, command.Env
		return lab.Measure(b, limited)
	})[nozzle]
	b.ReportMetric(microseconds(median.CPU)/(hosts*tasks), "cpu-µs/task/host")
	b.ReportMetric(float64(server.Logins()), "logins")
}

func BenchmarkVersion(b *testing.B) {
	const runCount = 100
	lab.Require(b)
	contest(b, []string{nozzle}, func(string) (mean lab.Run) {
		for range runCount {
			mean.Elapsed += lab.Measure(b, exec.Command(lab.Nozzle(), "--version")).Succeeded(b).Elapsed / runCount
		}
		return mean
	})
}
