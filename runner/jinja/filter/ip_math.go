package filter

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"nozzle/runner/jinja"
	"nozzle/runner/value"
)

// maxListedHostBits bounds the networks whose every address usable_range lists.
const maxListedHostBits = 20

func init() {
	registerIPFilter("ipmath", ipMath)
	registerIPFilter("ipsubnet", ofNetwork(ipSubnet))
	registerIPFilter("nthhost", ofNetwork(nthHost))
	registerIPFilter("next_nth_usable", ofNetwork(nthUsable(1)))
	registerIPFilter("previous_nth_usable", ofNetwork(nthUsable(-1)))
	registerIPFilter("network_in_network", ofNetwork(holdsArgument(false)))
	registerIPFilter("network_in_usable", ofNetwork(holdsArgument(true)))
	registerIPFilter("usable_range", ofNetwork(usableRange))
	registerIPFilter("ip4_hex", ofNetwork(ipv4Hex))
	registerIPFilter("slaac", ofNetwork(slaac))
	registerIPFilter("reduce_on_network", reduceOnNetwork)
	registerIPFilter("cidr_merge", cidrMerge)
}

// ofNetwork makes a filter that gives False for what is no address.
func ofNetwork(fn func(*jinja.Call, network) (any, error)) jinja.Filter {
	return func(c *jinja.Call) (any, error) {
		if n, ok := parseNetwork(c.Input, 0); ok {
			return fn(c, n)
		}
		return false, requireAddresses(c)
	}
}

func bigInteger(c *jinja.Call, text string) (*big.Int, error) {
	n, ok := new(big.Int).SetString(text, 10)
	if !ok {
		return nil, fmt.Errorf("%s: You must pass an integer; %s is not a valid integer", c.Name, text)
	}
	return n, nil
}

func ipMath(c *jinja.Call) (any, error) {
	var amount string
	if err := c.Bind("amount", &amount); err != nil {
		return nil, err
	}
	n, ok := parseNetwork(c.Input, 0)
	if !ok {
		return nil, fmt.Errorf("%s is not an IP address", value.Str(c.Input))
	}
	offset, err := bigInteger(c, amount)
	if err != nil {
		return nil, err
	}
	if address := addTo(n.Addr(), offset); address.IsValid() {
		return addressText(address), nil
	}
	return nil, errors.New("ipmath: the result is outside the address space")
}

func nthHost(c *jinja.Call, n network) (any, error) {
	var query string
	if err := c.Bind("query?", &query); err != nil || query == "" {
		return false, err
	}
	index, err := bigInteger(c, query)
	if err != nil {
		return nil, err
	}
	address, ok := n.nth(index)
	return cmp.Or[any](when(ok, addressText(address)), false), nil
}

func nthUsable(direction int) func(*jinja.Call, network) (any, error) {
	return func(c *jinja.Call, n network) (any, error) {
		var offset int
		err := c.Bind("offset", &offset)
		return n.usableAt(direction * offset), err
	}
}

func holdsArgument(usableOnly bool) func(*jinja.Call, network) (any, error) {
	return func(c *jinja.Call, n network) (any, error) {
		var test any
		err := c.Bind("test", &test)
		inner, ok := parseNetwork(test, 0)
		return ok && n.holds(inner) && (!usableOnly || n.isUsable(inner.first()) && n.isUsable(inner.last())), err
	}
}

// ipSubnet divides a network, finds the networks around an address, or tells a subnet's rank in a larger one.
func ipSubnet(c *jinja.Call, n network) (any, error) {
	var query, indexText string
	if err := c.Bind("query? index?", &query, &indexText); err != nil || query == "" {
		return n.cidr(n.first()), err
	}
	length, err := strconv.Atoi(query)
	if err != nil {
		outer, ok := parseNetwork(query, 0)
		if !ok || !outer.holds(n) {
			return nil, fmt.Errorf("%s is not in the subnet %s", n.given, query)
		}
		rank := new(big.Int).Sub(numberOf(n.first()), numberOf(outer.first()))
		return rank.Add(rank.Rsh(rank, uint(n.hostBits())), big.NewInt(1)).String(), nil
	}
	index, err := bigInteger(c, cmp.Or(indexText, "0"))
	switch width := n.Addr().BitLen(); {
	case err != nil:
		return nil, err
	case length < 0 || length > width || length < n.Bits() && n.hostBits() > 0 && indexText == "":
		return nil, fmt.Errorf("Requested subnet size of %d is invalid", length)
	case n.hostBits() == 0: // the index picks among the prefix lengths from length to one short of the address's own
		if index.Sign() < 0 {
			index.Add(index, big.NewInt(int64(width-length)))
		}
		if index.Sign() < 0 || index.Cmp(big.NewInt(int64(width-length))) >= 0 {
			return false, nil
		}
		around := n.subnet(length + int(index.Int64()))
		return around.cidr(around.Addr()), nil
	case indexText == "":
		return powerOfTwo(length - n.Bits()).String(), nil
	default:
		start, ok := n.nth(index.Lsh(index, uint(width-length)))
		return cmp.Or[any](when(ok && length >= n.Bits(), n.subnet(length).cidr(start)), false), nil
	}
}

