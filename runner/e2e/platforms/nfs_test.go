package platforms

import (
	"fmt"
	"strings"
	"testing"

	"nozzle/runner/e2e/lab"
)

const podDirectory = "/var/lib/kubelet/pods/0b7f6c1e"

// mountVolume serves a directory, mounts it and a subPath of it as the kubelet does, and then drops the packets to the server.
// actimeo=0 gives the expired attribute cache of a long outage, and the long lease keeps the client out of state recovery.
// The parameters are the pod's directory and the NFS version.
const mountVolume = `
volume=%[1]s/volumes/kubernetes.io~nfs/data sub_path=%[1]s/volume-subpaths/data/app/0
mkdir -p /srv/export/logs $volume $sub_path
echo '/srv/export 127.0.0.1(rw,no_root_squash,no_subtree_check)' >/etc/exports
printf '[nfsd]\ngrace-time=10\nlease-time=3600\n' >/etc/nfs.conf
systemctl start rpcbind nfs-server
mount -t nfs -o hard,nolock,actimeo=0,vers=%[2]s 127.0.0.1:/srv/export $volume
mount --bind $volume/logs $sub_path
echo stored | tee $volume/file $sub_path/file
cat $volume/file
nft 'add table ip outage; add chain ip outage input { type filter hook input priority 0; }; add rule ip outage input tcp dport 2049 drop'
`

// deleteVolume stops the server first: a deletion would wait for the unmounted client to return its delegation.
const deleteVolume = "nft delete table ip outage; systemctl stop nfs-server; rm -r /srv/export"

func testUnresponsiveNFS(t *testing.T, guest *lab.Guest) {
	for _, test := range []struct{ name, version, duringOutage, expectedWarning string }{
		{"blocked reader", "3", "cat $volume/file &>/dev/null &", "was busy"},
		// The unmount blocks while the client returns its read delegation and ends its session.
		{"blocked unmount", "4.2", "", "did not unmount within 10s"},
	} {
		t.Run(test.name, func(t *testing.T) {
			guest.RunScript(t, fmt.Sprintf(mountVolume, podDirectory, test.version)+test.duringOutage)
			t.Cleanup(func() { guest.RunScript(t, deleteVolume) })

			guest.RunPlaybook(t, lab.Nozzle(), "testdata/nfs.yml", "-e", "pod_directory="+podDirectory).Succeeded(t)
			if output := runReset(t, guest, "-e", "reset_timeout=10"); !strings.Contains(output, test.expectedWarning) {
				t.Errorf("expected a warning with %q, actual output:\n%s", test.expectedWarning, output)
			}
			assertEqualText(t, "stored\nstored\n", guest.RunScript(t, "cat /srv/export/file /srv/export/logs/file"))
			if actual := guest.RunScript(t, "cat /proc/self/mounts; ls -d /var/lib/*"); strings.Contains(actual, "/var/lib/kubelet") {
				t.Errorf("expected no mount or directory /var/lib/kubelet, actual:\n%s", actual)
			}
		})
	}
}
