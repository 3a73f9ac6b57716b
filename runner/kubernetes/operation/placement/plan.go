package placement

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"nozzle/runner/kubernetes/client"
	"nozzle/runner/kubernetes/hosts"
	"nozzle/runner/kubernetes/humanize"
	"nozzle/runner/kubernetes/object"
	"nozzle/runner/kubernetes/operation"
	"nozzle/runner/kubernetes/scheduling"
	"nozzle/runner/source"
)

const (
	misplacedHeading = "Running pods that are then misplaced, and move when they are next recreated"
	pendingHeading   = "Pending pods that stay blocked"
)

// planner builds one plan.
type planner struct {
	*Operation
	state    *operation.ClusterState
	snapshot *scheduling.Snapshot
	plan     *operation.Plan

	change          scheduling.PlacementChange
	changedHosts    []string
	selectorUpdates []selectorUpdate
}

// BuildPlan implements operation.Operation.
func (o *Operation) BuildPlan(ctx context.Context, state *operation.ClusterState) (*operation.Plan, error) {
	snapshot, err := scheduling.ReadSnapshot(ctx, state.API)
	if err != nil {
		return nil, err
	}
	p := &planner{
		Operation: o, state: state, snapshot: snapshot,
		change: scheduling.PlacementChange{Nodes: map[string]*corev1.Node{}, NodeSelectors: map[string]labels.Set{}},
		plan: &operation.Plan{
			Cluster:  fmt.Sprintf("%s (%s)", state.API.Description, humanize.FormatCount(len(snapshot.Nodes), "node")),
			Question: "Make these changes?",
		},
	}
	p.planNodes()
	p.planSelectors()
	if err := p.planAdmissionProbe(ctx, state.API); err != nil || p.plan.Blockers != nil {
		return p.plan, err
	}
	p.plan.AddStep(operation.PlannedStep{
		Name: "Apply the labels and taints", Targets: p.changedHosts, Irreversible: true, EventReason: "PlacementChanged",
		Step: nodeStep{state: state, specs: o.NodeSpecs},
	})
	if p.selectorUpdates != nil {
		p.plan.AddClusterStep(operation.PlannedStep{
			Name: "Apply the node selectors", Irreversible: true, Step: selectorStep{api: state.API, updates: p.selectorUpdates},
		})
	}
	if p.plan.Steps == nil {
		p.plan.AddNotef("", "Every label, taint and node selector is already as specified.")
	}
	return p.plan, p.addPodImpact(ctx)
}

// planNodes makes every selected host a target, so that a saved plan reads the variables of the same hosts.
func (p *planner) planNodes() {
	nodesByName, hostsByNode := make(map[string]*corev1.Node, len(p.snapshot.Nodes)), map[string]string{}
	for _, node := range p.snapshot.Nodes {
		nodesByName[node.Name] = node
	}
	for _, host := range p.state.Hosts {
		if host.Err != nil {
			p.plan.FailedHosts = append(p.plan.FailedHosts, host)
			continue
		}
		p.plan.Targets = append(p.plan.Targets, operation.Target{Name: host.Name})
		if p.NodeSpecs[host.Name].isEmpty() {
			continue
		}
		node, err := p.findNode(host.Host, nodesByName)
		if err == nil && hostsByNode[node.Name] != "" {
			err = host.Errorf("hosts %s and %s both denote Node %s", hostsByNode[node.Name], host.Name, node.Name)
		}
		if err != nil {
			p.plan.Block(err)
			continue
		}
		hostsByNode[node.Name] = host.Name
		target := &p.plan.Targets[len(p.plan.Targets)-1]
		target.NodeName, target.NodeUID = node.Name, node.UID
		if update := p.NodeSpecs[host.Name].computeUpdate(node); update.changes != nil {
			p.change.Nodes[node.Name], p.changedHosts = update.node, append(p.changedHosts, host.Name)
			p.plan.Impacts = append(p.plan.Impacts, update.listImpacts()...)
		}
	}
}

func (p *planner) findNode(host *hosts.Host, nodesByName map[string]*corev1.Node) (*corev1.Node, error) {
	candidates := p.snapshot.Nodes
	// FindNode compares the host with each candidate, which would be quadratic for a whole inventory.
	if node := nodesByName[host.GetExpectedNodeName()]; node != nil {
		candidates = []*corev1.Node{node}
	}
	node, err := host.FindNode(candidates)
	if node == nil && err == nil {
		return nil, host.Errorf("host %s has no Node named %s", host.Name, host.GetExpectedNodeName()).
			Hintf("set kube_override_hostname, or exclude the host with --limit")
	}
	return node, err
}

