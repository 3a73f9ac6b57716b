package fakecluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
)

// Controller reconciles the cluster. It is called after every write, again and again until no controller changes anything.
// It runs under the cluster's lock, so it must not block, and must use the handle that it receives: any other one deadlocks.
type Controller func(cluster *Cluster)

const (
	controllerManager = "kube-controller-manager"
	maxReconcileCount = 100
)

// AddController adds controller and runs it. Its writes are attributed to fieldManager.
func (c *Cluster) AddController(fieldManager string, controller Controller) {
	defer c.lock()()
	c.controllers = append(c.controllers, func(cluster *Cluster) { controller(cluster.As(fieldManager)) })
	c.runControllers()
}

// Reconcile runs the controllers. A test calls it after changing a variable that one of its controllers reads.
func (c *Cluster) Reconcile() {
	defer c.lock()()
	c.runControllers()
}

func (s *state) runControllers() {
	handle := &Cluster{state: s, fieldManager: controllerManager, holdsLock: true}
	for range maxReconcileCount {
		initialVersion := len(s.history)
		for _, controller := range s.controllers {
			controller(handle)
		}
		if len(s.history) == initialVersion {
			return
		}
	}
	s.t.Errorf("fakecluster: the controllers still change objects after %d iterations", maxReconcileCount)
}

// runKubelets completes the graceful deletion of pods on Ready Nodes.
func runKubelets(c *Cluster) {
	for _, pod := range c.selectObjects(func(o *object) bool { return o.isTerminating() && *o.DeletionGracePeriodSeconds > 0 }) {
		if node := c.objects[objectKey{nodes, "", pod.getString("spec", "nodeName")}]; node != nil && isReady(node) {
			c.editObject(pod.key(), func(next *object) { next.DeletionGracePeriodSeconds = new(int64(0)) })
		}
	}
}

// newPodReplacer returns the workload controllers. A StatefulSet replaces a pod once it is gone; a ReplicaSet, a Job and a
// ReplicationController do so once it is terminating. The owner need not be stored, but must not have been deleted.
func newPodReplacer() Controller {
	processedVersion := 0
	return func(c *Cluster) {
		for ; processedVersion < len(c.history); processedVersion++ {
			pod, next := c.history[processedVersion].previous, c.history[processedVersion].next
			if pod == nil || pod.resource != pods || hasFinished(pod) {
				continue
			}
			owner := metav1.GetControllerOfNoCopy(pod)
			if owner == nil || !c.needsReplicas(pod.Namespace, owner) {
				continue
			}
			switch owner.Kind {
			case "StatefulSet":
				if next == nil {
					c.createReplacement(pod, metav1.ObjectMeta{Name: pod.Name})
				}
			case "ReplicaSet", "ReplicationController", "Job":
				if !pod.isTerminating() && (next == nil || next.isTerminating()) {
					c.createReplacement(pod, metav1.ObjectMeta{GenerateName: owner.Name + "-"})
				}
			}
		}
	}
}

func (s *state) needsReplicas(namespaceName string, reference *metav1.OwnerReference) bool {
	if namespace := s.objects[objectKey{namespaces, "", namespaceName}]; namespace == nil || namespace.isTerminating() {
		return false
	}
	owners := s.selectObjects(func(o *object) bool { return o.UID == reference.UID })
	if len(owners) == 0 {
		return !s.deletedUIDs[reference.UID]
	}
	replicaCount, found, _ := unstructured.NestedInt64(owners[0].fields, "spec", "replicas")
	return !owners[0].isTerminating() && (!found || replicaCount > 0)
}

// createReplacement starts a copy of a pod on the first other Node that is Ready and schedulable, matches its nodeSelector and has
// no taint that it does not tolerate. Without one, the copy stays Pending.
func (c *Cluster) createReplacement(original *object, metadata metav1.ObjectMeta) {
	metadata.Namespace, metadata.Labels, metadata.OwnerReferences = original.Namespace, original.Labels, original.OwnerReferences
	pod := &corev1.Pod{ObjectMeta: metadata, Spec: convertTo[corev1.Pod](c.state, original).Spec}
	nodeName := ""
	for _, stored := range c.listObjects(nodes, "") {
		if stored.Name != pod.Spec.NodeName && isReady(stored) && isSchedulable(pod, convertTo[corev1.Node](c.state, stored)) {
			nodeName = stored.Name
			break
		}
	}
	bindPod(pod, nodeName)
	c.Create(pod)
}

