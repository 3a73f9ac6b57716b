package node

import (
	"os/exec"
	"strings"
	"testing"

	"nozzle/runner/remote/module/moduletest"
	"nozzle/runner/testkit"
	"nozzle/runner/value"
)

const addHostLinkScript = "ip link add host0 type bridge; ip link set host0 up; ip address add 10.9.0.1/24 dev host0\n"

// hidePrograms moves programs from /usr/sbin to /srv/hidden until the test ends. pattern is a Bash pattern.
func hidePrograms(t *testing.T, pattern string) {
	t.Helper()
	setUpSandbox(t, "mkdir -p /srv/hidden; mv /usr/sbin/"+pattern+" /srv/hidden/", "mv /srv/hidden/* /usr/sbin/")
}

// requireKernelSupport skips the test if script fails.
func requireKernelSupport(t *testing.T, script string) {
	t.Helper()
	testkit.RequireSandbox(t)
	if output, err := exec.Command("bash", "-ec", script).CombinedOutput(); err != nil {
		t.Skipf("the kernel does not support %q: %s", script, output)
	}
}

func TestSandboxCiliumAndFlannelRoutes(t *testing.T) {
	setUpSandbox(t, addHostLinkScript+`mkdir -p /run/{cilium,flannel}; echo FLANNEL_NETWORK=10.244.0.0/16 >/run/flannel/subnet.env
		ip route add 10.8.0.0/24 via 10.9.0.2; ip rule add priority 10 fwmark 1 lookup 7
		ip route add 10.9.0.0/24 dev host0 proto kernel src 10.9.0.1 table 200; ip route add default via 10.9.0.2 table 200
		ip rule add priority 1 from 10.9.0.1 lookup 200; { ip -4 route show table all; ip rule; } >/srv/expected-routes
		ip link add cilium_host type veth peer name cilium_net; ip route add 10.244.1.0/24 via 10.9.0.2
		ip route add local default dev lo table 2004; ip rule add priority 9 fwmark 0x200/0xf00 lookup 2004
		ip route add local 10.7.0.0/24 dev host0 proto kernel table 200
		ip rule add priority 1 fwmark 0xd00/0xf00 lookup 200 protocol kernel`,
		"ip link delete host0; ip rule delete priority 1; ip rule delete priority 10; rm -r /run/{cilium,flannel}")
	assertResultContains(t, convergeModule(t, "clean_network", nil), "'reboot_required': True")
	runScript(t, `{ ip -4 route show table all; ip rule; } | diff /srv/expected-routes -; refute ip link show cilium_host`)
}

const kubeVIPManifestScript = `mkdir -p /etc/kubernetes/manifests; ip address add 10.9.0.100/32 dev host0
	printf 'metadata:\n  name: kube-vip\nenv:\n- name: address\n  value: "10.9.0.100"\n' >/etc/kubernetes/manifests/kube-vip.yml
	`

func TestSandboxVirtualIPOfKilledKubeVIP(t *testing.T) {
	for _, name := range []string{"clean_network", "wipe"} {
		t.Run(name, func(t *testing.T) {
			setUpSandbox(t, addHostLinkScript+kubeVIPManifestScript, "ip link delete host0")
			moduletest.Holds(t, runModule(t, "inspect", nil), moduletest.Args{"addresses": []string{"10.9.0.1"}})
			assertVerifyReports(t, "10.9.0.100")
			convergeModule(t, name, nil)
			runScript(t, "ip address show host0 | grep 10.9.0.1/24; ip address show host0 | refute grep 10.9.0.100")
		})
	}
}

func TestSandboxKubeVIPReceivesSIGTERM(t *testing.T) {
	for _, component := range []string{"api_server", "runtime"} {
		t.Run(component, func(t *testing.T) {
			// This kube-vip has no manifest, as in a DaemonSet. On SIGTERM it deletes only the address of a Service.
			setUpSandbox(t, addHostLinkScript+`ip address add 10.9.0.100/32 dev host0; ln -sf /bin/bash /srv/kube-vip
				systemd-run --unit=test-kube-vip --collect --setenv=address=10.9.0.100 /srv/kube-vip -c '
					trap "ip address delete 10.9.0.101/32 dev host0; exit" TERM; ip address add 10.9.0.101/32 dev host0; sleep 999 & wait'
				until ip address show host0 | grep 10.9.0.101; do sleep 0.05; done`, "systemctl stop test-kube-vip; ip link delete host0")
			convergeModule(t, "stop", moduletest.Args{"what": component})
			runScript(t, "ip address show host0 | refute grep 10.9.0.10")
		})
	}
}

