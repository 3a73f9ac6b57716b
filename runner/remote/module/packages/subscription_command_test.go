package packages

import (
	"os"
	"strings"
	"testing"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/module/moduletest"
	"nozzle/runner/testkit"
)

func TestSandboxSubscriptionSecretsAreNotInArguments(t *testing.T) {
	testkit.RequireSandbox(t)
	const path = "/usr/sbin/subscription-manager"
	t.Cleanup(func() { os.Remove(path) })
	write(t, path, `#!/usr/bin/python3 -s
import sys
if __name__ == "__main__" and sys.argv[1] == "register":
    open("/run/arguments", "w").write(" ".join(sys.argv))
    open("/run/cmdline", "w").write(open("/proc/self/cmdline").read() + open("/proc/self/environ").read())
else:
    sys.exit(1)`, 0o755)
	for _, argument := range []string{"activationkey", "token"} {
		t.Run(argument, func(t *testing.T) {
			call := module.Call{Env: []string{"PATH=/usr/bin:/usr/sbin"}}
			moduletest.Run(t, call, "redhat_subscription", args{argument: "open sesame", "org_id": "7"})
			expect(t, content("/run/arguments"), path+" register --org=7 --"+argument+"=open sesame")
			expect(t, strings.Contains(content("/run/cmdline"), "sesame"), "False")
		})
	}
}