func usableRange(c *jinja.Call, n network) (any, error) {
	if n.hostBits() > maxListedHostBits {
		return nil, fmt.Errorf("usable_range lists at most %d addresses", 1<<maxListedHostBits)
	}
	var addresses []string
	for address := n.first(); n.Contains(address); address = address.Next() {
		addresses = append(addresses, addressText(address))
	}
	return value.DictOf("usable_ips", addresses, "number_of_ips", len(addresses)), c.Bind("")
}

func ipv4Hex(c *jinja.Call, n network) (any, error) {
	var delimiter string
	err := c.Bind("delimiter?", &delimiter)
	if n.version() != 4 {
		return nil, errors.New("ip4_hex takes an IPv4 address")
	}
	return strings.ReplaceAll(fmt.Sprintf("% x", n.Addr().AsSlice()), " ", delimiter), err
}

// slaac adds a MAC address's modified EUI-64 (RFC 4291) to a network.
func slaac(c *jinja.Call, n network) (any, error) {
	var query string
	err := c.Bind("query?", &query)
	mac, _ := net.ParseMAC(query)
	if len(mac) != 6 || n.version() != 6 {
		return false, err
	}
	id := []byte{mac[0] ^ 2, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]}
	return addressText(addTo(n.first(), new(big.Int).SetBytes(id))), err
}

func reduceOnNetwork(c *jinja.Call) (any, error) {
	var given any
	err := c.Bind("network", &given)
	outer, _ := parseNetwork(given, 0)
	return value.NewList(slices.DeleteFunc(slices.Clone(value.Items(c.Input)), func(item any) bool {
		inner, ok := parseNetwork(item, 0)
		return !ok || !outer.holds(inner)
	})...), err
}

func cidrMerge(c *jinja.Call) (any, error) {
	action := "merge"
	if err := c.Bind("action?", &action); err != nil {
		return nil, err
	}
	var networks []network
	for _, item := range value.Items(c.Input) {
		n, ok := parseNetwork(item, 0)
		if !ok {
			return nil, fmt.Errorf("cidr_merge: %s is not a network", value.Repr(item))
		}
		networks = append(networks, n.subnet(n.Bits()))
	}
	slices.SortFunc(networks, func(a, b network) int { return cmp.Or(a.Addr().Compare(b.Addr()), a.Bits()-b.Bits()) })
	switch action {
	case "merge":
		return mergeNetworks(networks), nil
	case "span":
		return spanNetworks(networks)
	}
	return nil, fmt.Errorf("cidr_merge: invalid action '%s'", action)
}

func mergeNetworks(sorted []network) *value.List {
	var merged []network
	for _, n := range sorted {
		if len(merged) > 0 && merged[len(merged)-1].holds(n) {
			continue
		}
		for top := len(merged) - 1; top >= 0 && merged[top].Bits() == n.Bits() && n.subnet(n.Bits()-1).holds(merged[top]); top-- {
			n, merged = n.subnet(n.Bits()-1), merged[:top]
		}
		merged = append(merged, n)
	}
	texts := value.NewList()
	for _, n := range merged {
		texts.Items = append(texts.Items, n.cidr(n.Addr()))
	}
	return texts
}

func spanNetworks(sorted []network) (any, error) {
	if len(sorted) == 0 {
		return nil, nil
	}
	span := sorted[0]
	for _, n := range sorted {
		if n.version() != span.version() {
			return nil, errors.New("cidr_merge: no network spans IPv4 and IPv6")
		}
		for !span.holds(n) {
			span = span.subnet(span.Bits() - 1)
		}
	}
	return span.cidr(span.Addr()), nil
}

// strictNetwork reads as Python's ipaddress does: only text, with a zone if any, and no host bits beyond a prefix.
func strictNetwork(v any) (network, bool) {
	text, _ := v.(string)
	host, _, _ := strings.Cut(text, "/")
	address, err := netip.ParseAddr(host)
	n, ok := parseNetwork(address.WithZone("").String()+text[len(host):], 0)
	return n, err == nil && ok && n.Addr() == n.first()
}
