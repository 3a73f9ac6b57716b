package transport_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"nozzle/runner/testkit"
	"nozzle/runner/transport"
	"nozzle/runner/transport/sshtest"
	"nozzle/runner/value"
)

var (
	noBecome = transport.Become{}
	sudo     = transport.Become{Method: "sudo"}
)

// sh changes the sandbox.
func sh(t *testing.T, script string) string {
	t.Helper()
	testkit.RequireSandbox(t)
	output, err := exec.Command("/bin/sh", "-ec", script).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v: %s", script, err, output)
	}
	return strings.TrimSpace(string(output))
}

// change makes a change for the length of the test.
func change(t *testing.T, do, undo string) {
	t.Helper()
	sh(t, do)
	t.Cleanup(func() { sh(t, undo) })
}

func sudoers(t *testing.T, line string) {
	change(t, "echo '"+line+"' >/etc/sudoers.d/zz-test", "rm -f /etc/sudoers.d/zz-test")
}

func account(t *testing.T, user string) transport.Target {
	testkit.RequireSandbox(t)
	return transport.Target{Name: "127.0.0.1", User: user, PrivateKeyFile: "/root/.ssh/id_ed25519", SSHArgs: sshtest.Args}
}

// ownSSHD starts a second sshd, with only these lines of configuration besides the defaults.
func ownSSHD(t *testing.T, user string, lines ...string) transport.Target {
	target, dir := account(t, user), t.TempDir()
	probe := must(net.Listen("tcp", "127.0.0.1:0"))
	target.Port = probe.Addr().(*net.TCPAddr).Port
	probe.Close()
	write(t, dir+"/config", strings.Join(append(lines, "UsePAM yes", "PidFile none", "ListenAddress "+probe.Addr().String()), "\n"), 0o600)
	sshd := exec.Command("/usr/sbin/sshd", "-D", "-f", dir+"/config")
	if err := sshd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = sshd.Process.Kill()
		_ = sshd.Wait()
	})
	eventually(t, "sshd listens", func() bool {
		conn, err := net.Dial("tcp", probe.Addr().String())
		return err == nil && conn.Close() == nil
	})
	return target
}

const clearCaches = "rm -rf /var/cache/nozzle-* /home/*/.cache/nozzle-* /var/tmp/nozzle-[0-9]* /tmp/nozzle-[0-9]* /dev/shm/nozzle-*"

// works checks raw, a first start with its upload, every byte value both ways, and raw again through the agent.
func works(t *testing.T, target transport.Target, become transport.Become, user string) *transport.Conn {
	t.Helper()
	sh(t, clearCaches)
	conn := newPool(t, transport.Options{}).Conn(target, become)
	raw := func() {
		t.Helper()
		if got, err := conn.Raw(t.Context(), "id -un"); err != nil || !strings.HasSuffix(strings.TrimSpace(got.Stdout), user) {
			t.Fatalf("raw: got %+v, %v", got, err)
		}
	}
	raw()
	wantOutput(t, conn, "id -un", user)
	if data := string(randomBytes(300_000)); run(t, conn, echo("data", data)).Value("data") != data {
		t.Fatal("the data changed on its way")
	}
	raw()
	return conn
}

// survivesCut kills the sshd processes of ops and guarded under a running command.
func survivesCut(t *testing.T, conn *transport.Conn) {
	t.Helper()
	dir := sh(t, "d=$(mktemp -d); chmod 777 $d; echo $d")
	wait := background(t.Context(), conn, gated(dir))
	awaitPID(t, dir+"/pid")
	sh(t, `kill -9 $(ps -o pid=,comm= -u ops,guarded | awk '$2 ~ /^sshd/ { print $1 }'); sleep 0.3; touch `+dir+"/go")
	if result, err := wait(); err != nil || result.Value("stdout") != "1" {
		t.Fatalf("got %s, %v", value.Repr(result), err)
	}
}

