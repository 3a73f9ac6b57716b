package node

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"
)

// Constants of linux/netfilter/ipset/ip_set.h.
const (
	ipsetSubsystem          = 6
	ipsetDestroy, ipsetList = ipsetSubsystem<<8 | 3, ipsetSubsystem<<8 | 7

	ipsetVersionAttribute, ipsetNameAttribute, ipsetFlagsAttribute, ipsetEntryAttribute, ipsetEntriesAttribute = 1, 2, 6, 7, 8
	ipsetPortAttribute                                                                                         = 4

	// ipsetProtocolVersion is the oldest version, which all kernels accept.
	ipsetProtocolVersion = 6
	ipsetFlagNamesOnly   = 1 << 1
	ipsetErrorBusy       = syscall.Errno(4100)
)

// ipsetReleaseTimeout limits the wait for the kernel to free deleted nftables rules, which it does asynchronously.
const ipsetReleaseTimeout = 2 * time.Second

func isKubernetesIPSet(name string) bool {
	return hasAnyPrefix(name, "KUBE-", "cali40", "cali60", "cali4t", "cali6t", "cilium_", "kube-router-", "ovn40", "ovn60")
}

// newIPSetRequest returns a request for the set with name, or for all sets if name is "".
func newIPSetRequest(messageType uint16, name string) netlinkMessage {
	attributes := netlinkAttributes{}.appendValue(ipsetVersionAttribute, []byte{ipsetProtocolVersion})
	if name != "" {
		attributes = attributes.appendString(ipsetNameAttribute, name)
	}
	return netlinkMessage{messageType: messageType, flags: netlinkFlagAcknowledge, header: [4]byte{familyIPv4}, attributes: attributes}
}

func listKubernetesIPSets() (names []string, err error) {
	request := newIPSetRequest(ipsetList, "")
	flags := binary.BigEndian.AppendUint32(nil, ipsetFlagNamesOnly)
	request.attributes = request.attributes.appendValue(ipsetFlagsAttribute|attributeFlagBigEndian, flags)
	replies, err := dumpNetfilter(request)
	if err != nil {
		return nil, fmt.Errorf("list ipsets: %w", err)
	}
	for _, reply := range replies {
		if name := reply.attributes.getString(ipsetNameAttribute); isKubernetesIPSet(name) {
			names = append(names, name)
		}
	}
	return slices.Compact(names), nil
}

// listIPSetPorts returns the port of each entry of a set.
func listIPSetPorts(name string) (ports []uint16, err error) {
	replies, err := dumpNetfilter(newIPSetRequest(ipsetList, name))
	if err != nil {
		return nil, fmt.Errorf("list ipset %s: %w", name, err)
	}
	for _, reply := range replies {
		for _, entry := range reply.attributes.getValue(ipsetEntriesAttribute).listValues(ipsetEntryAttribute) {
			ports = append(ports, entry.getUint16(ipsetPortAttribute, binary.BigEndian))
		}
	}
	return ports, nil
}

func (h *host) findIPSets(context.Context) (finding, error) {
	names, err := listKubernetesIPSets()
	var descriptions []string
	for _, name := range names {
		descriptions = append(descriptions, "ipset "+name)
	}
	return finding{descriptions, func(ctx context.Context) error {
		// Each pass continues after an error, because a set of type list:set may refer to a set that precedes it.
		return retryUntilSuccess(ctx, ipsetReleaseTimeout, func(context.Context) error {
			var errs []error
			names = slices.DeleteFunc(names, func(name string) bool {
				err := destroyIPSet(name)
				errs = append(errs, err)
				return err == nil
			})
			return errors.Join(errs...)
		})
	}}, err
}

func destroyIPSet(name string) error {
	_, err := exchangeNetlink(netlinkNetfilter, newIPSetRequest(ipsetDestroy, name))
	switch {
	case errors.Is(err, ipsetErrorBusy):
		return fmt.Errorf("destroy ipset %s: an iptables rule or another set refers to it; delete that, or reboot the host", name)
	case err != nil:
		return fmt.Errorf("destroy ipset %s: %w", name, err)
	}
	return nil
}
