package facts

import (
	"cmp"
	"context"
	"strings"
	"sync/atomic"
	"time"

	"nozzle/runner/remote/sys"
)

// repeatedLookupTimeout replaces gather_timeout for a lookup that has timed out before, so that a dead name server
// delays a run only once.
const repeatedLookupTimeout = 100 * time.Millisecond

func init() {
	register(collector{subset: "platform", portable: true, gather: new(fqdnCollector).gatherFQDN, names: "fqdn domain"})
}

// fqdnLookup holds what a lookup's result depends on.
type fqdnLookup struct {
	hostname              string
	hosts, resolverConfig sys.FileVersion
}

type fqdnCollector struct{ timedOut atomic.Pointer[fqdnLookup] }

// gatherFQDN does what Python's socket.getfqdn does.
func (c *fqdnCollector) gatherFQDN(ctx context.Context, h *host) facts {
	name, timeout := uname().node, h.timeout
	lookup := fqdnLookup{name, sys.ReadFileVersion(h.root + "/etc/hosts"), sys.ReadFileVersion(h.root + "/etc/resolv.conf")}
	if previous := c.timedOut.Swap(nil); previous != nil && *previous == lookup {
		timeout = repeatedLookupTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	resolver := sys.Resolver{Env: h.call.Env, Root: h.root}
	addresses, err := resolver.LookupHost(ctx, name)
	if err == nil {
		var names []string
		names, err = resolver.LookupAddress(ctx, addresses[0])
		name = cmp.Or(selectQualifiedName(names), name)
	}
	if err != nil && ctx.Err() != nil {
		c.timedOut.Store(&lookup)
		h.warnf("the lookup of %s did not end within gather_timeout, so ansible_fqdn is that name", name)
	}
	_, domain, _ := strings.Cut(name, ".")
	return facts{"fqdn": name, "domain": domain}
}

// selectQualifiedName returns the first name that has a domain, else the first of all.
func selectQualifiedName(names []string) (first string) {
	for _, name := range names {
		if name = strings.TrimSuffix(name, "."); strings.Contains(name, ".") {
			return name
		}
		first = cmp.Or(first, name)
	}
	return first
}
