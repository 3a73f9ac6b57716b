package differential

const (
	firstKey  = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB"
	secondKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgIC"
)

// twin.sh creates alice, bob and staffers, the units but for extra and unknown, and the packages.
var (
	userNames  = []any{"alice", "alice", "bob", "carol", "carol", "dave"}
	groupNames = []any{"staffers", "operators", "operators", "carol", "bob"}
	unitNames  = []any{"alpha", "alpha", "alpha.service", "beta", "beta", "broken", "static", "worker@1", "extra", "unknown"}
)

var accountModules = []moduleGenerator{
	{"user", 14, 4, generateUser},
	{"group", 5, 4, generateGroup},
	{"ansible.posix.authorized_key", 4, 15, generateAuthorizedKey},
	{"known_hosts", 1, 20, generateKnownHosts},
	{"cron", 4, 25, generateCron},
	{"getent", 1, 20, generateGetent},
	{"command", 2, 100, func(b *builder) { b.set("cmd", "id", "printenv HOME SHELL") }},
}

var serviceModules = []moduleGenerator{
	{"systemd_service", 10, 4, generateSystemdService},
	{"service", 4, 4, generateService},
	{"copy", 1, 0, generateUnitFile},
	{"ansible.posix.sysctl", 1, 0, generateSysctl},
	{"ansible.posix.mount", 1, 0, generateMount},
}

var packageModules = []moduleGenerator{
	{"apt", 6, 3, generateApt},
	{"package", 1, 3, generatePackage},
	{"dpkg_selections", 1, 3, generateDpkgSelections},
	{"dnf", 4, 0, generateDnf},
	{"pip", 1, 0, generatePip},
}

func generateUser(b *builder) {
	name := b.set("name", userNames...).(string)
	if b.setSometimes(15, "state", "absent") != nil {
		b.setSometimes(50, "remove", true)
		b.setSometimes(20, "force", true)
		return
	}
	b.setSometimes(12, "uid", 2001, 2010, 2011)
	b.setSometimes(5, "non_unique", true)
	b.setSometimes(15, "group", "staffers", "operators", "users", "2000")
	if b.setSometimes(35, "groups", "staffers", []string{"users", "staffers"}, "operators,users", "", []string{"2000"}) != nil {
		b.setSometimes(50, "append", true)
	}
	b.setSometimes(20, "comment", "First Last", "", "Zoë")
	b.setSometimes(20, "shell", "/bin/bash", "/bin/sh", "/usr/sbin/nologin")
	if b.setSometimes(15, "home", "/home/"+name, "/home/moved-"+name, "/home/nested/"+name) != nil {
		b.setSometimes(50, "move_home", true)
	}
	b.setSometimes(12, "create_home", false)
	b.setSometimes(10, "system", true)
	b.setSometimes(25, "password", "!", "*", "$6$salt$first", "$6$salt$second", "!$6$salt$first")
	b.setSometimes(10, "update_password", "on_create")
	b.setSometimes(15, "password_lock", true, false)
	b.setSometimes(10, "expires", 4102444800, -1)
	b.setSometimes(8, "password_expire_max", 90, 30)
	b.setSometimes(8, "password_expire_min", 0, 2)
	b.setSometimes(5, "password_expire_warn", 7, 14)
	b.setSometimes(5, "umask", "077")
}

func generateGroup(b *builder) {
	b.set("name", groupNames...)
	if b.setSometimes(25, "state", "absent") != nil {
		b.setSometimes(20, "force", true)
		return
	}
	if b.setSometimes(40, "gid", 2000, 2020, 2021) != nil {
		b.setSometimes(25, "non_unique", true)
	}
	b.setSometimes(20, "system", true)
}

func generateAuthorizedKey(b *builder) {
	b.set("user", "alice", "alice", "alice", "bob", "carol")
	b.set("key", firstKey, firstKey+" first", secondKey+" second", firstKey+" first\n"+secondKey, "no-pty "+secondKey, "not a key")
	b.setSometimes(25, "state", "absent")
	b.setSometimes(20, "exclusive", true)
	b.setSometimes(20, "key_options", "no-pty", `from="10.0.0.1,10.0.0.2",no-agent-forwarding`)
	b.setSometimes(15, "comment", "replaced")
	if b.setSometimes(15, "path", pool+"shared/keys") != nil {
		b.set("manage_dir", false)
	}
}

func generateKnownHosts(b *builder) {
	name := b.set("name", "first.example", "second.example").(string)
	b.set("path", pool+"shared/known_hosts")
	if b.setSometimes(25, "state", "absent") == nil {
		b.set("key", name+" "+firstKey, name+" "+secondKey)
	}
}

