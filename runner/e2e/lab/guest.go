package lab

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

// guestTimeout bounds the guest's boot and each command. It is long because the emulator runs at a low priority.
const guestTimeout = 20 * time.Minute

// guestInventory has the parameters SSH port and lab directory.
const guestInventory = `[kube_node]
guest ansible_host=127.0.0.1 ansible_port=%s ansible_user=ops ansible_ssh_private_key_file=%s/key
[kube_node:vars]
ansible_python_interpreter=/usr/bin/python3
`

// Guest is a running QEMU virtual machine: see testdata/lab/guest. Its inventory name is "guest".
type Guest struct {
	sshPort   string
	directory string
}

// StartGuest builds the guest if necessary, boots it, and waits until it accepts logins. It is stopped when the test ends.
func StartGuest(t testing.TB) *Guest {
	t.Helper()
	Require(t)
	Output(t, Tool("guest"), "setup")
	guest := &Guest{sshPort: findFreePort(t), directory: t.TempDir()}
	Write(t, guest.directory+"/inventory.ini", fmt.Sprintf(guestInventory, guest.sshPort, Dir()))
	exited := guest.startEmulator(t)
	const connectionFailure = 255 // ssh's exit status
	deadline := time.After(guestTimeout)
	for Measure(t, guest.prepareSSH(t.Context(), "systemctl is-system-running --wait")).Status == connectionFailure {
		select {
		case <-time.After(time.Second):
		case <-exited:
			t.Fatal("the emulator exited before the guest accepted a login")
		case <-deadline:
			t.Fatalf("the guest accepted no login within %s", guestTimeout)
		}
	}
	return guest
}

// startEmulator returns a channel that is closed when the emulator exits. Unlike Start it creates no session:
// Linux schedules each session as a group, which would cancel the emulator's low priority.
func (guest *Guest) startEmulator(t testing.TB) <-chan struct{} {
	t.Helper()
	var console strings.Builder
	emulator := exec.Command(Tool("guest"), "run", guest.sshPort)
	emulator.Stdout, emulator.Stderr = &console, &console
	Must(t, emulator.Start())
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = emulator.Wait() // it runs until it is killed, and the console shows the cause of an earlier exit
	}()
	t.Cleanup(func() {
		_ = emulator.Process.Kill()
		<-exited
		if t.Failed() {
			t.Logf("the guest's console:\n%q", console.String())
		}
	})
	return exited
}

func findFreePort(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	Must(t, err)
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

func (guest *Guest) prepareSSH(ctx context.Context, script string) *exec.Cmd {
	return exec.CommandContext(ctx, "ssh", "-F", os.DevNull, "-i", Dir()+"/key", "-p", guest.sshPort, "-o", "BatchMode=yes",
		"-o", "ConnectTimeout=30", "-o", "LogLevel=ERROR", "-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile="+os.DevNull,
		"root@127.0.0.1", script)
}

// RunScript runs a bash script as root in the guest, and returns its output. Each command of it must succeed.
func (guest *Guest) RunScript(t testing.TB, script string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), guestTimeout) // t.Context is cancelled before clean-up functions run
	defer cancel()
	return Measure(t, guest.prepareSSH(ctx, "set -eo pipefail\n"+script)).Succeeded(t).Output
}

// InstallProgram copies a program of this machine to /usr/local/bin in the guest.
func (guest *Guest) InstallProgram(t testing.TB, path string) {
	t.Helper()
	program, err := os.Open(path)
	Must(t, err)
	defer program.Close()
	command := guest.prepareSSH(t.Context(), "install /dev/stdin /usr/local/bin/"+filepath.Base(path))
	command.Stdin = program
	Measure(t, command).Succeeded(t)
}

// RunPlaybook runs program, which is Nozzle or ansible-playbook, on the guest's inventory with become. Any exit status is accepted.
func (guest *Guest) RunPlaybook(t testing.TB, program string, arguments ...string) Run {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), guestTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, program, append([]string{"-i", guest.directory + "/inventory.ini", "-b"}, arguments...)...)
	command.Env = append(os.Environ(), "LC_ALL=C.UTF-8", "HOME="+guest.directory, "ANSIBLE_TIMEOUT=120", "ANSIBLE_PIPELINING=true",
		"ANSIBLE_HOST_KEY_CHECKING=false", "ANSIBLE_SSH_COMMON_ARGS=-o UserKnownHostsFile="+filepath.Join(guest.directory, "known_hosts"))
	return Measure(t, command)
}
