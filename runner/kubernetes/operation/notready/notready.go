// Package notready implements nozzle.kube.remove_notready, which moves the workloads off Nodes that stay NotReady.
//
// The machine of such a Node may be unresponsive and still write to its volumes. Evicting its stateless pods is safe in any case.
// Its stateful pods and the Node are deleted only while the Node has a taint that proves the machine to be off. A successful
// fence_command is recorded as such a taint, so every destructive step observes the proof instead of relying on an earlier step.
package notready

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"nozzle/runner/kubernetes/operation"
	"nozzle/runner/source"
	"nozzle/runner/value"
)

// operationName is also the owner that this operation's cordons name.
const operationName = "remove_notready"

const selectionHint = "select Nodes with -e node_selector=LABEL=VALUE, such as kubernetes.io/hostname=NAME; " +
	"exclude one with the annotation " + keepAnnotation + "=true"

// Definition declares the operation.
var Definition = operation.Definition{
	Name: operationName, ConfirmationVariable: "skip_confirmation", SelectionHint: selectionHint, New: readOperation,
}

// Operation is one run of remove_notready.
type Operation struct {
	// MinNotReadyDuration is measured by the API server's clock.
	MinNotReadyDuration time.Duration
	Selector            labels.Selector
	// MaxNodes limits the number of eligible Nodes. If it is nil, the limit is a fifth of the cluster, and at least 1.
	MaxNodes *int
	Fence    Fence
}

func readOperation(request *operation.Request) (operation.Operation, error) {
	options := request.GetOptions("localhost")
	o := &Operation{
		MinNotReadyDuration: options.GetDuration("notready_for", "5m"),
		Selector:            readSelector(options),
		Fence: Fence{
			Command: options.GetSecret("fence_command"), Timeout: options.GetTimeout("fence_timeout", "5m"), Env: os.Environ(),
		},
	}
	if maxNodes, _ := options.Lookup("max_nodes"); maxNodes != nil {
		if o.MaxNodes = new(options.GetInt("max_nodes", 0)); *o.MaxNodes < 0 {
			options.Reject("max_nodes", fmt.Errorf("max_nodes must not be negative, and is %d", *o.MaxNodes))
		}
	}
	// The operation runs on localhost, so any other limit is an attempt to select Nodes.
	if request.Inventory.HasLimit() && request.Inventory.CheckWithinLimit([]string{"localhost"}) != nil {
		return o, source.Errorf(source.Position{}, "--limit does not select the Nodes of %s", operationName).Hintf("%s", selectionHint)
	}
	return o, nil
}

func readSelector(options *operation.Options) labels.Selector {
	const name = "node_selector"
	option, isSet := options.Lookup(name)
	if !isSet {
		return labels.Everything()
	}
	if option == nil || strings.TrimSpace(value.Str(option)) == "" {
		options.Reject(name, &source.Error{
			Cause: errors.New(name + " is empty"), Hint: "check for an unset shell or CI variable; to consider every Node, leave it out",
		})
		return labels.Nothing()
	}
	selector, err := ParseSelector(name, value.Str(option))
	options.Reject(name, err)
	return selector
}

// ParseSelector parses a label selector. name is the option's, for the error.
func ParseSelector(name, text string) (labels.Selector, error) {
	selector, err := labels.Parse(text)
	if err != nil {
		return labels.Nothing(), fmt.Errorf("%s must be a label selector such as pool=spot, and is %q: %w", name, text, err)
	}
	return selector, nil
}

// GetRequirements implements operation.Operation. Runs with different selectors do not exclude each other.
func (o *Operation) GetRequirements() operation.Requirements {
	return operation.Requirements{LeaseName: operation.BuildLeaseName(operationName, o.Selector.String())}
}
