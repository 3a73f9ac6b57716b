package nodeapi

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// ParseEndpointHost returns the host of a URL or of host:port, without the brackets of an IPv6 address.
func ParseEndpointHost(endpoint string) string {
	if _, rest, found := strings.Cut(endpoint, "://"); found {
		endpoint, _, _ = strings.Cut(rest, "/")
	}
	if host, _, err := net.SplitHostPort(endpoint); err == nil {
		return host
	}
	return strings.Trim(endpoint, "[]")
}

// MatchEndpointHost reports whether the host of endpoint is one of addresses. IP addresses are compared by value, and
// names without case. No name is resolved.
func MatchEndpointHost(endpoint string, addresses []string) bool {
	normalize := func(host string) string {
		if address, err := netip.ParseAddr(host); err == nil {
			return address.Unmap().String()
		}
		return strings.ToLower(host)
	}
	host := normalize(ParseEndpointHost(endpoint))
	return host != "" && slices.ContainsFunc(addresses, func(address string) bool { return normalize(address) == host })
}

// span is the half-open range of byte offsets [start, end).
type span struct{ start, end int }

// endpointList is the position of one list of etcd endpoints in a text.
type endpointList struct {
	setting string
	items   []span
	// isBlock is true for a YAML block sequence, which has one item on each line.
	isBlock bool
}

// etcdSyntax holds the patterns that locate endpoint lists. They replace a YAML parser, which the agent does not link,
// and which would not preserve the other bytes of the text.
type etcdSyntax struct {
	quotedOrComment, endpoint, sequence *regexp.Regexp
	// flags each have the groups "name" and "value".
	flags []*regexp.Regexp
}

var compileEtcdSyntax = sync.OnceValue(func() etcdSyntax {
	const (
		quote    = `["']?`
		endpoint = `(?:\w+://)?(?:\[[\w:.%]+\]|[\w/][\w./-]*)(?::\d+)?/?`
		resource = `(?:[\w./-]*#)?`
		name     = `(?P<name>etcd-servers(?:-overrides)?)`
		value    = `(?P<value>` + resource + endpoint + `(?:[,;]` + resource + endpoint + `)*)`
		colon    = quote + `:\s*(?:[>|]-?\s+)?` + quote
		nextKey  = quote + `[\s,]+` + quote
		item     = quote + endpoint + quote
	)
	return etcdSyntax{
		quotedOrComment: regexp.MustCompile(`(?m)"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|(?:^|[ \t])#[^\r\n]*`),
		endpoint:        regexp.MustCompile(quote + endpoint + quote),
		sequence: regexp.MustCompile(`\bendpoints` + quote + `:(?:\s*\[((?:[\s,]*` + item + `)+)[\s,]*\]|((?:\s*\n[ \t]*-[ \t]+` +
			item + `)+))`),
		flags: []*regexp.Regexp{
			regexp.MustCompile(`--` + name + `(?:=|` + quote + `[\s,]+(?:-\s+)?)` + quote + value), // a command line
			regexp.MustCompile(`(?:^|[\s{,"'])` + name + colon + value),                            // extraArgs in v1beta3
			regexp.MustCompile(`\bname` + colon + name + nextKey + `value` + colon + value),        // extraArgs in v1beta4
			regexp.MustCompile(`\bvalue` + colon + value + nextKey + `name` + colon + name + `(?:[^\w-]|$)`),
		},
	}
})

// findEndpointLists locates the lists outside comments. --etcd-servers-overrides has one list for each resource.
func findEndpointLists(text string) (lists []endpointList) {
	syntax := compileEtcdSyntax()
	text = syntax.quotedOrComment.ReplaceAllStringFunc(text, func(match string) string {
		if match[0] == '"' || match[0] == '\'' {
			return match
		}
		return strings.Repeat(" ", len(match))
	})
	findItems := func(start, end int) (items []span) {
		for _, match := range syntax.endpoint.FindAllStringIndex(text[start:end], -1) {
			items = append(items, span{start + match[0], start + match[1]})
		}
		return items
	}
	for _, pattern := range syntax.flags {
		nameIndex, valueIndex := 2*pattern.SubexpIndex("name"), 2*pattern.SubexpIndex("value")
		for _, match := range pattern.FindAllStringSubmatchIndex(text, -1) {
			name, start, end := text[match[nameIndex]:match[nameIndex+1]], match[valueIndex], match[valueIndex+1]
			if name == "etcd-servers" {
				lists = append(lists, endpointList{setting: name, items: findItems(start, end)})
				continue
			}
			for override := range strings.SplitSeq(text[start:end], ",") {
				if resource, _, found := strings.Cut(override, "#"); found {
					items := findItems(start+len(resource)+1, start+len(override))
					lists = append(lists, endpointList{setting: name + " for " + resource, items: items})
				}
				start += len(override) + 1
			}
		}
	}
	for _, match := range syntax.sequence.FindAllStringSubmatchIndex(text, -1) {
		// Exactly one of the two groups matched. The offsets of the other are -1.
		items := findItems(max(match[2], match[4]), max(match[3], match[5]))
		lists = append(lists, endpointList{setting: "etcd.external.endpoints", items: items, isBlock: match[4] >= 0})
	}
	return lists
}

// RemoveEtcdEndpoints removes the etcd URLs whose host is one of addresses from a kube-apiserver manifest or command line
// (--etcd-servers, --etcd-servers-overrides), or from a kubeadm ClusterConfiguration of v1beta3 or v1beta4
// (etcd.external.endpoints, extraArgs). It preserves all other bytes, and fails if a list would become empty.
func RemoveEtcdEndpoints(text string, addresses []string) (string, error) {
	var deletions []span
	for _, list := range findEndpointLists(text) {
		hasKeptItem := false
		for index, item := range list.items {
			switch {
			case !MatchEndpointHost(strings.Trim(text[item.start:item.end], `"'`), addresses):
				hasKeptItem = true
			case list.isBlock:
				deletions = append(deletions, findLine(text, item))
			case hasKeptItem:
				deletions = append(deletions, span{list.items[index-1].end, item.end})
			case index+1 < len(list.items):
				deletions = append(deletions, span{item.start, list.items[index+1].start})
			}
		}
		if !hasKeptItem && len(list.items) > 0 {
			return "", fmt.Errorf("%s would have no endpoint without %s", list.setting, strings.Join(addresses, ", "))
		}
	}
	slices.SortFunc(deletions, func(a, b span) int { return a.start - b.start })
	var result strings.Builder
	offset := 0
	for _, deletion := range deletions {
		result.WriteString(text[offset:max(offset, deletion.start)])
		offset = max(offset, deletion.end)
	}
	return result.String() + text[offset:], nil
}

// findLine returns the line that contains item, with its terminator.
func findLine(text string, item span) span {
	line := span{strings.LastIndexByte(text[:item.start], '\n') + 1, len(text)}
	if index := strings.IndexByte(text[item.end:], '\n'); index >= 0 {
		line.end = item.end + index + 1
	}
	return line
}