func TestSandboxSudo(t *testing.T) {
	conn := works(t, account(t, "ops"), sudo, "root")
	// Of the ignored signals, the first 28: glibc's own, from 32 on, are ignored by all that descends from make.
	wantOutput(t, conn, "echo $HOME $SUDO_USER $PWD $(umask); ls /proc/$$/fd; grep SigIgn /proc/$$/status | tail -c 8",
		"/root ops /home/ops 0022\n0\n1\n2\n0000000")
	wantOutput(t, conn, "stat -c '%U %a' /var/cache/nozzle-0 /var/cache/nozzle-0/*", "root 700\nroot 700")
	survivesCut(t, conn)
}

func TestSandboxLoginUsers(t *testing.T) {
	works(t, account(t, "root"), sudo, "root")
	survivesCut(t, works(t, account(t, "ops"), noBecome, "ops"))
}

func TestSandboxPasswordsAndLecture(t *testing.T) {
	sudoers(t, "Defaults lecture=always")
	target := account(t, "guarded")
	target.Password, target.SSHArgs = "labpass", target.SSHArgs+" -o PubkeyAuthentication=no"
	conn := works(t, target, transport.Become{Password: "labpass"}, "root")
	wantOutput(t, conn, "cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ 2>/dev/null | grep -ac 'lab[p]ass'; true", "0")
	survivesCut(t, conn)

	pool := newPool(t, transport.Options{})
	wantError(t, pool.Conn(target, sudo).Warm(t.Context()), false, "Missing sudo password")
	wantError(t, pool.Conn(target, transport.Become{Password: "wrong"}).Warm(t.Context()), false, "Incorrect sudo password")
}

func TestSandboxSudoRefuses(t *testing.T) {
	sudoers(t, "guarded ALL=(ALL) !/bin/sh")
	conn := newPool(t, transport.Options{}).Conn(account(t, "guarded"), transport.Become{Password: "labpass"})
	expected := "user guarded is not allowed to execute '/bin/sh' as root"
	if strings.Contains(sh(t, "sudo --version"), "sudo-rs") {
		expected = "sudo could not become root: sudo: I'm sorry guarded"
	}
	wantError(t, conn.Warm(t.Context()), false, expected)
	_, err := conn.Raw(t.Context(), "true")
	wantError(t, err, false, expected)
}

func TestSandboxKeyboardInteractive(t *testing.T) {
	target := ownSSHD(t, "guarded", "PubkeyAuthentication no", "PasswordAuthentication no")
	target.Password = "labpass"
	works(t, target, noBecome, "guarded")
}

func TestSandboxRequireTTY(t *testing.T) {
	for _, setting := range []string{"use_pty", "!use_pty"} {
		t.Run(setting, func(t *testing.T) {
			sudoers(t, "Defaults requiretty, "+setting)
			survivesCut(t, works(t, account(t, "ops"), sudo, "root"))
			works(t, account(t, "guarded"), transport.Become{Password: "labpass"}, "root")
		})
	}
}

func TestSandboxSudoLoginShell(t *testing.T) {
	wantOutput(t, works(t, account(t, "ops"), transport.Become{Flags: "-i"}, "root"), "pwd", "/root")
}

func TestSandboxSu(t *testing.T) {
	su := transport.Become{Method: "su", User: "guarded", Password: "labpass"}
	survivesCut(t, works(t, account(t, "ops"), su, "guarded"))
	works(t, account(t, "root"), transport.Become{Method: "su", User: "ops", Flags: "-"}, "ops")
	works(t, transport.Target{Local: true}, su, "guarded")
	for password, want := range map[string]string{"": "Missing su password", "wrong": "Incorrect su password"} {
		su.Password = password
		wantError(t, newPool(t, transport.Options{}).Conn(account(t, "ops"), su).Warm(t.Context()), false, want)
	}
}

