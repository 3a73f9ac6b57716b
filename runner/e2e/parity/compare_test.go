package parity

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"nozzle/runner/e2e/lab"
)

// kept returns a folder of this name, which fill makes unless PARITY_DIR has it from an earlier run.
func kept(t *testing.T, name string, fill func(dir string)) string {
	t.Helper()
	dir := filepath.Join(cmp.Or(os.Getenv("PARITY_DIR"), t.TempDir()), name)
	if _, err := os.Stat(dir); err != nil {
		lab.Must(t, os.RemoveAll(dir+".part"))
		lab.Must(t, os.MkdirAll(dir+".part", 0o755))
		fill(dir + ".part")
		lab.Must(t, os.Rename(dir+".part", dir))
	}
	return dir
}

// underAnsible returns the folder that run filled with ansible-playbook as its program.
func underAnsible(t *testing.T, run func(program, out string)) string {
	t.Helper()
	return kept(t, t.Name()+"/ansible", func(out string) {
		run(strings.TrimSpace(lab.Do(t, "ansible"))+"/ansible-playbook", out)
	})
}

// underNozzle is underAnsible's counterpart, and always runs afresh.
func underNozzle(t *testing.T, run func(program, out string)) string {
	t.Helper()
	name := t.Name() + "/nozzle"
	if dir := os.Getenv("PARITY_DIR"); dir != "" {
		lab.Must(t, os.RemoveAll(filepath.Join(dir, name)))
	}
	return kept(t, name, func(out string) { run(lab.Nozzle(), out) })
}

// inSandbox runs a script on a throwaway host, which sees the folders in shown and has program as $program.
// What the script leaves in its working folder arrives in out.
func inSandbox(t *testing.T, program, out, script string, shown ...string) {
	t.Helper()
	const frame = `set -o pipefail
		"$0" bash -ec 'export LC_ALL=C.UTF-8 program=$0; mkdir /srv/out; cd /srv/out; bash -ec "$1" >&2; tar c .' "$1" "$2" </dev/null |
			tar x -C "$3"`
	shown = append(shown, filepath.Dir(program), lab.Dir()+"/ansible-2.17", lab.Dir()+"/ansible-2.19")
	command := exec.Command("bash", "-c", frame, lab.Tool("sandbox"), program, script, out)
	command.Env = append(os.Environ(), "LAB_BIND="+strings.Join(shown, " "))
	lab.Measure(t, command).Succeeded(t)
}

// scratch is a temporary folder that a host can be shown: hosts mount a /tmp of their own.
func scratch(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("/var/tmp", "nozzle-parity")
	lab.Must(t, err)
	t.Cleanup(func() { lab.Must(t, os.RemoveAll(dir)) })
	return dir
}

// sameFile compares the files of one name in Ansible's and Nozzle's folders, apart from lines that match random.
func sameFile(t *testing.T, ansible, nozzle, name, random string) {
	t.Helper()
	const script = `diff -U1 <(grep -vE "$0" "$1") <(grep -vE "$0" "$2")`
	want, got := filepath.Join(ansible, name), filepath.Join(nozzle, name)
	t.Logf("%s: %d lines", name, strings.Count(lab.Read(t, want), "\n"))
	if run := lab.Measure(t, exec.Command("bash", "-c", script, random, want, got)); run.Status != 0 {
		t.Errorf("%s differs (-Ansible +Nozzle):\n%s", name, run.Output[:min(len(run.Output), 6000)])
	}
}
