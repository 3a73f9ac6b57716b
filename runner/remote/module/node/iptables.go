package node

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// ruleFilter distinguishes Kubernetes' iptables rules from the host's own.
type ruleFilter struct {
	chainPrefixes []string
	// cacheAddresses are the link-local addresses of the node-local DNS cache, whose rules may have no comment.
	cacheAddresses []string
	sshPort        int
}

func (h *host) newRuleFilter() ruleFilter {
	filter := ruleFilter{chainPrefixes: []string{"KUBE-", "cali-", "CILIUM_", "OLD_CILIUM_", "FLANNEL-", "OVN-"}, sshPort: h.sshPort}
	if !podmanUsesCNI() {
		filter.chainPrefixes = append(filter.chainPrefixes, "CNI-")
	}
	filter.cacheAddresses = slices.DeleteFunc(h.readClusterDNS().servers, func(address string) bool {
		return !strings.HasPrefix(address, "169.254.")
	})
	return filter
}

// splitRule splits a line of iptables-save, which quotes with " and escapes with \.
func splitRule(line string) (arguments []string) {
	var argument strings.Builder
	isQuoted := false
	for index := 0; index <= len(line); index++ {
		switch {
		case index == len(line) || line[index] == ' ' && !isQuoted:
			arguments = append(arguments, argument.String())
			argument.Reset()
		case line[index] == '"':
			isQuoted = !isQuoted
		case line[index] == '\\' && index+1 < len(line):
			index++
			argument.WriteByte(line[index])
		default:
			argument.WriteByte(line[index])
		}
	}
	return arguments
}

func (f ruleFilter) matchesChain(name string) bool { return hasAnyPrefix(name, f.chainPrefixes...) }

// matchesRule reports whether a rule in one of the host's chains belongs to Kubernetes. A comment matches only in the exact
// form that a plugin writes, so an administrator's "kubernetes api" does not.
func (f ruleFilter) matchesRule(arguments []string) bool {
	for index := 0; index+1 < len(arguments); index++ {
		matches := false
		switch value := arguments[index+1]; arguments[index] {
		case "-j", "-g":
			matches = f.matchesChain(value)
		case "--comment":
			matches = hasAnyPrefix(value, "cali:", "cilium:", "cilium-feeder:", "flanneld ", "NodeLocal DNS Cache:")
			index++
		case "--match-set":
			matches = isKubernetesIPSet(value)
		case "-s", "-d":
			matches = slices.Contains(f.cacheAddresses, strings.TrimSuffix(value, "/32"))
		}
		if matches {
			return true
		}
	}
	return false
}

// tableCleanup lists what to delete from one iptables table.
type tableCleanup struct {
	name string
	// rules are lines of iptables-save, without -A.
	chains, rules                                []string
	dropsInput, deletesInputRule, keepsInputRule bool
}

// blocksSSH reports whether only the network plugin's rules, such as Calico's failsafe ports, accept incoming packets.
func (t tableCleanup) blocksSSH() bool {
	return t.dropsInput && t.deletesInputRule && !t.keepsInputRule
}

// planCleanup returns the tables in the output of iptables-save that have Kubernetes' chains or rules.
func (f ruleFilter) planCleanup(saved string) (tables []tableCleanup) {
	var table tableCleanup
	for line := range strings.Lines(saved) {
		line = strings.TrimSuffix(line, "\n")
		switch arguments := splitRule(line); {
		case strings.HasPrefix(line, "*"):
			table = tableCleanup{name: line[1:]}
		case strings.HasPrefix(line, ":"):
			table.dropsInput = table.dropsInput || table.name == "filter" && strings.HasPrefix(line, ":INPUT DROP")
			if chain := arguments[0][1:]; f.matchesChain(chain) {
				table.chains = append(table.chains, chain)
			}
		case strings.HasPrefix(line, "-A ") && !f.matchesChain(arguments[1]):
			if f.matchesRule(arguments[2:]) {
				table.rules = append(table.rules, line[len("-A "):])
				table.deletesInputRule = table.deletesInputRule || arguments[1] == "INPUT"
			} else {
				table.keepsInputRule = table.keepsInputRule || arguments[1] == "INPUT"
			}
		case line == "COMMIT" && len(table.chains)+len(table.rules) > 0:
			tables = append(tables, table)
		}
	}
	return tables
}

// formatScript returns the input for `iptables-restore --noflush` that applies the cleanup, and changes no other rule.
func (f ruleFilter) formatScript(tables []tableCleanup) string {
	var script strings.Builder
	for _, table := range tables {
		fmt.Fprintf(&script, "*%s\n", table.name)
		for _, chain := range table.chains {
			fmt.Fprintf(&script, ":%s - [0:0]\n", chain) // declaring a chain flushes it
		}
		for _, rule := range table.rules {
			fmt.Fprintf(&script, "-D %s\n", rule)
		}
		if table.blocksSSH() {
			fmt.Fprintf(&script, "-A INPUT -p tcp -m tcp --dport %d -j ACCEPT\n", f.sshPort)
		}
		for _, chain := range table.chains {
			fmt.Fprintf(&script, "-X %s\n", chain)
		}
		script.WriteString("COMMIT\n")
	}
	return script.String()
}

