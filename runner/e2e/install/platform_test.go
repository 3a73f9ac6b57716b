//go:build linux

package install

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"nozzle/runner/e2e/lab"
	"nozzle/runner/transport/sshtest"
)

const emulator = "qemu-aarch64-static"

func requireEmulator(t *testing.T) {
	lab.Require(t, "NOZZLE_SOAK")
	if _, err := exec.LookPath(emulator); err != nil {
		t.Skip(err)
	}
}

// playOn runs tasks, with the variable dir set to an empty directory, on a host whose PATH starts with some scripts.
func playOn(t *testing.T, program string, scripts map[string]string, tasks string) lab.Run {
	dir := t.TempDir()
	for name, script := range scripts {
		lab.Must(t, os.Chmod(lab.Write(t, dir+"/bin/"+name, "#!/bin/sh\n"+script+"\n"), 0o755))
	}
	server := sshtest.Start(t, sshtest.Config{Env: []string{"PATH=" + dir + "/bin:" + os.Getenv("PATH")}})
	cmd := exec.Command(program, "-i", "127.0.0.1,", "--private-key", server.KeyFile, "--ssh-common-args="+sshtest.Args,
		"-e", fmt.Sprintf("ansible_connection=ssh ansible_port=%d dir=%s", server.Port, t.TempDir()),
		lab.Write(t, dir+"/play.yml", "- hosts: all\n  gather_facts: false\n  tasks:"+tasks))
	cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir, "ANSIBLE_HOST_KEY_CHECKING=False"}
	return lab.Measure(t, cmd)
}

func TestUnsupportedPlatformIsNamed(t *testing.T) {
	lab.Require(t)
	for _, platform := range []string{"Linux riscv64", "Linux armv7l", "FreeBSD amd64", "Darwin arm64"} {
		run := playOn(t, lab.Nozzle(), map[string]string{"uname": "echo " + platform}, "\n  - raw: echo reached\n  - ping:\n")
		says(t, run.Output, "changed: [127.0.0.1]", "the host is "+platform+", and modules run only on Linux, on x86_64 and aarch64")
		if run.Status == 0 {
			t.Errorf("the run on %s succeeded", platform)
		}
	}
}

func TestPlainBuildSendsItself(t *testing.T) {
	lab.Require(t, "NOZZLE_SOAK")
	dir := t.TempDir()
	in(t, checkout(t), `CGO_ENABLED=1 GOBIN=$1 go install ./cmd/nozzle`, dir)
	playOn(t, dir+"/nozzle", nil, "\n  - ping:\n").Succeeded(t)
	// To a program, a host without its C library is one where its loader is missing.
	withoutLibc := map[string]string{"mv": `LC_ALL=C sed 's|/ld-|/no-|' "$2" >"$3" && chmod 700 "$3"`}
	says(t, playOn(t, dir+"/nozzle", withoutLibc, "\n  - ping:\n").Output, "this build of nozzle sends itself, and `make install` builds")
}

func TestEmbeddedARM64AgentRunsModules(t *testing.T) {
	requireEmulator(t)
	playOn(t, lab.Nozzle(), map[string]string{
		"uname": "echo Linux aarch64",
		// The last step of an upload is `mv -f NEW AGENT`. This one puts the emulator, which runs nothing but arm64, between.
		"mv": `cp "$2" "$3.arm64" && printf '#!/bin/sh\nexec ` + emulator + ` %s "$@"\n' "$PWD/$3.arm64" >"$3" && chmod 700 "$3"`,
	}, `
  - setup:
  - file: {path: "{{ dir }}/tree/a", state: directory, mode: "0750"}
  - copy: {dest: "{{ dir }}/tree/a/file", content: "one\n", mode: "0640"}
  - lineinfile: {path: "{{ dir }}/tree/a/file", line: two}
  - replace: {path: "{{ dir }}/tree/a/file", regexp: "o(?=n)", replace: O}
  - {stat: {path: "{{ dir }}/tree/a/file"}, register: status}
  - {shell: "cat {{ dir }}/tree/a/file", register: shown}
  - {find: {paths: "{{ dir }}", recurse: true}, register: found}
  - file: {path: "{{ dir }}/tree", state: absent}
  - {stat: {path: "{{ dir }}/tree"}, register: gone}
  - assert:
      that:
      - ansible_architecture == "aarch64"
      - status.stat.mode == "0640" and status.stat.checksum == (shown.stdout ~ "\n") | hash("sha1")
      - shown.stdout_lines == ["One", "two"]
      - found.matched == 1 and not gone.stat.exists
`).Succeeded(t)
}

func TestModulesPassTheirTestsOnARM64(t *testing.T) {
	requireEmulator(t)
	output := in(t, checkout(t), `GOARCH=arm64 CGO_ENABLED=0 go test -trimpath -vet=off -count=1 -exec "$1" ./runner/remote/module/...`, emulator)
	if !strings.Contains(output, "ok  \tnozzle/runner/remote/module/files") {
		t.Errorf("no tests ran:\n%s", output)
	}
}