// install adds the shells and doas, unless the one that is named is there.
func install(t *testing.T, name string) {
	change(t, "dpkg -s "+name+" || dpkg --force-unsafe-io -i /srv/extras/logins/*.deb", "true")
}

func TestSandboxDoas(t *testing.T) {
	change(t, `printf 'permit nopass ops\npermit guarded\n' >/etc/doas.conf`, "rm /etc/doas.conf")
	install(t, "opendoas")
	doas := transport.Become{Method: "community.general.doas"}
	works(t, account(t, "ops"), doas, "root")
	for password, want := range map[string]string{"": "Missing doas password", "wrong": "Incorrect doas password"} {
		doas.Password = password
		wantError(t, newPool(t, transport.Options{}).Conn(account(t, "guarded"), doas).Warm(t.Context()), false, want)
	}
	doas.Password = "labpass"
	survivesCut(t, works(t, account(t, "guarded"), doas, "root"))
}

func TestSandboxUnprivilegedUserWithoutHome(t *testing.T) {
	change(t, "chmod 700 /home/ops", "chmod 755 /home/ops")
	works(t, account(t, "ops"), transport.Become{User: "nobody"}, "nobody")
	works(t, transport.Target{Local: true}, transport.Become{User: "nobody"}, "nobody")
}

func TestSandboxNoHomeDirectory(t *testing.T) {
	change(t, "useradd -M -p '*' drifter; install -m 644 /home/ops/.ssh/authorized_keys /etc/ssh/drifter", "userdel -f drifter")
	works(t, ownSSHD(t, "drifter", "AuthorizedKeysFile /etc/ssh/%u"), noBecome, "drifter")
}

func TestSandboxNoexec(t *testing.T) {
	for _, dir := range []string{"/home", "/tmp", "/var/tmp", "/var/cache"} {
		change(t, fmt.Sprintf("mount --bind %s %[1]s; mount -o remount,bind,noexec %[1]s", dir), "umount -l "+dir)
	}
	works(t, account(t, "ops"), noBecome, "ops")
	works(t, account(t, "ops"), sudo, "root")
	if left := sh(t, "find /home /tmp /var/tmp /var/cache -maxdepth 3 -name 'nozzle-[0-9]*'"); left != "" {
		t.Fatalf("left behind: %s", left)
	}
}

func TestSandboxFullCache(t *testing.T) {
	change(t, "mount -t tmpfs -o size=64k none /var/cache", "umount -l /var/cache")
	wantOutput(t, works(t, account(t, "ops"), sudo, "root"), "ls /var/cache", "")
}

func TestSandboxOneSessionAndNoSFTP(t *testing.T) {
	target, pool := ownSSHD(t, "ops", "MaxSessions 1", "DisableForwarding yes"), newPool(t, transport.Options{})
	works(t, target, sudo, "root")
	wantOutput(t, pool.Conn(target, noBecome), "id -un", "ops")
	wantOutput(t, pool.Conn(target, sudo), "id -un", "root")
	must(pool.Conn(target, sudo).Dial(t.Context(), "tcp", "127.0.0.1:22")).Close()
}

func TestSandboxOnlyTheLoginUsersAgentComesOverSFTP(t *testing.T) {
	for become, want := range map[transport.Become]bool{noBecome: true, sudo: false} {
		sh(t, clearCaches)
		var used atomic.Bool
		pool := newPool(t, transport.Options{Trace: func(_, text string) { used.CompareAndSwap(false, strings.Contains(text, "over SFTP")) }})
		if wantOutput(t, pool.Conn(account(t, "ops"), become), "echo up", "up"); used.Load() != want {
			t.Errorf("as %+v: SFTP was used: %t", become, used.Load())
		}
	}
}

