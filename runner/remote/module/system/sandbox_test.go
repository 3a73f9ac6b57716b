package system

import (
	"testing"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/module/moduletest"
	"nozzle/runner/testkit"
)

// step converges a module, and then looks at the host with its own tools.
type step struct {
	module      string
	given       args
	probe, want string
}

func converge(t *testing.T, steps ...step) {
	t.Helper()
	for _, s := range steps {
		moduletest.Converge(t, module.Call{}, s.module, s.given)
		if got := moduletest.Shell(t, s.probe); got != s.want {
			t.Errorf("after %s %v, %s printed %q, want %q", s.module, s.given, s.probe, got, s.want)
		}
	}
}

func TestSandboxIptables(t *testing.T) {
	testkit.RequireSandbox(t)
	converge(t,
		step{"iptables", args{"chain": "FORWARD", "policy": "DROP", "ip_version": "ipv6"}, "ip6tables -S FORWARD", "-P FORWARD DROP"},
		step{"iptables", args{"chain": "T", "chain_management": true, "jump": "DROP", "wait": 5}, "iptables -S T", "-N T\n-A T -j DROP"},
		step{"iptables", args{"chain": "T", "action": "insert", "source": "!192.0.2.1", "comment": "a b", "jump": "ACCEPT"},
			"iptables -S T 1", `-A T ! -s 192.0.2.1/32 -m comment --comment "a b" -j ACCEPT`},
		step{"iptables", args{"chain": "T", "jump": "DROP", "state": "absent"}, "iptables -S T | wc -l", "2"})
	moduletest.Run(t, module.Call{}, "iptables", args{"flush": true})
	converge(t, step{"iptables", args{"chain": "T", "chain_management": true, "state": "absent"}, "iptables -S | wc -l", "3"})
}

func TestSandboxMount(t *testing.T) {
	testkit.RequireSandbox(t)
	const probe = "findmnt -no SIZE '/mnt/a b' || ls /mnt"
	converge(t,
		step{"mount", args{"path": "/mnt/a b", "src": "tmpfs", "fstype": "tmpfs", "opts": "size=1m", "state": "mounted"}, probe, "1M"},
		step{"mount", args{"path": "/mnt/a b", "src": "tmpfs", "fstype": "tmpfs", "opts": "size=2m", "state": "mounted"}, probe, "2M"},
		step{"mount", args{"path": "/mnt/a b", "state": "absent"}, probe, ""})
	moduletest.Refuses(t, module.Call{}, "mount", args{"path": "/mnt/x/y", "src": "x", "fstype": "nofs", "state": "mounted"}, "Error mounting")
	if left := moduletest.Shell(t, "ls /mnt; grep nofs /etc/fstab || :"); left != "" {
		t.Errorf("a failed mount left %q", left)
	}
}

func TestSandboxAccounts(t *testing.T) {
	testkit.RequireSandbox(t)
	const hash = "$1$salt$aaaaaaaaaaaaaaaaaaaaaa"
	const shadow = "getent shadow alice | cut -d: -f2,5,8"
	converge(t,
		step{"group", args{"name": "crew", "gid": 3001}, "getent group crew", "crew:x:3001:"},
		step{"user", args{"name": "alice", "uid": 3002, "group": "crew", "groups": "adm,sudo", "home": "/srv/homes/alice"}, "id -Gn alice; stat -c %u ~alice", "crew adm sudo\n3002"},
		step{"user", args{"name": "alice", "groups": "users", "append": true}, "id -Gn alice", "crew adm sudo users"},
		step{"user", args{"name": "alice", "groups": []string{}}, "id -Gn alice", "crew"},
		step{"user", args{"name": "alice", "password": hash, "expires": 86400 * 30000, "password_expire_max": 0}, shadow, hash + ":0:30000"},
		step{"user", args{"name": "alice", "password": hash, "password_lock": true, "expires": -1}, shadow, "!" + hash + ":0:"},
		step{"user", args{"name": "alice", "password_lock": false}, shadow, hash + ":0:"},
		step{"user", args{"name": "alice", "home": "/home/alice"}, "stat -c %u ~alice ~alice/.profile", "3002\n3002"},
		step{"user", args{"name": "alice", "generate_ssh_key": true, "ssh_key_type": "ed25519", "ssh_key_passphrase": "sesame"},
			"cd ~alice/.ssh; ssh-keygen -y -P '' -f id_ed25519 || ssh-keygen -y -P sesame -f id_ed25519 | cut -c-11", "ssh-ed25519"},
		step{"cron", args{"name": "j", "job": "true", "user": "alice"}, "crontab -lu alice", "#Ansible: j\n* * * * * true"})

	moduletest.Shell(t, "mkdir ~alice/data; mount -t tmpfs tmpfs ~alice/data")
	moduletest.Refuses(t, module.Call{}, "user", args{"name": "alice", "state": "absent", "remove": true}, "/home/alice/data")
	moduletest.Shell(t, "umount ~alice/data; echo 'bare::3003:3001::/tmp:/bin/sh' >>/etc/passwd")
	converge(t,
		step{"user", args{"name": "bare", "expires": -1}, "getent shadow bare | cut -d: -f1,8", "bare:"},
		step{"user", args{"name": "bare", "state": "absent"}, "id bare || :", ""},
		step{"user", args{"name": "alice", "state": "absent", "remove": true}, "id alice || ls -d /home/alice || :", ""},
		step{"group", args{"name": "crew", "state": "absent"}, "getent group crew || :", ""})
}

func TestSandboxSettings(t *testing.T) {
	testkit.RequireSandbox(t)
	converge(t,
		step{"sysctl", args{"name": "net.ipv4.ip_default_ttl", "value": 99}, "sysctl -n net.ipv4.ip_default_ttl", "99"},
		step{"hostname", args{"name": "a.example.com"}, "hostname; cat /etc/hostname", "a.example.com\na.example.com"},
		step{"hostname", args{"name": "b", "use": "generic"}, "hostname; cat /etc/hostname", "b\nb"},
		step{"timezone", args{"name": "Asia/Tokyo"}, "date +%Z", "JST"},
		step{"locale_gen", args{"name": "de_DE"}, "locale -a | grep -x de_DE", "de_DE"},
		step{"alternatives", args{"name": "tool", "link": "/usr/bin/tool", "path": "/usr/bin/ls"}, "readlink /etc/alternatives/tool", "/usr/bin/ls"},
		step{"alternatives", args{"name": "tool", "path": "/usr/bin/cat", "priority": 90, "state": "auto",
			"subcommands": []args{{"name": "sub", "link": "/usr/bin/sub", "path": "/usr/bin/tac"}}}, "readlink /etc/alternatives/sub", "/usr/bin/tac"},
		step{"alternatives", args{"name": "tool", "path": "/usr/bin/cat", "state": "absent"}, "readlink /etc/alternatives/tool", "/usr/bin/ls"})
}
