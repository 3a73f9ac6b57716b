package placement

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"nozzle/runner/kubernetes/client"
	"nozzle/runner/kubernetes/operation"
	"nozzle/runner/kubernetes/scheduling"
	"nozzle/runner/source"
)

// admissionCacheDelay is the time that the admission plugin's cache may take to observe a namespace's new annotation.
const admissionCacheDelay = 1500 * time.Millisecond

var errPluginDisabled = &source.Error{
	Cause: errors.New("the PodNodeSelector admission plugin is off, so a namespace's node selector would have no effect"),
	Hint:  "add it to the API servers' --enable-admission-plugins (kube_apiserver_enable_admission_plugins in kubespray)",
}

// selectorUpdate sets or removes the node selector of one namespace.
type selectorUpdate struct {
	// namespace is as the plan observed it.
	namespace *corev1.Namespace
	selector  labels.Set
}

// isAppliedTo treats an annotation that does not parse as different from every selector.
func (u selectorUpdate) isAppliedTo(namespace *corev1.Namespace) bool {
	current, err := labels.ConvertSelectorToLabelsMap(strings.TrimSpace(namespace.Annotations[scheduling.NodeSelectorAnnotation]))
	return err == nil && labels.Equals(current, u.selector)
}

func (u selectorUpdate) describeChange() string {
	if len(u.selector) == 0 {
		return "remove the node selector " + u.namespace.Annotations[scheduling.NodeSelectorAnnotation]
	}
	return "set the node selector " + u.selector.String()
}

func (u selectorUpdate) describeResult() string {
	return formatSummary([]string{u.describeChange()}) + " of namespace " + u.namespace.Name
}

// buildAnnotationPatch removes the annotation if text is nil.
func buildAnnotationPatch(text any) client.MergePatch {
	return client.MergePatch{"metadata": client.MergePatch{"annotations": client.MergePatch{scheduling.NodeSelectorAnnotation: text}}}
}

func (u selectorUpdate) apply(ctx context.Context, api *client.Client) (changed bool, err error) {
	exists := false
	changed, err = api.Modify(ctx, client.Namespaces, u.namespace.Name, func(namespace *corev1.Namespace) (client.MergePatch, error) {
		switch exists = namespace.UID == u.namespace.UID; {
		case !exists || u.isAppliedTo(namespace):
			return nil, nil
		case len(u.selector) == 0:
			return buildAnnotationPatch(nil), nil
		}
		return buildAnnotationPatch(u.selector.String()), nil
	})
	if err == nil && !exists {
		err = errors.New("it was deleted after the plan was made")
	}
	if err != nil {
		return changed, fmt.Errorf("namespace %s: %w", u.namespace.Name, err)
	}
	return changed, nil
}

// probeStep sets one namespace's selector and verifies that admission enforces it. It runs first, and only if no namespace has a
// selector with which the plan could probe.
type probeStep struct {
	operation.BaseStep
	api    *client.Client
	update selectorUpdate
	// mayHaveWritten is set by Apply for Rollback.
	mayHaveWritten bool
}

// Apply implements operation.Step.
func (s *probeStep) Apply(ctx context.Context, _ operation.Target) (operation.Outcome, error) {
	changed, err := s.update.apply(ctx, s.api)
	s.mayHaveWritten = changed
	outcome, err := buildOutcome(changed, []string{s.update.describeResult()}, err)
	if err != nil {
		return outcome, err
	}
	for delay := admissionCacheDelay / 64; ; delay *= 2 {
		isEnforced, err := scheduling.ProbeNodeSelector(ctx, s.api, s.update.namespace.Name, s.update.selector)
		if isEnforced || err != nil {
			return outcome, err
		}
		if delay >= admissionCacheDelay {
			return outcome, errPluginDisabled
		}
		if err := client.Sleep(ctx, delay); err != nil {
			return outcome, err
		}
	}
}

// Rollback implements operation.Step. It also follows a failure on a Node, which may lack the labels that the selector requires.
func (s *probeStep) Rollback(ctx context.Context, _ operation.Target) (operation.Outcome, error) {
	original := s.update.namespace
	changed, err := s.api.Modify(ctx, client.Namespaces, original.Name, func(namespace *corev1.Namespace) (client.MergePatch, error) {
		switch {
		case !s.mayHaveWritten || namespace.UID != original.UID || !s.update.isAppliedTo(namespace):
			return nil, nil
		case metav1.HasAnnotation(original.ObjectMeta, scheduling.NodeSelectorAnnotation):
			return buildAnnotationPatch(original.Annotations[scheduling.NodeSelectorAnnotation]), nil
		}
		return buildAnnotationPatch(nil), nil
	})
	return buildOutcome(changed, []string{"reverted the node selector of namespace " + original.Name}, err)
}

// selectorStep applies the namespaces' selectors, after the Nodes have their labels.
type selectorStep struct {
	operation.BaseStep
	api     *client.Client
	updates []selectorUpdate
}

// Apply implements operation.Step.
func (s selectorStep) Apply(ctx context.Context, _ operation.Target) (operation.Outcome, error) {
	outcomes, indexes := make([]operation.Outcome, len(s.updates)), make([]int, len(s.updates))
	for i := range indexes {
		indexes[i] = i
	}
	err := client.ForEach(ctx, indexes, func(ctx context.Context, i int) error {
		changed, err := s.updates[i].apply(ctx, s.api)
		outcomes[i], err = buildOutcome(changed, []string{s.updates[i].describeResult()}, err)
		return err
	})
	var combined operation.Outcome
	var summaries []string
	for _, outcome := range outcomes {
		if combined.Changed = combined.Changed || outcome.Changed; outcome.Summary != "" {
			summaries = append(summaries, outcome.Summary)
		}
	}
	combined.Summary = strings.Join(summaries, ", ")
	return combined, err
}
