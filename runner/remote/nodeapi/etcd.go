package nodeapi

import (
	"fmt"
	"slices"
	"strings"
)

// EtcdStatus is the result of ModuleEtcdStatus.
type EtcdStatus struct {
	Clusters []EtcdCluster `json:"clusters"`
}

// EtcdCluster is an etcd cluster as one of its members reports it. IDs are hexadecimal, as etcdctl prints them.
type EtcdCluster struct {
	// Name is etcd or etcd-events.
	Name string `json:"name"`
	ID   string `json:"id"`
	// Leader is a member ID, or "" if the cluster has no quorum.
	Leader  string       `json:"leader"`
	Members []EtcdMember `json:"members"`
}

// EtcdMember is a member of an EtcdCluster.
type EtcdMember struct {
	ID       string   `json:"id"`
	PeerURLs []string `json:"peer_urls"`
	// Addresses are the hosts of PeerURLs, as written and resolved.
	Addresses []string `json:"addresses"`
	Learner   bool     `json:"learner"`
	// Answers is true if the member responds to a status request, and Healthy if it also has a leader and no alarm.
	Answers bool `json:"answers"`
	Healthy bool `json:"healthy"`
}

func (m EtcdMember) String() string {
	return fmt.Sprintf("%s (%s)", m.ID, strings.Join(m.PeerURLs, ", "))
}

// OrderRemovals returns the members with the given IDs, unhealthy members first. It fails if the cluster would have no
// quorum of healthy voters before or after any removal.
func (c EtcdCluster) OrderRemovals(memberIDs []string) ([]EtcdMember, error) {
	var unhealthyRemovals, healthyRemovals []EtcdMember
	var remainingUnhealthy []string
	voterCount, healthyCount := 0, 0
	for _, member := range c.Members {
		removed := slices.Contains(memberIDs, member.ID)
		switch {
		case removed && member.Healthy:
			healthyRemovals = append(healthyRemovals, member)
		case removed:
			unhealthyRemovals = append(unhealthyRemovals, member)
		case !member.Healthy && !member.Learner:
			remainingUnhealthy = append(remainingUnhealthy, member.String())
		}
		if !member.Learner {
			voterCount++
			if member.Healthy {
				healthyCount++
			}
		}
	}
	order := slices.Concat(unhealthyRemovals, healthyRemovals)
	if len(order) > 0 && healthyCount <= voterCount/2 {
		return nil, fmt.Errorf("%s has no quorum: %d of its %d voters are healthy; restore the quorum before removing a member",
			c.Name, healthyCount, voterCount)
	}
	for _, member := range order {
		if !member.Learner {
			voterCount--
			if member.Healthy {
				healthyCount--
			}
		}
		if voterCount == 0 {
			return nil, fmt.Errorf("%s would have no member left; to remove the whole cluster, use nozzle.kube.reset", c.Name)
		}
		if healthyCount <= voterCount/2 {
			return nil, fmt.Errorf("%s would lose its quorum: without %s, %d of %d voters are healthy; first repair or remove %s",
				c.Name, member, healthyCount, voterCount, strings.Join(remainingUnhealthy, ", "))
		}
	}
	return order, nil
}