func TestSandboxNFTablesWithoutNFT(t *testing.T) {
	setUpSandbox(t, `nft 'add table ip kube-proxy; add chain ip kube-proxy services; add table ip6 kube-proxy; add table inet firewall'`,
		"nft flush ruleset")
	hidePrograms(t, "nft")
	assertVerifyReports(t, "nftables table ip kube-proxy", "nftables table ip6 kube-proxy")
	convergeModule(t, "clean_network", nil)
	runScript(t, "/srv/hidden/nft list tables | grep firewall; /srv/hidden/nft list tables | refute grep kube-proxy")
}

func TestSandboxIPSetsWithoutIPSet(t *testing.T) {
	requireKernelSupport(t, "ipset create probe hash:ip; ipset destroy probe")
	setUpSandbox(t, `ipset create blocklist hash:ip; ipset create KUBE-CLUSTER-IP hash:ip; ipset create kube-router-list list:set
		ipset add kube-router-list KUBE-CLUSTER-IP; iptables -A FORWARD -m set --match-set KUBE-CLUSTER-IP dst -j ACCEPT`,
		"iptables -F; ipset destroy")
	hidePrograms(t, "ipset")
	assertVerifyReports(t, "ipset KUBE-CLUSTER-IP")
	convergeModule(t, "clean_network", nil)
	runScript(t, `test "$(/srv/hidden/ipset list -name)" = blocklist`)
}

func TestSandboxIPVSWithoutIPVSAdm(t *testing.T) {
	requireKernelSupport(t, "ipvsadm --list")
	setUpSandbox(t, addHostLinkScript+kubeVIPManifestScript+`ip link add kube-ipvs0 type dummy
		ip address add 10.233.0.1/32 dev kube-ipvs0; ip address add fd00::a/128 dev kube-ipvs0
		ipset create KUBE-NODE-PORT-TCP bitmap:port range 0-65535; ipset add KUBE-NODE-PORT-TCP 30080
		ipset create KUBE-NODE-PORT-SCTP-HASH hash:ip,port; ipset add KUBE-NODE-PORT-SCTP-HASH 10.9.0.1,sctp:30081
		ipvsadm -A -t 10.9.0.1:80; ipvsadm -A -u 10.9.0.1:30080; ipvsadm -A -f 7; ipvsadm --save --numeric >/srv/expected-services
		ipvsadm -A -t 10.233.0.1:443; ipvsadm -a -t 10.233.0.1:443 -r 10.9.0.2:6443 -m; ipvsadm -A -u '[fd00::a]:53'
		ipvsadm -A -t 10.9.0.1:30080; ipvsadm -A --sctp-service 10.9.0.1:30081; ipvsadm -A -t 10.9.0.100:6443`,
		"ipvsadm --clear; ipset destroy; ip link delete host0; ip link delete kube-ipvs0")
	hidePrograms(t, "{ipset,ipvsadm}")
	assertVerifyReports(t, "IPVS service TCP 10.9.0.1:30080")
	convergeModule(t, "clean_network", nil)
	runScript(t, "/srv/hidden/ipvsadm --save --numeric | diff /srv/expected-services -")
}

func TestSandboxChainsWithoutIPTablesAreReported(t *testing.T) {
	for _, command := range []string{"iptables-nft", "ip6tables-nft", "iptables-legacy", "ip6tables-legacy"} {
		t.Run(command, func(t *testing.T) {
			requireKernelSupport(t, command+" -N KUBE-FORWARD")
			t.Run("missing", func(t *testing.T) {
				hidePrograms(t, "ip*tables*-save")
				for _, name := range []string{"clean_network", "verify"} {
					assertResultContains(t, runModule(t, name, nil), "reboot this host", "filter/KUBE-FORWARD")
				}
			})
			if actual := value.Repr(convergeModule(t, "clean_network", nil)); strings.Contains(actual, "reboot this host") {
				t.Errorf("expected no warning, actual %s", actual)
			}
		})
	}
}
