package teardown

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"nozzle/runner/kubernetes/client"
)

// processObject requests the deletion or suspension of an object, and does not wait for it.
func (s *deletionStep) processObject(ctx context.Context, o *object) error {
	// A provisioner deletes its volume with the disk. Deleting the PersistentVolume first would leak the disk.
	if o.deployer == nil && o.isTerminating || o.volume != nil && !o.volume.isRetained {
		return nil
	}
	s.hasWritten.Store(true)
	var err error
	switch {
	case o.deployer != nil:
		err = s.stopDeployer(ctx, o)
	case o.volume != nil && o.volume.provisioner != "":
		err = client.IgnoreNotFound(s.api.Patch(ctx, o.getCollection(), o.name, client.MergePatch{
			"metadata": client.MergePatch{"uid": o.uid},
			"spec":     client.MergePatch{"persistentVolumeReclaimPolicy": corev1.PersistentVolumeReclaimDelete},
		}))
	default:
		err = s.deleteObject(ctx, o)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", o, err)
	}
	return nil
}

// getPropagationPolicy keeps the garbage collector inside the scope. An owner reference cannot cross namespaces, so only
// an owner that is outside the selected namespaces can have dependents that are not in the plan. A deployer may own
// another deployer, which must not be deleted before its cascade is disabled.
func (s *scope) getPropagationPolicy(o *object) *metav1.DeletionPropagation {
	if !s.namespaces[o.namespace] || o.deployer != nil {
		return new(metav1.DeletePropagationOrphan)
	}
	return new(metav1.DeletePropagationBackground)
}

func (s *deletionStep) deleteObject(ctx context.Context, o *object) error {
	if o.hasType(definitionType) { // the API server ignores the propagation policy of a CRD's deletion
		err := modifyMetadata(ctx, s.api, o, func(current *metav1.PartialObjectMetadata) client.MergePatch {
			if slices.Contains(current.Finalizers, metav1.FinalizerOrphanDependents) || current.DeletionTimestamp != nil {
				return nil
			}
			return client.MergePatch{"finalizers": append(current.Finalizers, metav1.FinalizerOrphanDependents)}
		})
		if err != nil {
			return err
		}
	}
	err := s.api.Delete(ctx, o.getCollection(), o.name, o.uid, metav1.DeleteOptions{PropagationPolicy: s.scope.getPropagationPolicy(o)})
	if err == nil && o.volume != nil {
		s.addWarningf("%s was not created by a provisioner, so its storage was not deleted", o)
	}
	return err
}

// stopDeployer disables a deployer's cascade, and deletes it unless it is only suspended. The deletion is conditional on
// the patched version, so a controller cannot restore the cascade in between.
func (s *deletionStep) stopDeployer(ctx context.Context, o *object) error {
	kind := deployerKinds[o.resource.name]
	if err := s.releaseOwnedDeployers(ctx, o, kind.ownedType); err != nil {
		return err
	}
	addPath := func(request *rest.Request) *rest.Request {
		return request.AbsPath(getGroupPath(o.resource.GroupVersion())).Namespace(o.namespace).Resource(o.resource.Resource).Name(o.name)
	}
	return client.IgnoreNotFound(client.RetryOnConflict(func() error {
		current, err := s.api.Get(ctx, o.getCollection(), o.name)
		if current == nil || current.UID != o.uid {
			return err
		}
		patch := addPath(s.api.REST.Patch(types.MergePatchType))
		patched, err := requestJSON[metav1.PartialObjectMetadata](ctx, patch, kind.buildPatch(current))
		if err != nil || s.scope.suspendsOnly(o) {
			return err
		}
		deletion := addPath(s.api.REST.Delete().SetHeader("Content-Type", runtime.ContentTypeJSON))
		_, err = requestJSON[struct{}](ctx, deletion, metav1.DeleteOptions{
			Preconditions:     &metav1.Preconditions{UID: &o.uid, ResourceVersion: &patched.ResourceVersion},
			PropagationPolicy: s.scope.getPropagationPolicy(o),
		})
		return err
	}))
}

