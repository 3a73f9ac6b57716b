package fakecluster

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
)

const nodeSelectorAnnotation = "scheduler.alpha.kubernetes.io/node-selector"

// admitObject runs the admission plugins NamespaceLifecycle and PodNodeSelector on an object that is being created.
func (s *state) admitObject(next *object) error {
	if !next.resource.Namespaced {
		return nil
	}
	namespace, err := s.getObject(objectKey{namespaces, "", next.Namespace})
	if err != nil {
		return err
	}
	if namespace.isTerminating() {
		return newNamespaceTerminatingError(next)
	}
	if next.resource != pods || !s.settings.PodNodeSelector {
		return nil
	}
	namespaceSelector, err := labels.ConvertSelectorToLabelsMap(namespace.Annotations[nodeSelectorAnnotation])
	if err != nil {
		return apierrors.NewInternalError(err)
	}
	podSelector, _, _ := unstructured.NestedStringMap(next.fields, "spec", "nodeSelector")
	if labels.Conflicts(namespaceSelector, podSelector) {
		cause := errors.New("pod node label selector conflicts with its namespace node label selector")
		return apierrors.NewForbidden(pods.groupResource(), next.Name, cause)
	}
	for key, value := range namespaceSelector {
		next.setField("spec", "nodeSelector", map[string]any{key: value})
	}
	return nil
}

func newNamespaceTerminatingError(next *object) error {
	cause := fmt.Errorf("unable to create new content in namespace %s because it is being terminated", next.Namespace)
	err := apierrors.NewForbidden(next.resource.groupResource(), next.Name, cause)
	addStatusCause(err, corev1.NamespaceTerminatingCause, fmt.Sprintf("namespace %s is being terminated", next.Namespace))
	return err
}
