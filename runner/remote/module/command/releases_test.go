package command

import (
	"os/exec"
	"strings"
	"testing"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/module/moduletest"
)

func TestGitCheckModeVerifiesVersion(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("needs git")
	}
	t.Setenv("GIT_CONFIG_GLOBAL", "/dev/null")
	repository := t.TempDir()
	moduletest.Shell(t, "cd '"+repository+"'; git init -q -b main; "+
		"git -c user.name=t -c user.email=t@example.com commit -qm . --allow-empty")
	for name, test := range map[string]struct {
		minor         int
		version       string
		expectFailure bool
	}{
		"unknown ref before 2.21": {20, "unknown", false},
		"unknown ref":             {21, "unknown", true},
		"branch":                  {21, "main", false},
		"full ref":                {21, "refs/heads/main", false},
		"commit id":               {21, "abc123", false},
	} {
		t.Run(name, func(t *testing.T) {
			call := moduletest.SelectRelease(module.Call{Check: true, Dir: t.TempDir()}, test.minor)
			result := moduletest.Try(t, call, "git", args{"repo": repository, "dest": "clone", "version": test.version})
			moduletest.Holds(t, result, args{"changed": !test.expectFailure})
		})
	}
}

func TestHelmValueOptions(t *testing.T) {
	call, readCommands := moduletest.StandIns(t, map[string]string{"helm": `case "$1" in
		list) echo '[{"name": "app", "chart": "app-1.0", "status": "deployed"}]';;
		get) echo '{"a": 1, "b": 2}';;
		show) printf 'name: app\nversion: "1.0"\n';;
		esac`})
	for name, test := range map[string]struct {
		arguments args
		// expected are the words of the upgrade command, or "" for no upgrade.
		expected string
	}{
		"reset drops a value":  {args{"values": args{"a": 1}}, "--install --reset-values"},
		"reuse keeps a value":  {args{"values": args{"a": 1}, "reuse_values": true, "reset_values": false}, ""},
		"reuse with new value": {args{"values": args{"a": 2}, "reuse_values": true, "reset_values": false}, "--install --reuse-values"},
		"set_values": {
			args{"set_values": []args{{"value": "a=1"}, {"value": "b=2", "value_type": "string"}}}, "--set=a=1 --set-string=b=2",
		},
		"transport and ownership": {
			args{"plain_http": true, "skip_tls_certs_check": true, "take_ownership": true, "post_renderer": "p"},
			"--post-renderer=p --take-ownership --namespace=n --insecure-skip-tls-verify --plain-http",
		},
	} {
		t.Run(name, func(t *testing.T) {
			test.arguments["name"], test.arguments["namespace"], test.arguments["chart_ref"] = "app", "n", "r/app"
			moduletest.Run(t, call, "helm", test.arguments)
			_, actual, upgraded := strings.Cut(readCommands(), "helm upgrade")
			if upgraded != (test.expected != "") || !strings.Contains(actual, test.expected) {
				t.Errorf("expected an upgrade with %q, actual %q", test.expected, actual)
			}
		})
	}
}

func TestCommandMessagesByRelease(t *testing.T) {
	for name, test := range map[string]struct {
		minor             int
		command, expected string
	}{
		"missing program in 2.18": {18, "/missing", "[Errno 2] No such file or directory: b'/missing'"},
		"missing program":         {19, "/missing", "Error executing command."},
		"non-zero status in 2.20": {20, "false", "non-zero return code"},
		"non-zero status":         {21, "false", "The command exited with a non-zero return code."},
	} {
		t.Run(name, func(t *testing.T) {
			result := moduletest.Try(t, moduletest.SelectRelease(module.Call{}, test.minor), "command", args{"cmd": test.command})
			moduletest.Holds(t, result, args{"failed": true, "msg": test.expected})
		})
	}
}
