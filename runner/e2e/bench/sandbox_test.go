package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"nozzle/runner/e2e/lab"
)

// measured runs a command for at most some seconds, and prints a sandboxRun.
const measured = `import glob, json, os, subprocess, sys, threading, time
start = time.monotonic_ns()
with open("/srv/output", "w") as output:
    child = subprocess.Popen(sys.argv[2:], stdin=subprocess.DEVNULL, stdout=output, stderr=output)
limit = threading.Timer(float(sys.argv[1]), child.kill)
limit.start()
_, status, usage = os.wait4(child.pid, 0)
elapsed = time.monotonic_ns() - start
stopped = elapsed > limit.interval * 1e9
limit.cancel()
if status and not stopped: sys.exit(open("/srv/output").read()[-2000:])
junit = "".join(open(name).read() for name in glob.glob("/srv/junit/*"))
print(json.dumps({"Elapsed": elapsed, "PeakMB": usage.ru_maxrss >> 10, "Stopped": stopped, "JUnit": junit}))`

type sandboxRun struct {
	lab.Run
	Stopped bool
	JUnit   string
}

// sandboxed prepares /srv/wide of a throwaway host with a script, and there runs play.yml on the host "one", which is itself.
func (s *site) sandboxed(contender, prepare string, limit time.Duration, arguments ...string) (run sandboxRun) {
	inner := s.command(contender, "playbook", append(arguments, "-i", "one,", "-e", "ansible_python_interpreter=/usr/bin/python3", "play.yml")...)
	argv := []string{"bash", "-ec", `mkdir /srv/wide; cd /srv/wide; { ` + prepare + "\n" + `} >/srv/output; sync; exec env "$@"`, "bash"}
	argv = append(argv, inner.Env[len(os.Environ()):]...)
	argv = append(argv, "python3", "-c", measured, fmt.Sprint(limit.Seconds()))
	command := exec.Command(lab.Tool("sandbox"), append(argv, inner.Args...)...)
	shown := []string{filepath.Dir(inner.Path), os.Getenv("MITOGEN_DIR")}
	if contender == mitogen {
		// Every release of Ansible has the collections of the newest.
		shown = []string{filepath.Dir(shown[0]), shown[1], lab.Dir() + "/ansible-2.19"}
	}
	command.Env = append(os.Environ(), "LAB_BIND="+strings.Join(shown, " "))
	output := lab.Measure(s, command).Succeeded(s).Output
	if err := json.Unmarshal([]byte(output), &run); err != nil {
		s.Fatalf("%v: %.2000s", err, output)
	}
	return run
}