func TestSandboxBannersAndStrictUmask(t *testing.T) {
	change(t, `cp /home/ops/.bashrc /root/bashrc.ops; printf 'umask 077; echo Welcome; echo Careful >&2; printf "no line end"\n' >/home/ops/.bashrc`,
		"cp /root/bashrc.ops /home/ops/.bashrc")
	target := ownSSHD(t, "ops", "Banner /etc/os-release")
	wantOutput(t, works(t, target, noBecome, "ops"), "umask", "0077")
	works(t, target, transport.Become{User: "nobody"}, "nobody")
}

func TestSandboxOtherLoginShells(t *testing.T) {
	for _, name := range []string{"dash", "tcsh", "fish", "zsh"} {
		t.Run(name, func(t *testing.T) {
			install(t, name)
			change(t, "rm -rf /var/cache/nozzle-* ~ops/.cache; usermod -s /usr/bin/"+name+" ops", "usermod -s /bin/bash ops")
			works(t, account(t, "ops"), noBecome, "ops")
			works(t, account(t, "ops"), sudo, "root")
		})
	}
}

// BusyBox's head reads ahead, and would swallow the start of the agent's next piece.
func TestSandboxAgentArrivesThroughBusyBox(t *testing.T) {
	change(t, "rm -rf /var/cache/nozzle-*; ln -sf busybox /usr/bin/sh", "ln -sf dash /usr/bin/sh")
	change(t, "cd /usr/local/bin; for tool in head cat gzip wc find; do ln -s /bin/busybox $tool; done", "cd /usr/local/bin; rm head cat gzip wc find")
	works(t, account(t, "ops"), sudo, "root")
}

func TestSandboxBastionWithDefaultMaxStartups(t *testing.T) {
	bastion := ownSSHD(t, "ops")
	target := newServer(t, sshtest.Config{InProcess: true}).Target("")
	config := t.TempDir() + "/config"
	write(t, config, fmt.Sprintf("Host bastion\n HostName 127.0.0.1\n Port %d\n User ops\n StrictHostKeyChecking no\n", bastion.Port), 0o600)
	target.SSHArgs += " -J bastion -F " + config
	warmAll(t, 100, target)

	// With env in front, the command is run as it is.
	target.SSHArgs = sshtest.Args + " -o 'ProxyCommand=env ssh -F " + config + " -W %h:%p bastion'"
	warmAll(t, 2, target)
}

func TestSandboxRunsAtOnce(t *testing.T) {
	sh(t, clearCaches)
	var waits []func() (*value.Dict, error)
	for range 4 {
		waits = append(waits, background(t.Context(), newPool(t, transport.Options{}).Conn(account(t, "ops"), sudo), echo()))
	}
	agents := map[any]bool{}
	for _, wait := range waits {
		agents[must(wait()).Value("pid")] = true
	}
	if files := sh(t, "ls /var/cache/nozzle-0 | wc -l"); len(agents) != 4 || files != "1" {
		t.Fatalf("%d agents from %s files", len(agents), files)
	}
}

func TestSandboxCacheOfAnotherUserIsNotUsed(t *testing.T) {
	nobody := transport.Become{User: "nobody"}
	works(t, account(t, "ops"), nobody, "nobody")
	sh(t, `cd /var/tmp/nozzle-65534; name=$(ls); rm $name; printf '#!/bin/sh\nexit 9\n' >$name; chmod 777 . $name; chown -R guarded .`)
	conn := newPool(t, transport.Options{}).Conn(account(t, "ops"), nobody)
	pid := run(t, conn, echo()).Value("pid").(int)
	if program := must(os.Readlink("/proc/" + strconv.Itoa(pid) + "/exe")); !strings.HasPrefix(program, "/tmp/nozzle-65534/") {
		t.Fatalf("the agent is %s", program)
	}
}

func TestSandboxCloseLeavesNoProcess(t *testing.T) {
	pool := newPool(t, transport.Options{})
	pid := run(t, pool.Conn(account(t, "ops"), sudo), echo()).Value("pid").(int)
	pool.Close()
	awaitDeath(t, pid)
}
