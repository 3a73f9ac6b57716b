package filter

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"nozzle/runner/jinja"
	"nozzle/runner/value"
)

func init() {
	registerIPFilter("ipaddr", ipFilter(0))
	registerIPFilter("ipv4", ipFilter(4))
	registerIPFilter("ipv6", ipFilter(6))
	registerIPFilter("ipwrap", ipWrap)
}

// registerIPFilter also serves the collection that these filters once lived in.
func registerIPFilter(name string, fn jinja.Filter) {
	jinja.RegisterFilter("ansible.utils."+name, jinja.Pure, fn)
	jinja.RegisterFilter("ansible.netcommon."+name, jinja.Pure, fn)
}

func requireAddresses(c *jinja.Call) error {
	switch kind := value.TypeName(c.Input); kind {
	case "str", "int", "bool", "list", "tuple":
		return nil
	default:
		return fmt.Errorf("Unrecognized type <%s> for %s filter <value>", kind, c.Name)
	}
}

func ipFilter(version int) jinja.Filter {
	return func(c *jinja.Call) (any, error) {
		query, version := "", version
		if err := cmp.Or(requireAddresses(c), c.Bind("query? version?", &query, &version)); err != nil {
			return nil, err
		}
		return queryAddresses(c.Input, query, version)
	}
}

// queryAddresses gives False for what is no address, and None where the query does not apply. A list loses both.
func queryAddresses(v any, query string, version int) (any, error) {
	list, ok := v.(*value.List)
	if !ok {
		if n, ok := parseNetwork(v, version); ok && (version == 0 || version == n.version()) {
			return n.query(query)
		}
		return false, nil
	}
	answers := value.NewList()
	for _, item := range list.Items {
		answer, err := queryAddresses(item, query, version)
		if err != nil {
			return nil, err
		}
		if value.Truth(answer) {
			answers.Items = append(answers.Items, answer)
		}
	}
	return answers, nil
}

// ipWrap puts IPv6 addresses in brackets, and leaves all else as it is.
func ipWrap(c *jinja.Call) (any, error) {
	var query string
	if err := cmp.Or(requireAddresses(c), c.Bind("query?", &query)); err != nil {
		return nil, err
	}
	wrapped := slices.Clone(value.Items(c.Input))
	for i, item := range wrapped {
		answer, _ := queryAddresses(item, query, 0) // a query that fails leaves the item alone too
		if n, ok := parseNetwork(answer, 0); ok {
			wrapped[i] = n.wrapped()
		}
	}
	if _, ok := c.Input.(*value.List); ok {
		return value.NewList(wrapped...), nil
	}
	return wrapped[0], nil
}

func (n network) wrapped() string {
	if n.version() == 4 {
		return n.given
	}
	if n.bare {
		return "[" + addressText(n.Addr()) + "]"
	}
	return fmt.Sprintf("[%s]/%d", addressText(n.Addr()), n.Bits())
}

// when is answer if the query applies, else None.
func when(applies bool, answer any) any {
	if applies {
		return answer
	}
	return nil
}

func (n network) query(query string) (any, error) {
	for _, family := range []func(string) (any, bool){n.part, n.class, n.conversion} {
		if answer, known := family(query); known {
			return answer, nil
		}
	}
	switch query {
	case "first_usable", "last_usable", "next_usable", "previous_usable", "range_usable", "peer":
		if n.bare {
			return nil, errors.New("Not a network address")
		}
		return n.neighbour(query)
	}
	if index, ok := new(big.Int).SetString(query, 10); ok {
		if n.hostBits() == 0 {
			return n.query("")
		}
		if address, ok := n.nth(index); ok {
			return n.cidr(address), nil
		}
		return false, nil
	}
	if outer, ok := parseNetwork(query, 0); ok {
		return when(outer.holds(n), n.given), nil
	}
	return nil, fmt.Errorf("ipaddr: unknown filter type: %s", query)
}

// part answers the queries for a part of the network.
func (n network) part(query string) (answer any, known bool) {
	address, netmask := n.Addr(), invert(n.hostmask())
	isHost := n.hostBits() <= 1 || address != n.first()
	switch query {
	case "":
		if answer = n.cidr(address); n.bare {
			answer = addressText(address)
		}
	case "address", "ip":
		answer = when(isHost || n.version() == 6, addressText(address))
	case "address/prefix", "host/prefix", "gateway", "gw", "hostnet", "router":
		answer = cmp.Or[any](when(n.isUsable(address), n.cidr(address)), false)
	case "host":
		answer = when(isHost, n.cidr(address))
	case "ip/prefix":
		answer = when(isHost && n.hostBits() > 0, n.cidr(address))
	case "ip_netmask":
		answer = when(isHost && n.hostBits() > 0, addressText(address)+" "+addressText(netmask))
	case "cidr":
		answer = n.cidr(address)
	case "net":
		answer = when(n.hostBits() > 0 && address == n.first(), n.cidr(address))
	case "subnet", "network/prefix":
		answer = n.cidr(n.first())
	case "network", "network_id":
		answer = addressText(n.first())
	case "network_netmask":
		answer = addressText(n.first()) + " " + addressText(netmask)
	case "network_wildcard":
		answer = addressText(n.first()) + " " + addressText(n.hostmask())
	case "broadcast":
		answer = when(n.hostBits() > 1, addressText(n.last()))
	case "netmask":
		answer = addressText(netmask)
	case "hostmask", "wildcard":
		answer = addressText(n.hostmask())
	case "prefix":
		answer = n.Bits()
	case "size":
		answer = value.Integer(n.size())
	case "size_usable":
		if answer = 2 * n.hostBits(); n.hostBits() > 1 {
			answer = value.Integer(new(big.Int).Sub(n.size(), big.NewInt(2)))
		}
	default:
		return nil, false
	}
	return answer, true
}

