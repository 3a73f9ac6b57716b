package hosts

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"nozzle/runner/kubernetes/humanize"
	"nozzle/runner/remote/nodeapi"
	"nozzle/runner/source"
)

// ErrNoQuorum means that an etcd cluster has no leader.
var ErrNoQuorum = errors.New("has lost its quorum")

// EtcdStatus is the state of the etcd clusters as one host sees it.
type EtcdStatus struct {
	HostName string
	Clusters []nodeapi.EtcdCluster
}

// CheckQuorum returns ErrNoQuorum, with the unhealthy members, if a cluster has no leader.
func (s *EtcdStatus) CheckQuorum() error {
	for _, cluster := range s.Clusters {
		if cluster.Leader != "" {
			continue
		}
		var silentMembers []string
		for _, member := range cluster.Members {
			if !member.Answers {
				silentMembers = append(silentMembers, member.String())
			}
		}
		detail := "all its members respond"
		if silentMembers != nil {
			detail = fmt.Sprintf("%d of its %d members do not respond: %s", len(silentMembers), len(cluster.Members),
				humanize.JoinNames(silentMembers))
		}
		return source.Errorf(source.Position{}, "%s %w: it has no leader as seen from %s, and %s", cluster.Name, ErrNoQuorum, s.HostName, detail).
			Hintf("start the stopped members, or restore etcd with kubespray's recover-control-plane.yml")
	}
	return nil
}

// GetEtcdStatus returns the status from the first of hostNames whose members have a leader. If there is none by the end
// of ctx, it returns a status without a leader, provided that any host has responded.
func (c *Client) GetEtcdStatus(ctx context.Context, hostNames []string) (*EtcdStatus, error) {
	var leaderless atomic.Pointer[EtcdStatus]
	status, err := findFirstSuccess(ctx, hostNames, func(ctx context.Context, hostName string) (*EtcdStatus, error) {
		reported, err := c.query[nodeapi.EtcdStatus](ctx, hostName, nodeapi.ModuleEtcdStatus)
		if err != nil {
			return nil, err
		}
		status := &EtcdStatus{HostName: hostName, Clusters: reported.Clusters}
		if err := status.CheckQuorum(); err != nil {
			leaderless.Store(status)
			return nil, err
		}
		return status, nil
	})
	switch {
	case err == nil:
		return status, nil
	case leaderless.Load() != nil:
		return leaderless.Load(), nil
	}
	return nil, fmt.Errorf("no etcd host responds:%w", err)
}

// hasLostMajority reports whether the API server's primary etcd cluster lacks a leader because most voters are down, as
// opposed to an election, which ends within seconds.
func (s *EtcdStatus) hasLostMajority() bool {
	return slices.ContainsFunc(s.Clusters, func(cluster nodeapi.EtcdCluster) bool {
		voterCount, respondingCount := 0, 0
		for _, member := range cluster.Members {
			if !member.Learner {
				voterCount++
			}
			if !member.Learner && member.Answers {
				respondingCount++
			}
		}
		return cluster.Name == "etcd" && cluster.Leader == "" && respondingCount <= voterCount/2
	})
}
