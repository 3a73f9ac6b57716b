package files

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"nozzle/runner/remote/module/moduletest"
	"nozzle/runner/testkit"
	"nozzle/runner/value"
)

func readExtendedAttribute(path, name string) string {
	data := make([]byte, 256)
	size, _ := unix.Lgetxattr(path, name, data)
	return strings.TrimRight(string(data[:max(size, 0)]), "\x00")
}

// A kernel without SELinux stores contexts too. The stand-in policy makes a type from the file's type and name.
func TestSandboxDefaultLabels(t *testing.T) {
	testkit.RequireSandbox(t)
	moduletest.Shell(t, `mount -t tmpfs tmpfs /sys/fs; mkdir /sys/fs/selinux; touch /sys/fs/selinux/enforce
		mkdir /srv/labels; cd /srv/labels; echo old >existing; ln -s existing link; setfacl -m u:ops:r existing; useradd -m labelled`)
	t.Cleanup(func() { _ = unix.Unmount("/sys/fs", unix.MNT_DETACH) })
	call, _ := moduletest.StandIns(t, map[string]string{
		"matchpathcon": `case $5 in */none) echo '<<none>>' ;; *) echo "u:r:$3_$(basename "$(readlink -m "$5")"):s0" ;; esac`,
	})
	if err := unix.Lsetxattr("/srv/labels/existing", "security.selinux", []byte("u:r:custom:s0"), 0); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"kubelet", "none"} {
		moduletest.Run(t, call, "lineinfile", moduletest.Args{"path": "/srv/labels/" + name, "line": "a", "create": true})
	}
	moduletest.Run(t, call, "lineinfile", moduletest.Args{"path": "/srv/labels/typed", "line": "a", "create": true, "setype": "given"})
	moduletest.Run(t, call, "ini_file", moduletest.Args{"path": "/srv/labels/link", "option": "a", "value": "b"})
	moduletest.Run(t, call, "authorized_key", moduletest.Args{"user": "labelled", "key": "ssh-ed25519 AAAA"})
	edited := moduletest.Run(t, call, "lineinfile", moduletest.Args{"path": "/srv/labels/existing", "line": "a", "backup": true})
	backupPath := value.Str(edited.Value("backup"))
	for _, test := range []struct{ name, path, expected string }{
		{"new file", "/srv/labels/kubelet", "u:r:file_kubelet:s0"},
		{"no default", "/srv/labels/none", ""},
		{"setype", "/srv/labels/typed", "u:r:given:s0"},
		{"replaced symlink", "/srv/labels/link", "u:r:file_link:s0"},
		{"replaced file", "/srv/labels/existing", "u:r:custom:s0"},
		{"backup", backupPath, "u:r:custom:s0"},
		{".ssh", "/home/labelled/.ssh", "u:r:dir_.ssh:s0"},
		{"authorized_keys", "/home/labelled/.ssh/authorized_keys", "u:r:file_authorized_keys:s0"},
	} {
		if actual := readExtendedAttribute(test.path, "security.selinux"); actual != test.expected {
			t.Errorf("%s: expected %q, actual %q", test.name, test.expected, actual)
		}
	}
	if actual := moduletest.Shell(t, "getfacl -cp "+backupPath); !strings.Contains(actual, "user:ops:r--") {
		t.Errorf("expected the backup to keep the ACL, actual %q", actual)
	}
}