// class answers the queries about what kind of address it is.
func (n network) class(query string) (answer any, known bool) {
	address := n.Addr()
	multicast, loopback := inBlocks(address, "224.0.0.0/4", "ff00::/8"), address.IsLoopback() && !address.Is4In6()
	switch query {
	case "bool":
		answer = true
	case "version":
		answer = n.version()
	case "type":
		if answer = "address"; n.hostBits() > 0 && address == n.first() {
			answer = "network"
		}
	case "private":
		answer = when(!isGlobal(address), n.given)
	case "public":
		answer = when(isGlobal(address) && !multicast && !isNetmask(address) && !isNetmask(invert(address)), n.given)
	case "unicast":
		answer = when(!multicast, n.given)
	case "multicast":
		answer = when(multicast, n.given)
	case "loopback", "lo":
		answer = when(loopback, n.given)
	case "link-local":
		answer = when(inBlocks(address, "169.254.0.0/16", "fe80::/10"), n.given)
	default:
		return nil, false
	}
	return answer, true
}

// conversion answers the queries for another notation.
func (n network) conversion(query string) (answer any, known bool) {
	address := n.Addr()
	switch query {
	case "wrap":
		answer = n.wrapped()
	case "int":
		if answer = fmt.Sprintf("%d/%d", numberOf(address), n.Bits()); n.bare {
			answer = value.Integer(numberOf(address))
		}
	case "ipv4", "v4":
		if answer = n.given; n.version() == 6 {
			embeds := n.Bits() >= 96 && inBlocks(address, "::/96", "::ffff:0:0/96")
			answer = cmp.Or[any](when(embeds, fmt.Sprintf("%s/%d", embeddedIPv4(address), n.Bits()-96)), false)
		}
	case "ipv6", "v6":
		if answer = n.given; n.version() == 4 {
			answer = fmt.Sprintf("::ffff:%s/%d", address, n.Bits()+96)
		}
	case "6to4":
		answer = false
		if octets := address.AsSlice(); n.version() == 4 && (n.hostBits() == 0 || address != n.first()) && !address.IsMulticast() {
			answer = fmt.Sprintf("2002:%x:%x::1/48", octets[:2], octets[2:])
		} else if inBlocks(address, "2002::/16") {
			answer = n.given
		}
	case "revdns":
		answer = reverseName(address)
	default:
		return nil, false
	}
	return answer, true
}

func reverseName(address netip.Addr) string {
	var name strings.Builder
	for _, b := range slices.Backward(address.AsSlice()) {
		if address.Is4() {
			name.WriteString(strconv.Itoa(int(b)) + ".")
		} else {
			fmt.Fprintf(&name, "%x.%x.", b&0xf, b>>4)
		}
	}
	if address.Is4() {
		return name.String() + "in-addr.arpa."
	}
	return name.String() + "ip6.arpa."
}

// neighbour answers the queries for another host of the network.
func (n network) neighbour(query string) (any, error) {
	first, last := n.usable()
	switch query {
	case "first_usable":
		return when(n.hostBits() > 0, addressText(first)), nil
	case "last_usable":
		return when(n.hostBits() > 0, addressText(last)), nil
	case "range_usable":
		return when(n.hostBits() > 0, addressText(first)+"-"+addressText(last)), nil
	case "next_usable":
		return n.usableAt(1), nil
	case "previous_usable":
		return n.usableAt(-1), nil
	}
	switch {
	case n.hostBits() != 1 && n.hostBits() != 2:
		return nil, errors.New("Not a point-to-point network")
	case n.Addr() == first:
		return addressText(last), nil
	case n.Addr() == last:
		return addressText(first), nil
	}
	return nil, errors.New("The network and broadcast addresses have no peer")
}

func (n network) usableAt(offset int) any {
	address := addTo(n.Addr(), big.NewInt(int64(offset)))
	return when(n.hostBits() > 0 && n.isUsable(address), addressText(address))
}
