package action

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"nozzle/runner/action"
	"nozzle/runner/kubernetes/client"
	"nozzle/runner/kubernetes/drain"
	"nozzle/runner/kubernetes/hosts"
	"nozzle/runner/kubernetes/object"
	"nozzle/runner/kubernetes/operation"
	"nozzle/runner/kubernetes/operation/removenode"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

type drainArguments struct {
	ClusterArgument
	NodeNames []string `arg:"nodes,required"`
	// WithoutKubelet are the nodes whose pods are evicted but not waited for.
	WithoutKubelet     []string `arg:"unattended"`
	Timeout            string   `arg:"timeout" default:"360s"`
	GracePeriodSeconds int      `arg:"grace_period" default:"-1"`
	Force              bool     `arg:"force"`
}

type repointArguments struct {
	ClusterArgument
	From []string `arg:"from,required"`
	To   string   `arg:"to,required"`
}

type deleteNodeArguments struct {
	ClusterArgument
	NodeNames []string `arg:"nodes,required"`
}

func init() {
	registerAPIModule("nozzle.kube.drain", "Cordon nodes, evict their pods, and wait for those and their volumes to go. On failure, uncordon.",
		drainNodes)
	registerAPIModule("nozzle.kube.repoint", "Make cluster-info and kubeadm-config name another API server, if they name one that leaves.",
		repointConfigMaps)
	registerAPIModule("nozzle.kube.delete_node", "Delete Nodes whose machines have stopped, with the objects of their pods.", deleteNodes)
}

// registerAPIModule registers a module that needs only an API client, and that check mode skips.
func registerAPIModule[Arguments any, Pointer interface {
	*Arguments
	getAccess() clusterAccess
}](name, summary string, run func(context.Context, *client.Client, *Arguments) (any, error)) {
	action.Register(spec.Module{Name: name, Summary: summary}, action.Traits{Once: true},
		func(ctx context.Context, task *action.Task, arguments *Arguments) (*value.Dict, error) {
			if task.Check {
				return value.DictOf("changed", false, "skipped", true), nil
			}
			state, err := Pointer(arguments).getAccess().connect(ctx, task)
			if err != nil {
				return nil, err
			}
			defer state.API.Close()
			return buildResult(run(ctx, state.API, arguments))
		})
}

func (a *ClusterArgument) getAccess() clusterAccess { return a.Cluster }

// getNodes returns those of the named Nodes that exist.
func getNodes(ctx context.Context, api *client.Client, names []string) (nodes []*corev1.Node, err error) {
	for _, name := range operation.ParseNames(value.ListOf(names)) {
		node, err := api.Get(ctx, object.Nodes, name)
		if err != nil {
			return nil, err
		}
		if node != nil {
			nodes = append(nodes, node)
		}
	}
	return nodes, nil
}

type drainResult struct {
	Changed bool `json:"changed"`
	drain.Result
}

func drainNodes(ctx context.Context, api *client.Client, arguments *drainArguments) (any, error) {
	timeout, err := operation.ParseTimeout("timeout", arguments.Timeout)
	if err != nil {
		return nil, err
	}
	nodes, err := getNodes(ctx, api, arguments.NodeNames)
	if err != nil {
		return nil, err
	}
	step := &moduleDrainStep{api: api, arguments: arguments, nodes: nodes}
	step.options = drain.Options{Timeout: timeout, GracePeriodSeconds: arguments.GracePeriodSeconds, Force: arguments.Force}
	plan := &operation.Plan{Operation: "drain", Steps: []operation.PlannedStep{{Name: "Drain", Step: step}}}
	_, err = operation.ApplyPlan(ctx, plan, &operation.ClusterState{API: api})
	return step.result, err
}

// moduleDrainStep cordons and drains all nodes, as a step so that a failure or an interrupt rolls the cordons back.
type moduleDrainStep struct {
	operation.BaseStep
	api       *client.Client
	arguments *drainArguments
	options   drain.Options
	nodes     []*corev1.Node
	mutex     sync.Mutex
	result    drainResult
}

func (s *moduleDrainStep) Apply(ctx context.Context, _ operation.Target) (operation.Outcome, error) {
	for _, node := range s.nodes {
		changed, err := drain.Cordon(ctx, s.api, node.Name, node.UID, removenode.Name)
		if s.result.Changed = s.result.Changed || changed; err != nil {
			return operation.Outcome{}, err
		}
	}
	var group errgroup.Group
	for _, node := range s.nodes {
		group.Go(func() error { return s.drainNode(ctx, node) })
	}
	return operation.Outcome{}, group.Wait()
}

func (s *moduleDrainStep) drainNode(ctx context.Context, node *corev1.Node) error {
	pods, err := drain.ListEvictablePods(ctx, s.api, node.Name)
	if err != nil {
		return err
	}
	options := s.options
	options.SkipWait = slices.Contains(s.arguments.WithoutKubelet, node.Name)
	drained, err := drain.Drain(ctx, s.api, node, pods, options)
	s.mutex.Lock()
	defer s.mutex.Unlock()
	total := &s.result
	total.Changed = total.Changed || len(drained.NotEvicted) < len(pods)
	total.Evicted = slices.Sorted(slices.Values(append(total.Evicted, drained.Evicted...)))
	total.ForceDeleted = slices.Sorted(slices.Values(append(total.ForceDeleted, drained.ForceDeleted...)))
	total.NotEvicted = slices.Sorted(slices.Values(append(total.NotEvicted, drained.NotEvicted...)))
	return err
}

func (s *moduleDrainStep) Rollback(ctx context.Context, _ operation.Target) (operation.Outcome, error) {
	return operation.Outcome{}, client.ForEach(ctx, s.nodes, func(ctx context.Context, node *corev1.Node) error {
		changed, err := drain.Uncordon(ctx, s.api, node.Name, removenode.Name)
		if changed && err == nil {
			s.api.ReportProgress("uncordoned " + node.Name)
		}
		return err
	})
}

func repointConfigMaps(ctx context.Context, api *client.Client, arguments *repointArguments) (any, error) {
	change := removenode.EndpointChange{APIServerAddresses: hosts.NormalizeAddresses(arguments.From), NewEndpoint: arguments.To}
	changedNames, err := change.Apply(ctx, api)
	return struct {
		Changed   bool     `json:"changed"`
		Repointed []string `json:"repointed"`
	}{changedNames != nil, changedNames}, err
}

func deleteNodes(ctx context.Context, api *client.Client, arguments *deleteNodeArguments) (any, error) {
	var result struct {
		Changed bool     `json:"changed"`
		Deleted []string `json:"deleted"`
	}
	nodes, err := getNodes(ctx, api, arguments.NodeNames)
	for _, node := range nodes {
		changed, err := drain.DeleteNode(ctx, api, node.Name, node.UID)
		if changed {
			result.Changed, result.Deleted = true, append(result.Deleted, node.Name)
		}
		if err != nil {
			return result, err
		}
	}
	return result, err
}
