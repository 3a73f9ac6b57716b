package teardown_test

import (
	"regexp"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"nozzle/runner/kubernetes/fakecluster"
	"nozzle/runner/kubernetes/operation/operationtest"
)

// newLonghorn simulates longhorn-manager, which deletes the PersistentVolume and the claim of a deleted Volume.
func newLonghorn(t *testing.T, policyInDatabase string) *fixture {
	f := newFixture(t, longhornVolumes)
	f.addDeployment("longhorn-system", "longhorn-manager", "containers: [{image: 'longhornio/longhorn-manager:v1'}]")
	f.addVolume("db", "records", "driver.longhorn.io", policyInDatabase)
	f.addVolume("shop", "cache", "driver.longhorn.io", "Delete")
	for _, name := range []string{"records", "cache"} {
		f.add("Volume longhorn-system/"+name, "metadata: {finalizers: [longhorn.io]}")
	}
	const manager = "longhorn-system/longhorn-manager"
	f.addProvisioner(manager)
	f.addFinalizer(manager, longhornVolumes.Name(), "longhorn.io", func(cluster *fakecluster.Cluster, deleted *unstructured.Unstructured) {
		if volume := fakecluster.Get[corev1.PersistentVolume](cluster, "", deleted.GetName()); volume != nil {
			cluster.Delete(volume)
			deleteIfPresent(cluster, "persistentvolumeclaims "+volume.Spec.ClaimRef.Namespace+"/"+volume.Spec.ClaimRef.Name)
		}
	})
	return f
}

func TestLonghornVolumesThatStay(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name, policy, variables string
		exitStatus              int
		expected                string
		objects                 []string
	}{
		{
			"kept namespace", "Delete", "all_namespaces: true, teardown_keep_namespaces: db", 0, "Namespace longhorn-system is spared",
			[]string{"persistentvolumes records", "persistentvolumeclaims db/records", "!persistentvolumes cache", "!namespaces shop"},
		},
		{
			"Retain volume", "Retain", "all_namespaces: true", 0, "volumes that stay depend on it (records)",
			[]string{"persistentvolumes records", "volumes.longhorn.io longhorn-system/records", "!namespaces db"},
		},
		{
			"named provider", "Delete", "namespaces: [shop, longhorn-system]", 2, "longhorn-system cannot be torn down",
			[]string{"persistentvolumes records", "persistentvolumes cache"},
		},
		{
			"no volume stays", "Retain", "all_namespaces: true, teardown_delete_retained: true", 0, "!is spared",
			[]string{"!persistentvolumes records", "!namespaces longhorn-system"},
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			f := newLonghorn(t, test.policy)
			outcome := f.run(test.variables)
			f.expectObjects(test.objects...)
			outcome.Expect(t, test.exitStatus, test.expected)
		})
	}
}

func TestVolumeDependencies(t *testing.T) {
	t.Parallel()
	const refused, named = "volumes that stay depend on it (kept)", "those in storage may serve 1 volume of the driver"
	image := func(name string) string { return "spec: {containers: [{image: '" + name + "'}]}" }
	for _, test := range []struct{ name, identifier, members, volumeSpec, expected string }{
		{"Rook's operator", "Pod storage/p", image("rook/ceph:v1"), "csi: {driver: rook-ceph.rbd.csi.ceph.com}", refused},
		{"Rook's cluster", "Secret storage/s", "", "csi: {driver: x.test, volumeAttributes: {clusterID: storage}}", refused},
		{"OpenEBS's record", "ZFSVolume storage/h", "", "csi: {driver: zfs.csi.openebs.io, volumeHandle: h}", refused},
		{"LINSTOR", "Pod storage/p", image("quay.io/piraeusdatastore/linstor-csi"), "csi: {driver: linstor.csi.linbit.com}", refused},
		{
			"plugin directory", "Pod storage/p", "spec: {volumes: [{hostPath: {path: /var/lib/kubelet/plugins/acme.test}}]}",
			"csi: {driver: acme.test}", refused,
		},
		{"argument", "Pod storage/csi", "spec: {containers: [{args: [--driver-name=acme.test]}]}", "csi: {driver: acme.test}", refused},
		{
			"environment", "Pod storage/csi", "spec: {containers: [{env: [{name: DRIVER, value: acme.test}]}]}",
			"csi: {driver: acme.test}", refused,
		},
		{"credentials", "Secret storage/s", "", "csi: {driver: x.test, nodeStageSecretRef: {namespace: storage, name: s}}", refused},
		{"NFS server", "Service storage/nfs", "", "nfs: {server: nfs.storage.svc.cluster.local}", refused},
		{
			"shared disk", "PersistentVolume twin", `metadata: {annotations: {pv.kubernetes.io/provisioned-by: x.test}},
			spec: {persistentVolumeReclaimPolicy: Delete, csi: {driver: x.test, volumeHandle: h}, claimRef: {namespace: storage}}`,
			"csi: {driver: x.test, volumeHandle: h}", refused,
		},
		{"another driver", "Pod storage/p", image("public.ecr.aws/aws-efs-csi-driver"), "csi: {driver: ebs.csi.aws.com}", named},
		{"no provider", "Pod storage/p", image("nginx"), "csi: {driver: ebs.csi.aws.com}", "!may serve"},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, newResource("zfs.openebs.io", "zfsvolumes", "ZFSVolume"))
			f.add(test.identifier, test.members)
			f.add("PersistentVolume kept", "spec: {claimRef: {namespace: db, name: kept}, %s}", test.volumeSpec)
			exitStatus := map[string]int{refused: 2}[test.expected]
			f.Run(operationtest.Command{ExtraVariables: "{namespaces: storage}", Check: true}).Expect(t, exitStatus, test.expected)
		})
	}
}

