package node

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/nodeapi"
	"nozzle/runner/remote/sys"
)

const (
	// etcdChangeTimeout limits the removal of one member, including the leadership transfer and all retries.
	etcdChangeTimeout = 30 * time.Second
	etcdRetryInterval = 500 * time.Millisecond
)

func removeEtcdMembers(ctx context.Context, call *module.Call, arguments *nodeapi.EtcdRemoveArguments) (module.Result, error) {
	h := newHost(call, arguments.Layout, defaultTimeoutSeconds)
	daemons := h.listEtcdDaemons(listProcesses())
	if daemons == nil {
		return nil, errEtcdNotRunning
	}
	var result nodeapi.EtcdRemoveResult
	var err error
	for index := 0; err == nil && index < len(daemons); index++ {
		err = h.removeClusterMembers(ctx, daemons[index], arguments.MemberIDs, &result)
	}
	return module.Result{"changed": result.Removed != nil, "removed": result.Removed, "snapshots": result.Snapshots}, err
}

// removeClusterMembers removes those of memberIDs that are in the cluster of daemon, and records its progress in result.
// It saves a snapshot before the first removal, and checks the quorum before each.
func (h *host) removeClusterMembers(ctx context.Context, daemon etcdDaemon, memberIDs []string, result *nodeapi.EtcdRemoveResult) error {
	for isFirst := true; ; isFirst = false {
		cluster, err := daemon.probeCluster(ctx)
		if err != nil {
			return err
		}
		pendingIDs := slices.DeleteFunc(slices.Clone(memberIDs), func(id string) bool { return slices.Contains(result.Removed, id) })
		order, err := cluster.OrderRemovals(pendingIDs)
		if len(order) == 0 {
			return err
		}
		member := order[0]
		if isFirst && !h.Check {
			name := fmt.Sprintf("%s-%s-before-removing-%s.db", cluster.Name, time.Now().UTC().Format("20060102T150405Z"), member.ID)
			path := filepath.Join(h.SnapshotDir, name)
			if err := daemon.saveSnapshot(ctx, h.Env, path); err != nil {
				return fmt.Errorf("save a snapshot of %s to %s: %w", cluster.Name, path, err)
			}
			result.Snapshots = append(result.Snapshots, path)
		}
		if !h.Check {
			if err := daemon.removeMember(ctx, cluster, member, memberIDs); err != nil {
				return fmt.Errorf("remove member %s from %s: %w", member, cluster.Name, err)
			}
		}
		result.Removed = append(result.Removed, member.ID)
	}
}

// removeMember first transfers the leadership of member to a voter that is not in removedIDs, which avoids an election.
func (d etcdDaemon) removeMember(ctx context.Context, cluster etcdCluster, member nodeapi.EtcdMember, removedIDs []string) error {
	ctx, cancel := context.WithTimeout(ctx, etcdChangeTimeout)
	defer cancel()
	connection := cluster.connections[member.ID]
	transfereeIndex := slices.IndexFunc(cluster.Members, func(candidate nodeapi.EtcdMember) bool {
		return candidate.Healthy && !candidate.Learner && !slices.Contains(removedIDs, candidate.ID)
	})
	if cluster.Leader == member.ID && member.Healthy && transfereeIndex >= 0 {
		request := fmt.Sprintf(`{"targetID": "%d"}`, cluster.connections[cluster.Members[transfereeIndex].ID].id)
		if err := connection.endpoint.callGateway(ctx, "maintenance/transfer-leadership", request, &struct{}{}); err != nil {
			return err
		}
	}
	for {
		err := d.getClientEndpoint().callGateway(ctx, "cluster/member/remove", fmt.Sprintf(`{"ID": "%d"}`, connection.id), &struct{}{})
		if err == nil || hasGRPCCode(err, grpcNotFound) {
			return nil
		}
		// etcd reports an unhealthy cluster until its peers have been connected for 5 s.
		if !hasGRPCCode(err, grpcUnavailable) || sys.Sleep(ctx, etcdRetryInterval) != nil {
			return err
		}
	}
}

// saveSnapshot writes the format of `etcdctl snapshot save`: the database, followed by its SHA-256.
func (d etcdDaemon) saveSnapshot(ctx context.Context, env sys.Env, path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	stream, err := d.getClientEndpoint().openStream(ctx, http.MethodPost, "/v3/maintenance/snapshot", strings.NewReader("{}"))
	if err != nil {
		return err
	}
	defer stream.Close()
	return sys.WriteFile(ctx, env, path, newSnapshotReader(stream), sys.Attributes{Mode: 0o600})
}

// snapshotReader decodes the gateway's stream of chunks. It fails unless the last chunk is the hash of the others.
type snapshotReader struct {
	decoder *json.Decoder
	// hash covers the chunks before lastChunk.
	hash              hash.Hash
	lastChunk, unread []byte
}

func newSnapshotReader(stream io.Reader) io.Reader {
	return &snapshotReader{decoder: json.NewDecoder(stream), hash: sha256.New()}
}

func (r *snapshotReader) Read(buffer []byte) (int, error) {
	for len(r.unread) == 0 {
		var message struct{ Result struct{ Blob []byte } }
		if err := r.decoder.Decode(&message); errors.Is(err, io.EOF) && !bytes.Equal(r.lastChunk, r.hash.Sum(nil)) {
			return 0, errors.New("the snapshot does not match its checksum")
		} else if err != nil {
			return 0, err
		}
		r.hash.Write(r.lastChunk)
		r.lastChunk, r.unread = message.Result.Blob, message.Result.Blob
	}
	count := copy(buffer, r.unread)
	r.unread = r.unread[count:]
	return count, nil
}