func isSchedulable(pod *corev1.Pod, node *corev1.Node) bool {
	isEnforced := func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }
	_, isTainted := schedulinghelpers.FindMatchingUntoleratedTaint(klog.Logger{}, node.Spec.Taints, pod.Spec.Tolerations, isEnforced, false)
	return !node.Spec.Unschedulable && !isTainted && labels.SelectorFromSet(pod.Spec.NodeSelector).Matches(labels.Set(node.Labels))
}

// collectGarbage implements the three propagation policies. An owner that was never stored counts as present.
func collectGarbage(c *Cluster) {
	foregroundOwners := map[types.UID]bool{}
	for _, owner := range c.selectObjects((*object).isTerminating) {
		isOwner := func(reference metav1.OwnerReference) bool { return reference.UID == owner.UID }
		dependents := c.selectObjects(func(o *object) bool { return slices.ContainsFunc(o.OwnerReferences, isOwner) })
		if slices.Contains(owner.Finalizers, metav1.FinalizerOrphanDependents) {
			for _, dependent := range dependents {
				c.editObject(dependent.key(), func(next *object) {
					next.OwnerReferences = slices.DeleteFunc(next.OwnerReferences, isOwner)
				})
			}
			c.removeFinalizer(owner.key(), metav1.FinalizerOrphanDependents)
		}
		foregroundOwners[owner.UID] = slices.Contains(owner.Finalizers, metav1.FinalizerDeleteDependents)
		if foregroundOwners[owner.UID] && len(dependents) == 0 {
			c.removeFinalizer(owner.key(), metav1.FinalizerDeleteDependents)
		}
	}
	isWaiting := func(reference metav1.OwnerReference) bool { return foregroundOwners[reference.UID] }
	isAbsent := func(reference metav1.OwnerReference) bool {
		return c.deletedUIDs[reference.UID] || isWaiting(reference)
	}
	for _, dependent := range c.selectObjects(func(o *object) bool { return slices.ContainsFunc(o.OwnerReferences, isAbsent) }) {
		remainingOwners := slices.DeleteFunc(slices.Clone(dependent.OwnerReferences), isAbsent)
		switch {
		case len(remainingOwners) > 0:
			c.editObject(dependent.key(), func(next *object) { next.OwnerReferences = remainingOwners })
		case slices.ContainsFunc(dependent.OwnerReferences, isWaiting):
			c.startDeletion(dependent, metav1.DeletePropagationForeground)
		default:
			c.startDeletion(dependent, metav1.DeletePropagationBackground)
		}
	}
}

// finalizeNamespaces deletes the content of terminating namespaces, and then releases them.
func finalizeNamespaces(c *Cluster) {
	for _, namespace := range c.selectObjects(func(o *object) bool { return o.resource == namespaces && o.isTerminating() }) {
		if c.deleteAll(func(o *object) bool { return o.Namespace == namespace.Name }) {
			c.editObject(namespace.key(), func(next *object) { next.setField("spec", "finalizers", nil) })
		}
	}
}

// finalizeDefinitions deletes the objects of terminating CustomResourceDefinitions, and then stops serving their resources.
func finalizeDefinitions(c *Cluster) {
	for _, definition := range c.selectObjects(func(o *object) bool { return o.resource == definitions && o.isTerminating() }) {
		if c.deleteAll(func(o *object) bool { return o.resource.Name() == definition.Name }) {
			c.resources = slices.DeleteFunc(c.resources, func(resource *Resource) bool { return resource.Name() == definition.Name })
			c.removeFinalizer(definition.key(), definitionFinalizer)
		}
	}
}

// deleteAll starts the deletion of the objects that match, and reports whether there were none.
func (s *state) deleteAll(matches func(*object) bool) (isEmpty bool) {
	selected := s.selectObjects(matches)
	for _, stored := range selected {
		s.startDeletion(stored, metav1.DeletePropagationBackground)
	}
	return len(selected) == 0
}

func (s *state) startDeletion(stored *object, policy metav1.DeletionPropagation) {
	if !stored.isTerminating() {
		_, err := s.deleteObject(stored.key(), metav1.DeleteOptions{PropagationPolicy: &policy})
		s.checkError(err)
	}
}

func (s *state) removeFinalizer(key objectKey, finalizer string) {
	s.editObject(key, func(next *object) {
		next.Finalizers = slices.DeleteFunc(next.Finalizers, func(name string) bool { return name == finalizer })
	})
}
