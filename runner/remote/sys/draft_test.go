package sys_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"nozzle/runner/remote/sys"
	"nozzle/runner/testkit"
)

func TestSandboxNewOwnerClearsSetIDBits(t *testing.T) {
	testkit.RequireSandbox(t)
	for _, test := range []struct {
		name       string
		attributes sys.Attributes
		expected   string
	}{
		{"same owner", sys.Attributes{Owner: "0"}, "6750"},
		{"new owner", sys.Attributes{Owner: "1234"}, "0750"},
		{"new group", sys.Attributes{Group: "1234"}, "0750"},
		{"new owner with an explicit mode", sys.Attributes{Owner: "1234", Mode: "4755"}, "4755"},
	} {
		t.Run(test.name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "program")
			need(t, os.WriteFile(path, nil, 0o700))
			need(t, unix.Chmod(path, 0o6750))
			need(t, sys.WriteFile(t.Context(), nil, path, strings.NewReader("new"), test.attributes))
			var stat unix.Stat_t
			need(t, unix.Stat(path, &stat))
			if actual := fmt.Sprintf("%04o", stat.Mode&0o7777); actual != test.expected {
				t.Errorf("expected mode %s, actual %s", test.expected, actual)
			}
		})
	}
}
