package facts

import (
	"os/exec"
	"testing"

	"nozzle/runner/remote/module/moduletest"
	"nozzle/runner/testkit"
	"nozzle/runner/value"
)

func TestSandboxNetwork(t *testing.T) {
	testkit.RequireSandbox(t)
	if output, err := exec.Command("bash", "-ec", `
		ip link add br-0 type bridge; ip link add v0 address 02:00:00:00:00:01 type veth peer name v1; ip link set v1 master br-0
		ip addr add 10.1.0.2/24 brd + dev v0; ip addr add 10.1.0.3/24 dev v0; ip addr add 10.2.0.3/24 dev v0 label v0:a
		ip addr add fd00::2/64 dev v0 nodad; ip link set v0 up; ip link set v1 up
		ip route add default via 10.1.0.1; ip -6 route add default via fd00::1
		ip link add hostname type bridge
		for i in {1..250}; do echo "link add a$i type veth peer name b$i"; done | ip -batch -`).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	all := gathered(t, moduletest.Args{})
	for path, want := range map[string]string{
		"default_ipv4": "{'address': '10.1.0.2', 'alias': 'v0', 'broadcast': '10.1.0.255', 'gateway': '10.1.0.1', 'interface': 'v0', " +
			"'macaddress': '02:00:00:00:00:01', 'mtu': 1500, 'netmask': '255.255.255.0', 'network': '10.1.0.0', 'prefix': '24', 'type': 'ether'}",
		"default_ipv6": "{'address': 'fd00::2', 'gateway': 'fd00::1', 'interface': 'v0', 'macaddress': '02:00:00:00:00:01', " +
			"'mtu': 1500, 'prefix': '64', 'scope': 'global', 'type': 'ether'}",
		"all_ipv4_addresses": "['10.1.0.2', '10.2.0.3', '10.1.0.3']", "v0_a/ipv4/address": "10.2.0.3",
		"v0/ipv4_secondaries": "[{'address': '10.1.0.3', 'broadcast': '', 'netmask': '255.255.255.0', 'network': '10.1.0.0', 'prefix': '24'}]",
		"br_0/interfaces":     "['v1']", "br_0/type": "bridge", "v1/promisc": "True", "a250/active": "False", "lo/macaddress": "None",
		"locally_reachable_ips/ipv4": "['10.1.0.2', '10.1.0.3', '10.2.0.3', '127.0.0.0/8', '127.0.0.1']",
		"hostname":                   uname().node,
	} {
		if got := lookup(all, "ansible_"+path); got != want {
			t.Errorf("%s is %s, want %s", path, got, want)
		}
	}
	if n := len(value.Items(all.Value("ansible_interfaces"))); n != 506 {
		t.Errorf("%d interfaces, want 506", n)
	}
}
