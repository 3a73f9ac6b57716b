package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"nozzle/runner/remote/sys"
)

func (h *host) findVolumeMounts(context.Context) (finding, error) {
	return h.findMountsBelow(h.KubeletDir)
}

// findMounts finds the mounts of volumes, of the runtime and of the network plugin.
func (h *host) findMounts(context.Context) (finding, error) {
	directories := append(joinPaths(h.ContainerdStateDir, "io.containerd.grpc.v1.cri", "io.containerd.runtime.v2.task/k8s.io"),
		h.KubeletDir, "/run/calico", "/run/cilium")
	if h.ownsContainerd() {
		directories = append(directories, h.ContainerdStateDir)
	}
	return h.findMountsBelow(directories...)
}

func (h *host) findMountsBelow(directories ...string) (finding, error) {
	var prefixes, descriptions []string
	for _, directory := range directories {
		prefixes = append(prefixes, sys.Resolve(directory)+"/")
	}
	mounts, err := listMounts(prefixes)
	for _, mount := range mounts {
		descriptions = append(descriptions, "mount "+mount.Mountpoint)
	}
	return finding{descriptions, func(ctx context.Context) error { return h.unmountAll(ctx, prefixes) }}, err
}

// listMounts lists the mounts whose mount point starts with one of prefixes.
func listMounts(prefixes []string) ([]*sys.Mount, error) {
	mounts, err := sys.Mounts()
	return slices.DeleteFunc(mounts, func(mount *sys.Mount) bool { return !hasAnyPrefix(mount.Mountpoint, prefixes...) }), err
}

// unmountAll repeatedly unmounts the leaves of the mount tree under prefixes. It fails only if an iteration removes no mount,
// so a mount that is already gone, or is shadowed until a later iteration, is not an error.
func (h *host) unmountAll(ctx context.Context, prefixes []string) error {
	var unmountErr error
	for previousCount := -1; ; {
		mounts, err := listMounts(prefixes)
		if err != nil || len(mounts) == 0 {
			return err
		}
		if len(mounts) == previousCount {
			return errors.Join(fmt.Errorf("cannot unmount %s, so no file was deleted; reboot the host and run the playbook again",
				mounts[len(mounts)-1].Mountpoint), unmountErr)
		}
		previousCount = len(mounts)
		mountsByID, hasChild := map[int]*sys.Mount{}, map[int]bool{}
		for _, mount := range mounts {
			mountsByID[mount.ID] = mount
		}
		for _, mount := range mounts {
			// A recursive bind mount is in the peer group of its source, so an unmount in it would propagate to the host's own mount.
			parent := mountsByID[mount.Parent]
			if parent != nil && parent.Mountpoint != mount.Mountpoint && strings.Contains(parent.Optional, "shared:") {
				if err := h.runWithTimeout(ctx, "mount", "--no-canonicalize", "--make-private", parent.Mountpoint); err != nil {
					return fmt.Errorf("cannot unmount %s without unmounting its bind source; reboot and run the playbook again: %w",
						mount.Mountpoint, err)
				}
				parent.Optional = ""
			}
			hasChild[mount.Parent] = true
		}
		leaves := slices.DeleteFunc(mounts, func(mount *sys.Mount) bool { return hasChild[mount.ID] })
		unmountErr = runConcurrently(leaves, func(_ int, mount *sys.Mount) error { return h.unmountLeaf(ctx, mount) })
	}
}

// runWithTimeout runs a command that may block in the kernel, and stops waiting for it after h.timeout.
func (h *host) runWithTimeout(ctx context.Context, argv ...string) error {
	ctx, cancel := context.WithTimeout(ctx, h.timeout)
	defer cancel()
	return h.Tool(argv...).Do(ctx)
}

// unmountLeaf unmounts a mount that has no children, lazily if it is busy or the unmount times out.
func (h *host) unmountLeaf(ctx context.Context, mount *sys.Mount) error {
	// These file systems have no server to wait for and no data to flush.
	if slices.Contains([]string{"tmpfs", "ramfs", "nsfs", "proc", "cgroup2", "bpf"}, mount.FSType) {
		return detachMount(mount.Mountpoint)
	}
	// The options prevent umount and its helper programs from accessing the file system.
	command := []string{"umount", "--no-canonicalize", "--internal-only", mount.Mountpoint}
	err := h.runWithTimeout(ctx, command...)
	if err == nil || ctx.Err() != nil {
		return err
	}
	cause, lazyCommand, timedOut := "was busy", slices.Insert(command, 1, "--lazy"), errors.Is(err, context.DeadlineExceeded)
	if timedOut {
		cause, lazyCommand = fmt.Sprintf("did not unmount within %s", h.timeout), slices.Insert(lazyCommand, 1, "--force")
	}
	if h.runWithTimeout(ctx, lazyCommand...) == nil || timedOut {
		h.requireReboot("%s (%s) %s; it was detached and its data is unchanged, but the kernel may still reference it",
			mount.Mountpoint, mount.Source, cause)
	}
	return err
}