// buildPatch returns the patch that disables the cascade of this version of a deployer.
func (k *deployerKind) buildPatch(current *metav1.PartialObjectMetadata) client.MergePatch {
	metadata := client.MergePatch{"resourceVersion": current.ResourceVersion}
	patch := client.MergePatch{"metadata": metadata}
	if k.specFlag != "" {
		patch["spec"] = client.MergePatch{k.specFlag: true}
	}
	if k.annotations != nil {
		metadata["annotations"] = k.annotations
	}
	if k.finalizerSubstring != "" {
		cascades := func(name string) bool { return strings.Contains(name, k.finalizerSubstring) }
		metadata["finalizers"] = slices.DeleteFunc(current.Finalizers, cascades)
	}
	return patch
}

// releaseOwnedDeployers removes the references to owner in advance. The Orphan policy covers only the dependents that the
// garbage collector has seen by then. It deletes one that it sees later, which would start that one's cascade.
func (s *deletionStep) releaseOwnedDeployers(ctx context.Context, owner *object, ownedType string) error {
	index := slices.IndexFunc(s.feeds, func(current *feed) bool { return current.resource.name == ownedType })
	if index < 0 {
		return nil
	}
	candidates, err := s.api.List(ctx, s.feeds[index].collection.InNamespace(owner.namespace))
	if err != nil {
		return client.IgnoreNotFound(err)
	}
	if err := s.scope.markObject(ctx, s.api, owner); err != nil {
		return err
	}
	dependents := slices.DeleteFunc(candidates, func(current *object) bool { return !slices.Contains(current.ownerUIDs, owner.uid) })
	return client.ForEach(ctx, dependents, func(ctx context.Context, dependent *object) error {
		return modifyMetadata(ctx, s.api, dependent, func(current *metav1.PartialObjectMetadata) client.MergePatch {
			isOwner := func(candidate metav1.OwnerReference) bool { return candidate.UID == owner.uid }
			return client.MergePatch{"ownerReferences": slices.DeleteFunc(current.OwnerReferences, isOwner)}
		})
	})
}

// stripFinalizers keeps the orphan finalizer, without which the garbage collector would delete the dependents.
func (s *deletionStep) stripFinalizers(ctx context.Context, o *object) error {
	var stripped []string
	err := modifyMetadata(ctx, s.api, o, func(current *metav1.PartialObjectMetadata) client.MergePatch {
		var kept []string
		stripped = nil
		for _, name := range current.Finalizers {
			if name == metav1.FinalizerOrphanDependents || current.DeletionTimestamp == nil {
				kept = append(kept, name)
			} else {
				stripped = append(stripped, name)
			}
		}
		if stripped == nil {
			return nil
		}
		s.hasWritten.Store(true)
		return client.MergePatch{"finalizers": kept}
	})
	if err != nil {
		return fmt.Errorf("stripping the finalizers of %s: %w", o, err)
	}
	if stripped != nil {
		s.addWarningf("%s: finalizers were stripped, so check for what they guarded: %s", o, strings.Join(stripped, ", "))
	}
	return nil
}

// modifyMetadata patches the metadata of an object, unless it has been deleted or replaced, or buildPatch returns nil.
func modifyMetadata(
	ctx context.Context, api *client.Client, o *object, buildPatch func(*metav1.PartialObjectMetadata) client.MergePatch,
) error {
	_, err := api.Modify(ctx, o.getCollection(), o.name, func(current *metav1.PartialObjectMetadata) (patch client.MergePatch, err error) {
		if current.UID != o.uid {
			return nil, nil
		}
		if metadata := buildPatch(current); metadata != nil {
			patch = client.MergePatch{"metadata": metadata}
		}
		return patch, nil
	})
	return err
}
