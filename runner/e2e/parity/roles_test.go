package parity

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"nozzle/runner/e2e/lab"
)

// roles are run with their defaults, except where a container or the lack of a network rules one out.
var roles = []struct{ name, vars string }{
	{"devsec.hardening.os_hardening", `{os_auditd_enabled: false, sysctl_custom_config: {},
		sysctl_config: {net.ipv4.ip_forward: 0, net.ipv4.conf.all.rp_filter: 1, net.ipv4.icmp_ratemask: 88089}}`},
	{"devsec.hardening.ssh_hardening", `{}`},
	{"geerlingguy.security", `{security_sudoers_passwordless: [ops], security_ssh_allowed_users: [ops, guarded]}`},
	{"geerlingguy.ntp", `{ntp_timezone: Europe/Berlin, ntp_manage_config: true, ntp_servers: [127.0.0.1]}`},
	{"geerlingguy.firewall", `{firewall_allowed_udp_ports: [123], firewall_forwarded_tcp_ports: [{src: 80, dest: 8080}]}`},
	{"singleplatform-eng.users", `{
		groups_to_create: [{name: builders, gid: 3000}],
		users: [
			{username: deploy, name: Deployments, uid: 2001, groups: [builders, adm], profile: "umask 027\n",
				ssh_key: ["{{ lookup('file', '/root/.ssh/authorized_keys') }}"]},
			{username: backups, uid: 2002, home: /srv/backups, shell: /bin/sh}],
		users_deleted: [{username: guarded, remove: true}]}`},
}

// runTwice serves the packages in %[2]s to apt, and runs the playbook in %[3]s over SSH, with the roles in %[1]s.
const runTwice = `
	cp %[2]s/*.deb /srv/apt
	(cd /srv/apt; for deb in *.deb; do
		dpkg-deb -f $deb; printf 'Filename: ./%%s\nSize: %%s\nSHA256: %%.64s\n\n' $deb $(stat -c %%s $deb) "$(sha256sum <$deb)"
	done >Packages)
	apt-get -qq update
	export ANSIBLE_ROLES_PATH=%[1]s ANSIBLE_COLLECTIONS_PATH=%[1]s ANSIBLE_PIPELINING=true ANSIBLE_HOST_KEY_CHECKING=false
	for run in first second; do
		status=0
		ANSIBLE_SSH_ARGS="-o ControlMaster=auto -o ControlPersist=60 -o ControlPath=/run/$run -o UserKnownHostsFile=/dev/null" \
			$program -i 127.0.0.1, -u ops -b -T 120 %[3]s/site.yml >$run.log 2>&1 || status=$?
		sed -i 's/^\(# Updated by Ansible\) - .*/\1/' /etc/pam.d/sshd # the pamd module writes the time
		{ echo "exit $status"; $lab/results $run.log; bash $lab/state.sh; } >$run
	done`

func TestRoles(t *testing.T) {
	lab.Require(t, "NOZZLE_SOAK", "ROLES_DIR")
	dir := os.Getenv("ROLES_DIR")
	packages := scratch(t)
	lab.Output(t, "cp", "-r", kept(t, "packages", func(dir string) {
		lab.Do(t, "packages", dir+"/debs", "fail2ban", "python3-systemd", "unattended-upgrades", "ntpsec", "libpam-passwdqc")
	})+"/debs/.", packages)

	for _, role := range roles {
		t.Run(role.name, func(t *testing.T) {
			t.Parallel()
			work := scratch(t)
			vars := strings.ReplaceAll(role.vars, "\t", "    ")
			lab.Write(t, work+"/site.yml", fmt.Sprintf("- hosts: all\n  roles: [%s]\n  vars: %s\n", role.name, vars))
			script := "lab=" + lab.Tool("") + fmt.Sprintf(runTwice, dir, packages, work)
			run := func(program, out string) { inSandbox(t, program, out, script, dir, packages, work) }

			ansible, nozzle := underAnsible(t, run), underNozzle(t, run)
			for _, name := range []string{"first", "second"} {
				if !strings.HasPrefix(lab.Read(t, ansible+"/"+name), "exit 0\n") {
					log := lab.Read(t, ansible+"/"+name+".log")
					t.Errorf("Ansible's %s run failed:\n%s", name, log[max(0, len(log)-3000):])
				}
				// timedated is started on demand, and stops after 30 idle seconds.
				sameFile(t, ansible, nozzle, name, `^content /etc/(machine-id|ssh/ssh_host_rsa_key)|^active systemd-timedated`)
			}
		})
	}
}
