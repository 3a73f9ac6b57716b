package teardown

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nozzle/runner/kubernetes/client"
	"nozzle/runner/kubernetes/humanize"
	"nozzle/runner/kubernetes/operation"
)

// markAnnotation lists the namespaces of the teardown that selected an object. A CRD is selected because of its objects,
// and an ApplicationSet because of its Applications. The teardown removes that evidence first, so a run that continues an
// interrupted one relies on the mark.
const markAnnotation = "nozzle.kube/teardown-of"

// hasMarked reports whether an earlier teardown of these namespaces has marked an object.
func (s *scope) hasMarked(o *object) bool {
	return len(o.markedBy) > 0 && !slices.ContainsFunc(o.markedBy, func(name string) bool {
		return !s.namespaces[name] && (!s.AllNamespaces || slices.Contains(s.existingNamespaces, name))
	})
}

func (s *scope) markObject(ctx context.Context, api *client.Client, o *object) error {
	annotations := client.MergePatch{markAnnotation: strings.Join(s.listNamespaces(), ",")}
	return modifyMetadata(ctx, api, o, func(*metav1.PartialObjectMetadata) client.MergePatch {
		return client.MergePatch{"annotations": annotations}
	})
}

// markStep marks the selected CRDs.
type markStep struct {
	operation.BaseStep
	api   *client.Client
	scope *scope
}

func (s *markStep) listUnmarked() (definitions []*object) {
	for _, current := range s.scope.objects {
		if current.hasType(definitionType) && !s.scope.hasMarked(current) {
			definitions = append(definitions, current)
		}
	}
	return definitions
}

func (s *markStep) IsComplete(context.Context, operation.Target) (bool, error) {
	return len(s.listUnmarked()) == 0, nil
}

func (s *markStep) Apply(ctx context.Context, _ operation.Target) (operation.Outcome, error) {
	var markedCount atomic.Int32
	err := client.ForEach(ctx, s.listUnmarked(), func(ctx context.Context, definition *object) error {
		if err := s.scope.markObject(ctx, s.api, definition); err != nil {
			return fmt.Errorf("annotating %s: %w", definition, err)
		}
		markedCount.Add(1)
		return nil
	})
	summary := "marked " + humanize.FormatCount(int(markedCount.Load()), stageNouns[definitionStage])
	return operation.Outcome{Changed: true, Summary: summary}, err
}
