package node

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"nozzle/runner/remote/sys"
)

const (
	cniConfigDirectory = "/etc/cni/net.d"
	// fallbackCNIConfigPath sorts before any plugin's file, and a runtime uses the first file.
	fallbackCNIConfigPath = cniConfigDirectory + "/00-00-nozzle-reset.conflist"
	fallbackCNIConfig     = `{"cniVersion": "0.3.1", "name": "nozzle-reset", "plugins": [{"type": "loopback"}]}`
	// cniReloadTimeout limits the wait for a runtime to load fallbackCNIConfig. cri-dockerd polls every 5 s.
	cniReloadTimeout = 10 * time.Second
	// cniAttemptTimeout limits one removal in that time, because an attempt before the reload can hang in the original plugin.
	cniAttemptTimeout = 3 * time.Second
)

func (l layout) getContainerdSocket() string { return l.ContainerdStateDir + "/containerd.sock" }

// listCRISockets lists the paths at which a runtime may serve the kubelet.
func (l layout) listCRISockets() []string {
	if l.CRISocket != "" {
		return []string{strings.TrimPrefix(l.CRISocket, "unix://")}
	}
	socketsByManager := map[string]string{
		"containerd": l.getContainerdSocket(), "crio": "/run/crio/crio.sock", "docker": "/run/cri-dockerd.sock",
	}
	if socket, found := socketsByManager[l.ContainerManager]; found {
		return []string{socket}
	}
	return []string{socketsByManager["docker"], socketsByManager["crio"], socketsByManager["containerd"]}
}

// findPods finds the sandboxes for which isSelected is true, and removes them with stop. A runtime that is stopped or
// unresponsive is not an error: findPodProcesses then kills the containers.
func (h *host) findPods(
	ctx context.Context, isSelected func(context.Context, podSandbox) bool, stop func(context.Context, []podSandbox),
) finding {
	ctx, cancel := context.WithTimeout(ctx, h.timeout)
	defer cancel()
	var selected []podSandbox
	for _, socket := range h.listCRISockets() {
		client := newCRIClient(socket)
		sandboxes, err := client.listSandboxes(ctx)
		switch {
		case err == nil || hasGRPCCode(err, grpcUnimplemented): // Docker's own containerd has the CRI service disabled
		case errors.Is(err, os.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED):
			h.warnAboutStoppedRuntime(socket)
		default:
			h.addWarning("cannot list the pods of the container runtime at %s: %v", socket, err)
		}
		selected = append(selected, slices.DeleteFunc(sandboxes, func(s podSandbox) bool { return !isSelected(ctx, s) })...)
		client.transport.CloseIdleConnections()
	}
	return finding{describeAll(selected), func(ctx context.Context) error {
		stop(ctx, selected)
		for _, sandbox := range selected {
			sandbox.client.transport.CloseIdleConnections()
		}
		return ctx.Err()
	}}
}

func (l layout) isContainerdSocket(path string) bool {
	return sys.Resolve(path) == sys.Resolve(l.getContainerdSocket())
}

// warnAboutStoppedRuntime reports the sandboxes of a containerd that is not running, unless the wipe deletes its data.
func (h *host) warnAboutStoppedRuntime(socket string) {
	directory := h.ContainerdStorageDir + "/io.containerd.grpc.v1.cri/sandboxes"
	if count := len(listMatchingPaths(directory, "*")); count > 0 && h.isContainerdSocket(socket) && !h.ownsContainerd() {
		h.addWarning("containerd is not running, so %d pods remain in %s; start it and run the reset again", count, directory)
	}
}

// applyToSandboxes runs operation on all sandboxes within one timeout, so that a hung network plugin costs it once.
// It returns the sandboxes for which operation failed, and the first of their errors.
func applyToSandboxes(
	ctx context.Context, sandboxes []podSandbox, timeout time.Duration, operation func(podSandbox, context.Context) error,
) (failed []podSandbox, firstErr error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	errs := make([]error, len(sandboxes))
	_ = runConcurrently(sandboxes, func(index int, sandbox podSandbox) error {
		errs[index] = operation(sandbox, ctx)
		return nil
	})
	for index, err := range slices.Backward(errs) {
		if err != nil {
			failed, firstErr = append(failed, sandboxes[index]), err
		}
	}
	return failed, firstErr
}

// warnAboutSandboxes adds a warning whose format has a verb for the sandboxes and one for the first line of err.
func (h *host) warnAboutSandboxes(format string, sandboxes []podSandbox, err error) {
	if err != nil {
		message, _, _ := strings.Cut(err.Error(), "\n")
		h.addWarning(format, strings.Join(slices.Sorted(slices.Values(describeAll(sandboxes))), ", "), message)
	}
}

