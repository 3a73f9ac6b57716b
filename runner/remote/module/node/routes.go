package node

import (
	"context"
	"net/netip"
	"slices"
	"strings"
)

// routeFilter distinguishes the network plugin's routes and policy rules from the host's own.
type routeFilter struct {
	// protocols are Felix's, and BIRD's unless the host runs its own BIRD.
	protocols []string
	// flannelNetworks identify host-gw routes, which have no protocol.
	flannelNetworks []netip.Prefix
	// ciliumTables are the routing tables that Cilium may use. The host may use the same numbers.
	ciliumTables []string
}

func (h *host) newRouteFilter(ctx context.Context) (filter routeFilter, err error) {
	if hasCalico() {
		filter.protocols = []string{"80"}
		if processes := listProcesses(); len(filterDaemons(processes, "bird"))+len(filterDaemons(processes, "bird6")) == 0 {
			filter.protocols = append(filter.protocols, "bird", "12")
		}
	}
	for line := range strings.Lines(readText("/run/flannel/subnet.env")) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		if network, err := netip.ParsePrefix(value); err == nil && strings.HasSuffix(name, "_NETWORK") {
			filter.flannelNetworks = append(filter.flannelNetworks, network)
		}
	}
	if !pathExists("/run/cilium") {
		return filter, nil
	}
	// The kernel adds its own routes with proto kernel to the table of a VRF.
	vrfs, err := h.Tool("ip", "-details", "link", "show", "type", "vrf").Output(ctx)
	filter.ciliumTables = slices.DeleteFunc([]string{"200", "202", "2004", "2005"}, func(table string) bool {
		return strings.Contains(vrfs, "vrf table "+table+" ")
	})
	return filter, err
}

// getFieldAfter returns the field that follows keyword, or "".
func getFieldAfter(fields []string, keyword string) string {
	if index := slices.Index(fields, keyword); index >= 0 && index+1 < len(fields) {
		return fields[index+1]
	}
	return ""
}

// isCiliumRoute requires more than the table: Cilium's routes use its links, or have proto kernel and, unlike a copy of a
// connected route, no source address. Before Cilium set the protocol, table 2004 had only a local route.
func (f routeFilter) isCiliumRoute(fields []string) bool {
	table := getFieldAfter(fields, "table")
	return slices.Contains(f.ciliumTables, table) && (isKubernetesLink(getFieldAfter(fields, "dev")) ||
		getFieldAfter(fields, "proto") == "kernel" && getFieldAfter(fields, "src") == "" || table == "2004" && fields[0] == "local")
}

// matchRoute returns the selector for `ip route delete` if a line of `ip route show` is the plugin's, and otherwise "".
func (f routeFilter) matchRoute(line string) string {
	fields := strings.Fields(line)
	if len(fields) < 2 {
		return ""
	}
	selector := fields[:1:1]
	if !strings.ContainsAny(fields[0], ".:") && fields[0] != "default" {
		selector = fields[:2:2] // a route type, such as blackhole, precedes the destination
	}
	destination, _ := netip.ParsePrefix(selector[len(selector)-1])
	isFlannelRoute := getFieldAfter(fields, "via") != "" && slices.ContainsFunc(f.flannelNetworks, func(network netip.Prefix) bool {
		return network.Overlaps(destination) && destination.Bits() > network.Bits()
	})
	if !isFlannelRoute && !slices.Contains(f.protocols, getFieldAfter(fields, "proto")) && !f.isCiliumRoute(fields) {
		return ""
	}
	keywords := []string{"table", "proto", "metric"}
	// The host may have a route to the same destination through another link.
	if !slices.Contains(fields, "nexthop") && len(selector) == 1 {
		keywords = append(keywords, "dev")
	}
	for _, keyword := range keywords {
		if value := getFieldAfter(fields, keyword); value != "" {
			selector = append(selector, keyword, value)
		}
	}
	return strings.Join(selector, " ")
}

// matchRule returns the selector for `ip rule delete` if a line of `ip -details rule show` is Cilium's, and otherwise "".
// Cilium's rules have proto kernel or, in older releases, only its packet marks.
func (f routeFilter) matchRule(line string) string {
	priority, rest, _ := strings.Cut(line, ":")
	fields := strings.Fields(rest)
	mark, _, _ := strings.Cut(getFieldAfter(fields, "fwmark"), "/")
	if !slices.Contains(f.ciliumTables, getFieldAfter(fields, "lookup")) ||
		getFieldAfter(fields, "proto") != "kernel" && !slices.Contains([]string{"0x200", "0xa00", "0xb00", "0xd00", "0xe00"}, mark) {
		return ""
	}
	selector := "priority " + priority
	for _, keyword := range []string{"to", "fwmark", "lookup"} {
		if value := getFieldAfter(fields, keyword); value != "" {
			selector += " " + keyword + " " + value
		}
	}
	if getFieldAfter(fields, "proto") == "kernel" {
		selector += " protocol kernel"
	}
	return selector
}

func (h *host) findRoutes(ctx context.Context) (finding, error) {
	filter, err := h.newRouteFilter(ctx)
	if err != nil || len(filter.protocols)+len(filter.flannelNetworks)+len(filter.ciliumTables) == 0 {
		return finding{}, err
	}
	families := []string{"-4"}
	if hasIPv6() {
		families = append(families, "-6")
	}
	var findings []finding
	for _, family := range families {
		routes, err := h.Tool("ip", family, "-oneline", "route", "show", "table", "all").Output(ctx)
		if err != nil {
			return finding{}, err
		}
		findings = append(findings, h.planIPDeletion(family, "route", routes, filter.matchRoute))
		if len(filter.ciliumTables) > 0 {
			// The command fails if the kernel has no policy routing for the family, and then there is no rule.
			rules, _ := h.Tool("ip", family, "-details", "rule", "show").Output(ctx)
			findings = append(findings, h.planIPDeletion(family, "rule", rules, filter.matchRule))
		}
	}
	return joinFindings(findings...), nil
}

func hasIPv6() bool { return pathExists("/proc/net/if_inet6") }

// planIPDeletion returns a finding for the lines of listing for which match returns a selector. objectType is route or rule.
func (h *host) planIPDeletion(family, objectType, listing string, match func(line string) string) finding {
	var descriptions []string
	var script strings.Builder
	for line := range strings.Lines(listing) {
		if selector := match(line); selector != "" {
			descriptions = append(descriptions, objectType+" "+selector)
			script.WriteString(objectType + " delete " + selector + "\n")
		}
	}
	return finding{descriptions, func(ctx context.Context) error {
		return h.runWithInput(ctx, script.String(), "ip", family, "-batch", "-")
	}}
}
