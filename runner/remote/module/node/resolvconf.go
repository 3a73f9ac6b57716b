package node

import (
	"context"
	"net/netip"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"nozzle/runner/remote/sys"
)

const (
	resolvConfPath = "/etc/resolv.conf"
	// blockBeginMarker and blockEndMarker enclose kubespray's lines in resolv.conf and dhclient.conf.
	blockBeginMarker, blockEndMarker = "# Ansible entries BEGIN", "# Ansible entries END"
)

// clusterDNS identifies the cluster's entries in a resolver configuration.
type clusterDNS struct {
	servers []string
	domain  string
	// isComplete is false if no kubelet configuration was found, so that servers may lack the cluster's address.
	isComplete bool
}

func (l layout) readClusterDNS() clusterDNS {
	kubeletServers := slices.Concat(
		parseKubeletDNS(readText(l.ConfigDir+"/kubelet-config.yaml")), parseKubeletDNS(readText(l.KubeletDir+"/config.yaml")))
	return clusterDNS{servers: slices.Concat(l.ClusterDNS, kubeletServers), domain: l.DNSDomain, isComplete: len(kubeletServers) > 0}
}

// parseKubeletDNS returns clusterDNS from a KubeletConfiguration, as a block or flow sequence.
func parseKubeletDNS(config string) (addresses []string) {
	_, rest, _ := strings.Cut("\n"+config, "\nclusterDNS:")
	for token := range strings.FieldsFuncSeq(rest, func(r rune) bool { return strings.ContainsRune(" \t\r\n[],\"'", r) }) {
		if _, err := netip.ParseAddr(token); err == nil {
			addresses = append(addresses, token)
		} else if token != "-" {
			break
		}
	}
	return addresses
}

func (c clusterDNS) containsServer(address string) bool { return slices.Contains(c.servers, address) }

func (c clusterDNS) containsDomain(name string) bool {
	return name == c.domain || strings.HasSuffix(name, "."+c.domain)
}

// removeFromResolvConf removes the cluster's servers and domains, and the block markers. It keeps the upstream servers in
// kubespray's block, because kubespray deleted the host's own lines.
func (c clusterDNS) removeFromResolvConf(text string) string {
	var result strings.Builder
	for line := range strings.Lines(text) {
		switch fields := strings.Fields(line); {
		case hasAnyPrefix(line, blockBeginMarker, blockEndMarker):
		case len(fields) > 1 && fields[0] == "nameserver" && c.containsServer(fields[1]):
		case len(fields) > 1 && (fields[0] == "search" || fields[0] == "domain") && slices.ContainsFunc(fields[1:], c.containsDomain):
			if keptDomains := slices.DeleteFunc(fields[1:], c.containsDomain); len(keptDomains) > 0 {
				result.WriteString(fields[0] + " " + strings.Join(keptDomains, " ") + "\n")
			}
		default:
			result.WriteString(line)
		}
	}
	return result.String()
}

// listDirectives returns the lines of a resolv.conf that start with keyword and have a value, with normalized whitespace.
func listDirectives(text, keyword string) (lines []string) {
	for line := range strings.Lines(text) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == keyword {
			lines = append(lines, strings.Join(fields, " "))
		}
	}
	return lines
}

func appendLines(text string, lines []string) string {
	if len(lines) == 0 {
		return text
	}
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	return text + strings.Join(lines, "\n") + "\n"
}

// cutBlock splits text at kubespray's block, without the markers.
func cutBlock(text string) (before, block, after string, found bool) {
	before, rest, _ := strings.Cut(text, blockBeginMarker)
	block, after, found = strings.Cut(rest, blockEndMarker)
	return before, block, after, found
}

// restoreOptions replaces kubespray's options lines in a resolv.conf with those that kubespray deleted. backups are the
// previous contents of the file, newest first.
func (c clusterDNS) restoreOptions(text string, backups []string) string {
	var kubesprayOptions, originalOptions []string
	for _, version := range append([]string{text}, backups...) {
		if _, block, _, found := cutBlock(version); found {
			kubesprayOptions = append(kubesprayOptions, listDirectives(block, "options")...)
		}
	}
	isOriginal := func(version string) bool { return c.removeFromResolvConf(version) == version }
	if index := slices.IndexFunc(backups, isOriginal); index >= 0 {
		originalOptions = listDirectives(backups[index], "options")
	}
	if !isOriginal(text) {
		// kubespray's dhclient hook and its NetworkManager settings produce these lines outside the block.
		pattern := regexp.MustCompile(`^options (?:timeout:\d+ attempts:\d+ ndots:\d+|ndots:\d+ timeout:\d+ attempts:\d+)$`)
		generatedOptions := slices.DeleteFunc(listDirectives(text, "options"), func(line string) bool { return !pattern.MatchString(line) })
		kubesprayOptions = append(kubesprayOptions, generatedOptions...)
	}
	var result strings.Builder
	for line := range strings.Lines(text) {
		normalized := strings.Join(strings.Fields(line), " ")
		if !slices.Contains(kubesprayOptions, normalized) || slices.Contains(originalOptions, normalized) {
			result.WriteString(line)
		}
	}
	if result.Len() == len(text) || listDirectives(result.String(), "options") != nil {
		return result.String()
	}
	return appendLines(result.String(), originalOptions)
}

// readBackups returns the contents of Ansible's backups of path, newest first. A backup is named FILE.PID.TIME~.
func readBackups(path string) (contents []string) {
	backups := listMatchingPaths(filepath.Dir(path), filepath.Base(path)+".*~")
	slices.SortFunc(backups, func(a, b string) int { return strings.Compare(filepath.Ext(b), filepath.Ext(a)) })
	for _, backup := range backups {
		contents = append(contents, readText(backup))
	}
	return contents
}

// findResolvConf finds the cluster's entries in resolv.conf, and in the file from which resolvconf generates it.
func (h *host) findResolvConf(context.Context) (finding, error) {
	const headPath = "/etc/resolvconf/resolv.conf.d/head"
	cluster := h.readClusterDNS()
	head := cluster.removeFromResolvConf(cluster.restoreOptions(readText(headPath), readBackups(headPath)))
	headEntries := h.planReplacement("cluster DNS", headPath, head)
	// systemd-resolved generates the files in this directory.
	if isWithinDirectory(sys.Resolve(resolvConfPath), "/run/systemd/resolve") {
		return headEntries, nil
	}
	current, backups := readText(resolvConfPath), readBackups(resolvConfPath)
	updated := cluster.removeFromResolvConf(cluster.restoreOptions(current, backups))
	if listDirectives(current, "nameserver") != nil && listDirectives(updated, "nameserver") == nil {
		updated = appendLines(updated, h.listReplacementNameservers(cluster, backups))
		if listDirectives(updated, "nameserver") == nil {
			h.addWarning("%s has only the cluster's name servers; set upstream_dns_servers, or renew the DHCP lease", resolvConfPath)
		}
	}
	return joinFindings(headEntries, h.planReplacement("cluster DNS", resolvConfPath, updated)), nil
}

// listReplacementNameservers returns nameserver lines for the upstream argument, or else from the newest backup that has any.
func (h *host) listReplacementNameservers(cluster clusterDNS, backups []string) (lines []string) {
	for _, server := range h.upstreamDNS {
		lines = append(lines, "nameserver "+server)
	}
	for _, backup := range append(backups, readText("/run/systemd/resolve/resolv.conf")) {
		if lines == nil {
			lines = listDirectives(cluster.removeFromResolvConf(backup), "nameserver")
		}
	}
	return lines
}