func (h *host) stopSandboxContainers(ctx context.Context, sandboxes []podSandbox) {
	failed, err := applyToSandboxes(ctx, sandboxes, h.timeout+h.gracePeriod, func(sandbox podSandbox, ctx context.Context) error {
		return sandbox.stopContainers(ctx, uint64(h.gracePeriod.Seconds()))
	})
	h.warnAboutSandboxes("the runtime could not stop %s, whose processes will be killed: %s", failed, err)
}

func (h *host) removeSandboxes(ctx context.Context, sandboxes []podSandbox) {
	failed, err := applyToSandboxes(ctx, sandboxes, h.timeout+h.gracePeriod, func(sandbox podSandbox, ctx context.Context) error {
		if h.gracePeriod > 0 {
			_ = sandbox.stopContainers(ctx, uint64(h.gracePeriod.Seconds())) // removeSandbox kills any that remain
		}
		return sandbox.removeSandbox(ctx)
	})
	// The wipe deletes the records of a containerd that is exclusive to Kubernetes. Any other runtime has to delete its own.
	if err != nil && (!h.isContainerdSocket(failed[0].client.socketPath) || !h.ownsContainerd()) {
		remaining, retryErr := h.removeSandboxesWithoutPlugin(ctx, failed)
		if retryErr == nil {
			h.warnAboutSandboxes("removed %s without the network plugin, which failed: %s", failed, err)
		}
		failed, err = remaining, retryErr
	}
	h.warnAboutSandboxes("the runtime could not remove %s, whose processes will be killed: %s", failed, err)
}

// removeSandboxesWithoutPlugin removes sandboxes under a temporary CNI configuration whose DEL always succeeds. A runtime keeps a
// sandbox until DEL succeeds, and Calico's DEL fails without the API. It returns the remaining sandboxes.
func (h *host) removeSandboxesWithoutPlugin(ctx context.Context, sandboxes []podSandbox) ([]podSandbox, error) {
	hadDirectory := pathExists(cniConfigDirectory)
	if err := os.MkdirAll(cniConfigDirectory, 0o755); err != nil {
		return sandboxes, err
	}
	if err := h.replaceFile(ctx, fallbackCNIConfigPath, fallbackCNIConfig); err != nil {
		return sandboxes, err
	}
	defer os.Remove(fallbackCNIConfigPath)
	// containerd's inotify watch ended when the directory was deleted. Containers keep running during a restart.
	if !hadDirectory && h.isContainerdSocket(sandboxes[0].client.socketPath) {
		if err := h.runSystemctl(ctx, "try-restart", "containerd.service"); err != nil {
			return sandboxes, err
		}
	}
	err := retryUntilSuccess(ctx, min(h.timeout, cniReloadTimeout), func(ctx context.Context) (err error) {
		sandboxes, err = applyToSandboxes(ctx, sandboxes, min(h.timeout/2, cniAttemptTimeout), podSandbox.removeSandbox)
		return err
	})
	return sandboxes, err
}

// findVolumeUsers finds the running pods with a volume that another pod may serve.
func (h *host) findVolumeUsers(ctx context.Context) (finding, error) {
	localPlugins := []string{"empty-dir", "projected", "secret", "configmap", "downward-api", "local-volume"}
	podsDirectory := sys.Resolve(h.KubeletDir) + "/pods"
	mounts, err := sys.MountsBelow(podsDirectory)
	podUIDs := map[string]bool{}
	for _, mount := range mounts {
		parts := strings.Split(strings.TrimPrefix(mount.Mountpoint, podsDirectory+"/"), "/") // UID/volumes/PLUGIN/NAME
		if len(parts) > 2 && parts[1] == "volumes" && !slices.Contains(localPlugins, strings.TrimPrefix(parts[2], "kubernetes.io~")) {
			podUIDs[parts[0]] = true
		}
	}
	if len(podUIDs) == 0 {
		return finding{}, err
	}
	return h.findPods(ctx, func(_ context.Context, sandbox podSandbox) bool {
		return podUIDs[sandbox.uid] && len(sandbox.runningContainerIDs) > 0
	}, h.stopSandboxContainers), nil
}

// findPodNetworkPods omits the host-network pods. They include the network plugin and the API server, which the removal of
// the other pods requires.
func (h *host) findPodNetworkPods(ctx context.Context) (finding, error) {
	return h.findPods(ctx, func(ctx context.Context, sandbox podSandbox) bool {
		usesHostNetwork, err := sandbox.usesHostNetwork(ctx)
		return err == nil && !usesHostNetwork
	}, h.removeSandboxes), nil
}

func (h *host) findAllPods(ctx context.Context) (finding, error) {
	return h.findPods(ctx, func(context.Context, podSandbox) bool { return true }, h.removeSandboxes), nil
}
