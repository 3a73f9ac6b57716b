package fakecluster

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

// The methods in this file require the lock.

// change is an entry of the history. previous is nil for a creation, and next is nil for a deletion.
type change struct{ previous, next *object }

type writeOptions struct {
	fieldManager string
	dryRun       bool
}

var undeletableNamespaces = []string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic}

const definitionFinalizer = "customresourcecleanup.apiextensions.k8s.io"

func (s *state) getObject(key objectKey) (*object, error) {
	if stored := s.objects[key]; stored != nil {
		return stored, nil
	}
	return nil, apierrors.NewNotFound(key.resource.groupResource(), key.name)
}

// selectObjects returns the objects that match, sorted by namespace, name and resource.
func (s *state) selectObjects(matches func(*object) bool) []*object {
	var selected []*object
	for _, stored := range s.objects {
		if matches(stored) {
			selected = append(selected, stored)
		}
	}
	slices.SortFunc(selected, func(a, b *object) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.resource.Kind, b.resource.Kind))
	})
	return selected
}

// listObjects returns the objects of resource in namespace, or in all namespaces if that is "".
func (s *state) listObjects(resource *Resource, namespace string) []*object {
	return s.selectObjects(func(o *object) bool { return o.resource == resource && (namespace == "" || o.Namespace == namespace) })
}

func (s *state) createObject(next *object, options writeOptions) (*object, error) {
	serial := len(s.history) + 1
	if next.Name == "" && next.GenerateName == "" {
		return nil, apierrors.NewBadRequest("metadata.name or metadata.generateName is required")
	}
	next.Name = cmp.Or(next.Name, fmt.Sprintf("%s%05d", next.GenerateName, serial))
	if err := s.admitObject(next); err != nil {
		return nil, err
	}
	if s.objects[next.key()] != nil {
		return nil, apierrors.NewAlreadyExists(next.resource.groupResource(), next.Name)
	}
	next.UID = cmp.Or(next.UID, types.UID(fmt.Sprintf("00000000-0000-4000-8000-%012d", serial)))
	if next.CreationTimestamp.IsZero() {
		next.CreationTimestamp = metav1.NewTime(s.now()).Rfc3339Copy()
	}
	if next.resource == namespaces {
		metav1.SetMetaDataLabel(&next.ObjectMeta, corev1.LabelMetadataName, next.Name)
		next.setField("spec", "finalizers", []any{string(corev1.FinalizerKubernetes)})
		next.setField("status", "phase", string(corev1.NamespaceActive))
	}
	s.updateManagedFields(nil, next, options.fieldManager)
	if !options.dryRun {
		s.commitChange(nil, next)
	}
	return next, nil
}

func (s *state) updateObject(next *object, options writeOptions) (*object, error) {
	previous, err := s.getObject(next.key())
	if err != nil {
		return nil, err
	}
	if err := checkPreconditions(previous, next.UID, next.ResourceVersion); err != nil {
		return nil, err
	}
	next.UID, next.ResourceVersion, next.CreationTimestamp = previous.UID, previous.ResourceVersion, previous.CreationTimestamp
	next.DeletionTimestamp, next.DeletionGracePeriodSeconds = previous.DeletionTimestamp, previous.DeletionGracePeriodSeconds
	s.updateManagedFields(previous, next, options.fieldManager)
	if !options.dryRun {
		s.commitChange(previous, next)
	}
	return next, nil
}

// checkPreconditions returns a Conflict if uid or resourceVersion is set and differs from that of stored.
func checkPreconditions(stored *object, uid types.UID, resourceVersion string) error {
	var cause error
	switch {
	case uid != "" && uid != stored.UID:
		cause = fmt.Errorf("Precondition failed: UID in precondition: %s, UID in object meta: %s", uid, stored.UID)
	case resourceVersion != "" && resourceVersion != stored.ResourceVersion:
		cause = errors.New("the object has been modified; please apply your changes to the latest version and try again")
	default:
		return nil
	}
	return apierrors.NewConflict(stored.resource.groupResource(), stored.Name, cause)
}