func generateCron(b *builder) {
	b.set("name", "FIRST", "SECOND")
	b.setSometimes(25, "state", "absent")
	if b.setSometimes(40, "user", "alice", "bob", "root") != nil {
		b.setSometimes(40, "cron_file", "generated")
	}
	b.set("job", "/bin/true", "echo 'a b' >/dev/null")
	switch b.IntN(5) {
	case 0:
		b.set("env", true)
		b.setSometimes(25, "insertafter", "FIRST")
	case 1:
		b.set("special_time", "reboot", "daily")
	default:
		b.setSometimes(60, "minute", "5", "*/10")
		b.setSometimes(30, "hour", "2,14")
		b.setSometimes(20, "disabled", true)
	}
}

func generateGetent(b *builder) {
	if b.set("database", "passwd", "group") == "passwd" {
		b.set("key", userNames...)
	} else {
		b.set("key", groupNames...)
	}
	b.setSometimes(40, "fail_key", false)
}

func generateService(b *builder) {
	b.set("name", unitNames...)
	if b.setSometimes(70, "state", "started", "started", "stopped", "restarted", "reloaded") == nil || b.drawChance(30) {
		b.set("enabled", true, true, false)
	}
}

func generateSystemdService(b *builder) {
	generateService(b)
	b.setSometimes(18, "masked", true, false, false)
	b.setSometimes(12, "daemon_reload", true)
	b.setSometimes(8, "force", true)
}

func generateUnitFile(b *builder) {
	const unit = "[Unit]\nStartLimitIntervalSec=0\n[Service]\nType=oneshot\nRemainAfterExit=yes\n" +
		"ExecStart=/bin/sh -c 'echo extra start >>/srv/units.log'\n"
	b.set("dest", "/etc/systemd/system/extra.service")
	b.set("content", unit, unit+"[Install]\nWantedBy=multi-user.target\n")
}

func generateSysctl(b *builder) {
	b.set("sysctl_file", pool+"sysctl.conf")
	b.set("reload", false)
	b.set("name", "net.ipv4.ip_forward", "vm.swappiness")
	b.set("value", "1", 0, "10")
	b.setSometimes(25, "state", "absent")
}

func generateMount(b *builder) {
	b.set("fstab", pool+"fstab")
	b.set("path", "/mnt/first", "/mnt/with space")
	b.set("src", "/dev/first", "LABEL=second")
	b.set("fstype", "ext4")
	b.set("state", "present", "present", "absent_from_fstab")
	b.setSometimes(40, "opts", "ro,noatime")
	b.setSometimes(20, "boot", false)
	b.setSometimes(20, "passno", "2")
}

func generatePackage(b *builder) {
	b.set("name", "nz-one", "nz-two", "nz-leaf", "nz-rival", "nz-virtual", "nz-unknown", []string{"nz-one", "nz-two"})
	b.set("state", "present", "present", "latest", "absent")
}

func generateApt(b *builder) {
	switch b.IntN(12) {
	case 0:
		b.set("deb", "/srv/apt/nz-one_1.0.deb", "/srv/apt/nz-one_2.0.deb", "/srv/apt/nz-two_1.0.deb")
	case 1:
		b.set("autoremove", true)
	case 2:
		b.set("upgrade", "dist", "safe")
	default:
		generatePackage(b)
		b.setSometimes(40, "name", "nz-one=1.0", "nz-one=1.0", "nz-one=1.*", "nz-one>=1.5", "nz-one=3", "nz-l*", "nz-t*")
		b.setSometimes(10, "only_upgrade", true)
		b.setSometimes(15, "autoremove", true)
		b.setSometimes(10, "fail_on_autoremove", true)
		b.setSometimes(10, "allow_change_held_packages", true)
	}
	b.setSometimes(20, "purge", true)
	b.setSometimes(25, "allow_downgrade", true)
	b.setSometimes(20, "install_recommends", false, true)
}

func generateDpkgSelections(b *builder) {
	b.set("name", "nz-one", "nz-one", "nz-leaf", "nz-unknown")
	b.set("selection", "hold", "install")
}

func generateDnf(b *builder) {
	b.set("use_backend", "dnf4")
	b.set("releasever", "1")
	b.set("name", "one", "one", "one-1.0", "one-1.0", "one-1*", "one*", "one >= 1.5", "two", "leaf", "virtual", "unknown",
		[]string{"one-doc", "two"}, "/srv/rpm/noarch/one-1.5-1.noarch.rpm")
	b.set("disable_gpg_check", true)
	if b.set("state", "present", "present", "latest", "latest", "absent") == "absent" {
		b.setSometimes(30, "autoremove", true)
		return
	}
	b.setSometimes(25, "allow_downgrade", true)
	b.setSometimes(12, "update_only", true)
	b.setSometimes(8, "exclude", "one-2.0")
}

func generatePip(b *builder) {
	b.set("virtualenv", "/srv/venv")
	b.set("name", "one", "one", "one==1.0", "one>1", "unknown", []string{"one", "two"})
	b.set("state", "present", "present", "latest", "absent")
}
