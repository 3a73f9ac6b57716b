package node

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"nozzle/runner/remote/sys"
)

var errEtcdNotRunning = errors.New("etcd is not running on this host")

// etcdDaemon is a member that runs on this host, as a unit, a container or a static pod. Requests go to its JSON gateway
// with its own certificates, so they require neither etcdctl nor the installer's certificate paths.
type etcdDaemon struct {
	process
	// name is etcd or etcd-events.
	name string
}

func (l layout) isEtcdDataDirectory(directory string) bool {
	resolved := sys.Resolve(directory)
	return directory != "" &&
		(isWithinDirectory(resolved, sys.Resolve(l.EtcdDataDir)) || isWithinDirectory(resolved, sys.Resolve(l.EtcdEventsDataDir)))
}

// listEtcdDaemons selects the cluster's members: those that use its certificates or, on an etcd host, its data directories.
func (l layout) listEtcdDaemons(processes []process) (daemons []etcdDaemon) {
	for _, p := range slices.Concat(filterDaemons(processes, "etcd"), filterDaemons(processes, "etcd-events")) {
		daemon := etcdDaemon{p, "etcd"}
		certificate, dataDirectory := filepath.Clean(daemon.getSetting("cert-file")), daemon.getSetting("data-dir")
		if sys.Resolve(dataDirectory) == sys.Resolve(l.EtcdEventsDataDir) {
			daemon.name = "etcd-events"
		}
		if isWithinDirectory(certificate, filepath.Clean(l.ConfigDir)) || isWithinDirectory(certificate, filepath.Clean(l.EtcdConfigDir)) ||
			l.Etcd && l.isEtcdDataDirectory(dataDirectory) {
			daemons = append(daemons, daemon)
		}
	}
	slices.SortFunc(daemons, func(a, b etcdDaemon) int { return strings.Compare(a.name, b.name) })
	return daemons
}

// getSetting returns the value of a flag, or of the equivalent environment variable.
func (d etcdDaemon) getSetting(name string) string {
	return cmp.Or(d.getFlag(name), d.getEnvironmentVariable("ETCD_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_"))))
}

// etcdID is a member or cluster ID. String formats it in hexadecimal, as etcdctl does.
type etcdID uint64

func (id etcdID) String() string { return strconv.FormatUint(uint64(id), 16) }

// UnmarshalJSON accepts the gateway's decimal string, and the peer API's number.
func (id *etcdID) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(bytes.Trim(data, `"`), (*uint64)(id))
}

type etcdIdentity struct{ memberID, clusterID etcdID }

// readIdentity reads the IDs from a write-ahead log that the member has open. A member that started without a quorum
// answers no client request, so its API cannot provide them.
func (d etcdDaemon) readIdentity() (identity etcdIdentity, found bool) {
	for _, descriptor := range listMatchingPaths(d.getProcPath("fd"), "*") {
		if target, _ := os.Readlink(descriptor); !strings.HasSuffix(target, ".wal") {
			continue
		}
		file, err := os.Open(descriptor)
		if err != nil {
			continue // etcd closed an obsolete segment
		}
		header, _ := io.ReadAll(io.LimitReader(file, 512))
		file.Close()
		if identity, found := parseWALIdentity(header); found {
			return identity, true
		}
	}
	return etcdIdentity{}, false
}

// parseWALIdentity decodes the metadata record, which is the second record of each WAL segment. A frame is a little-endian
// uint64, a walpb.Record and padding. The low 56 bits are the record's size, and the next 3 bits are the padding's.
func parseWALIdentity(segment []byte) (identity etcdIdentity, found bool) {
	const recordTypeField, recordDataField, metadataType, memberIDField, clusterIDField = 1, 3, 1, 1, 2
	for len(segment) >= 8 {
		frame := binary.LittleEndian.Uint64(segment)
		recordSize, paddingSize := frame&(1<<56-1), frame>>56&7
		segment = segment[8:]
		if recordSize+paddingSize > uint64(len(segment)) {
			break
		}
		if record := protobuf(segment[:recordSize]); record.getVarint(recordTypeField) == metadataType {
			metadata := record.getField(recordDataField)
			identity = etcdIdentity{etcdID(metadata.getVarint(memberIDField)), etcdID(metadata.getVarint(clusterIDField))}
			return identity, identity.memberID != 0
		}
		segment = segment[recordSize+paddingSize:]
	}
	return etcdIdentity{}, false
}

