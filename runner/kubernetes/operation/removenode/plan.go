package removenode

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"nozzle/runner/kubernetes/drain"
	"nozzle/runner/kubernetes/etcd"
	"nozzle/runner/kubernetes/hosts"
	"nozzle/runner/kubernetes/humanize"
	"nozzle/runner/kubernetes/object"
	"nozzle/runner/kubernetes/operation"
	"nozzle/runner/kubernetes/operation/reset"
	"nozzle/runner/kubernetes/scheduling"
	"nozzle/runner/remote/nodeapi"
)

// leavingHost is a host to remove. Its roles include those that the inventory does not show.
type leavingHost struct {
	etcd.Candidate
	// evictablePods are the pods that the drain would evict now.
	evictablePods []*corev1.Pod
}

// planner builds one plan, and holds the observations that its steps refer to.
type planner struct {
	*removal
	state *operation.ClusterState
	plan  *operation.Plan

	leaving        []*leavingHost
	remainingNodes []*corev1.Node
	procedure      *reset.Procedure
	controlPlane   controlPlaneChanges
}

func (r *removal) BuildPlan(ctx context.Context, state *operation.ClusterState) (*operation.Plan, error) {
	p := &planner{removal: r, state: state, plan: &operation.Plan{Question: fmt.Sprintf("Remove %s?", strings.Join(r.hostNames, ", "))}}
	var snapshot *scheduling.Snapshot
	var budgets []*drain.Budget
	group, groupContext := errgroup.WithContext(ctx)
	group.Go(func() (err error) { snapshot, err = scheduling.ReadSnapshot(groupContext, state.API); return err })
	group.Go(func() (err error) { budgets, err = state.API.List(groupContext, drain.Budgets); return err })
	if err := group.Wait(); err != nil {
		return nil, err
	}
	p.plan.Cluster = fmt.Sprintf("%s (%s)", state.API.Description, humanize.FormatCount(len(snapshot.Nodes), "node"))
	if err := p.addTargets(ctx, snapshot); err != nil || len(p.plan.Blockers) > 0 {
		return p.plan, err
	}
	var evictablePods []*corev1.Pod
	for _, host := range p.leaving {
		evictablePods = append(evictablePods, host.evictablePods...)
	}
	p.checkBudgets(budgets)
	strandedPods, err := snapshot.SimulateDrain(ctx, state.API, p.remainingNodes, evictablePods)
	if err != nil {
		return nil, err
	}
	p.plan.AddStrandedPods(strandedPods, r.strandingPolicy)
	p.plan.FollowUps = append(p.plan.FollowUps, fmt.Sprintf("Remove %s from %s.", strings.Join(r.hostNames, ", "), r.inventory.GetPosition()))
	if !r.resetsHosts {
		p.plan.FollowUps = append(p.plan.FollowUps, fmt.Sprintf("Reinstall %s, or run nozzle.kube.reset there, before its kubelet runs again "+
			"and registers the Node anew.", strings.Join(r.hostNames, ", ")))
	}
	if err := p.planControlPlane(ctx, snapshot.Pods); err != nil {
		return nil, err
	}
	p.addSteps()
	return p.plan, nil
}

func (p *planner) addTargets(ctx context.Context, snapshot *scheduling.Snapshot) error {
	podsByNode := map[string][]*corev1.Pod{}
	for _, pod := range snapshot.Pods {
		podsByNode[pod.Spec.NodeName] = append(podsByNode[pod.Spec.NodeName], pod)
	}
	p.remainingNodes = slices.Clone(snapshot.Nodes)
	for _, inspected := range p.state.Hosts {
		node, err := p.identifyHost(inspected, snapshot.Nodes)
		if err != nil {
			p.plan.Block(err)
			continue
		}
		host := &leavingHost{Host: inspected.Host, Node: node, MemberIDs: p.etcdMemberIDs[inspected.Name]}
		var pods []*corev1.Pod
		if node != nil {
			pods = podsByNode[node.Name]
			p.remainingNodes = slices.DeleteFunc(p.remainingNodes, func(other *corev1.Node) bool { return other == node })
		}
		if host.evictablePods, err = drain.SelectEvictablePods(ctx, p.state.API, pods); err != nil {
			return err
		}
		p.discoverRoles(host, pods)
		p.leaving = append(p.leaving, host)
		p.describeHost(host)
	}
	return nil
}

