package filter

import (
	"math/big"
	"math/bits"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"nozzle/runner/value"
)

// network is an address with a prefix length. The address keeps its host bits.
type network struct {
	netip.Prefix
	// given is how the user wrote it, which some queries return.
	given string
	// bare says that it was written without a prefix.
	bare bool
}

// parseNetwork reads what ansible.utils does: an address or a number, then perhaps a prefix length or a mask.
// A number is IPv6 if it is too large for IPv4, or if version is 6.
func parseNetwork(v any, version int) (n network, ok bool) {
	if _, isBool := v.(bool); isBool || !value.Truth(v) {
		return n, false
	}
	n.given = value.Str(v)
	host, suffix, prefixed := strings.Cut(n.given, "/")
	address, err := netip.ParseAddr(host)
	numeric := allDigits(host) && len(host) < 40
	if numeric {
		number, _ := new(big.Int).SetString(host, 10)
		if address = addressOf(number, 32); !address.IsValid() || version == 6 && !prefixed {
			address = addressOf(number, 128)
		}
	} else if err != nil || address.Zone() != "" {
		return n, false
	}
	length := address.BitLen()
	if prefixed {
		length = prefixLength(suffix, length)
	}
	n.Prefix, n.bare = netip.PrefixFrom(address, length), !prefixed
	if numeric {
		n.given = n.cidr(address)
	}
	return n, n.IsValid()
}

// prefixLength reads a number, a netmask or a hostmask. It is -1 for anything else.
func prefixLength(text string, width int) int {
	if length, err := strconv.ParseUint(text, 10, 8); err == nil {
		return int(length)
	}
	if mask, err := netip.ParseAddr(text); err == nil && mask.BitLen() == width {
		if length, ok := netmaskLength(mask); ok {
			return length
		}
		if length, ok := netmaskLength(invert(mask)); ok {
			return length
		}
	}
	return -1
}

func netmaskLength(mask netip.Addr) (length int, ok bool) {
	for _, b := range mask.AsSlice() {
		length += bits.OnesCount8(b)
	}
	return length, netip.PrefixFrom(mask, length).Masked().Addr() == mask
}

func isNetmask(address netip.Addr) bool {
	_, ok := netmaskLength(address)
	return ok
}

func invert(address netip.Addr) netip.Addr {
	octets := address.AsSlice()
	for i := range octets {
		octets[i] = ^octets[i]
	}
	inverted, _ := netip.AddrFromSlice(octets)
	return inverted
}

func numberOf(address netip.Addr) *big.Int { return new(big.Int).SetBytes(address.AsSlice()) }

// addressOf is the zero Addr if number does not fit in width bits.
func addressOf(number *big.Int, width int) (address netip.Addr) {
	if number.Sign() >= 0 && number.BitLen() <= width {
		address, _ = netip.AddrFromSlice(number.FillBytes(make([]byte, width/8)))
	}
	return address
}

func addTo(address netip.Addr, offset *big.Int) netip.Addr {
	return addressOf(new(big.Int).Add(numberOf(address), offset), address.BitLen())
}

// addressText writes an address as inet_ntop does, which also spells IPv4-compatible ones with dots.
func addressText(address netip.Addr) string {
	if octets := address.As16(); [12]byte(octets[:]) == [12]byte{} && octets[12]|octets[13] != 0 {
		return "::" + embeddedIPv4(address).String()
	}
	return address.String()
}

func embeddedIPv4(address netip.Addr) netip.Addr {
	octets := address.As16()
	return netip.AddrFrom4([4]byte(octets[12:]))
}

func powerOfTwo(exponent int) *big.Int { return new(big.Int).Lsh(big.NewInt(1), uint(exponent)) }

func (n network) version() int {
	if n.Addr().Is4() {
		return 4
	}
	return 6
}

func (n network) hostBits() int     { return n.Addr().BitLen() - n.Bits() }
func (n network) size() *big.Int    { return powerOfTwo(n.hostBits()) }
func (n network) first() netip.Addr { return n.Masked().Addr() }
func (n network) last() netip.Addr  { return addTo(n.first(), numberOf(n.hostmask())) }

func (n network) hostmask() netip.Addr {
	size := n.size()
	return addressOf(size.Sub(size, big.NewInt(1)), n.Addr().BitLen())
}

// cidr writes address with this network's prefix length.
func (n network) cidr(address netip.Addr) string {
	return addressText(address) + "/" + strconv.Itoa(n.Bits())
}

// subnet is the network of another length around the same address.
func (n network) subnet(length int) network {
	return network{Prefix: netip.PrefixFrom(n.Addr(), length).Masked()}
}

func (n network) holds(other network) bool {
	return n.Bits() <= other.Bits() && n.Contains(other.Addr())
}

// usable is the range for hosts: all but the two ends, unless the network is that small.
func (n network) usable() (first, last netip.Addr) {
	if n.hostBits() <= 1 {
		return n.first(), n.last()
	}
	return n.first().Next(), n.last().Prev()
}

func (n network) isUsable(address netip.Addr) bool {
	first, last := n.usable()
	return first.Compare(address) <= 0 && address.Compare(last) <= 0
}

// nth counts addresses from the first, or back from the end if index is negative.
func (n network) nth(index *big.Int) (netip.Addr, bool) {
	if index.Sign() < 0 {
		index = new(big.Int).Add(index, n.size())
	}
	address := addTo(n.first(), index)
	return address, n.Contains(address)
}

func inBlocks(address netip.Addr, blocks ...string) bool {
	return slices.ContainsFunc(blocks, func(block string) bool { return netip.MustParsePrefix(block).Contains(address) })
}

// isGlobal follows IANA's registries of special-purpose addresses.
func isGlobal(address netip.Addr) bool {
	return !inBlocks(address, "0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12",
		"192.0.0.0/24", "192.0.2.0/24", "192.168.0.0/16", "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24", "240.0.0.0/4",
		"::/127", "::ffff:0:0/96", "64:ff9b:1::/48", "100::/64", "2001::/23", "2001:db8::/32", "2002::/16", "fc00::/7", "fe80::/10") ||
		inBlocks(address, "192.0.0.9/32", "192.0.0.10/32", "2001:1::1/128", "2001:1::2/128", "2001:3::/32", "2001:4:112::/48",
			"2001:20::/28", "2001:30::/28")
}