func (p *planner) planSelectors() {
	for _, name := range slices.Sorted(maps.Keys(p.NodeSelectors)) {
		update := selectorUpdate{p.snapshot.Namespaces[name], p.NodeSelectors[name]}
		switch {
		case update.namespace == nil:
			p.plan.Block(source.Errorf(p.selectorsPosition, "%s: no namespace is named %s", selectorsVariable, name).
				Suggest(name, slices.Sorted(maps.Keys(p.snapshot.Namespaces))))
		case !update.isAppliedTo(update.namespace):
			p.change.NodeSelectors[name], p.selectorUpdates = update.selector, append(p.selectorUpdates, update)
			p.plan.Impacts = append(p.plan.Impacts, buildChangeImpact("Namespace "+name, update.describeChange()))
		}
	}
}

// planAdmissionProbe determines whether admission enforces node selectors. If no namespace has one, it plans a probeStep instead.
// A terminating namespace rejects every pod, so it cannot be probed.
func (p *planner) planAdmissionProbe(ctx context.Context, api *client.Client) (err error) {
	for _, name := range slices.Sorted(maps.Keys(p.snapshot.Namespaces)) {
		selector := scheduling.GetNodeSelector(p.snapshot.Namespaces[name])
		if len(selector) == 0 || p.snapshot.Namespaces[name].DeletionTimestamp != nil {
			continue
		}
		p.change.EnforcesNodeSelectors, err = scheduling.ProbeNodeSelector(ctx, api, name, selector)
		isRequired := slices.ContainsFunc(slices.Collect(maps.Values(p.NodeSelectors)), func(set labels.Set) bool { return len(set) > 0 })
		if err == nil && isRequired && !p.change.EnforcesNodeSelectors {
			p.plan.Block(errPluginDisabled)
		}
		return err
	}
	p.change.EnforcesNodeSelectors = true
	for _, update := range p.selectorUpdates {
		if len(update.selector) > 0 && update.namespace.DeletionTimestamp == nil {
			p.plan.AddNotef("", "The PodNodeSelector admission plugin is probed with the selector of namespace %s. "+
				"If it is off, that selector is reverted and nothing else changes.", update.namespace.Name)
			p.plan.AddClusterStep(operation.PlannedStep{Name: "Probe the admission plugin", Step: &probeStep{api: api, update: update}})
			break
		}
	}
	return nil
}

func (p *planner) addPodImpact(ctx context.Context) error {
	impact, err := p.snapshot.SimulatePlacement(ctx, p.state.API, p.change)
	if err != nil {
		return err
	}
	var misplaced, pending []string
	for _, entry := range impact.Misplaced {
		misplaced = append(misplaced, fmt.Sprintf("%s on %s (%s)", object.FormatPodName(entry.Pod), entry.Pod.Spec.NodeName, entry.Reason))
	}
	for _, entry := range impact.Pending {
		pending = append(pending, fmt.Sprintf("%s (%s)", object.FormatPodName(entry.Pod), entry.Reason))
	}
	p.plan.AddList("", misplacedHeading, misplaced)
	p.plan.AddList("", pendingHeading, pending)
	p.plan.AddList("", "Pods that a NoExecute taint evicts immediately", object.FormatPodNames(impact.Evicted))
	p.plan.Impacts = append(p.plan.Impacts, operation.ListEvictionImpacts("", impact.Evicted)...)
	p.plan.AddStrandedPods(impact.Stranded, p.StrandingPolicy)
	return nil
}

// ListMisplacedPods returns the running pods that would not be scheduled on their nodes after plan, each with the reason.
func ListMisplacedPods(plan *operation.Plan) []string { return listNoteItems(plan, misplacedHeading) }

// ListPendingPods returns the Pending pods that remain unschedulable after plan, each with the reason.
func ListPendingPods(plan *operation.Plan) []string { return listNoteItems(plan, pendingHeading) }

func listNoteItems(plan *operation.Plan, heading string) []string {
	for _, note := range plan.Notes {
		if note.Text == heading {
			return note.Items
		}
	}
	return nil
}
