package facts

import (
	"cmp"
	"context"
	"encoding/binary"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func init() {
	register(collector{subset: "network", gather: func(_ context.Context, h *host) facts {
		found, err := network(h)
		if err != nil {
			h.warnf("cannot gather network facts: %v", err)
		}
		return found
	}})
}

func network(h *host) (facts, error) {
	kernel, err := openNetlink()
	if err != nil {
		return nil, err
	}
	defer kernel.close()
	links, err := kernel.links()
	if err != nil {
		return nil, err
	}
	byIndex := make(map[int]*link, len(links))
	for _, l := range links {
		byIndex[l.index] = l
	}
	if err := kernel.addAddresses(byIndex); err != nil {
		return nil, err
	}
	found := facts{}
	var names, all4, all6 []string
	for _, l := range links {
		for name, described := range h.describeLink(l) {
			found[strings.ReplaceAll(name, ":", "_")] = described
			names = append(names, strings.ReplaceAll(name, ":", "_"))
		}
		for _, a := range l.addresses {
			switch ip := a.prefix.Addr(); {
			case ip.IsLoopback():
			case ip.Is4():
				all4 = append(all4, ip.String())
			default:
				all6 = append(all6, ip.String())
			}
		}
	}
	slices.Sort(names)
	maps.Copy(found, facts{
		"interfaces": names, "all_ipv4_addresses": all4, "all_ipv6_addresses": all6,
		// The default route is the one that the kernel would pick for a public address: Ansible asks about these two.
		"default_ipv4": kernel.routeTo(netip.MustParseAddr("8.8.8.8"), byIndex),
		"default_ipv6": kernel.routeTo(netip.MustParseAddr("2404:6800:400a:800::1012"), byIndex),
	})
	if h.wants("locally_reachable_ips") {
		found["locally_reachable_ips"] = facts{"ipv4": kernel.localRoutes(unix.AF_INET), "ipv6": kernel.localRoutes(unix.AF_INET6)}
	}
	return found, nil
}

type link struct {
	index, mtu          int
	name, mac, kind     string
	active, promiscuous bool
	addresses           []address
}

type address struct {
	prefix                  netip.Prefix
	label, broadcast, scope string
	secondary               bool
}

func (a address) facts() facts {
	ip, bits := a.prefix.Addr(), a.prefix.Bits()
	if ip.Is6() {
		return facts{"address": ip.String(), "prefix": strconv.Itoa(bits), "scope": a.scope}
	}
	return facts{
		"address": ip.String(), "prefix": strconv.Itoa(bits), "broadcast": a.broadcast,
		"netmask": net.IP(net.CIDRMask(bits, 32)).String(), "network": a.prefix.Masked().Addr().String(),
	}
}

func (n *netlink) links() (links []*link, err error) {
	const operationallyDown = 2
	kinds := map[uint16]string{
		unix.ARPHRD_ETHER: "ether", unix.ARPHRD_INFINIBAND: "infiniband", unix.ARPHRD_PPP: "ppp",
		unix.ARPHRD_LOOPBACK: "loopback", unix.ARPHRD_NONE: "tunnel",
	}
	err = n.ask(unix.RTM_GETLINK, unix.NLM_F_DUMP, make([]byte, unix.SizeofIfInfomsg), func(body []byte) {
		l := &link{index: word(body[4:]), kind: cmp.Or(kinds[binary.NativeEndian.Uint16(body[2:])], "unknown")}
		for kind, data := range attributes(body[unix.SizeofIfInfomsg:]) {
			switch kind {
			case unix.IFLA_IFNAME:
				l.name = unix.ByteSliceToString(data)
			case unix.IFLA_ADDRESS:
				l.mac = net.HardwareAddr(data).String()
			case unix.IFLA_MTU:
				l.mtu = word(data)
			case unix.IFLA_OPERSTATE:
				l.active = data[0] != operationallyDown
			case unix.IFLA_PROMISCUITY:
				l.promiscuous = word(data) > 0
			case unix.IFLA_LINKINFO:
				for kind, data := range attributes(data) {
					if kind == unix.IFLA_INFO_KIND {
						l.kind = cmp.Or(map[string]string{"bridge": "bridge", "bond": "bonding"}[unix.ByteSliceToString(data)], l.kind)
					}
				}
			}
		}
		links = append(links, l)
	})
	return links, err
}

func (n *netlink) addAddresses(links map[int]*link) error {
	scopes := map[byte]string{unix.RT_SCOPE_UNIVERSE: "global", unix.RT_SCOPE_SITE: "site", unix.RT_SCOPE_LINK: "link", unix.RT_SCOPE_HOST: "host"}
	return n.ask(unix.RTM_GETADDR, unix.NLM_F_DUMP, make([]byte, unix.SizeofIfAddrmsg), func(body []byte) {
		a := address{scope: scopes[body[3]], secondary: body[2]&unix.IFA_F_SECONDARY != 0}
		var local, peer netip.Addr
		for kind, data := range attributes(body[unix.SizeofIfAddrmsg:]) {
			switch kind {
			case unix.IFA_LOCAL:
				local, _ = netip.AddrFromSlice(data)
			case unix.IFA_ADDRESS:
				peer, _ = netip.AddrFromSlice(data)
			case unix.IFA_BROADCAST:
				a.broadcast = net.IP(data).String()
			case unix.IFA_LABEL:
				a.label = unix.ByteSliceToString(data)
			}
		}
		a.prefix = netip.PrefixFrom(cmp.Or(local, peer), int(body[1]))
		if l := links[word(body[4:])]; l != nil && a.prefix.IsValid() {
			l.addresses = append(l.addresses, a)
		}
	})
}

// routeTo describes the way out to an address, and is empty if there is none.
func (n *netlink) routeTo(destination netip.Addr, links map[int]*link) facts {
	request := make([]byte, unix.SizeofRtMsg)
	request[0], request[1] = unix.AF_INET, byte(destination.BitLen())
	if destination.Is6() {
		request[0] = unix.AF_INET6
	}
	request = binary.NativeEndian.AppendUint16(request, uint16(unix.SizeofRtAttr+destination.BitLen()/8))
	request = append(binary.NativeEndian.AppendUint16(request, unix.RTA_DST), destination.AsSlice()...)
	route, out, source := facts{}, (*link)(nil), netip.Addr{}
	err := n.ask(unix.RTM_GETROUTE, 0, request, func(body []byte) {
		for kind, data := range attributes(body[unix.SizeofRtMsg:]) {
			switch kind {
			case unix.RTA_OIF:
				out = links[word(data)]
			case unix.RTA_GATEWAY:
				route["gateway"] = net.IP(data).String()
			case unix.RTA_PREFSRC:
				source, _ = netip.AddrFromSlice(data)
				route["address"] = source.String()
			}
		}
	})
	if err != nil || out == nil {
		return facts{}
	}
	route["interface"] = out.name
	// The source address need not be on the outgoing link: a routed host keeps it on the loopback.
	for _, l := range append([]*link{out}, slices.Collect(maps.Values(links))...) {
		if i := slices.IndexFunc(l.addresses, func(a address) bool { return a.prefix.Addr() == source }); i >= 0 {
			maps.Copy(route, l.addresses[i].facts())
			route["macaddress"], route["mtu"], route["type"] = l.mac, l.mtu, l.kind
			if source.Is4() {
				route["alias"] = l.addresses[i].label
			}
			break
		}
	}
	return route
}

// localRoutes lists the addresses and ranges that the host answers for.
func (n *netlink) localRoutes(family byte) (ranges []string) {
	request := make([]byte, unix.SizeofRtMsg)
	request[0], request[4] = family, unix.RT_TABLE_LOCAL
	seen := map[string]bool{}
	// A kernel without this family or table answers with an error, and has no such routes.
	_ = n.ask(unix.RTM_GETROUTE, unix.NLM_F_DUMP, request, func(body []byte) {
		if body[0] != family || body[4] != unix.RT_TABLE_LOCAL || body[7] != unix.RTN_LOCAL {
			return
		}
		for kind, data := range attributes(body[unix.SizeofRtMsg:]) {
			if kind != unix.RTA_DST {
				continue
			}
			text := net.IP(data).String()
			if bits := int(body[1]); bits < len(data)*8 {
				text += "/" + strconv.Itoa(bits)
			}
			if !seen[text] {
				seen[text], ranges = true, append(ranges, text)
			}
		}
	})
	return ranges
}
