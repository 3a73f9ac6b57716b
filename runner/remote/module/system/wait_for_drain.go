package system

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// tcpStates are in the order of the kernel's numbers, which start at 1.
var tcpStates = []string{"ESTABLISHED", "SYN_SENT", "SYN_RECV", "FIN_WAIT1", "FIN_WAIT2", "TIME_WAIT"}

// drained reports whether the port has no active connection, other than from the excluded hosts.
func (w *watch) drained(ctx context.Context) (bool, error) {
	var states []string
	for _, name := range w.ConnectionStates {
		if !slices.Contains(tcpStates, name) {
			return false, fmt.Errorf("unknown active_connection_state (%s) defined", name)
		}
		states = append(states, fmt.Sprintf("%02X", slices.Index(tcpStates, name)+1))
	}
	local, localErr := w.resolveHosts(ctx, w.Host)
	excluded, excludedErr := w.resolveHosts(ctx, w.ExcludeHosts...)
	if err := errors.Join(localErr, excludedErr); err != nil {
		return false, err
	}
	table := fileLines("/proc/net/tcp")
	if table == nil {
		return false, errors.New("state=drained needs /proc/net/tcp")
	}
	anyAddress := slices.ContainsFunc(local, netip.Addr.IsUnspecified)
	for _, line := range append(table, fileLines("/proc/net/tcp6")...) {
		row := strings.Fields(line)
		if len(row) < 4 || !slices.Contains(states, row[3]) {
			continue
		}
		near, far := parseSocket(row[1]), parseSocket(row[2])
		if int(near.Port()) == *w.Port && (anyAddress || slices.Contains(local, near.Addr())) && !slices.Contains(excluded, far.Addr()) {
			return false, nil
		}
	}
	return true, nil
}

func (w *watch) resolveHosts(ctx context.Context, hosts ...string) (addresses []netip.Addr, err error) {
	for _, host := range hosts {
		found, err := w.resolver.LookupHost(ctx, host)
		if err != nil {
			return nil, err
		}
		for _, address := range found {
			addresses = append(addresses, address.Unmap())
		}
	}
	return addresses, nil
}

// parseSocket reads ADDRESS:PORT of /proc/net/tcp, where the address is 32-bit words in the machine's own byte order.
func parseSocket(text string) netip.AddrPort {
	words, portText, _ := strings.Cut(text, ":")
	var raw []byte
	for ; len(words) >= 8; words = words[8:] {
		word, _ := strconv.ParseUint(words[:8], 16, 32)
		raw = binary.NativeEndian.AppendUint32(raw, uint32(word))
	}
	address, _ := netip.AddrFromSlice(raw)
	port, _ := strconv.ParseUint(portText, 16, 16)
	return netip.AddrPortFrom(address.Unmap(), uint16(port))
}
