package node

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"syscall"
)

// Constants of linux/genetlink.h and linux/ip_vs.h.
const (
	genericControlFamily, genericGetFamily               = 0x10, 3
	genericFamilyIDAttribute, genericFamilyNameAttribute = 1, 2

	ipvsVersion, ipvsDeleteService, ipvsGetService                                      = 1, 3, 4
	ipvsServiceAttribute                                                                = 1
	ipvsFamilyAttribute, ipvsProtocolAttribute, ipvsAddressAttribute, ipvsPortAttribute = 1, 2, 3, 4
)

// ipProtocolNames has the spellings of kube-proxy's ipset names.
var ipProtocolNames = map[uint16]string{syscall.IPPROTO_TCP: "TCP", syscall.IPPROTO_UDP: "UDP", 132: "SCTP"}

// ipvsService is a virtual server. The endpoint of a firewall mark service is invalid.
type ipvsService struct {
	protocol string
	endpoint netip.AddrPort
	// attributes identify the service to the kernel.
	attributes netlinkAttributes
}

func (s ipvsService) String() string { return "IPVS service " + s.protocol + " " + s.endpoint.String() }

func parseIPVSService(attributes netlinkAttributes) ipvsService {
	// The address is a union of 16 bytes.
	union := attributes.getValue(ipvsAddressAttribute)
	if attributes.getUint16(ipvsFamilyAttribute, binary.NativeEndian) == familyIPv4 {
		union = union[:min(len(union), net.IPv4len)]
	}
	address, _ := netip.AddrFromSlice(union)
	service := ipvsService{
		protocol: ipProtocolNames[attributes.getUint16(ipvsProtocolAttribute, binary.NativeEndian)],
		endpoint: netip.AddrPortFrom(address, attributes.getUint16(ipvsPortAttribute, binary.BigEndian)),
	}
	for _, attributeType := range []uint16{ipvsFamilyAttribute, ipvsProtocolAttribute, ipvsAddressAttribute, ipvsPortAttribute} {
		service.attributes = service.attributes.appendValue(attributeType, attributes.getValue(attributeType))
	}
	return service
}

// ipvsClient is the generic netlink family ID of IPVS.
type ipvsClient uint16

func newIPVSClient() (ipvsClient, error) {
	replies, err := exchangeNetlink(netlinkGeneric, netlinkMessage{
		messageType: genericControlFamily, flags: netlinkFlagAcknowledge, header: [4]byte{genericGetFamily, 1},
		attributes: netlinkAttributes{}.appendString(genericFamilyNameAttribute, "IPVS"),
	})
	if err == nil && len(replies) == 0 {
		err = errors.New("empty reply")
	}
	if err != nil {
		return 0, fmt.Errorf("look up the netlink family IPVS: %w", err)
	}
	return ipvsClient(replies[0].attributes.getUint16(genericFamilyIDAttribute, binary.NativeEndian)), nil
}

func (c ipvsClient) listServices() (services []ipvsService, err error) {
	replies, err := exchangeNetlink(netlinkGeneric,
		netlinkMessage{messageType: uint16(c), flags: netlinkFlagDump, header: [4]byte{ipvsGetService, ipvsVersion}})
	if err != nil {
		return nil, fmt.Errorf("list IPVS services: %w", err)
	}
	for _, reply := range replies {
		services = append(services, parseIPVSService(reply.attributes.getValue(ipvsServiceAttribute)))
	}
	return services, nil
}

func (c ipvsClient) deleteService(service ipvsService) error {
	_, err := exchangeNetlink(netlinkGeneric, netlinkMessage{
		messageType: uint16(c), flags: netlinkFlagAcknowledge, header: [4]byte{ipvsDeleteService, ipvsVersion},
		attributes: netlinkAttributes{}.appendValue(ipvsServiceAttribute|attributeFlagNested, service.attributes),
	})
	if err != nil {
		return fmt.Errorf("delete %s: %w", service, err)
	}
	return nil
}

type nodePort struct {
	protocol string
	port     uint16
}

// ipvsFilter distinguishes Kubernetes' IPVS services from the host's own, such as keepalived's.
type ipvsFilter struct {
	// addresses are the Service addresses and kube-vip's.
	addresses map[netip.Addr]bool
	nodePorts map[nodePort]bool
}

func (f ipvsFilter) matchesService(service ipvsService) bool {
	return f.addresses[service.endpoint.Addr()] || f.nodePorts[nodePort{service.protocol, service.endpoint.Port()}]
}

func (h *host) newIPVSFilter(ctx context.Context) (ipvsFilter, error) {
	filter := ipvsFilter{addresses: map[netip.Addr]bool{}, nodePorts: map[nodePort]bool{}}
	for _, address := range h.listVirtualIPs(ctx, listProcesses()) {
		filter.addresses[address] = true
	}
	// kube-proxy and kube-router assign each Service address to a dummy link.
	for _, name := range []string{"kube-ipvs0", "kube-dummy-if"} {
		if link, err := net.InterfaceByName(name); err == nil {
			for _, prefix := range listLinkAddresses(*link) {
				filter.addresses[prefix.Addr()] = true
			}
		}
	}
	sets, err := listKubernetesIPSets()
	for _, set := range sets {
		// The names have the form KUBE-[6-]NODE-PORT-PROTOCOL[-HASH]. The limit of 31 characters may truncate the suffix.
		_, suffix, isNodePortSet := strings.Cut(set, "-NODE-PORT-")
		if !isNodePortSet {
			continue
		}
		protocol, _, _ := strings.Cut(suffix, "-")
		ports, err := listIPSetPorts(set)
		if err != nil {
			return filter, err
		}
		for _, port := range ports {
			filter.nodePorts[nodePort{protocol, port}] = true
		}
	}
	return filter, err
}

func (h *host) findIPVSServices(ctx context.Context) (finding, error) {
	// The family lookup would load the ip_vs module.
	if !pathExists("/proc/net/ip_vs") {
		return finding{}, nil
	}
	client, err := newIPVSClient()
	if err != nil {
		return finding{}, err
	}
	services, listErr := client.listServices()
	filter, filterErr := h.newIPVSFilter(ctx)
	var findings []finding
	for _, service := range services {
		if filter.matchesService(service) {
			remove := func(context.Context) error { return client.deleteService(service) }
			findings = append(findings, finding{[]string{service.String()}, remove})
		}
	}
	return joinFindings(findings...), errors.Join(listErr, filterErr)
}
