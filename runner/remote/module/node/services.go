package node

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	unitDirectory = "/etc/systemd/system"
	// logindDropInPath is written by the kubelet for graceful node shutdown.
	logindDropInPath = "/etc/systemd/logind.conf.d/99-kubelet.conf"
)

// isPackagedUnit reports whether a unit comes from a system package, and not from an installer such as kubespray. A reset
// keeps the files of packages, so that the package database stays consistent and the host can join again.
func isPackagedUnit(unit string) bool {
	hasUnit := func(prefix string) bool { return pathExists(prefix + "/systemd/system/" + unit) }
	return !hasUnit("/etc") && slices.ContainsFunc([]string{"/lib", "/usr/lib", "/usr/local/lib"}, hasUnit)
}

// ownsContainerd reports whether an installer installed containerd for Kubernetes, and nothing else uses it.
func (l layout) ownsContainerd() bool {
	isForeignShim := func(p process) bool { return p.isShim() && p.getFlag("namespace") != "k8s.io" }
	return (l.ContainerManager == "auto" || l.ContainerManager == "containerd") && !isPackagedUnit("containerd.service") &&
		!pathExists("/var/lib/docker/containers") && !l.hasForeignNamespace() && !slices.ContainsFunc(listProcesses(), isForeignShim)
}

// hasForeignNamespace detects other users of containerd even if their containers are stopped: containerd keeps a directory
// for each namespace that has run a container.
func (l layout) hasForeignNamespace() bool {
	namespaces, _ := os.ReadDir(l.ContainerdStorageDir + "/io.containerd.runtime.v2.task")
	return slices.ContainsFunc(namespaces, func(namespace os.DirEntry) bool { return namespace.Name() != "k8s.io" })
}

func (l layout) ownsCRIO() bool {
	return (l.ContainerManager == "auto" || l.ContainerManager == "crio") && !isPackagedUnit("crio.service")
}

func listKubeletUnits() []string {
	return []string{"kubelet.service", "k8s-certs-renew.timer", "k8s-certs-renew.service"}
}

// listRuntimeUnits lists the runtime's units, and those of the components that usually run as pods.
func (l layout) listRuntimeUnits() []string {
	units := []string{
		apiServerUnit, "kube-controller-manager.service", "kube-scheduler.service", "kube-proxy.service", "calico-node.service",
	}
	if !isPackagedUnit("cri-dockerd.service") {
		units = append(units, "cri-dockerd.socket", "cri-dockerd.service")
	}
	if l.ownsContainerd() {
		units = append(units, "containerd.service")
	}
	if l.ownsCRIO() {
		units = append(units, "crio.service")
	}
	return units
}

func (l layout) listEtcdUnits() []string {
	if !l.Etcd {
		return nil
	}
	return []string{"etcd.service", "etcd-events.service"}
}

func (h *host) findKubeletUnits(ctx context.Context) (finding, error) {
	return h.findActiveUnits(ctx, listKubeletUnits())
}

func (h *host) findRuntimeUnits(ctx context.Context) (finding, error) {
	return h.findActiveUnits(ctx, h.listRuntimeUnits())
}

func (h *host) findEtcdUnits(ctx context.Context) (finding, error) {
	return h.findActiveUnits(ctx, h.listEtcdUnits())
}

func (h *host) runSystemctl(ctx context.Context, arguments ...string) error {
	return h.Tool(append([]string{"systemctl"}, arguments...)...).Do(ctx)
}

// findActiveUnits finds those of units that are active or enabled.
func (h *host) findActiveUnits(ctx context.Context, units []string) (finding, error) {
	if units == nil {
		return finding{}, nil
	}
	output, err := h.Tool(append([]string{"systemctl", "show", "--property=Id,ActiveState,UnitFileState"}, units...)...).Output(ctx)
	var descriptions, activeUnits, enabledUnits []string
	for block := range strings.SplitSeq(strings.TrimSpace(output), "\n\n") {
		properties := map[string]string{}
		for line := range strings.Lines(block) {
			name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
			properties[name] = value
		}
		unit := properties["Id"]
		if state := properties["ActiveState"]; unit != "" && state != "inactive" && state != "failed" {
			activeUnits, descriptions = append(activeUnits, unit), append(descriptions, "running "+unit)
		}
		if properties["UnitFileState"] == "enabled" {
			enabledUnits, descriptions = append(enabledUnits, unit), append(descriptions, "enabled "+unit)
		}
	}
	return finding{descriptions, func(ctx context.Context) error {
		if enabledUnits != nil {
			// findUnitFiles reloads systemd once, after the wipe.
			if err := h.runSystemctl(ctx, append([]string{"disable", "--no-reload"}, enabledUnits...)...); err != nil {
				return err
			}
		}
		if activeUnits == nil {
			return nil
		}
		return h.runSystemctl(ctx, append([]string{"stop"}, activeUnits...)...)
	}}, err
}

func (h *host) findUnitFiles(context.Context) (finding, error) {
	var paths []string
	units := slices.Concat(listKubeletUnits(), h.listRuntimeUnits(), h.listEtcdUnits())
	for _, unit := range units {
		if !isPackagedUnit(unit) {
			paths = append(paths, joinPaths(unitDirectory, unit, unit+".d")...)
		}
	}
	paths = filterExistingPaths(paths)
	return finding{paths, func(ctx context.Context) error {
		if err := removeTrees(ctx, paths); err != nil {
			return err
		}
		_ = h.runSystemctl(ctx, append([]string{"reset-failed"}, units...)...) // fails for each unit that is not loaded
		return h.runSystemctl(ctx, "daemon-reload")
	}}, nil
}

// findLogindDropIn finds the kubelet's override of InhibitDelayMaxSec.
func (h *host) findLogindDropIn(context.Context) (finding, error) {
	return finding{filterExistingPaths([]string{logindDropInPath}), func(ctx context.Context) error {
		if err := os.Remove(logindDropInPath); err != nil {
			return err
		}
		_ = os.Remove(filepath.Dir(logindDropInPath))                     // fails if it has other files
		_ = h.runSystemctl(ctx, "kill", "--signal=HUP", "systemd-logind") // fails if logind is not running
		return nil
	}}, nil
}
