package node

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
)

// Constants of linux/netfilter/nfnetlink.h and nf_tables.h.
const (
	nftSubsystem                             = 10
	nftGetTable, nftDeleteTable, nftGetChain = nftSubsystem<<8 | 1, nftSubsystem<<8 | 2, nftSubsystem<<8 | 4
	nftBatchBegin, nftBatchEnd               = 16, 17

	nftTableNameAttribute, nftChainTableAttribute, nftChainNameAttribute = 1, 1, 3
)

type nftTable struct {
	family uint8
	name   string
}

func (t nftTable) String() string {
	familyNames := map[uint8]string{1: "inet", familyIPv4: "ip", 3: "arp", 5: "netdev", 7: "bridge", familyIPv6: "ip6"}
	return "nftables table " + cmp.Or(familyNames[t.family], strconv.Itoa(int(t.family))) + " " + t.name
}

func (t nftTable) deleteTable() error {
	batchHeader := [4]byte{3: nftSubsystem} // the resource ID is big-endian
	_, err := exchangeNetlink(netlinkNetfilter,
		netlinkMessage{messageType: nftBatchBegin, header: batchHeader},
		netlinkMessage{
			messageType: nftDeleteTable, flags: netlinkFlagAcknowledge, header: [4]byte{t.family},
			attributes: netlinkAttributes{}.appendString(nftTableNameAttribute, t.name),
		},
		netlinkMessage{messageType: nftBatchEnd, header: batchHeader})
	if err != nil {
		return fmt.Errorf("delete %s: %w", t, err)
	}
	return nil
}

func (h *host) findNFTables(context.Context) (finding, error) {
	names := []string{"kube-proxy", "calico", "calico-arp", "flannel-ipv4", "flannel-ipv6", "kube-router"}
	if !podmanUsesCNI() {
		names = append(names, "cni_plugins_masquerade", "cni_hostport")
	}
	replies, err := dumpNetfilter(netlinkMessage{messageType: nftGetTable})
	if err != nil {
		return finding{}, fmt.Errorf("list nftables tables: %w", err)
	}
	var tables []nftTable
	for _, reply := range replies {
		if name := reply.attributes.getString(nftTableNameAttribute); slices.Contains(names, name) {
			tables = append(tables, nftTable{reply.header[0], name})
		}
	}
	return finding{describeAll(tables), func(context.Context) error {
		return runConcurrently(tables, func(_ int, table nftTable) error { return table.deleteTable() })
	}}, nil
}

// listNFTChains maps the name of each table of a family to the names of its chains.
func listNFTChains(family uint8) (map[string][]string, error) {
	replies, err := dumpNetfilter(netlinkMessage{messageType: nftGetChain, header: [4]byte{family}})
	if err != nil {
		return nil, fmt.Errorf("list nftables chains: %w", err)
	}
	chainsByTable := map[string][]string{}
	for _, reply := range replies {
		table := reply.attributes.getString(nftChainTableAttribute)
		chainsByTable[table] = append(chainsByTable[table], reply.attributes.getString(nftChainNameAttribute))
	}
	return chainsByTable, nil
}
