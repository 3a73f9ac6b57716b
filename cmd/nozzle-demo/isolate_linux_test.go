package main

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// probePart takes the show's place. It runs its argument on a host, or with none, says that it is up and waits.
const probePart = "test:probe"

func TestMain(m *testing.M) {
	switch name := filepath.Base(os.Args[0]); {
	case name == probePart && len(os.Args) == 1:
		fmt.Println("up")
		time.Sleep(time.Hour)
	case name == probePart:
		output, err := nodes[2].run(os.Args[1])
		mounts, _ := os.ReadFile("/proc/self/mounts")
		fmt.Printf("%s%v\n--\n%s", output, err, mounts)
	case strings.HasSuffix(name, ".test"):
		m.Run()
	default:
		os.Exit(run(os.Args))
	}
}

func probe(t *testing.T, script ...string) *exec.Cmd {
	return isolated(t.Context(), append([]string{networkPart, "/bin/sh", probePart}, script...)...)
}

func skipIfRefused(t *testing.T, said string) {
	if strings.Contains(said, noIsolationText) {
		t.Skip(said)
	}
}

func TestHostCannotReachTheMachine(t *testing.T) {
	dir := t.TempDir()
	canary := filepath.Join(dir, "canary")
	if err := os.WriteFile(canary, []byte("alive"), 0o666); err != nil {
		t.Fatal(err)
	}
	// A shell or make may hand the demo open files.
	leaked, err := syscall.Open(dir, syscall.O_RDONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer syscall.Close(leaked)

	script := fmt.Sprintf(`
		for root in "" /.. /proc/1/root /proc/1/cwd/..; do rm -f "$root"%[1]s/canary; done
		for open in /proc/[0-9]*/fd/*; do [ -e "$open/canary" ] && echo "$open is open"; done
		mkdir -p %[1]s && echo inside >%[1]s/canary && echo inside >%[1]s/new
		[ -w /proc/sys/kernel/hostname ] && echo "the kernel's settings are writable"
		[ /proc/1/exe -ef %[2]s ] || echo "process 1 runs a file of the machine"
		while read -r name value; do case $name in CapPrm:|CapBnd:|NoNewPrivs:) echo $name $value; esac; done </proc/self/status
		while read -r name rest; do case $name in *:) echo $name; esac; done </proc/net/dev
		for program in /proc/[0-9]*/exe; do [ $program -ef %[2]s ] || [ $program -ef /bin/sh ] || echo "$program is a stranger"; done
		uname -n
		echo --; cat /proc/self/mounts`, dir, ownProgram)
	var output bytes.Buffer
	cmd := probe(t, script)
	cmd.Stdout, cmd.Stderr = &output, &output
	err = runToEnd(cmd)
	skipIfRefused(t, fmt.Sprint(err, output.String()))
	sections := strings.Split(strings.Replace(output.String(), "<nil>\n", "", 1), "--\n")
	if err != nil || len(sections) != 3 {
		t.Fatalf("%v:\n%s", err, &output)
	}

	// Tunnel modules put an idle link of their own into every network namespace.
	seen := slices.DeleteFunc(strings.Split(sections[0], "\n"), func(line string) bool {
		return slices.Contains([]string{"tunl0:", "sit0:", "gre0:", "gretap0:", "erspan0:", "ip6tnl0:", "ip6gre0:", "ip_vti0:", "ip6_vti0:"}, line)
	})
	if want := []string{"CapPrm: 0000000000000000", "CapBnd: 0000000000000000", "NoNewPrivs: 1", "lo:", "w2", ""}; !slices.Equal(seen, want) {
		t.Errorf("the host says %q, want %q", seen, want)
	}
	for i, who := range []string{"the host", "the controller"} {
		var mounts []string
		for line := range strings.Lines(sections[i+1]) {
			if fields := strings.Fields(line); len(fields) > 3 {
				mounts = append(mounts, fields[1]+" "+fields[3][:2])
			}
		}
		if want := []string{"/ rw", "/proc ro", "/dev/null ro"}; !slices.Equal(mounts, want) || !strings.HasPrefix(sections[i+1], "demo / tmpfs") {
			t.Errorf("%s has the mounts\n%swant %q, on a tmpfs", who, sections[i+1], want)
		}
	}
	entries, _ := os.ReadDir(dir)
	if content, _ := os.ReadFile(canary); string(content) != "alive" || len(entries) != 1 {
		t.Errorf("the canary holds %q, and its directory %v", content, entries)
	}
}

func descendants(pid string) (all []string) {
	lists, _ := filepath.Glob("/proc/" + pid + "/task/*/children")
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(children)) {
			all = append(append(all, child), descendants(child)...)
		}
	}
	return all
}

func TestHostsHaveOwnNamespacesAndEndWithTheDemo(t *testing.T) {
	cmd := probe(t)
	output, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		t.Skip(noIsolation(err))
	}
	if line, _ := bufio.NewReader(output).ReadString('\n'); line != "up\n" {
		_ = cmd.Wait()
		skipIfRefused(t, line)
		t.Fatal(line)
	}
	controller := fmt.Sprint(cmd.Process.Pid)
	inside := descendants(controller)
	for _, kind := range []string{"user", "mnt", "pid", "net", "uts", "ipc"} {
		distinct := map[string]bool{}
		for _, pid := range append([]string{"self", controller}, inside...) {
			namespace, _ := os.Readlink("/proc/" + pid + "/ns/" + kind)
			distinct[namespace] = true
		}
		if want := len(nodes) + 2; len(distinct) != want {
			t.Errorf("the machine, the controller and the hosts are in the %s namespaces %v, want %d", kind, distinct, want)
		}
	}
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
	for _, pid := range inside {
		if _, err := os.Stat("/proc/" + pid); err == nil {
			t.Errorf("process %s is left", pid)
		}
	}
}

func TestObstacleIsNamed(t *testing.T) {
	for _, c := range []struct{ file, value, want string }{
		{"user/max_user_namespaces", "0\n", "turned off"},
		{"kernel/unprivileged_userns_clone", "0\n", "sysctl kernel.unprivileged_userns_clone=1"},
		{"kernel/apparmor_restrict_unprivileged_userns", "1\n", "AppArmor"},
		{"kernel/apparmor_restrict_unprivileged_userns", "0\n", "containers"},
	} {
		dir := t.TempDir()
		if err := writeTexts(map[string]string{dir + "/" + c.file: c.value}); err != nil {
			t.Fatal(err)
		}
		if got := obstacle(dir); !strings.Contains(got, c.want) {
			t.Errorf("with %s = %q: got %q, want %q in it", c.file, c.value, got, c.want)
		}
	}
}

func TestTypistAnswersOnce(t *testing.T) {
	var screen, keyboard bytes.Buffer
	user := &typist{screen: &screen, keyboard: &keyboard}
	for _, piece := range []string{"Plan:\n", "Wipe? Type 'y", "es' to go on: ", "done:\n"} {
		fmt.Fprint(user, piece)
	}
	if want := "Plan:\nWipe? Type 'yes' to go on: yes\ndone:\n"; screen.String() != want || keyboard.String() != "yes\n" {
		t.Errorf("showed %q and typed %q", &screen, &keyboard)
	}
}
