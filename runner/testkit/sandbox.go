// Package testkit holds what tests in several packages share. Only tests import it.
package testkit

import (
	"os"
	"testing"
)

// RequireSandbox skips a test that changes the system, unless it runs inside testdata/lab/sandbox.
// Name such tests TestSandbox..., which is how `make e2e` finds them.
func RequireSandbox(t testing.TB) {
	t.Helper()
	if _, err := os.Stat("/.nozzle-sandbox"); err != nil {
		t.Skip("changes the system: `make e2e` runs it in a sandbox")
	}
}

// RequireDir returns the folder that an environment variable such as KUBESPRAY_DIR names, or skips the test.
func RequireDir(t testing.TB, variable string) string {
	t.Helper()
	dir := os.Getenv(variable)
	if dir == "" {
		t.Skipf("needs a checkout in %s", variable)
	}
	return dir
}
