package transport_test

import (
	"os"
	"strings"
	"testing"

	"nozzle/runner/transport"
	"nozzle/runner/transport/sshtest"
	"nozzle/runner/value"
	"nozzle/runner/wire"
)

func TestStaleAgentIsReplacedWithinBatch(t *testing.T) {
	server := newServer(t, sshtest.Config{})
	conn := connect(t, server.Target("h"))
	var calls []wire.Call
	for _, script := range []string{"echo 1 >.profile", "echo 1 >.profile", "echo 2 >.profile", "true"} {
		calls = append(calls, shell(script+"; echo run >>log; echo $PPID"))
	}
	agentPIDs := make([]any, len(calls))
	if err := conn.Run(t.Context(), calls, func(i int, result *value.Dict) { agentPIDs[i] = result.Value("stdout") }); err != nil {
		t.Fatal(err)
	}
	if agentPIDs[0] == agentPIDs[1] || agentPIDs[1] != agentPIDs[2] || agentPIDs[2] == agentPIDs[3] || server.Logins() < 3 {
		t.Errorf("expected a new login after the first and the third call, actual agents %v after %d logins", agentPIDs, server.Logins())
	}
	if log, _ := os.ReadFile(server.Home + "/log"); strings.Count(string(log), "run") != len(calls) {
		t.Errorf("expected each call to run once, actual %q", log)
	}
}

func TestMissingLocaleIsReplaced(t *testing.T) {
	directory := t.TempDir()
	write(t, directory+"/locale", "#!/bin/sh\n[ $LC_TIME = de_DE.UTF-8 ] || echo 'Cannot set LC_TIME' >&2\necho C C.utf8 de_DE.utf8", 0o700)
	conn := connect(t, transport.Target{Local: true})
	for locale, expected := range map[string]string{"de_DE.UTF-8": "", "fr_FR.UTF-8": "C.utf8"} {
		call := shell("echo $LC_ALL")
		call.Env = []string{"PATH=" + directory, "LC_ALL=", "LC_TIME=" + locale}
		if actual := run(t, conn, call).Value("stdout"); actual != expected {
			t.Errorf("%s: expected LC_ALL=%q, actual %q", locale, expected, actual)
		}
	}
}

func TestSandboxTaskSeesNewLoginState(t *testing.T) {
	change(t, "useradd -m -u 4322 app; groupadd data; cp -a /etc /root/etc.saved",
		"cp -a /root/etc.saved/. /etc; rm -r /root/etc.saved /etc/security/limits.d/test.conf /etc/sudoers.d/zz-test; "+
			"userdel -rf app; groupdel data")
	pool, target := newPool(t, transport.Options{}), account(t, "ops")
	root, login, app := pool.Conn(target, sudo), pool.Conn(target, noBecome), pool.Conn(target, transport.Become{User: "app"})
	for _, test := range []struct {
		name                    string
		conn                    *transport.Conn
		change, probe, expected string
	}{
		{"groups", app, "usermod -aG data app", "id -Gn", "app data"},
		{"login groups", login, "usermod -aG data ops", "id -Gn | grep -ow data", "data"},
		{"limits", app, "echo 'app soft nofile 4000' >/etc/security/limits.d/test.conf", "ulimit -Sn", "4000"},
		{"environment", login, "echo PROXY=p >>/etc/environment", "echo $PROXY", "p"},
		{"PATH", root, `echo 'Defaults secure_path="/opt:/usr/bin"' >/etc/sudoers.d/zz-test`, "echo $PATH", "/opt:/usr/bin"},
		{"shell", app, "usermod -s /bin/dash app", "echo $SHELL", "/bin/dash"},
		{"login that now fails", login, "usermod -e 1 ops; echo LATE=1 >>/etc/environment", "id -un", "ops"},
	} {
		t.Run(test.name, func(t *testing.T) {
			run(t, test.conn, echo())
			sh(t, test.change)
			wantOutput(t, test.conn, test.probe, test.expected)
		})
	}
	pool.Close()
}

func TestSandboxIdleAgentDoesNotBlockUserdel(t *testing.T) {
	for _, login := range []string{"ops", "root"} {
		t.Run("logged in as "+login, func(t *testing.T) {
			sh(t, "useradd -u 4321 visitor") // not an id whose earlier owner still has processes
			pool := newPool(t, transport.Options{})
			wantOutput(t, pool.Conn(account(t, "ops"), transport.Become{User: "visitor"}), "id -un", "visitor")
			wantOutput(t, pool.Conn(account(t, login), sudo), "userdel visitor && echo deleted", "deleted")
		})
	}
}

func TestSandboxFirstAgentOfLoginUserSeesEarlierChange(t *testing.T) {
	change(t, "groupadd containers", "groupdel containers")
	pool, target := newPool(t, transport.Options{}), account(t, "ops")
	run(t, pool.Conn(target, sudo), shell("usermod -aG containers ops"))
	wantOutput(t, pool.Conn(target, noBecome), "id -Gn | grep -ow containers", "containers")
}

func TestSandboxForwardedLocaleCausesNoWarning(t *testing.T) {
	target := account(t, "ops")
	target.SSHArgs += " -o SetEnv=LC_TIME=xx_YY.UTF-8"
	wantOutput(t, connect(t, target), "echo $LC_TIME; perl -e 1 2>&1", "xx_YY.UTF-8")
}
