package system

import (
	"testing"

	"nozzle/runner/remote/module/moduletest"
	"nozzle/runner/testkit"
)

func TestSandboxLockedPasswords(t *testing.T) {
	testkit.RequireSandbox(t)
	for _, test := range []struct{ name, initialHash, password string }{
		{"rhel-single", "!!", "!"},
		{"rhel-double", "!!", "!!"},
		{"debian-double", "!", "!!"},
	} {
		t.Run(test.name, func(t *testing.T) {
			// RHEL's useradd writes "!!", and its usermod refuses to unlock that.
			call, _ := moduletest.StandIns(t, map[string]string{
				"useradd": `exec /usr/sbin/useradd -p '` + test.initialHash + `' "$@"`,
				"usermod": `[ "$1" != -U ] && exec /usr/sbin/usermod "$@"`,
			})
			moduletest.Converge(t, call, "user", moduletest.Args{"name": test.name, "password": test.password})
			if actual := moduletest.Shell(t, "getent shadow "+test.name+" | cut -d: -f2"); actual != test.password {
				t.Errorf("expected the hash %q, actual %q", test.password, actual)
			}
		})
	}
}