// identifyHost returns the host's Node, or nil if it has none.
func (p *planner) identifyHost(host operation.InspectedHost, nodes []*corev1.Node) (*corev1.Node, error) {
	if hosts.IsUnreachable(host.Err) {
		return nil, host.Errorf("%s cannot be reached: %v", host.Name, host.Err).Hintf("if the login was refused, see -u and --private-key. " +
			"To remove it without a reset, pass -e reset_nodes=false; if its machine is off, add -e allow_ungraceful_removal=true")
	} else if host.Err != nil {
		return nil, fmt.Errorf("%s cannot be inspected: %w", host.Name, host.Err)
	}
	if err := host.CheckCA(p.state.CAHashes); err != nil {
		return nil, err
	}
	if host.Inspection != nil {
		p.plan.Block(reset.CheckLayout(host.Host, p.inventory))
	}
	return host.FindNode(nodes)
}

func (p *planner) discoverRoles(host *leavingHost, pods []*corev1.Pod) {
	isEtcdPod := func(pod *corev1.Pod) bool { return object.IsMirrorPod(pod) && pod.Labels["component"] == "etcd" }
	host.IsControlPlane = host.IsControlPlane || host.Node != nil && object.IsControlPlane(host.Node) ||
		host.Inspection != nil && host.Inspection.APIServerEndpoint != ""
	host.IsEtcd = slices.Contains(p.inventory.EtcdHosts, host.Name) || len(host.MemberIDs) > 0 ||
		host.Inspection != nil && host.Inspection.RunsEtcd || slices.ContainsFunc(pods, isEtcdPod)
}

// lacksKubelet reports whether the host is known to run no kubelet, so that nothing will confirm a pod's termination.
func (h *leavingHost) lacksKubelet() bool { return h.Inspection != nil && !h.Inspection.RunsKubelet }

// listAddresses returns the addresses and names by which other hosts may refer to this one.
func (h *leavingHost) listAddresses() []string {
	addresses := h.ListPermanentAddresses(h.Node)
	switch inspection := h.Inspection; {
	case inspection == nil:
	case inspection.APIServerEndpoint != "":
		addresses = append(addresses, nodeapi.ParseEndpointHost(inspection.APIServerEndpoint))
	case h.Node == nil && !inspection.RunsKubelet: // nothing else records the address of a host that has been reset
		addresses = append(addresses, inspection.Addresses...)
	}
	return addresses
}

func (h *leavingHost) describeRoles() string {
	switch {
	case h.IsControlPlane && h.IsEtcd:
		return "control plane, etcd"
	case h.IsControlPlane:
		return "control plane"
	case h.IsEtcd:
		return "etcd"
	}
	return "worker"
}

func (p *planner) describeHost(host *leavingHost) {
	target, hostAction := operation.Target{Name: host.Name}, "leave the host as it is"
	if host.Inspection != nil {
		target.SystemUUID, hostAction = host.Inspection.SystemUUID, "reset the host"
	}
	target.Description = fmt.Sprintf("%s (%s): it has no Node; %s", host.Name, host.describeRoles(), hostAction)
	if host.Node != nil {
		target.NodeName, target.NodeUID = host.Node.Name, host.Node.UID
		target.Description = fmt.Sprintf("%s (%s): drain, %s, delete Node %s", host.Name, host.describeRoles(), hostAction, host.Node.Name)
	}
	p.plan.Targets = append(p.plan.Targets, target)
	if len(host.evictablePods) == 0 {
		return
	}
	p.plan.AddNotef(host.Name, "Pods to evict: %s", humanize.JoinNames(object.FormatPodNames(host.evictablePods)))
	p.plan.Impacts = append(p.plan.Impacts, operation.ListEvictionImpacts(host.Name, host.evictablePods)...)
	switch {
	case object.IsNodeReady(host.Node):
	case p.drainOptions.Force:
		p.plan.Impacts = append(p.plan.Impacts, buildForceImpact(host.Name))
	case !host.lacksKubelet():
		p.plan.AddNotef(host.Name, "The Node is NotReady, so its pods will stay Terminating until drain_timeout unless it recovers. "+
			"If the machine is off, allow_ungraceful_removal=true force-deletes them.")
	}
}

