package platforms

import (
	"strings"
	"testing"

	"nozzle/runner/e2e/lab"
)

// prepareLabels deletes what labels.yml creates. Its two local rules are what `semanage fcontext --add` would write.
const prepareLabels = `
rm -rf /srv/labels /usr/bin/kubelet /etc/systemd/system/kubelet.service /etc/hosts.allow
cat >/etc/selinux/default/contexts/files/file_contexts.local <<'RULES'
/srv/labels/.*\.public.* system_u:object_r:public_content_t:s0
/srv/labels/home/\.ssh(/.*)? system_u:object_r:ssh_home_t:s0
RULES
mkdir -p /srv/labels/home /srv/labels/backups
cd /srv/labels
echo old | tee replaced.public edited.public backups/file attributes.public restored.public >/dev/null
chcon -t httpd_sys_content_t replaced.public edited.public backups/file attributes.public restored.public
`

func testLabels(t *testing.T, guest *lab.Guest) {
	cases := []struct{ name, path, expected string }{
		{"copy of a program that the policy names", "/usr/bin/kubelet", "system_u:object_r:kubelet_exec_t:s0"},
		{"template of a unit", "/etc/systemd/system/kubelet.service", "system_u:object_r:kubernetes_unit_t:s0"},
		{"lineinfile with create", "/etc/hosts.allow", "system_u:object_r:net_conf_t:s0"},
		{"copy under a local rule", "/srv/labels/copy.public", "system_u:object_r:public_content_t:s0"},
		{"copy with no rule of its own", "/srv/labels/plain", "system_u:object_r:var_t:s0"},
		{"copy with remote_src", "/srv/labels/remote.public", "system_u:object_r:public_content_t:s0"},
		{"copy with setype", "/srv/labels/setype.public", "system_u:object_r:httpd_sys_content_t:s0"},
		{"copy over a file keeps its label", "/srv/labels/replaced.public", "unconfined_u:object_r:httpd_sys_content_t:s0"},
		{"lineinfile keeps the label", "/srv/labels/edited.public", "unconfined_u:object_r:httpd_sys_content_t:s0"},
		{"backup keeps the label", "/srv/labels/backups/file.*~", "unconfined_u:object_r:httpd_sys_content_t:s0"},
		{"blockinfile with create", "/srv/labels/block.public", "system_u:object_r:public_content_t:s0"},
		{"get_url", "/srv/labels/download.public", "system_u:object_r:public_content_t:s0"},
		{"file with setype", "/srv/labels/attributes.public", "unconfined_u:object_r:etc_t:s0"},
		{"file with setype _default", "/srv/labels/restored.public", "unconfined_u:object_r:public_content_t:s0"},
		{"file with state directory inherits", "/srv/labels/directory.public", "unconfined_u:object_r:var_t:s0"},
		{"file with state touch inherits", "/srv/labels/touched.public", "unconfined_u:object_r:var_t:s0"},
		{"authorized_key directory", "/srv/labels/home/.ssh", "system_u:object_r:ssh_home_t:s0"},
		{"authorized_key file", "/srv/labels/home/.ssh/authorized_keys", "system_u:object_r:ssh_home_t:s0"},
	}
	var paths []string
	for _, test := range cases {
		paths = append(paths, test.path)
	}
	runUnderBothRunners(t, func(t *testing.T, program string) {
		guest.RunScript(t, prepareLabels)
		guest.RunPlaybook(t, program, "testdata/labels.yml", "-e", "public_key_file="+lab.Dir()+"/key.pub").Succeeded(t)
		labels := strings.Fields(guest.RunScript(t, "stat -c %C "+strings.Join(paths, " ")))
		if len(labels) != len(cases) {
			t.Fatalf("expected %d labels, actual %q", len(cases), labels)
		}
		for index, test := range cases {
			if actual := labels[index]; actual != test.expected {
				t.Errorf("%s (%s): expected %s, actual %s", test.name, test.path, test.expected, actual)
			}
		}
	})
}
