// Package scheduling predicts whether pods can be scheduled after a drain, or after a change of labels, taints and node selectors.
//
// It models the filters of the default scheduler: NodeUnschedulable, NodeName, TaintToleration, NodeAffinity, VolumeBinding (the node
// affinity of bound volumes), NodePorts, NodeResourcesFit, InterPodAffinity and PodTopologySpread, and the PodNodeSelector admission
// plugin. It does not model preemption, autoscaling, volume limits or dynamic resource claims. It never changes the cluster.
package scheduling

import (
	"context"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"nozzle/runner/kubernetes/client"
	"nozzle/runner/kubernetes/object"
)

// Snapshot holds the objects that scheduling depends on. Simulations do not modify it.
type Snapshot struct {
	Nodes []*corev1.Node
	Pods  []*corev1.Pod
	// Namespaces is indexed by name.
	Namespaces map[string]*corev1.Namespace

	volumesByClaim map[types.NamespacedName]*corev1.PersistentVolume
}

var persistentVolumes = client.PersistentVolumes.Transform(func(volume *corev1.PersistentVolume) *corev1.PersistentVolume {
	volume.ManagedFields = nil
	return volume
})

// ReadSnapshot lists the cluster's Nodes, pods, namespaces and PersistentVolumes.
func ReadSnapshot(ctx context.Context, c *client.Client) (*Snapshot, error) {
	var (
		nodes      []*corev1.Node
		pods       []*corev1.Pod
		namespaces []*corev1.Namespace
		volumes    []*corev1.PersistentVolume
	)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) { nodes, err = c.List(ctx, object.Nodes); return err })
	group.Go(func() (err error) { pods, err = c.List(ctx, object.Pods); return err })
	group.Go(func() (err error) { namespaces, err = c.List(ctx, client.Namespaces); return err })
	group.Go(func() (err error) { volumes, err = c.List(ctx, persistentVolumes); return err })
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return newSnapshot(nodes, pods, namespaces, volumes), nil
}

func newSnapshot(nodes []*corev1.Node, pods []*corev1.Pod, namespaces []*corev1.Namespace, volumes []*corev1.PersistentVolume) *Snapshot {
	s := &Snapshot{
		Nodes: nodes, Pods: pods,
		Namespaces: map[string]*corev1.Namespace{}, volumesByClaim: map[types.NamespacedName]*corev1.PersistentVolume{},
	}
	for _, namespace := range namespaces {
		s.Namespaces[namespace.Name] = namespace
	}
	for _, volume := range volumes {
		if claim := volume.Spec.ClaimRef; claim != nil && volume.Status.Phase != corev1.VolumeReleased {
			s.volumesByClaim[types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}] = volume
		}
	}
	return s
}
