package safety

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"nozzle/runner/e2e/lab"
	"nozzle/runner/testkit"
)

// Ansible's exit statuses.
const (
	statusFailed      = 2
	statusUnreachable = 4
	statusInterrupted = 99
)

// site is a user's folder inside a sandbox, with an inventory of the hosts one and two.
type site struct {
	t   *testing.T
	dir string
	env []string
}

func newSite(t *testing.T, env ...string) *site {
	t.Helper()
	testkit.RequireSandbox(t)
	s := &site{t, t.TempDir(), env}
	s.write("ansible.cfg", "[defaults]\ninventory = hosts\nremote_user = ops\nhost_key_checking = false\n")
	s.write("hosts", "one ansible_host=127.0.0.11\ntwo ansible_host=127.0.0.12\n")
	return s
}

func (s *site) write(name, content string) string {
	s.t.Helper()
	return lab.Write(s.t, filepath.Join(s.dir, name), content)
}

// tasks writes play.yml, which runs a list of tasks on some hosts.
func (s *site) tasks(hosts, list string) *site {
	s.write("play.yml", "- hosts: "+hosts+"\n  gather_facts: false\n  tasks:"+strings.ReplaceAll(list, "\n", "\n    ")+"\n")
	return s
}

func (s *site) command(args ...string) *exec.Cmd {
	command := exec.Command(lab.Nozzle(), args...)
	command.Dir, command.Env = s.dir, append(append(os.Environ(), "NO_COLOR=1"), s.env...)
	return command
}

func (s *site) start(args ...string) *lab.Session {
	s.t.Helper()
	return lab.Start(s.t, s.command(append(args, "play.yml")...))
}

func (s *site) startOnTerminal(args ...string) *lab.Session {
	s.t.Helper()
	return lab.StartOnTerminal(s.t, s.command(append(args, "play.yml")...))
}

func (s *site) run(args ...string) lab.Run {
	s.t.Helper()
	return s.start(args...).Wait()
}

// sh runs a script in the sandbox. It must succeed, so it can serve as an assertion.
func sh(t *testing.T, script string) string {
	t.Helper()
	testkit.RequireSandbox(t)
	return strings.TrimSpace(lab.Output(t, "bash", "-ec", script))
}

// want checks a run's status, and that it printed each text.
func want(t *testing.T, run lab.Run, status int, texts ...string) {
	t.Helper()
	if run.Status != status {
		t.Fatalf("status %d, want %d:\n%s", run.Status, status, run.Output)
	}
	for _, text := range texts {
		if !strings.Contains(run.Output, text) {
			t.Fatalf("%q is missing from:\n%s", text, run.Output)
		}
	}
}

func wantNone(t *testing.T, where, content string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if at := strings.Index(content, text); at >= 0 {
			t.Errorf("%q is in %s: %q", text, where, content[max(0, at-400):min(len(content), at+200)])
		}
	}
}

func wantFile(t *testing.T, path, content string) {
	t.Helper()
	if got := lab.Read(t, path); got != content {
		t.Fatalf("%s holds %.200q, want %.200q", path, got, content)
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// eventually waits until pending has nothing left to name.
func eventually(t *testing.T, pending func() string) {
	t.Helper()
	for deadline := time.Now().Add(lab.Patience); ; time.Sleep(10 * time.Millisecond) {
		what := pending()
		if what == "" {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

func awaitFile(t *testing.T, path string) {
	t.Helper()
	eventually(t, func() string {
		if exists(path) {
			return ""
		}
		return path
	})
}

// processes maps the ids of the sandbox's live processes to their command lines, for those that hold one of the texts.
func processes(texts ...string) map[int]string {
	found := map[int]string{}
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		argv, _ := os.ReadFile(path) // it may have just ended
		line := strings.ReplaceAll(string(argv), "\x00", " ")
		for _, text := range texts {
			if strings.Contains(line, text) {
				pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
				found[pid] = line
			}
		}
	}
	return found
}

// anyAgent is in the command line of each process of an agent.
const anyAgent = "--nozzle-agent "

// agents lists the agents themselves, without the shells and sudo that started them.
func agents() (pids []int) {
	for pid, line := range processes(anyAgent + "serve") {
		if _, arguments, _ := strings.Cut(line, " "); strings.HasPrefix(arguments, anyAgent) {
			pids = append(pids, pid)
		}
	}
	return pids
}

func awaitNoProcess(t *testing.T, texts ...string) {
	t.Helper()
	eventually(t, func() string {
		if left := processes(texts...); len(left) > 0 {
			return fmt.Sprint("the end of ", left)
		}
		return ""
	})
}
