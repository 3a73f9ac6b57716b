package notready

import (
	"context"
	"slices"
	"testing"
	"time"

	storagev1 "k8s.io/api/storage/v1"

	"nozzle/runner/kubernetes/client"
	"nozzle/runner/kubernetes/fakecluster"
	"nozzle/runner/kubernetes/operation"
	"nozzle/runner/kubernetes/operation/operationtest"
)

func (e environment) addAttachedVolume(nodeName string) {
	e.Create(&storagev1.VolumeAttachment{Name: "attachment", Spec: storagev1.VolumeAttachmentSpec{
		NodeName: nodeName, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: new("data")},
	}})
}

// detachVolumesWhenWatched detaches the volume once the run waits for it, and requires the taint that makes Kubernetes do so.
func (e environment) detachVolumesWhenWatched() {
	isWatch := func(request fakecluster.Request) bool {
		return request.String() == "watch volumeattachments.storage.k8s.io"
	}
	e.onFirstRequest(isWatch, func() {
		attachment := fakecluster.Get[storagev1.VolumeAttachment](e.Cluster, "", "attachment")
		if node := e.getNode(attachment.Spec.NodeName); node == nil || !isOutOfService(node) {
			e.t.Errorf("expected a Node that is out of service, actual %v", node)
		}
		e.Delete(attachment)
	})
}

func TestNodeIsDeletedAfterItsVolumesDetach(t *testing.T) {
	e := newEnvironment(t)
	e.addNotReadyNode("w", shutDown)
	e.addAttachedVolume("w")
	e.detachVolumesWhenWatched()
	e.runUnattended().Expect(t, 0, "!WARNING")
	e.expectNode("w", deleted)
	if attachments := fakecluster.List[storagev1.VolumeAttachment](e.Cluster, ""); attachments != nil {
		t.Errorf("expected the run to wait for the volume, actual %v", attachments)
	}
}

// shortDetachTimeout shortens the wait of forceDeleteStep. Its requests must complete within that time, also on a loaded machine.
const shortDetachTimeout = 2 * time.Second

func TestReportAfterDetachTimeout(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	e.addNotReadyNode("off", outOfService)
	e.addNotReadyNode("hung")
	e.addNotReadyNode("recovered")
	e.runUnattended("node_selector: kubernetes.io/hostname=recovered").Expect(t, 0)
	fakecluster.Edit(e.Cluster, "", "recovered", ready)
	e.addAttachedVolume("off")

	connect := func(context.Context) (*client.Endpoint, error) {
		return client.LoadKubeconfig(e.DefaultEndpoint().WriteKubeconfig(), "")
	}
	api, err := client.Connect(t.Context(), connect, client.Options{Timeouts: operationtest.Timeouts, ReportProgress: func(string) {}})
	if err != nil {
		t.Fatal(err)
	}
	defer api.Close()
	state := &operation.ClusterState{API: api, ConfirmImpacts: operation.AcceptImpacts}
	selector, _ := ParseSelector("selector", "")
	plan, err := (&Operation{Selector: selector, MaxNodes: new(2)}).BuildPlan(t.Context(), state)
	if err != nil {
		t.Fatal(err)
	}
	for index, planned := range plan.Steps {
		if step, isForceDelete := planned.Step.(forceDeleteStep); isForceDelete {
			plan.Steps[index].Step = forceDeleteStep{step.nodeStep, shortDetachTimeout}
		}
	}
	results, err := operation.ApplyPlan(t.Context(), plan, state)
	if err != nil {
		t.Fatal(err)
	}
	report := BuildReport(results)
	actual := slices.Concat(report.Deleted, report.Kept, report.Uncordoned, report.Warnings)
	expected := []string{"off", "hung", "recovered", "off: timed out after 2s waiting for volume data to detach from off"}
	if !slices.Equal(actual, expected) {
		t.Errorf("expected %q, actual %q", expected, actual)
	}
}
