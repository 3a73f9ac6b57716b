// Package placement implements nozzle.kube.placement, which applies the Nodes' labels and taints and the namespaces' node selectors.
//
// It changes only the keys that the variables name, never evicts a pod itself, and refuses a change that would leave a pod without
// a feasible node.
package placement

import (
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"nozzle/runner/kubernetes/operation"
	"nozzle/runner/source"
)

const (
	operationName     = "placement"
	selectorsVariable = "namespace_node_selectors"
)

// Definition declares the operation.
var Definition = operation.Definition{
	Name: operationName, ConfirmationVariable: "skip_confirmation", New: readOperation,
	SelectionHint: "select hosts with --limit, and namespaces with " + selectorsVariable,
}

// Operation is one run of placement.
type Operation struct {
	// Hosts are all selected hosts, whose variables must confirm an unattended run.
	Hosts []string
	// NodeSpecs is indexed by host name. A host without one is not matched with a Node.
	NodeSpecs map[string]*NodeSpec
	// NodeSelectors is indexed by namespace. An empty selector is removed.
	NodeSelectors   map[string]labels.Set
	StrandingPolicy operation.StrandingPolicy

	// selectorsPosition is where NodeSelectors is defined, for error messages.
	selectorsPosition source.Position
}

func readOperation(request *operation.Request) (operation.Operation, error) {
	for _, name := range []string{labelsVariable, absentLabelsVariable, taintsVariable, absentTaintsVariable, selectorsVariable} {
		request.AcceptVariable(name)
	}
	hostNames, err := selectHosts(request.Inventory)
	if err != nil {
		request.AcceptVariable("allow_stranded_pods")
		return nil, err
	}
	o := &Operation{Hosts: hostNames, NodeSpecs: map[string]*NodeSpec{}}
	o.StrandingPolicy = request.GetOptions(hostNames[0]).GetStrandingPolicy()
	for _, hostName := range selectNodeHosts(request.Inventory, hostNames) {
		options := request.GetOptions(hostName)
		lookUp := func(name string) any {
			option, _ := options.Lookup(name)
			return option
		}
		o.NodeSpecs[hostName] = ParseNodeSpec(NodeVariables{
			Labels: lookUp(labelsVariable), AbsentLabels: lookUp(absentLabelsVariable),
			Taints: lookUp(taintsVariable), AbsentTaints: lookUp(absentTaintsVariable),
		}, options.Reject)
	}
	for _, hostName := range hostNames {
		options := request.GetOptions(hostName)
		if option, isSet := options.Lookup(selectorsVariable); isSet {
			o.selectorsPosition = request.LocateVariable(hostName, selectorsVariable)
			o.NodeSelectors, err = ParseNodeSelectors(option)
			options.Reject(selectorsVariable, err)
			break
		}
	}
	return o, nil
}

// selectHosts returns the hosts within --limit, or localhost if there is no inventory.
func selectHosts(inventory *operation.Inventory) ([]string, error) {
	candidates := inventory.ListAllHosts()
	if len(candidates) == 0 {
		candidates = []string{"localhost"}
	}
	hostNames, err := inventory.SelectHosts(candidates)
	if err == nil && len(hostNames) == 0 {
		return nil, source.Locate(inventory.GetPosition(), errors.New("--limit matches no host"))
	}
	return hostNames, err
}

// selectNodeHosts returns those of hostNames that run a kubelet. If the inventory has kubespray's groups, a host outside them
// does not, whatever it inherits from the group all.
func selectNodeHosts(inventory *operation.Inventory, hostNames []string) []string {
	if len(inventory.NodeHosts) == 0 {
		return operation.ExcludeNames(hostNames, inventory.EtcdHosts)
	}
	return slices.DeleteFunc(slices.Clone(hostNames), func(name string) bool { return !slices.Contains(inventory.NodeHosts, name) })
}

// GetRequirements implements operation.Operation.
func (o *Operation) GetRequirements() operation.Requirements {
	return operation.Requirements{Hosts: o.Hosts, LeaseName: operation.BuildLeaseName(operationName, o.Hosts...)}
}
