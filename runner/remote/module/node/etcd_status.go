package node

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/nodeapi"
)

const (
	// etcdProbeTimeout limits a request for a member's status or member list.
	etcdProbeTimeout = 2 * time.Second
	// etcdHedgeDelay is the time after which a pending request for the member list is also sent to the peer API.
	etcdHedgeDelay = 300 * time.Millisecond
)

func getEtcdStatus(ctx context.Context, _ *module.Call, arguments *nodeapi.LayoutArguments) (module.Result, error) {
	paths := layout(arguments.Layout)
	daemons := paths.listEtcdDaemons(listProcesses())
	if daemons == nil {
		return nil, errEtcdNotRunning
	}
	if len(daemons) == 1 && pathExists(paths.EtcdEventsDataDir+"/member") && pathExists(paths.EtcdDataDir+"/member") {
		return nil, fmt.Errorf("%s and %s both contain a member's data, but only %s is running",
			paths.EtcdDataDir, paths.EtcdEventsDataDir, daemons[0].name)
	}
	status := nodeapi.EtcdStatus{Clusters: make([]nodeapi.EtcdCluster, len(daemons))}
	err := runConcurrently(daemons, func(index int, daemon etcdDaemon) error {
		cluster, err := daemon.probeCluster(ctx)
		status.Clusters[index] = cluster.EtcdCluster
		return err
	})
	if err != nil {
		return nil, err
	}
	return encodeResult(status)
}

// etcdMemberRecord is an entry of the member list. The gateway and the peer API use the same keys, except for case.
type etcdMemberRecord struct {
	ID                   etcdID
	PeerURLs, ClientURLs []string
	IsLearner            bool
}

// listMembers returns the local member's copy of the member list, which requires no quorum. A member that started without a
// quorum accepts client connections and never responds, but it serves the list to its peers.
func (d etcdDaemon) listMembers(ctx context.Context) ([]etcdMemberRecord, error) {
	ctx, cancel := context.WithTimeout(ctx, etcdProbeTimeout)
	defer cancel()
	var reply struct{ Members []etcdMemberRecord }
	gatewayResult := make(chan error, 1)
	go func() { gatewayResult <- d.getClientEndpoint().callGateway(ctx, "cluster/member/list", "{}", &reply) }()
	select {
	case err := <-gatewayResult:
		return reply.Members, err
	case <-time.After(etcdHedgeDelay):
	}
	var members []etcdMemberRecord
	if d.getPeerEndpoint().requestJSON(ctx, http.MethodGet, "/members", nil, &members) == nil {
		return members, nil
	}
	err := <-gatewayResult
	return reply.Members, err
}

// etcdCluster adds the connection details that a membership change requires.
type etcdCluster struct {
	nodeapi.EtcdCluster
	// connections is indexed by member ID.
	connections map[string]etcdConnection
}

type etcdConnection struct {
	id       etcdID
	endpoint etcdEndpoint
}

// probeCluster lists the members, and requests their status concurrently.
func (d etcdDaemon) probeCluster(ctx context.Context) (etcdCluster, error) {
	records, err := d.listMembers(ctx)
	if err != nil {
		return etcdCluster{}, err
	}
	identity, found := d.readIdentity()
	if !found {
		return etcdCluster{}, fmt.Errorf("cannot read the member ID of %s from the WAL in %s", d.process, d.getSetting("data-dir"))
	}
	cluster := etcdCluster{connections: map[string]etcdConnection{}, EtcdCluster: nodeapi.EtcdCluster{
		Name: d.name, ID: identity.clusterID.String(), Members: make([]nodeapi.EtcdMember, len(records)),
	}}
	leaders := make([]etcdID, len(records))
	var group sync.WaitGroup
	for index, record := range records {
		endpoint := d.newEndpoint(cmp.Or(record.ClientURLs...), "")
		if record.ID == identity.memberID {
			endpoint = d.getClientEndpoint()
		}
		cluster.connections[record.ID.String()] = etcdConnection{record.ID, endpoint}
		group.Go(func() { cluster.Members[index], leaders[index] = probeMember(ctx, record, endpoint) })
	}
	group.Wait()
	cluster.Leader = selectLeader(cluster.Members, leaders)
	return cluster, nil
}

// probeMember returns a member's state, and the leader that it reports or 0.
func probeMember(ctx context.Context, record etcdMemberRecord, endpoint etcdEndpoint) (nodeapi.EtcdMember, etcdID) {
	ctx, cancel := context.WithTimeout(ctx, etcdProbeTimeout)
	defer cancel()
	member := nodeapi.EtcdMember{ID: record.ID.String(), PeerURLs: record.PeerURLs, Learner: record.IsLearner}
	var lookups sync.WaitGroup
	lookups.Go(func() {
		for _, peerURL := range record.PeerURLs {
			member.Addresses = append(append(member.Addresses, nodeapi.ParseEndpointHost(peerURL)), resolveEndpoint(ctx, peerURL)...)
		}
		member.Addresses = slices.Compact(member.Addresses)
	})
	var status struct {
		Header struct {
			MemberID etcdID `json:"member_id"`
		}
		Leader etcdID
		Errors []string
	}
	err := endpoint.callGateway(ctx, "maintenance/status", "{}", &status)
	lookups.Wait()
	if err != nil || status.Header.MemberID != record.ID {
		return member, 0
	}
	member.Answers, member.Healthy = true, status.Leader != 0 && len(status.Errors) == 0
	return member, status.Leader
}

// selectLeader returns the leader that a majority of the voters report, or "". leaders is parallel to members. One member's
// report is insufficient, because it names the last leader for up to two election timeouts after the quorum is lost.
func selectLeader(members []nodeapi.EtcdMember, leaders []etcdID) string {
	voterCount, reportCounts := 0, map[etcdID]int{}
	for index, member := range members {
		if !member.Learner {
			voterCount++
			reportCounts[leaders[index]]++
		}
	}
	for leader, count := range reportCounts {
		if leader != 0 && count > voterCount/2 {
			return leader.String()
		}
	}
	return ""
}
