// Package action holds the entry points to the cluster operations: the list of built-in playbooks, and the nozzle.kube
// modules that run an operation's steps from a user's playbook.
//
// Each module takes the argument `cluster`, which specifies how to reach the API. A module keeps no state between tasks,
// asks for no confirmation, and changes nothing in check mode.
package action

import (
	"nozzle/runner/kubernetes/operation"
	"nozzle/runner/kubernetes/operation/notready"
	"nozzle/runner/kubernetes/operation/placement"
	"nozzle/runner/kubernetes/operation/removenode"
	"nozzle/runner/kubernetes/operation/reset"
	"nozzle/runner/kubernetes/operation/teardown"
)

// Operations are the operations that the built-in playbooks name.
var Operations = []operation.Definition{
	removenode.Definition,
	reset.Definition,
	notready.Definition,
	placement.Definition,
	teardown.Definition,
}
