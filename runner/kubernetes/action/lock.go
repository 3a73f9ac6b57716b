package action

import (
	"context"

	"nozzle/runner/action"
	"nozzle/runner/kubernetes/client"
	"nozzle/runner/kubernetes/operation/removenode"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

type lockArguments struct {
	ClusterArgument
	State   string `arg:"state" choices:"present,absent" default:"present"`
	Purpose string `arg:"purpose" default:"a removal"`
}

type lockResult struct {
	Changed bool          `json:"changed"`
	Cluster clusterAccess `json:"cluster"`
}

func init() {
	action.Register(spec.Module{
		Name: "nozzle.kube.lock", CheckMode: true,
		Summary: "Acquire or release the Lease that lets one removal run at a time. " +
			"It returns a `cluster` with which later tasks check that they still hold it.",
	}, action.Traits{Once: true}, setLock)
}

func setLock(ctx context.Context, task *action.Task, arguments *lockArguments) (*value.Dict, error) {
	result, holder := lockResult{Cluster: arguments.Cluster}, arguments.Cluster.LeaseHolder
	result.Cluster.LeaseHolder = ""
	if task.Check || arguments.State == "absent" && holder == "" {
		return buildResult(result, nil)
	}
	state, err := result.Cluster.connect(ctx, task)
	if err != nil {
		return nil, err
	}
	if arguments.State == "absent" {
		defer state.API.Close()
		return buildResult(result, (&client.Lease{Client: state.API, Name: removenode.LeaseName, Holder: holder}).Release(ctx))
	}
	lease := state.API.NewLease(removenode.LeaseName, arguments.Purpose)
	if err := lease.Acquire(ctx); err != nil {
		state.API.Close()
		return nil, err
	}
	// The renewal outlives the task. It ends when the Lease is released or lost, which later tasks detect themselves.
	go func() {
		defer state.API.Close()
		_ = lease.RenewPeriodically(context.WithoutCancel(ctx))
	}()
	result.Cluster.LeaseHolder = lease.Holder
	return buildResult(result, nil)
}