// deleteObject removes an object, or marks it as terminating if it has a finalizer or a grace period.
func (s *state) deleteObject(key objectKey, options metav1.DeleteOptions) (*object, error) {
	previous, err := s.getObject(key)
	if err != nil {
		return nil, err
	}
	if preconditions := options.Preconditions; preconditions != nil {
		uid, resourceVersion := cmp.Or(preconditions.UID, new(types.UID)), cmp.Or(preconditions.ResourceVersion, new(string))
		if err := checkPreconditions(previous, *uid, *resourceVersion); err != nil {
			return nil, err
		}
	}
	if key.resource == namespaces && slices.Contains(undeletableNamespaces, key.name) {
		return nil, apierrors.NewForbidden(namespaces.groupResource(), key.name, errors.New("this namespace may not be deleted"))
	}
	next := previous.clone()
	if gracePeriod := getGracePeriod(previous, options); !previous.isTerminating() || gracePeriod < *previous.DeletionGracePeriodSeconds {
		next.DeletionTimestamp = new(metav1.NewTime(s.now().Add(time.Duration(gracePeriod) * time.Second)).Rfc3339Copy())
		next.DeletionGracePeriodSeconds = &gracePeriod
	}
	if !previous.isTerminating() {
		next.Finalizers = append(next.Finalizers, getDeletionFinalizers(key.resource, options.PropagationPolicy)...)
	}
	if key.resource == namespaces {
		next.setField("status", "phase", string(corev1.NamespaceTerminating))
	}
	if len(options.DryRun) == 0 {
		s.commitChange(previous, next)
	}
	return next, nil
}

// getGracePeriod returns the grace period in seconds. Only a scheduled pod that has not finished has one.
func getGracePeriod(stored *object, options metav1.DeleteOptions) int64 {
	if stored.resource != pods || stored.getString("spec", "nodeName") == "" || hasFinished(stored) {
		return 0
	}
	if options.GracePeriodSeconds != nil {
		return *options.GracePeriodSeconds
	}
	if seconds, found, _ := unstructured.NestedInt64(stored.fields, "spec", "terminationGracePeriodSeconds"); found {
		return seconds
	}
	return corev1.DefaultTerminationGracePeriodSeconds
}

func hasFinished(pod *object) bool {
	phase := corev1.PodPhase(pod.getString("status", "phase"))
	return phase == corev1.PodSucceeded || phase == corev1.PodFailed
}

// getDeletionFinalizers returns the finalizers that the server adds when a deletion starts.
func getDeletionFinalizers(resource *Resource, policy *metav1.DeletionPropagation) []string {
	orphansByDefault := resource.Name() == "jobs.batch" || resource.Name() == "replicationcontrollers"
	switch {
	case resource == definitions:
		return []string{definitionFinalizer}
	case policy == nil && orphansByDefault, policy != nil && *policy == metav1.DeletePropagationOrphan:
		return []string{metav1.FinalizerOrphanDependents}
	case policy != nil && *policy == metav1.DeletePropagationForeground:
		return []string{metav1.FinalizerDeleteDependents}
	}
	return nil
}

// editObject stores the current version of an object as edit changes it, if the object still exists.
func (s *state) editObject(key objectKey, edit func(*object)) {
	if previous := s.objects[key]; previous != nil {
		next := previous.clone()
		edit(next)
		s.commitChange(previous, next)
	}
}

// commitChange stores next, or removes it if nothing delays its deletion. A write that changes nothing keeps the resourceVersion.
func (s *state) commitChange(previous, next *object) {
	if previous != nil && hasSameContent(previous, next) {
		return
	}
	next.ResourceVersion = strconv.Itoa(len(s.history) + 1)
	if previous != nil && isRemovable(next) {
		delete(s.objects, next.key())
		s.deletedUIDs[next.UID] = true
		s.history = append(s.history, change{previous, nil})
	} else {
		s.objects[next.key()] = next
		s.history = append(s.history, change{previous, next})
	}
	s.broadcastChange()
}

func isRemovable(o *object) bool {
	if !o.isTerminating() || *o.DeletionGracePeriodSeconds > 0 || len(o.Finalizers) > 0 {
		return false
	}
	specFinalizers, _, _ := unstructured.NestedSlice(o.fields, "spec", "finalizers")
	return o.resource != namespaces || len(specFinalizers) == 0
}
