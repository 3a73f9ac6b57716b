package system

import (
	"net"
	"os"
	"runtime"
	"strings"
	"testing"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/module/moduletest"
)

type args = moduletest.Args

func scratchFile(t *testing.T, content string) string {
	t.Helper()
	path := t.TempDir() + "/file"
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func wantFile(t *testing.T, path, want string) {
	t.Helper()
	if got, _ := os.ReadFile(path); string(got) != want {
		t.Errorf("%s holds %q, want %q", path, got, want)
	}
}

func TestFileEdits(t *testing.T) {
	const swaps = "# swap\n/a none swap sw 0 0\n/b none swap sw\n"
	for _, test := range []struct {
		module, fileArgument string
		given                args
		before, after        string
	}{
		{"sysctl", "sysctl_file", args{"name": "a.b", "value": true, "reload": false}, "\ufeffa.b = 0\r\n# c = d\r\nx = 1\r\nx = 2\r\na.b=3", "a.b=1\n# c = d\nx=1\nx=2\n"},
		{"sysctl", "sysctl_file", args{"name": "a.b", "state": "absent", "reload": false}, "a.b=0\na.bc=1\n", "a.bc=1\n"},
		{"mount", "fstab", args{"name": "none", "fstype": "swap", "state": "absent"}, swaps, "# swap\n"},
		{"mount", "fstab", args{"name": "none", "src": "/b", "state": "absent"}, swaps, "# swap\n/a none swap sw 0 0\n"},
		{"mount", "fstab", args{"path": "/m n", "src": "s", "fstype": "nfs", "boot": false, "state": "present"}, "a /b c d", "a /b c d\ns /m\\040n nfs defaults,noauto 0 0\n"},
		{"mount", "fstab", args{"path": "/m", "src": "s", "fstype": "xfs", "state": "present"}, "s\t/m ext4 defaults # old\r\n", "s /m xfs defaults 0 0\n"},
		{"cron", "cron_file", args{"name": "j", "job": "new", "user": "u", "hour": 2}, "#Ansible: j\n* * * * * u old\nX=1\n", "#Ansible: j\n* 2 * * * u new\nX=1\n"},
		{"cron", "cron_file", args{"name": "j", "job": "ls", "user": "u", "special_time": "daily"}, "@daily u ls\n", "#Ansible: j\n@daily u ls\n"},
		{"cron", "cron_file", args{"name": "j", "state": "absent"}, "#Ansible: j\n#Ansible: k\n@daily u ls\n", "#Ansible: k\n@daily u ls\n"},
		{"cron", "cron_file", args{"name": "B", "value": "2", "env": true, "insertafter": "A"}, "A=1\nC=3\n", "A=1\nB=\"2\"\nC=3\n"},
	} {
		path := scratchFile(t, test.before)
		test.given[test.fileArgument] = path
		moduletest.Converge(t, module.Call{}, test.module, test.given)
		wantFile(t, path, test.after)
	}
}

// TestRefusals runs in check mode, so that a guard which has broken changes nothing.
func TestRefusals(t *testing.T) {
	call, _ := moduletest.StandIns(t, map[string]string{"iptables": "echo lock held >&2; exit 4", "crontab": "echo Permission denied >&2; exit 1"})
	call.Check = true
	for _, test := range []struct {
		module string
		given  args
		want   string
	}{
		{"iptables", args{"chain": "", "flush": true}, "chain is empty"},
		{"iptables", args{"chain": "INPUT", "source": "", "jump": "ACCEPT"}, "-s is empty"},
		{"iptables", args{"chain": "INPUT", "jump": "DROP", "state": "absent"}, "lock held"},
		{"ufw", args{"rule": "allow", "port": ""}, "is empty"},
		{"sysctl", args{"name": "a", "value": "1\nb=2"}, "line break"},
		{"cron", args{"name": "a", "job": "x\ny"}, "line break"},
		{"cron", args{"name": "a", "job": "x"}, "Permission denied"},
		{"cron", args{"name": "a", "job": "x", "cron_file": "../crontab"}, "Will not manage"},
		{"user", args{"name": "a", "password": "x\nroot:y"}, "must be a hash"},
		{"user", args{"name": "-r", "state": "absent"}, "start with a dash"},
		{"mount", args{"path": "/m", "state": "mounted"}, "needs src, fstype"},
		{"timezone", args{"name": "../../../etc/passwd"}, "not available"},
	} {
		moduletest.Refuses(t, call, test.module, test.given, test.want)
	}
}

func TestSELinux(t *testing.T) {
	call, ran := moduletest.StandIns(t, map[string]string{
		"getenforce": `[ -f "$STATE/off" ] && echo Permissive || echo Enforcing`,
		"setenforce": `touch "$STATE/off"`,
		"getsebool":  `[ -f "$STATE/$1" ] && echo "$1 --> on" || echo "$1 --> off"`,
		"setsebool":  `touch "$STATE/$1"`,
	})
	config := scratchFile(t, "# SELINUX=x\nSELINUX=enforcing\nSELINUXTYPE=targeted\n")
	moduletest.Holds(t, moduletest.Converge(t, call, "selinux", args{"state": "disabled", "conf": config}), args{"reboot_required": true, "policy": "targeted"})
	wantFile(t, config, "# SELINUX=x\nSELINUX=disabled\nSELINUXTYPE=targeted\n")
	if got := ran(); strings.Count(got, "setenforce 0") != 1 {
		t.Errorf("ran %q", got)
	}
	moduletest.Converge(t, call, "seboolean", args{"name": "httpd_can_network_connect", "state": true})
}

func TestModprobe(t *testing.T) {
	call, ran := moduletest.StandIns(t, map[string]string{"modprobe": `[ "$2" != absent_module ]`})
	moduletest.Run(t, call, "modprobe", args{"name": "no_such_module", "params": "a=1 b='2 3'"})
	if got := ran(); got != "modprobe -- no_such_module a=1 b=2 3" {
		t.Errorf("ran %q", got)
	}
	moduletest.Refuses(t, call, "modprobe", args{"name": "absent_module"}, "status 1")

	etc := t.TempDir()
	moduletest.Shell(t, "cd '"+etc+"'; mkdir modprobe.d; printf 'options a-b x=0\\noptions other y=1\\n' >modprobe.d/old.conf")
	for _, step := range []struct {
		persistent string
		changed    bool
		loads      string
	}{{"present", true, "a_b\n"}, {"present", false, "a_b\n"}, {"absent", true, "#a_b\n"}, {"absent", false, "#a_b\n"}} {
		changed, err := (&modprobeArgs{Name: "a_b", Params: "x=1", Persistent: step.persistent}).persist(t.Context(), &call, etc)
		if err != nil || changed != step.changed {
			t.Errorf("%+v: got %t, %v", step, changed, err)
		}
		wantFile(t, etc+"/modules-load.d/a_b.conf", step.loads)
	}
	wantFile(t, etc+"/modprobe.d/old.conf", "#options a-b x=0\noptions other y=1\n")
}

func TestGetent(t *testing.T) {
	call, _ := moduletest.StandIns(t, map[string]string{"getent": `[ "$3" != gone ] || exit 2; printf 'a  1 x\nb 2\na 3\n'`})
	moduletest.Holds(t, moduletest.Run(t, call, "getent", args{"database": "services"}),
		args{"ansible_facts": args{"getent_services": args{"a": [][]string{{"1", "x"}, {"3"}}, "b": []string{"2"}}}})
	moduletest.Holds(t, moduletest.Run(t, call, "getent", args{"database": "hosts", "key": "gone", "fail_key": false}),
		args{"ansible_facts": args{"getent_hosts": args{"gone": nil}}})
}

func TestWaitFor(t *testing.T) {
	call, path := module.Call{}, scratchFile(t, "boot\nready in 12 s\n")
	moduletest.Holds(t, moduletest.Run(t, call, "wait_for", args{"path": path, "search_regex": `^ready (x)?in (?P<n>\d+)`}),
		args{"match_groups": []any{nil, "12"}, "match_groupdict": args{"n": "12"}})
	moduletest.Refuses(t, call, "wait_for", args{"path": path, "state": "absent", "timeout": 0}, "to be absent.")

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	port := listener.Addr().(*net.TCPAddr).Port
	go func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			_, _ = conn.Write([]byte("hello 7\n")) // the wait fails if this does
			<-t.Context().Done()
		}
	}()
	moduletest.Holds(t, moduletest.Run(t, call, "wait_for", args{"port": port, "search_regex": `hello (\d)`}), args{"match_groups": []string{"7"}})
	if runtime.GOOS != "linux" {
		return
	}
	client, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	moduletest.Refuses(t, call, "wait_for", args{"port": port, "state": "drained", "timeout": 0}, "to drain")
	moduletest.Run(t, call, "wait_for", args{"port": port, "state": "drained", "exclude_hosts": "127.0.0.1"})
}

func FuzzTables(f *testing.F) {
	f.Add("a /m c d 0 0 # x\n#Ansible: j\n/bin/ls - priority 1\n slave a: b\na.b = 1", "/m")
	f.Fuzz(func(t *testing.T, text, name string) {
		parseLinkGroup(text, name)
		parseSocket(text)
		(&cronArgs{Name: name}).setJob(splitLines(text), "")
		(&sysctlArgs{Name: name, State: "absent"}).rewrite(text)
		entry := fstabEntry{"src", "/m n", "xfs", "defaults", "0", "0"}
		if once := entry.setIn(text); entry.setIn(once) != once || entry.listedIn(splitLines(entry.removeFrom(once))) {
			t.Errorf("editing %q does not settle", text)
		}
	})
}
