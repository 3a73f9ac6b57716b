package filter

import (
	"net"
	"net/netip"

	"nozzle/runner/jinja"
	"nozzle/runner/value"
)

func init() {
	registerNetworkTest("ip", func(network) bool { return true })
	registerNetworkTest("ipv4", func(n network) bool { return n.version() == 4 })
	registerNetworkTest("ipv6", func(n network) bool { return n.version() == 6 })

	registerAddressTest("ip_address", netip.Addr.IsValid)
	registerAddressTest("ipv4_address", netip.Addr.Is4)
	registerAddressTest("ipv6_address", netip.Addr.Is6)
	registerAddressTest("ipv4_netmask", func(a netip.Addr) bool { return a.Is4() && isNetmask(a) })
	registerAddressTest("ipv4_hostmask", func(a netip.Addr) bool { return a.Is4() && isNetmask(invert(a)) })
	registerAddressTest("ipv6_ipv4_mapped", netip.Addr.Is4In6)
	registerAddressTest("ipv6_sixtofour", func(a netip.Addr) bool { return inBlocks(a, "2002::/16") })
	registerAddressTest("ipv6_teredo", func(a netip.Addr) bool { return inBlocks(a, "2001::/32") })
	registerAddressTest("loopback", netip.Addr.IsLoopback)
	registerAddressTest("multicast", netip.Addr.IsMulticast)
	registerAddressTest("unspecified", netip.Addr.IsUnspecified)
	registerAddressTest("public", func(a netip.Addr) bool { return isGlobal(a.Unmap()) })
	registerAddressTest("private", func(a netip.Addr) bool { return !isGlobal(a.Unmap()) && !inBlocks(a, "100.64.0.0/10") })

	registerContainmentTest("in_network", "network", isInside)
	registerContainmentTest("subnet_of", "network_b", isInside)
	registerContainmentTest("supernet_of", "network_b", func(a, b any) bool { return isInside(b, a) })
	registerContainmentTest("in_any_network", "networks", func(a, b any) bool { return countHolding(a, b) > 0 })
	registerContainmentTest("in_one_network", "networks", func(a, b any) bool { return countHolding(a, b) == 1 })

	jinja.RegisterTest("ansible.utils.mac", jinja.Pure, ofText(func(text string) bool {
		mac, _ := net.ParseMAC(text)
		return len(mac) == 6
	}))
}

func registerNetworkTest(name string, test func(network) bool) {
	jinja.RegisterTest("ansible.utils."+name, jinja.Pure, func(c *jinja.Call) (bool, error) {
		n, ok := strictNetwork(c.Input)
		return ok && test(n), c.Bind("")
	})
}

func registerAddressTest(name string, test func(netip.Addr) bool) {
	registerNetworkTest(name, func(n network) bool { return n.bare && test(n.Addr()) })
}

func registerContainmentTest(name, parameter string, test func(input, argument any) bool) {
	jinja.RegisterTest("ansible.utils."+name, jinja.Pure, func(c *jinja.Call) (bool, error) {
		var argument any
		err := c.Bind(parameter, &argument)
		return test(c.Input, argument), err
	})
}

func isInside(inner, outer any) bool {
	a, okA := strictNetwork(inner)
	b, okB := strictNetwork(outer)
	return okA && okB && b.holds(a)
}

func countHolding(inner, networks any) (count int) {
	for _, outer := range value.Items(networks) {
		if isInside(inner, outer) {
			count++
		}
	}
	return count
}
