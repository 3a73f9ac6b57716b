package node

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"nozzle/runner/remote/nodeapi"
	"nozzle/runner/remote/sys"
)

// layout adds the host-side methods to nodeapi.Layout.
type layout nodeapi.Layout

// validatePaths refuses a data directory that other software shares, which a partly empty variable can produce.
func (l layout) validatePaths() error {
	sharedDirectories := []string{
		"/var/lib", "/var/log", "/var/cache", "/var/backups", "/etc/ssl", "/etc/pki", "/etc/systemd",
		"/usr/local", "/usr/lib", "/usr/bin", "/usr/share", "/usr/local/bin",
	}
	for variable, directory := range map[string]string{
		"kube_config_dir": l.ConfigDir, "kubelet_root_dir": l.KubeletDir, "containerd_storage_dir": l.ContainerdStorageDir,
		"containerd_state_dir": l.ContainerdStateDir, "etcd_config_dir": l.EtcdConfigDir, "etcd_data_dir": l.EtcdDataDir,
		"etcd_events_data_dir": l.EtcdEventsDataDir,
	} {
		if !filepath.IsAbs(directory) {
			return fmt.Errorf("%s must be an absolute path, and is %q", variable, directory)
		}
		resolved := sys.Resolve(directory)
		if err := sys.RefuseSystemDirectory(resolved); err != nil {
			return fmt.Errorf("%s: %w", variable, err)
		}
		if slices.Contains(sharedDirectories, resolved) {
			return fmt.Errorf("%s: refusing to remove the shared directory %s; check the path for an empty variable", variable, directory)
		}
	}
	if !filepath.IsAbs(l.BinDir) || !filepath.IsAbs(l.ContainerdBinDir) {
		return fmt.Errorf("bin_dir and containerd_bin_dir must be absolute paths, and are %q and %q", l.BinDir, l.ContainerdBinDir)
	}
	return nil
}

// readManifests maps the path of each static pod manifest to its content. Like the kubelet, it ignores hidden files.
func (l layout) readManifests() map[string]string {
	manifests := map[string]string{}
	for _, path := range listMatchingPaths(filepath.Join(l.ConfigDir, "manifests"), "[^.]*") {
		manifests[path] = readText(path)
	}
	return manifests
}

// listEtcdBackups lists the directories that kubespray creates when it restarts etcd, and the snapshots of etcd_remove.
func (l layout) listEtcdBackups() []string {
	return listMatchingPaths(l.SnapshotDir, "etcd-[0-9][0-9][0-9][0-9]-*_*", "etcd*-before-removing-*.db")
}

// listMatchingPaths lists the entries of directory whose name matches one of patterns. An unreadable directory has none.
func listMatchingPaths(directory string, patterns ...string) (paths []string) {
	entries, _ := os.ReadDir(directory)
	for _, entry := range entries {
		for _, pattern := range patterns {
			if matched, _ := filepath.Match(pattern, entry.Name()); matched {
				paths = append(paths, filepath.Join(directory, entry.Name()))
				break
			}
		}
	}
	return paths
}

func pathExists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func filterExistingPaths(paths []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return !pathExists(path) })
}

func isSymlink(path string) bool {
	_, err := os.Readlink(filepath.Clean(path))
	return err == nil
}

// readText returns the content of a file, or "" if it cannot be read.
func readText(path string) string {
	content, _ := os.ReadFile(path)
	return string(content)
}

// isWithinDirectory reports whether path is directory or a descendant of it. Both must be clean paths.
func isWithinDirectory(path, directory string) bool {
	return path == directory || strings.HasPrefix(path, directory+"/")
}

func hasAnyPrefix(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

func joinPaths(directory string, names ...string) []string {
	paths := make([]string, len(names))
	for index, name := range names {
		paths[index] = filepath.Join(directory, name)
	}
	return paths
}
