package node

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"nozzle/runner/remote/sys"
)

// listDataDirectories lists the directories to wipe that may be mount points, or symlinks to another file system.
func (l layout) listDataDirectories() []string {
	directories := []string{l.KubeletDir, l.EtcdConfigDir, l.ConfigDir, "/var/log/pods"}
	if l.Etcd {
		directories = append(directories, l.EtcdDataDir, l.EtcdEventsDataDir)
	}
	if l.ownsContainerd() {
		directories = append(directories, l.ContainerdStorageDir, l.ContainerdStateDir)
	}
	return directories
}

func isFlatcar() bool {
	return slices.Contains(strings.Fields(strings.ReplaceAll(readText("/etc/os-release"), `"`, "")), "ID=flatcar")
}

// listInstalledPaths lists the other files and directories that an installer, the kubelet or a network plugin may create.
func (l layout) listInstalledPaths() []string {
	ownsContainerd, hasPackagedKubelet := l.ownsContainerd(), isPackagedUnit("kubelet.service")
	paths := slices.Concat(
		listCNIPaths(ownsContainerd, hasPackagedKubelet),
		joinPaths("/etc", "calico", "cilium", "flannel", "bash_completion.d/kubectl.sh", "NetworkManager/conf.d/calico.conf",
			"NetworkManager/conf.d/k8s.conf", "origin/ovn"),
		joinPaths("/etc/modules-load.d", "kube_proxy-ipvs.conf", "kubespray-br_netfilter.conf", "kubespray-kata-containers.conf"),
		joinPaths("/run", "calico", "cilium", "flannel", "kubernetes", "nodeagent"),
		joinPaths("/var/lib", "calico", "cilium", "kube-router", "kube-proxy"),
		joinPaths("/var/log", "calico", "containers", "kube-ovn"),
		joinPaths("/sys/fs/bpf", "cilium", "calico"),
		listMatchingPaths("/sys/fs/bpf/tc/globals", "cilium_*"),
		[]string{"/usr/libexec/kubernetes"},
	)
	var programs, containerdPrograms []string
	if !hasPackagedKubelet {
		paths = append(paths, joinPaths("/etc", "crictl.yaml", "bash_completion.d/crictl")...)
		programs = []string{
			"kubelet", "kubeadm", "kubectl", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "crictl",
			"cri-dockerd", "calicoctl", "calicoctl.sh", "cilium", "kubectl-ko", "kubernetes-scripts", "k8s-certs-renew.sh",
		}
	}
	if l.Etcd && !isPackagedUnit("etcd.service") {
		paths = append(paths, joinPaths("/etc", "etcd.env", "etcd-events.env")...)
		programs = append(programs, "etcd", "etcd-events", "etcdctl", "etcdctl.sh", "etcdutl", "etcd-scripts")
	}
	if ownsContainerd {
		paths = append(paths, "/etc/containerd", "/etc/nerdctl", "/etc/bash_completion.d/nerdctl", "/opt/containerd")
		programs = append(programs, "nerdctl")
		containerdPrograms = []string{
			"containerd", "containerd-shim", "containerd-shim-runc-v1", "containerd-shim-runc-v2", "containerd-stress", "ctr", "runc",
		}
	}
	paths = slices.Concat(paths, joinPaths(l.BinDir, programs...), joinPaths(l.ContainerdBinDir, containerdPrograms...))
	if isFlatcar() {
		// /usr is read-only, so kubespray's bootstrap role overrides the inventory's bin_dir with /opt/bin.
		paths = slices.DeleteFunc(paths, func(path string) bool { return isWithinDirectory(path, "/usr") })
		paths = slices.Concat(paths, joinPaths("/opt/bin", slices.Concat(programs, containerdPrograms)...))
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// listCNIPaths lists the configuration, state and programs of the CNI plugins.
func listCNIPaths(ownsContainerd, hasPackagedKubelet bool) []string {
	if podmanUsesCNI() {
		return []string{fallbackCNIConfigPath}
	}
	paths := []string{"/var/lib/cni"}
	if !hasPackagedKubelet {
		paths = append(paths, "/opt/cni")
	}
	switch {
	case !ownsContainerd:
		// containerd 2.1 and later exits if its CNI configuration directory is deleted, and creates it at startup.
		return append(paths, listMatchingPaths(cniConfigDirectory, "*")...)
	case hasPackagedKubelet:
		return append(paths, cniConfigDirectory)
	}
	return append(paths, filepath.Dir(cniConfigDirectory))
}

// listOpenVSwitchPaths lists the files of the Open vSwitch that kube-ovn runs in a pod. Without kube-ovn they are the host's.
func listOpenVSwitchPaths() []string {
	if !pathExists("/etc/origin/ovn") && !pathExists("/var/log/kube-ovn") {
		return nil
	}
	paths := []string{"/etc/origin/openvswitch", "/opt/ovs-config"}
	if !slices.ContainsFunc([]string{"ovs-vswitchd.service", "openvswitch.service", "openvswitch-switch.service"}, isPackagedUnit) {
		paths = append(paths, "/etc/openvswitch", "/run/openvswitch", "/var/log/openvswitch", "/run/ovn", "/var/log/ovn")
	}
	return filterExistingPaths(paths)
}

// listProxyPaths lists the configuration files of the local load balancer, with kubespray's backups of them.
func (l layout) listProxyPaths() (paths []string) {
	for _, config := range l.listProxyConfigs() {
		for _, backup := range listMatchingPaths(filepath.Dir(config.path), filepath.Base(config.path)+".*~") {
			if config.parseUpstreams(readText(backup)) != nil {
				paths = append(paths, backup)
			}
		}
		paths = append(paths, config.path)
	}
	return paths
}

func (h *host) listHomeDirectories() []string {
	return slices.Compact([]string{"/root", h.Env.Get("HOME")})
}

// listUserKubeconfigs lists the copies of admin.conf, which have one server and this cluster's CA, and their caches.
func (h *host) listUserKubeconfigs() (paths []string) {
	clusterHashes := h.listCAHashes()
	for _, home := range h.listHomeDirectories() {
		kubeconfig := readText(filepath.Join(home, ".kube/config"))
		hashes := hashKubeconfigCAs(kubeconfig)
		if hashes != nil && len(findYAMLValues(kubeconfig, "server")) == 1 && slices.Equal(hashes, clusterHashes) {
			paths = append(paths, filterExistingPaths(joinPaths(home, ".kube/cache", ".kube/config"))...)
		}
	}
	return paths
}

// requiresRemoval reports whether path exists. A mount point, or a symlink to a directory, only has to be empty.
func requiresRemoval(path string, mountPoints map[string]bool) bool {
	if resolved := sys.Resolve(path); mountPoints[resolved] || isSymlink(path) {
		entries, _ := os.ReadDir(resolved)
		return len(entries) > 0
	}
	return pathExists(path)
}

func (h *host) findFiles(context.Context) (finding, error) {
	mounts, err := sys.Mounts()
	mountPoints := map[string]bool{}
	for _, mount := range mounts {
		mountPoints[mount.Mountpoint] = true
	}
	// These are identified by other files, so they are deleted first. An interrupted wipe can then be resumed.
	dependentPaths := slices.Concat(h.listUserKubeconfigs(), h.listProxyPaths(), listOpenVSwitchPaths())
	directories := slices.DeleteFunc(h.listDataDirectories(), func(path string) bool { return !requiresRemoval(path, mountPoints) })
	paths := slices.DeleteFunc(h.listInstalledPaths(), func(path string) bool {
		return !isSymlink(path) && !requiresRemoval(path, mountPoints)
	})
	return finding{slices.Concat(dependentPaths, directories, paths), func(ctx context.Context) error {
		if backups := h.listEtcdBackups(); backups != nil {
			h.addWarning("these etcd backups remain on the host, and contain the cluster's Secrets: %s", strings.Join(backups, ", "))
		}
		if err := removeTrees(ctx, dependentPaths); err != nil {
			return err
		}
		trees, err := expandSymlinkedDirectories(directories)
		if err != nil {
			return err
		}
		err = removeTrees(ctx, append(paths, trees...))
		h.removeEmptyParents(dependentPaths)
		return err
	}}, err
}

// expandSymlinkedDirectories replaces each symlink in directories with the entries of its target.
func expandSymlinkedDirectories(directories []string) (paths []string, err error) {
	for _, directory := range directories {
		if !isSymlink(directory) {
			paths = append(paths, directory)
			continue
		}
		// removeTree would empty an entry that is a mount point, so any mount below the target is an error.
		target := sys.Resolve(directory)
		if err := sys.ForeseeRemoveTree(target); err != nil {
			return nil, err
		}
		paths = append(paths, listMatchingPaths(target, "*")...)
	}
	return paths, nil
}

// removeEmptyParents removes the directories that an installer created for deletedPaths and for kubespray's user manifests.
// rmdir fails for a directory that has other files.
func (h *host) removeEmptyParents(deletedPaths []string) {
	var directories []string
	for _, path := range deletedPaths {
		if parent := filepath.Dir(path); sys.RefuseSystemDirectory(parent) == nil && parent != "/var/log" {
			directories = append(directories, parent)
		}
	}
	for _, home := range h.listHomeDirectories() {
		directories = append(directories, joinPaths(home, "kube-manifests/kubernetes", "kube-manifests")...)
	}
	for _, directory := range directories {
		_ = syscall.Rmdir(directory)
	}
}

func removeTrees(ctx context.Context, paths []string) error {
	return runConcurrently(paths, func(_ int, path string) error { return removeTree(ctx, path) })
}

// removeTree extends sys.RemoveTree: it clears immutable flags, and succeeds if path is a mount point that it emptied.
func removeTree(ctx context.Context, root string) error {
	err := sys.RemoveTree(ctx, root)
	if _, hasMounts := errors.AsType[*sys.MountsError](err); errors.Is(err, fs.ErrPermission) && !hasMounts {
		mounts, _ := sys.MountsBelow(sys.Resolve(root))
		_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.IsDir() && !entry.Type().IsRegular() {
				return nil //nolint:nilerr // the second removal reports any path that it cannot delete
			}
			if slices.ContainsFunc(mounts, func(mount *sys.Mount) bool { return isWithinDirectory(sys.Resolve(path), mount.Mountpoint) }) {
				return fs.SkipDir
			}
			_ = clearImmutableFlags(path)
			return nil
		})
		err = sys.RemoveTree(ctx, root)
	}
	if errors.Is(err, sys.ErrMountPoint) {
		return nil
	}
	return err
}
