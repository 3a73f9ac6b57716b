package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"nozzle/runner/value"
)

func writeConfig(t *testing.T, dir, name, text string) string {
	t.Helper()
	if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestSettings(t *testing.T) {
	const text = `# note
[DEFAULT]
retries = 4
[defaults]
Remote_User: "deploy" ; who
host_key_checking = False # lab only
timeout = 300
gathering = smart
roles_path = roles:$EXTRA/r:~/r
inventory = a, b
ansible_managed = by # us
callbacks_enabled = one,
  two
nonsense = 1

[sudo_become_plugin]
user = admin
[ssh_connection]
timeout = 20
ssh_args = -o A=%h
  -o B=2
`
	for _, text := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", " \r\n")} {
		dir := writeConfig(t, t.TempDir(), "ansible.cfg", text)
		c, err := Load([]string{"ANSIBLE_CONFIG=" + dir, "HOME=/h", "EXTRA=/e", "ANSIBLE_GATHERING=explicit", "ANSIBLE_LOG_PATH=log", "NO_COLOR=x", "ANSIBLE_FORKS="}, "/cwd")
		if err != nil {
			t.Fatal(err)
		}
		for name, want := range map[string]string{
			"DEFAULT_REMOTE_USER": "deploy", "HOST_KEY_CHECKING": "False", "DEFAULT_TIMEOUT": "20", "DEFAULT_GATHERING": "explicit",
			"DEFAULT_ROLES_PATH": "['DIR/roles', '/e/r', '/h/r']", "DEFAULT_HOST_LIST": "['DIR/a', 'DIR/b']", "DEFAULT_LOG_PATH": "/cwd/log",
			"DEFAULT_MANAGED_STR": "by # us", "CALLBACKS_ENABLED": "['one', 'two']", "ssh_args": "-o A=%h\n-o B=2", "reconnection_retries": "4",
			"DEFAULT_BECOME_USER": "admin", "ANSIBLE_NOCOLOR": "True", "DEFAULT_FORKS": "5", "DEFAULT_REMOTE_PORT": "None", "DEFAULT_LOCAL_TMP": "/h/.ansible/tmp", "CONFIG_FILE": "DIR/ansible.cfg",
		} {
			if v, known := c.Setting(name); !known || strings.ReplaceAll(value.Str(v), dir, "DIR") != want {
				t.Errorf("%s is %s, want %s", name, value.Str(v), want)
			}
		}
		if c.Forks != nil || c.Timeout != 20 || len(c.InventorySources()) != 2 || c.Origin("DEFAULT_GATHERING") != "env: ANSIBLE_GATHERING" {
			t.Errorf("%+v", c)
		}
	}
}

func TestSearchOrder(t *testing.T) {
	home := writeConfig(t, t.TempDir(), ".ansible.cfg", "[defaults]\nforks=1")
	dir := writeConfig(t, writeConfig(t, t.TempDir(), "ansible.cfg", "[defaults]\nforks=2"), "other.cfg", "[defaults]\nforks=3")
	for _, c := range []struct {
		named           string
		mode            os.FileMode
		forks, warnings int
	}{{"", 0o700, 2, 0}, {"other.cfg", 0o700, 3, 0}, {"absent.cfg", 0o700, 2, 1}, {"", 0o777, 1, 1}, {"ansible.cfg", 0o777, 2, 0}} {
		if err := os.Chmod(dir, c.mode); err != nil {
			t.Fatal(err)
		}
		if got, err := Load([]string{"HOME=" + home, "ANSIBLE_CONFIG=" + c.named}, dir); err != nil || *got.Forks != c.forks || len(got.Warnings) != c.warnings {
			t.Errorf("%+v: got %+v, %v", c, got, err)
		}
	}
}

func TestErrors(t *testing.T) {
	for text, want := range map[string]string{
		"[defaults]\nprecedence=all_inventory": ":2: precedence is not supported",
		"forks=1":                              ":1: this setting is in no section",
		"[defaults]\nforks":                    ":2: expected `key = value`",
		"[defaults]\nforks=0":                  ":2: forks must be a whole number from 1 up",
		"[defaults]\nforks=1\nforks=2":         ":3: forks is already set on line 2",
		"[defaults]\nhost_key_checking=ture":   ":2: host_key_checking must be true or false",
		"[defaults]\ngathering=fast":           ":2: gathering must be one of implicit, explicit, smart",
		"[defaults]\nremote_user=a\n  forks=1": ":3: this line is indented",
		"[defaults]\nremote_user=\xe9":         ":2: this line is not UTF-8",
	} {
		dir := writeConfig(t, t.TempDir(), "ansible.cfg", text)
		if _, err := Load([]string{"ANSIBLE_CONFIG=" + dir}, dir); !strings.Contains(fmt.Sprint(err), "ansible.cfg"+want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func FuzzParseINI(f *testing.F) {
	f.Add("[DEFAULT]\na=1\n[defaults]\nb: 2 ; c\n  d\n")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := parseINI([]byte(text), "f"); err != nil && !strings.HasPrefix(err.Error(), "f:") {
			t.Fatalf("no line: %v", err)
		}
	})
}
