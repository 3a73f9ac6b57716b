package sys

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"
)

// Resolver looks names up as a new process on the host would. Go's own resolver knows no NSS modules, and keeps
// /etc/hosts and resolv.conf for five seconds after they have changed; it serves only hosts without getent.
type Resolver struct {
	Env Env
	// Root precedes the paths of the configuration files.
	Root string
}

// hostEntry is a line of /etc/hosts or of getent's output.
type hostEntry struct {
	address netip.Addr
	names   []string
}

func parseHostEntries(text string) (entries []hostEntry) {
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, "#")
		if fields := strings.Fields(line); len(fields) > 1 {
			if address, err := netip.ParseAddr(fields[0]); err == nil {
				entries = append(entries, hostEntry{address, fields[1:]})
			}
		}
	}
	return entries
}

var hostsFileCache FileCache[[]hostEntry]

// readHostsFile returns the entries of /etc/hosts, unless nsswitch.conf puts DNS before that file.
func (r Resolver) readHostsFile() []hostEntry {
	hostsPath, switchPath := r.Root+"/etc/hosts", r.Root+"/etc/nsswitch.conf"
	entries, _ := hostsFileCache.Get([]string{hostsPath, switchPath}, func() ([]hostEntry, error) {
		configuration, _ := os.ReadFile(switchPath)
		for line := range strings.Lines(string(configuration)) {
			sources, found := strings.CutPrefix(strings.TrimSpace(line), "hosts:")
			if earlier, _, hasFiles := strings.Cut(sources, "files"); found && (!hasFiles || strings.Contains(earlier, "dns")) {
				return nil, nil
			}
		}
		content, err := os.ReadFile(hostsPath)
		return parseHostEntries(string(content)), err
	})
	return entries
}

// queryNSS returns an error that wraps fs.ErrNotExist if the host has no getent.
func (r Resolver) queryNSS(ctx context.Context, database, key string) ([]hostEntry, error) {
	outcome, err := buildGetentCommand(r.Env, database, key).Run(ctx)
	entries := parseHostEntries(outcome.Stdout)
	if err == nil && entries == nil {
		err = &net.DNSError{Err: "no such host", Name: key, IsNotFound: true}
	}
	return entries, err
}

// LookupHost returns at least one address, or an error. name may be an address itself.
func (r Resolver) LookupHost(ctx context.Context, name string) (addresses []netip.Addr, err error) {
	if address, err := netip.ParseAddr(name); err == nil {
		return []netip.Addr{address}, nil
	}
	for _, entry := range r.readHostsFile() {
		if slices.ContainsFunc(entry.names, func(other string) bool { return strings.EqualFold(other, name) }) {
			addresses = append(addresses, entry.address)
		}
	}
	if addresses != nil {
		return addresses, nil
	}
	entries, err := r.queryNSS(ctx, "ahosts", name)
	if errors.Is(err, fs.ErrNotExist) {
		return net.DefaultResolver.LookupNetIP(ctx, "ip", name)
	}
	for _, entry := range entries {
		addresses = append(addresses, entry.address)
	}
	return slices.Compact(addresses), err
}

// LookupAddress returns an address's canonical name, and then its aliases.
func (r Resolver) LookupAddress(ctx context.Context, address netip.Addr) ([]string, error) {
	address = address.Unmap()
	for _, entry := range r.readHostsFile() {
		if entry.address == address {
			return entry.names, nil
		}
	}
	entries, err := r.queryNSS(ctx, "hosts", address.String())
	if errors.Is(err, fs.ErrNotExist) {
		return net.DefaultResolver.LookupAddr(ctx, address.String())
	} else if err != nil {
		return nil, err
	}
	return entries[0].names, nil
}

// Dial is net.Dialer's DialContext with this resolver. It tries a host's addresses in order, each for timeout, of which
// zero means none.
func (r Resolver) Dial(ctx context.Context, network, address string, timeout time.Duration) (net.Conn, error) {
	dialer := net.Dialer{Timeout: timeout}
	host, port, err := net.SplitHostPort(address)
	if network == "unix" || err != nil || host == "" {
		return dialer.DialContext(ctx, network, address)
	}
	lookupContext := ctx
	if timeout > 0 {
		var cancel context.CancelFunc
		lookupContext, cancel = context.WithTimeoutCause(ctx, timeout, &net.DNSError{Err: "i/o timeout", Name: host, IsTimeout: true})
		defer cancel()
	}
	candidates, err := r.LookupHost(lookupContext, host)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Err: err}
	}
	var firstError error
	for _, candidate := range candidates {
		conn, err := dialer.DialContext(ctx, network, net.JoinHostPort(candidate.String(), port))
		if err == nil {
			return conn, nil
		}
		firstError = cmp.Or(firstError, err)
	}
	return nil, firstError
}