func TestVolumesOfSparedProviderProtectTheirProvider(t *testing.T) {
	t.Parallel()
	f := newLonghorn(t, "Retain")
	f.addDeployment("zfs", "openebs-zfs", "")
	f.addVolume("longhorn-system", "backups", "zfs.csi.openebs.io", "Delete")
	f.run("all_namespaces: true").Expect(t, 0, "Namespace zfs is spared")
	f.expectObjects("deployments.apps zfs/openebs-zfs", "persistentvolumes backups")
}

// local-path-provisioner deletes a volume with an ownerless pod in its own namespace. If that pod is deleted before it has
// finished, the attempt fails, and the next one uses the same name.
func TestHelperPodsOfProviderAreNotDeleted(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.addDeployment("local-path-storage", "local-path-provisioner", "")
	f.addVolume("shop", "data", "rancher.io/local-path", "Delete")
	const helper = "local-path-storage/helper-pod-delete-data"
	f.AddController("local-path-provisioner", func(cluster *fakecluster.Cluster) {
		if len(listReleasedVolumes(cluster)) > 0 && findObject(cluster, "pods "+helper) == nil {
			cluster.Create(parseObject("Pod "+helper, "spec: {nodeName: w1, containers: [{image: busybox}]}"))
		}
	})
	// The helper pod has not finished when the timeout expires.
	f.run("all_namespaces: true, teardown_timeout: 1").Expect(t, 2, "did not end within", "!came back")
	f.expectObjects("deployments.apps local-path-storage/local-path-provisioner")
	if actual := f.listMutations(); slices.Contains(actual, "delete pods "+helper) {
		t.Errorf("expected the helper pod to be left to its provisioner, actual %q", actual)
	}
	f.addProvisioner("local-path-storage/local-path-provisioner")
	f.run("all_namespaces: true").Expect(t, 0)
	f.expectObjects("!persistentvolumes data", "!namespaces local-path-storage")
}

func TestProviderOrder(t *testing.T) {
	t.Parallel()
	f := newFixture(t, widgets)
	f.add("Pod storage/driver", "spec: {containers: [{image: 'registry.test/csi-node:1'}]}")
	f.add("Widget storage/pool", "")
	f.add("Pod storage/osd", "metadata: {%s}, spec: {volumes: [{persistentVolumeClaim: {claimName: osd}}]}", ownedBy("Widget", "pool"))
	f.add("PersistentVolumeClaim storage/osd", "")
	f.add("Pod storage/consumer", "spec: {volumes: [{persistentVolumeClaim: {claimName: own}}]}")
	f.add("PersistentVolumeClaim storage/own", "")
	f.add("Pod shop/operator", "spec: {serviceAccountName: operator}")
	f.grantWrite("shop", "operator", widgets.Group, widgets.Plural)
	f.add("Deployment named/plain", "")
	f.add("StatefulSet whole/plain", "")
	outcome := f.run("namespaces: [shop, storage, named, whole], teardown_providers: [named/plain, whole]")
	outcome.Expect(t, 0)
	expected := []string{
		"1. Pods: 1 Pod", "2. Claims: 1 PersistentVolumeClaim", "3. Custom resources (providers): 1 Widget",
		"4. Pods (providers' state): 1 Pod", "5. Claims (providers' state): 1 PersistentVolumeClaim",
		"6. Workloads (providers): 1 Deployment, 1 StatefulSet", "7. Pods (providers): 2 Pod", "8. Namespaces: 4 Namespace",
	}
	if actual := regexp.MustCompile(`(?m)^\d\. .*`).FindAllString(outcome.Output, -1); !slices.Equal(actual, expected) {
		t.Errorf("expected the stages %q, actual %q", expected, actual)
	}
}
