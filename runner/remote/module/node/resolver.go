package node

import (
	"context"
	"os"
	"slices"
	"strings"
)

// findResolverSources finds the cluster's DNS in the configuration of the programs that generate or replace resolv.conf.
func (h *host) findResolverSources(context.Context) (finding, error) {
	cluster := h.readClusterDNS()
	var findings []finding
	for _, path := range []string{"/etc/dhclient.conf", "/etc/dhcp/dhclient.conf"} {
		findings = append(findings, h.planReplacement("cluster DNS", path, removeDHClientBlock(readText(path))))
	}
	findings = append(findings, planFileRemoval(
		"/etc/dhcp/dhclient.d/zdnsupdate.sh", "/etc/dhcp/dhclient-exit-hooks.d/zdnsupdate", "/etc/resolveconf_cloud_init.conf"))

	// kubespray overwrote resolved.conf until v2.23, and writes a drop-in since v2.24.
	const resolvedPath = "/etc/systemd/resolved.conf"
	findings = append(findings, h.addUnitAction("restart", "systemd-resolved.service", joinFindings(
		h.planReplacement("cluster DNS", resolvedPath, cluster.removeFromResolvedConf(readText(resolvedPath))),
		planFileRemoval(resolvedPath+".d/kubespray.conf"),
	)))

	const networkManagerPath = "/etc/NetworkManager/conf.d/dns.conf"
	tokens := strings.FieldsFunc(readText(networkManagerPath), func(r rune) bool { return strings.ContainsRune("=, \r\n", r) })
	if slices.ContainsFunc(tokens, cluster.containsServer) || slices.Contains(tokens, "svc."+cluster.domain) {
		findings = append(findings, h.addUnitAction("reload", "NetworkManager.service", planFileRemoval(networkManagerPath)))
	}
	return joinFindings(findings...), nil
}

// planFileRemoval returns a finding that deletes those of paths that exist.
func planFileRemoval(paths ...string) finding {
	var findings []finding
	for _, path := range filterExistingPaths(paths) {
		findings = append(findings, finding{[]string{path}, func(context.Context) error { return os.Remove(path) }})
	}
	return joinFindings(findings...)
}

// addUnitAction extends the removal of found with a systemctl action on unit, if that is active.
func (h *host) addUnitAction(action, unit string, found finding) finding {
	return finding{found.descriptions, func(ctx context.Context) error {
		if err := found.remove(ctx); err != nil {
			return err
		}
		if isActive, _ := h.Tool("systemctl", "is-active", unit).Succeeds(ctx); !isActive {
			return nil
		}
		return h.runSystemctl(ctx, action, unit)
	}}
}

func removeDHClientBlock(text string) string {
	if before, block, after, found := cutBlock(text); found && strings.Contains(block, "supersede domain-") {
		return before + strings.TrimLeft(after, "\r\n")
	}
	return text
}

// removeFromResolvedConf removes the cluster's servers and domains from DNS=, FallbackDNS= and Domains=. It deletes an
// assignment that becomes empty, because an empty value would reset the list.
func (c clusterDNS) removeFromResolvedConf(text string) string {
	// If the cluster's address is unknown, the file is identified as kubespray's template, whose DNS= has no other server.
	isTemplate := strings.Contains(text, "\nDomains=default.svc."+c.domain+" svc."+c.domain) &&
		strings.Contains(text, "\nDNSSEC=no\nCache=no-negative\n")
	var result strings.Builder
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(line, "=")
		entries := strings.Fields(value)
		keptEntries := slices.DeleteFunc(slices.Clone(entries), func(entry string) bool {
			switch strings.TrimSpace(key) {
			case "DNS":
				return c.containsServer(entry) || isTemplate && !c.isComplete
			case "FallbackDNS":
				return c.containsServer(entry)
			case "Domains":
				return c.containsDomain(strings.TrimPrefix(entry, "~"))
			}
			return false
		})
		if len(keptEntries) == len(entries) {
			result.WriteString(line)
		} else if len(keptEntries) > 0 {
			result.WriteString(key + "=" + strings.Join(keptEntries, " ") + "\n")
		}
	}
	return result.String()
}