// iptablesFamily is an address family of iptables.
type iptablesFamily struct {
	command, legacyTableListPath string
	netfilterFamily              uint8
}

var iptablesFamilies = []iptablesFamily{
	{"iptables", "/proc/net/ip_tables_names", familyIPv4},
	{"ip6tables", "/proc/net/ip6_tables_names", familyIPv6},
}

// listIPTablesCommands lists the installed commands of both backends, because pods bring their own iptables, which may use
// another backend than the host's. The legacy command is listed only if it has tables, because it loads kernel modules.
func (h *host) listIPTablesCommands(family iptablesFamily) (commands []string) {
	hasLegacyCommand := h.HasTool(family.command + "-legacy-save")
	switch {
	case h.HasTool(family.command + "-nft-save"):
		commands = append(commands, family.command+"-nft")
	case !hasLegacyCommand && h.HasTool(family.command+"-save"):
		commands = append(commands, family.command)
	}
	if hasLegacyCommand && readText(family.legacyTableListPath) != "" {
		commands = append(commands, family.command+"-legacy")
	}
	return commands
}

func (h *host) findIPTablesRules(ctx context.Context) (finding, error) {
	var findings []finding
	filter := h.newRuleFilter()
	for _, family := range iptablesFamilies {
		if family.netfilterFamily == familyIPv6 && !hasIPv6() {
			continue
		}
		// chainCounts is the number of backends in which the kernel has a chain, minus those in which a command lists it.
		chainCounts, err := family.countKernelChains(filter)
		if err != nil {
			return finding{}, err
		}
		for _, command := range h.listIPTablesCommands(family) {
			saved, err := h.Tool(command + "-save").Output(ctx)
			if err != nil {
				return finding{}, err
			}
			tables := filter.planCleanup(saved)
			for _, table := range tables {
				for _, chain := range table.chains {
					chainCounts[table.name+"/"+chain]--
				}
			}
			findings = append(findings, h.planIPTablesRestore(command, filter, tables))
		}
		maps.DeleteFunc(chainCounts, func(_ string, count int) bool { return count <= 0 })
		if len(chainCounts) > 0 {
			h.requireReboot("no installed %s command can delete %d chains of Kubernetes, such as %s",
				family.command, len(chainCounts), slices.Min(slices.Collect(maps.Keys(chainCounts))))
		}
	}
	return joinFindings(findings...), nil
}

func (h *host) planIPTablesRestore(command string, filter ruleFilter, tables []tableCleanup) finding {
	var descriptions []string
	for _, table := range tables {
		descriptions = append(descriptions,
			fmt.Sprintf("%s table %s: %d chains, and %d rules in other chains", command, table.name, len(table.chains), len(table.rules)))
	}
	return finding{descriptions, func(ctx context.Context) error {
		if slices.ContainsFunc(tables, tableCleanup.blocksSSH) {
			h.addWarning("%s: INPUT has the policy DROP and had only Kubernetes' rules, so a rule was added that accepts SSH on port %d",
				command, filter.sshPort)
		}
		return h.runWithInput(ctx, filter.formatScript(tables), command+"-restore", "--noflush", "--wait")
	}}
}

// countKernelChains maps TABLE/CHAIN to the number of backends that have that chain of Kubernetes. It requires no program.
func (family iptablesFamily) countKernelChains(filter ruleFilter) (map[string]int, error) {
	chainsByTable, err := listNFTChains(family.netfilterFamily)
	if err != nil {
		return nil, err
	}
	for table := range strings.FieldsSeq(readText(family.legacyTableListPath)) {
		entries, err := readLegacyTable(family.netfilterFamily, table)
		if err != nil {
			return nil, fmt.Errorf("read the legacy %s table %s: %w", family.command, table, err)
		}
		chainsByTable[table] = append(chainsByTable[table], parseLegacyChains(entries)...)
	}
	counts := map[string]int{}
	for _, table := range []string{"filter", "nat", "mangle", "raw"} {
		for _, chain := range chainsByTable[table] {
			if filter.matchesChain(chain) {
				counts[table+"/"+chain]++
			}
		}
	}
	return counts, nil
}

// parseLegacyChains returns the names of the user-defined chains in the entries of a legacy table. Each chain starts with a
// struct xt_error_target, in which the chain's name is 30 bytes after the target's name, ERROR.
func parseLegacyChains(entries []byte) (chains []string) {
	const targetName, chainOffset = "ERROR\x00", 30
	for _, target := range bytes.Split(entries, []byte(targetName))[1:] {
		if len(target) > chainOffset-len(targetName) {
			chains = append(chains, decodeCString(target[chainOffset-len(targetName):]))
		}
	}
	return chains
}
