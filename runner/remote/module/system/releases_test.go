package system

import (
	"strings"
	"testing"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/module/moduletest"
	"nozzle/runner/testkit"
)

// The expected values in this file are those of ansible-core 2.21 and community.general 11.

func TestSandboxAccountIDRanges(t *testing.T) {
	testkit.RequireSandbox(t)
	const printInactiveDays = "getent shadow ranged | cut -d: -f7"
	converge(t,
		step{"group", args{"name": "range", "gid_min": 4000, "gid_max": 4010}, "getent group range", "range:x:4000:"},
		step{"user", args{"name": "ranged", "uid_min": 5000, "uid_max": 5000}, "id -u ranged", "5000"},
		step{"user", args{"name": "ranged", "shell": "~ranged/sh"}, "getent passwd ranged | cut -d: -f7", "/home/ranged/sh"},
		step{"user", args{"name": "ranged", "password_expire_account_disable": 7}, printInactiveDays, "7"},
		step{"user", args{"name": "ranged", "password_expire_account_disable": -1}, printInactiveDays, ""})
	moduletest.Refuses(t, module.Call{}, "user", args{"name": "overflow", "uid_min": 5000, "uid_max": 5000}, "UID")
}

func TestSandboxUserGroupsResult(t *testing.T) {
	testkit.RequireSandbox(t)
	moduletest.Shell(t, "groupadd zz; groupadd aa")
	call := moduletest.SelectRelease(module.Call{}, 21)
	created := moduletest.Converge(t, call, "user", args{"name": "member", "group": "users", "groups": "zz,users", "seuser": "ignored"})
	moduletest.Holds(t, created, args{"groups": "zz"})
	appendGroup := args{"name": "member", "groups": "aa", "append": true}
	moduletest.Holds(t, moduletest.Converge(t, call, "user", appendGroup), args{"groups": "zz,aa"})
	moduletest.Holds(t, moduletest.Run(t, moduletest.SelectRelease(call, 20), "user", appendGroup), args{"groups": "aa"})
}

func TestSandboxIptablesBothVersions(t *testing.T) {
	testkit.RequireSandbox(t)
	converge(t,
		step{"iptables", args{"chain": "B", "chain_management": true, "jump": "DROP"}, "iptables -S B 1", "-A B -j DROP"},
		step{
			"iptables", args{"chain": "B", "chain_management": true, "jump": "DROP", "ip_version": "both"},
			"iptables -S B; ip6tables -S B", "-N B\n-A B -j DROP\n-N B\n-A B -j DROP",
		})
	result := moduletest.Converge(t, moduletest.SelectRelease(module.Call{}, 19), "iptables",
		args{"chain": "B", "match": "owner", "uid_owner": 5, "jump": "DROP", "wait": 5})
	moduletest.Holds(t, result, args{"rule": "-m owner -j DROP --uid-owner 5", "wait": "5"})
	converge(t, step{"iptables", args{"chain": "B", "jump": "DROP", "state": "absent", "ip_version": "both"}, "ip6tables -S B", "-N B"})
	moduletest.Shell(t, "iptables -F B; iptables -X B; ip6tables -X B")
}

func TestRefusalsByRelease(t *testing.T) {
	for name, test := range map[string]struct {
		minor     int
		module    string
		arguments args
		expected  string
	}{
		"gid_min with local":    {17, "group", args{"name": "a", "local": true, "gid_min": 300}, "can not be used with 'local'"},
		"uid_max with local":    {17, "user", args{"name": "a", "local": true, "uid_max": 300}, "can not be used with 'local'"},
		"flush of a null chain": {19, "iptables", args{"chain": nil, "flush": true}, "chain is empty"},
		"append without groups": {21, "user", args{"name": "a", "append": true}, "all of the following are missing: groups"},
	} {
		t.Run(name, func(t *testing.T) {
			moduletest.Refuses(t, moduletest.SelectRelease(module.Call{Check: true}, test.minor), test.module, test.arguments, test.expected)
		})
	}
}

func TestAlternativesFamily(t *testing.T) {
	call, readCommands := moduletest.StandIns(t, map[string]string{"update-alternatives": `[ "$1" != --display ] || printf '%s\n' \
		'java - status is auto.' ' link currently points to /bin/true' \
		'/bin/true - family one priority 10' '/bin/false - family two priority 5'`})
	for name, test := range map[string]struct {
		arguments args
		expected  string
	}{
		"selected family": {args{"family": "one"}, ""},
		"other family":    {args{"family": "two"}, " --set java two"},
		"new path": {
			args{"family": "three", "path": "/bin/sh", "link": "/link"},
			" --install /link java /bin/sh 50 --family three --set java /bin/sh",
		},
	} {
		t.Run(name, func(t *testing.T) {
			moduletest.Run(t, call, "alternatives", with(test.arguments, args{"name": "java"}))
			commands := strings.ReplaceAll(readCommands(), "\nupdate-alternatives", "")
			actual := strings.TrimPrefix(commands, "update-alternatives --display java")
			if actual != test.expected {
				t.Errorf("expected %q, actual %q", test.expected, actual)
			}
		})
	}
}