// etcdEndpoint is the base URL of a member's client or peer API, with the TLS configuration for it.
type etcdEndpoint struct {
	url       string
	tlsConfig *tls.Config
}

// newEndpoint uses the certificates of the settings with settingPrefix, which is "" or "peer-".
func (d etcdDaemon) newEndpoint(baseURL, settingPrefix string) etcdEndpoint {
	// The paths are relative to the member's root directory, which may be a container's.
	readFile := func(name string) []byte {
		return []byte(readText(d.getProcPath("root" + d.getSetting(settingPrefix+name))))
	}
	return etcdEndpoint{baseURL, newTLSConfig(readFile("trusted-ca-file"), readFile("cert-file"), readFile("key-file"))}
}

// newLocalEndpoint connects to a listen address, because the advertised address may be a floating IP that the host cannot
// reach. It verifies the certificate against the advertised host.
func (d etcdDaemon) newLocalEndpoint(advertisedURLs, listenURLs, settingPrefix string) etcdEndpoint {
	firstURL, _, _ := strings.Cut(advertisedURLs, ",")
	endpoint := d.newEndpoint(firstURL, settingPrefix)
	advertised, err := url.Parse(firstURL)
	if err != nil {
		return endpoint
	}
	for listenURL := range strings.SplitSeq(listenURLs, ",") {
		listen, err := url.Parse(listenURL)
		if err != nil || listen.Scheme != advertised.Scheme {
			continue
		}
		if address, _ := netip.ParseAddr(listen.Hostname()); address.IsUnspecified() {
			listen.Host = net.JoinHostPort("127.0.0.1", listen.Port())
		}
		endpoint.url, endpoint.tlsConfig.ServerName = listen.String(), advertised.Hostname()
		break
	}
	return endpoint
}

func (d etcdDaemon) getClientEndpoint() etcdEndpoint {
	advertisedURLs := cmp.Or(d.getSetting("advertise-client-urls"), "http://localhost:2379")
	return d.newLocalEndpoint(advertisedURLs, d.getSetting("listen-client-urls"), "")
}

func (d etcdDaemon) getPeerEndpoint() etcdEndpoint {
	advertisedURLs := cmp.Or(d.getSetting("initial-advertise-peer-urls"), "http://localhost:2380")
	return d.newLocalEndpoint(advertisedURLs, d.getSetting("listen-peer-urls"), "peer-")
}

// openStream sends a request, and returns the body of a successful response. A gateway error is returned as a *grpcError.
func (e etcdEndpoint) openStream(ctx context.Context, method, path string, body io.Reader) (io.ReadCloser, error) {
	response, err := sendRequest(ctx, e.tlsConfig, method, e.url+path, body)
	if err != nil {
		return nil, fmt.Errorf("etcd at %s%s: %w", e.url, path, err)
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		status := &grpcError{Message: response.Status}
		_ = json.NewDecoder(response.Body).Decode(status) // a body that is not JSON leaves the HTTP status as the message
		return nil, fmt.Errorf("etcd at %s%s: %w", e.url, path, status)
	}
	return response.Body, nil
}

// requestJSON sends a request, and decodes the response into reply.
func (e etcdEndpoint) requestJSON(ctx context.Context, method, path string, body io.Reader, reply any) error {
	stream, err := e.openStream(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer stream.Close()
	if err := json.NewDecoder(stream).Decode(reply); err != nil {
		return fmt.Errorf("etcd at %s%s: %w", e.url, path, err)
	}
	return nil
}

// callGateway calls a unary method of the gRPC gateway with a JSON request.
func (e etcdEndpoint) callGateway(ctx context.Context, method, request string, reply any) error {
	return e.requestJSON(ctx, http.MethodPost, "/v3/"+method, strings.NewReader(request), reply)
}
