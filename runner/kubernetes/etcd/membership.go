// Package etcd matches hosts with etcd members, and checks that a cluster survives their removal.
package etcd

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"nozzle/runner/kubernetes/hosts"
	"nozzle/runner/kubernetes/humanize"
	"nozzle/runner/kubernetes/object"
	"nozzle/runner/remote/nodeapi"
)

// NoMember is the etcd_member_id of a host that has no member.
const NoMember = "none"

// Candidate is a host that may own etcd members.
type Candidate struct {
	*hosts.Host
	// Node is the host's Node, or nil.
	Node *corev1.Node
	// MemberIDs is etcd_member_id: hexadecimal IDs, or NoMember.
	MemberIDs []string
}

// runsMember reports whether the member is known to be on the host: it reported the ID, or has the peer address.
func (c Candidate) runsMember(member nodeapi.EtcdMember) bool {
	addresses := c.ListIdentifyingAddresses()
	if c.Node != nil {
		addresses = slices.Concat(addresses, object.ListNodeAddresses(c.Node))
	}
	return hosts.Intersects(member.Addresses, hosts.NormalizeAddresses(addresses)) ||
		c.Inspection != nil && slices.Contains(c.Inspection.EtcdMemberIDs, member.ID)
}

// OwnsMember also accepts the user's statement: an ID, or an inventory address such as a floating access_ip, which is on
// no link. Member names are never compared, because kubespray derives them from the host's index in the inventory.
func (c Candidate) OwnsMember(member nodeapi.EtcdMember) bool {
	isNamed := func(id string) bool { return strings.EqualFold(strings.TrimLeft(id, "0"), member.ID) }
	return c.runsMember(member) || slices.ContainsFunc(c.MemberIDs, isNamed) ||
		hosts.Intersects(member.Addresses, hosts.NormalizeAddresses(c.Addresses))
}

// Removal is the change to one etcd cluster.
type Removal struct {
	Cluster nodeapi.EtcdCluster
	// Leaving is in the order of removal.
	Leaving   []LeavingMember
	Remaining []nodeapi.EtcdMember
}

// LeavingMember is a member with the name of its host.
type LeavingMember struct {
	nodeapi.EtcdMember
	HostName string
}

// CountVoters returns the number of voting members that remain, and how many more of them may fail without a loss of quorum.
func (r Removal) CountVoters() (voterCount, toleratedFailureCount int) {
	healthyCount := 0
	for _, member := range r.Remaining {
		if !member.Learner {
			voterCount++
		}
		if !member.Learner && member.Healthy {
			healthyCount++
		}
	}
	return voterCount, healthyCount - (voterCount/2 + 1)
}

// PlanRemovals returns a removal for each cluster in which a candidate has a member. The error joins every reason to refuse.
func PlanRemovals(candidates []Candidate, clusters []nodeapi.EtcdCluster) ([]Removal, error) {
	var removals []Removal
	var refusals []error
	for _, candidate := range candidates {
		refusals = append(refusals, candidate.checkClusterIDs(clusters))
	}
	for _, cluster := range clusters {
		removal, err := planRemoval(candidates, cluster)
		if refusals = append(refusals, err); len(removal.Leaving) > 0 {
			removals = append(removals, removal)
		}
	}
	return removals, errors.Join(refusals...)
}

func (c Candidate) checkClusterIDs(clusters []nodeapi.EtcdCluster) error {
	if c.Inspection == nil {
		return nil
	}
	var knownIDs []string
	for _, cluster := range clusters {
		knownIDs = append(knownIDs, cluster.ID)
	}
	for _, id := range c.Inspection.EtcdClusterIDs {
		if !slices.Contains(knownIDs, id) {
			return c.Errorf("host %s runs a member of etcd cluster %s, but the remaining etcd hosts run %s", c.Name, id,
				humanize.JoinNames(knownIDs))
		}
	}
	return nil
}

func planRemoval(candidates []Candidate, cluster nodeapi.EtcdCluster) (Removal, error) {
	removal, hostNames := Removal{Cluster: cluster}, map[string]string{}
	var leavingIDs, unresponsive []string
	var refusals []error
	for _, member := range cluster.Members {
		index := slices.IndexFunc(candidates, func(candidate Candidate) bool { return candidate.OwnsMember(member) })
		if index >= 0 {
			leavingIDs, hostNames[member.ID] = append(leavingIDs, member.ID), candidates[index].Name
			refusals = append(refusals, candidates[index].checkOwnership(cluster.Name, member))
			continue
		}
		if removal.Remaining = append(removal.Remaining, member); !member.Answers {
			unresponsive = append(unresponsive, member.String())
		}
	}
	for _, candidate := range candidates {
		// One of the unresponsive members may be that of a dead host whose address has changed.
		isAmbiguous := candidate.IsEtcd && candidate.Inspection == nil && unresponsive != nil && !slices.Contains(candidate.MemberIDs, NoMember)
		if isAmbiguous && !slices.ContainsFunc(cluster.Members, candidate.OwnsMember) {
			refusals = append(refusals, candidate.Errorf("no %s member has an address of %s, and these members do not respond: %s",
				cluster.Name, candidate, humanize.JoinNames(unresponsive)).
				Hintf("name its members with -e etcd_member_id=ID, or pass etcd_member_id=%s if it has none", NoMember))
		}
	}
	ordered, err := cluster.OrderRemovals(leavingIDs)
	for _, member := range ordered {
		removal.Leaving = append(removal.Leaving, LeavingMember{member, hostNames[member.ID]})
	}
	return removal, errors.Join(append(refusals, err)...)
}

// checkOwnership refuses to remove a running member unless it is known to run on a host that will be reset.
func (c Candidate) checkOwnership(clusterName string, member nodeapi.EtcdMember) error {
	switch {
	case member.Answers && c.Inspection == nil:
		return fmt.Errorf("host %s is presumed dead (reset_nodes=false), but its %s member %s responds", c.Name, clusterName, member)
	case member.Answers && !c.runsMember(member):
		return c.Errorf("%s member %s responds, and does not run on %s", clusterName, member, c)
	}
	return nil
}