func buildForceImpact(hostName string) operation.Impact {
	return operation.Impact{
		Target: hostName, Category: "The Node is NotReady", Description: "its pods will be force-deleted; make sure that the machine is off",
		Key: "force-delete",
	}
}

// checkBudgets notes the budgets that would block the drain now, and refuses a pod that the API server can never evict.
func (p *planner) checkBudgets(budgets []*drain.Budget) {
	var evictedPods []*corev1.Pod
	for _, host := range p.leaving {
		if host.Node != nil && (!p.drainOptions.Force || object.IsNodeReady(host.Node)) {
			evictedPods = append(evictedPods, host.evictablePods...)
		}
	}
	var blocking []string
	budgetNames := map[*corev1.Pod][]string{}
	for _, budget := range budgets {
		covered := budget.SelectCoveredPods(evictedPods)
		for _, pod := range covered {
			budgetNames[pod] = append(budgetNames[pod], budget.Name)
		}
		if allowed := budget.Status.DisruptionsAllowed; len(covered) > allowed {
			blocking = append(blocking, fmt.Sprintf("%s/%s allows %s now, and covers %s", budget.Namespace, budget.Name,
				humanize.FormatCount(allowed, "disruption"), humanize.JoinNames(object.FormatPodNames(covered))))
		}
	}
	p.plan.AddList("", "PodDisruptionBudgets that the drain will wait for", blocking)
	for _, pod := range evictedPods {
		if names := budgetNames[pod]; len(names) > 1 {
			p.plan.Blockf("pod %s cannot be evicted, because it has more than one PodDisruptionBudget (%s); "+
				"change their selectors, or delete the pod", object.FormatPodName(pod), strings.Join(names, ", "))
		}
	}
}

func (p *planner) getHost(name string) *leavingHost {
	return p.leaving[slices.IndexFunc(p.leaving, func(host *leavingHost) bool { return host.Name == name })]
}

func (p *planner) selectHosts(isSelected func(*leavingHost) bool) (names []string) {
	for _, host := range p.leaving {
		if isSelected(host) {
			names = append(names, host.Name)
		}
	}
	return names
}

func (p *planner) addSteps() {
	p.procedure = &reset.Procedure{HostClient: p.state.HostClient, Options: p.resetOptions, CheckPreconditions: p.checkResettable}
	for _, host := range p.leaving {
		if host.Inspection != nil {
			p.procedure.Hosts = append(p.procedure.Hosts, host.Host)
		}
	}
	nodeHosts := p.selectHosts(func(host *leavingHost) bool { return host.Node != nil })
	p.plan.AddHooks(p.preDrainHooks)
	p.plan.AddStep(operation.PlannedStep{Name: "Cordon", Targets: nodeHosts, EventReason: "Cordoned", Step: &cordonStep{planner: p}})
	p.plan.AddStep(operation.PlannedStep{Name: "Drain", Targets: nodeHosts, EventReason: "Drained", Step: drainStep{planner: p}})
	if p.resetsHosts {
		p.plan.AddHooks(p.preWipeHooks)
	}
	p.addControlPlaneSteps()
	p.procedure.AddSteps(p.plan)
	p.plan.AddStep(operation.PlannedStep{
		Name: "Delete the Node", Targets: nodeHosts, Irreversible: true, EventReason: "NodeDeleted", Step: deleteNodeStep{planner: p},
	})
}
