package platforms

import (
	"strings"
	"testing"

	"nozzle/runner/e2e/lab"
)

// createHostRules creates what a reset must keep, such as keepalived's virtual servers and a firewall.
const createHostRules = `
ipvsadm --restore <<'RULES'
-A -t 192.0.2.10:443 -s rr
-a -t 192.0.2.10:443 -r 192.0.2.11:443 -m
-A -t 10.0.2.15:8080 -s rr
-A -u 10.0.2.15:30080 -s rr
-A -f 7 -s rr
RULES
ipset restore <<'RULES'
create blocklist hash:ip
add blocklist 192.0.2.66
RULES
nft add table inet firewall
for backend in nft legacy; do iptables-$backend -A INPUT -m set --match-set blocklist src -j DROP; done
`

// createKubernetesRules creates what kube-proxy in the modes ipvs and nftables, and Calico, leave on a node.
const createKubernetesRules = `
mkdir -p /etc/kubernetes
ip -batch - <<'RULES'
link add kube-ipvs0 type dummy
address add 10.233.0.1/32 dev kube-ipvs0
address add 10.233.0.3/32 dev kube-ipvs0
address add fd85:ee78::1/128 dev kube-ipvs0
RULES
ipvsadm --restore <<'RULES'
-A -t 10.233.0.1:443 -s rr
-a -t 10.233.0.1:443 -r 192.0.2.20:6443 -m
-A -u 10.233.0.3:53 -s rr
-A --sctp-service 10.233.0.3:9000 -s rr
-A -t [fd85:ee78::1]:443 -s rr
-A -t 10.0.2.15:30080 -s rr
-A -u 10.0.2.15:30053 -s rr
-A --sctp-service 10.0.2.15:30090 -s rr
RULES
ipset restore <<'RULES'
create KUBE-CLUSTER-IP hash:ip,port
add KUBE-CLUSTER-IP 10.233.0.1,tcp:443
create KUBE-6-CLUSTER-IP hash:ip,port family inet6
create KUBE-NODE-PORT-TCP bitmap:port range 0-65535
add KUBE-NODE-PORT-TCP 30080
create KUBE-NODE-PORT-UDP bitmap:port range 0-65535
add KUBE-NODE-PORT-UDP 30053
create KUBE-NODE-PORT-SCTP-HASH hash:ip,port
add KUBE-NODE-PORT-SCTP-HASH 10.0.2.15,sctp:30090
create cali40all-ipam-pools hash:net
RULES
nft 'add table ip kube-proxy; add chain ip kube-proxy services; add table ip6 kube-proxy'
for backend in nft legacy; do iptables-$backend-restore --noflush <<'RULES'
*filter
:KUBE-IPVS-FILTER - [0:0]
-A INPUT -m comment --comment "kubernetes ipvs access filter" -j KUBE-IPVS-FILTER
-A KUBE-IPVS-FILTER -m set --match-set KUBE-CLUSTER-IP dst,dst -j RETURN
COMMIT
RULES
done
`

const printRules = `
ipvsadm --save --numeric | sort
ipset save
nft list tables | sort
iptables-nft -S 2>/dev/null
iptables-legacy -S
ls /sys/class/net
`

const deleteRules = `
ipvsadm --clear
for backend in nft legacy; do iptables-$backend -F; iptables-$backend -X; done
nft flush ruleset
ipset destroy
[[ ! -e /sys/class/net/kube-ipvs0 ]] || ip link delete kube-ipvs0
`

// runReset runs nozzle.kube.reset, which must succeed, and returns its output.
func runReset(t *testing.T, guest *lab.Guest, arguments ...string) string {
	t.Helper()
	arguments = append([]string{"nozzle.kube.reset", "-e", "reset_confirmation=yes"}, arguments...)
	return guest.RunPlaybook(t, lab.Nozzle(), arguments...).Succeeded(t).Output
}

// testNodeModules runs those sandbox tests of the node modules that are skipped where the machine's kernel lacks a feature.
func testNodeModules(t *testing.T, guest *lab.Guest) {
	testNames := []string{"TestSandboxIPSetsWithoutIPSet", "TestSandboxIPVSWithoutIPVSAdm", "TestSandboxChainsWithoutIPTablesAreReported"}
	program := t.TempDir() + "/node.test"
	lab.Output(t, "env", "CGO_ENABLED=0", "GOARCH=amd64", "go", "test", "-c", "-ldflags=-s", "-o", program, "nozzle/runner/remote/module/node")
	guest.InstallProgram(t, program)
	output := guest.RunScript(t, "touch /.nozzle-sandbox; node.test -test.v -test.run '"+strings.Join(testNames, "|")+"'")
	for _, name := range testNames {
		if !strings.Contains(output, "--- PASS: "+name+" ") || strings.Contains(output, "--- SKIP: "+name) {
			t.Errorf("expected %s to pass without a skip, actual output:\n%s", name, output)
		}
	}
}

func testNetfilterReset(t *testing.T, guest *lab.Guest) {
	for _, test := range []struct {
		name            string
		missingPrograms []string
	}{
		{"all programs", nil},
		// kube-proxy has these in its image, so a node needs none of them.
		{"missing programs", []string{"ipset", "ipvsadm", "nft"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Cleanup(func() { guest.RunScript(t, deleteRules) })
			expected := guest.RunScript(t, createHostRules+printRules)
			if !strings.Contains(expected, "-A -t 192.0.2.10:443") {
				t.Fatalf("expected the host's virtual server in the rules, actual:\n%s", expected)
			}
			guest.RunScript(t, createKubernetesRules)
			func() {
				forEachProgram := "for program in " + strings.Join(test.missingPrograms, " ") + "; do "
				guest.RunScript(t, forEachProgram+"mv /usr/sbin/$program{,.moved}; done")
				defer guest.RunScript(t, forEachProgram+"mv /usr/sbin/$program{.moved,}; done")
				runReset(t, guest)
			}()
			assertEqualText(t, expected, guest.RunScript(t, printRules))
		})
	}
}
