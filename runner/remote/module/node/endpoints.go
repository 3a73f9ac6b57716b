package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/nodeapi"
	"nozzle/runner/remote/sys"
)

func removeEndpoints(ctx context.Context, call *module.Call, arguments *nodeapi.RemoveEndpointsArguments) (module.Result, error) {
	// One finder computes all edits, so that an invalid edit fails the module before the first write.
	findEndpoints := func(h *host, ctx context.Context) (finding, error) {
		etcdEndpoints, etcdErr := h.findEtcdEndpoints(ctx, arguments.EtcdAddresses)
		upstreams, proxyErr := h.findProxyUpstreams(ctx, arguments.APIServerAddresses)
		return joinFindings(etcdEndpoints, upstreams), errors.Join(etcdErr, proxyErr)
	}
	return newHost(call, arguments.Layout, arguments.TimeoutSeconds).removeFindings(ctx, findEndpoints)
}

// addHostAliases returns addresses, with the host of each endpoint that resolves only to those addresses.
func addHostAliases(ctx context.Context, addresses, endpoints []string) []string {
	result := slices.Clone(addresses)
	for _, endpoint := range endpoints {
		isKept := func(resolved string) bool { return !nodeapi.MatchEndpointHost(resolved, addresses) }
		if !nodeapi.MatchEndpointHost(endpoint, result) && !slices.ContainsFunc(resolveEndpoint(ctx, endpoint), isKept) {
			result = append(result, nodeapi.ParseEndpointHost(endpoint))
		}
	}
	return result
}

// configUpdate is an edit of the configuration file of a daemon.
type configUpdate struct {
	path, description string
	edit              func(content string) (string, error)
	// isDaemonOutdated forces a reload even if edit changes nothing.
	isDaemonOutdated bool
	// writeInPlace preserves the inode, which a bind mount of the file refers to.
	writeInPlace bool
	// reload makes the daemon use content, which has been written to path, and waits until the daemon is healthy.
	reload func(ctx context.Context, content string) error
}

// getJournalPath returns the path of a file that holds the previous content of configPath from before the write until after
// the health check. It is outside the manifest directory, and its presence means that an update was interrupted.
func (l layout) getJournalPath(configPath string) string {
	return filepath.Join(l.ConfigDir, ".nozzle-previous-"+filepath.Base(configPath))
}

// planUpdate returns a finding that writes the edited file and reloads the daemon, and reverts both if the reload fails.
func (h *host) planUpdate(update configUpdate) (finding, error) {
	current := readText(update.path)
	updated, err := update.edit(current)
	if err != nil {
		return finding{}, fmt.Errorf("%s: %w", update.path, err)
	}
	journalPath := h.getJournalPath(update.path)
	if updated == current && !update.isDaemonOutdated && !pathExists(journalPath) {
		return finding{}, nil
	}
	previous := current
	// The journal is obsolete if another program has changed the file since the interruption.
	journal := readText(journalPath)
	if edited, err := update.edit(journal); err == nil && edited == current {
		previous = journal
	}
	loadContent := func(ctx context.Context, content string) (err error) {
		switch {
		case content == readText(update.path):
		case update.writeInPlace:
			err = os.WriteFile(update.path, []byte(content), 0o600)
		default:
			// The temporary file's name starts with a dot, so the kubelet does not read it as a manifest.
			err = h.replaceFile(ctx, update.path, content)
		}
		if err != nil {
			return err
		}
		return update.reload(ctx, content)
	}
	return finding{[]string{update.description + " in " + update.path}, func(ctx context.Context) error {
		if err := sys.WriteFile(ctx, h.Env, journalPath, strings.NewReader(previous), sys.Attributes{Mode: 0o600}); err != nil {
			return err
		}
		err := loadContent(ctx, updated)
		if err == nil {
			return os.Remove(journalPath)
		}
		err = fmt.Errorf("remove %s from %s: %w", update.description, update.path, err)
		if ctx.Err() != nil || previous == updated {
			return err
		}
		if restoreErr := loadContent(ctx, previous); restoreErr != nil {
			return fmt.Errorf("%w; restoring the previous configuration also failed: %w", err, restoreErr)
		}
		return errors.Join(fmt.Errorf("%w; the previous configuration was restored", err), os.Remove(journalPath))
	}}, nil
}

// findEtcdEndpoints finds addresses in the API server's static pod manifest or unit, and in kubespray's kubeadm configuration.
func (h *host) findEtcdEndpoints(ctx context.Context, addresses []string) (finding, error) {
	if len(addresses) == 0 {
		return finding{}, nil
	}
	description := "etcd endpoint " + strings.Join(addresses, ", ")
	processes := listProcesses()
	servers := listAPIServers(processes)
	for _, server := range servers {
		addresses = addHostAliases(ctx, addresses, strings.Split(server.getFlag("etcd-servers"), ","))
	}
	filter := etcdEndpointFilter(addresses)
	update := configUpdate{
		path: h.findAPIServerConfig(), description: description, edit: filter.removeEndpoints,
		isDaemonOutdated: slices.ContainsFunc(servers, filter.matchesServer),
	}
	isUnit := filepath.Base(update.path) == apiServerUnit
	runsKubelet := len(filterDaemons(processes, "kubelet")) > 0
	switch {
	case update.isDaemonOutdated && update.path == "":
		return finding{}, fmt.Errorf("%s uses %s, but neither a manifest in %s/manifests nor %s/%s sets --etcd-servers",
			servers[0], description, h.ConfigDir, unitDirectory, apiServerUnit)
	case update.isDaemonOutdated && !isUnit && !runsKubelet:
		return finding{}, fmt.Errorf("cannot restart the static pod of %s, because the kubelet is not running", update.path)
	case isUnit:
		shouldRun := len(servers) > 0 || pathExists(h.getJournalPath(update.path))
		update.reload = func(ctx context.Context, content string) error {
			return h.reloadAPIServerUnit(ctx, filter, content, shouldRun)
		}
	case runsKubelet:
		update.reload = func(ctx context.Context, content string) error { return h.waitForAPIServer(ctx, filter, content) }
	default:
		update.reload = func(context.Context, string) error {
			h.addWarning("the change to %s was not checked, because the kubelet is not running", update.path)
			return nil
		}
	}
	var serverConfig finding
	var serverErr error
	if update.path != "" {
		serverConfig, serverErr = h.planUpdate(update)
	}
	path := filepath.Join(h.ConfigDir, "kubeadm-config.yaml")
	kubeadmConfig, err := filter.removeEndpoints(readText(path))
	if err != nil {
		return finding{}, errors.Join(serverErr, fmt.Errorf("%s: %w", path, err))
	}
	return joinFindings(serverConfig, h.planReplacement(description, path, kubeadmConfig)), serverErr
}

// planReplacement returns a finding that replaces the content of path, or an empty finding if the file has that content.
func (h *host) planReplacement(description, path, content string) finding {
	if content == readText(path) {
		return finding{}
	}
	return finding{[]string{description + " in " + path}, func(ctx context.Context) error { return h.replaceFile(ctx, path, content) }}
}

// findAPIServerConfig returns the path of the static pod manifest or unit file that sets --etcd-servers, or "".
func (l layout) findAPIServerConfig() string {
	manifests := listMatchingPaths(filepath.Join(l.ConfigDir, "manifests"),
		"kube-apiserver.y*ml", "kube-apiserver.json", "kube-apiserver.manifest")
	for _, path := range append(manifests, filepath.Join(unitDirectory, apiServerUnit)) {
		if strings.Contains(readText(path), "--etcd-servers") {
			return path
		}
	}
	return ""
}

// etcdEndpointFilter holds the hosts of the etcd endpoints to remove.
type etcdEndpointFilter []string

func (f etcdEndpointFilter) removeEndpoints(text string) (string, error) {
	return nodeapi.RemoveEtcdEndpoints(text, f)
}

func (f etcdEndpointFilter) matchesText(text string) bool {
	edited, err := f.removeEndpoints(text)
	return err != nil || edited != text
}

func (f etcdEndpointFilter) matchesServer(server apiServer) bool {
	return f.matchesText(strings.Join(server.argv, " "))
}

// reloadAPIServerUnit makes systemd load the unit file, which has content. If shouldRun is true, it restarts an outdated server.
func (h *host) reloadAPIServerUnit(ctx context.Context, filter etcdEndpointFilter, content string, shouldRun bool) error {
	if err := h.runSystemctl(ctx, "daemon-reload"); err != nil || !shouldRun {
		return err
	}
	action := "start"
	for _, server := range listAPIServers(listProcesses()) {
		if filter.matchesServer(server) != filter.matchesText(content) {
			action = "restart"
			if err := h.terminateAPIServer(ctx, server); err != nil {
				return err
			}
		}
	}
	// A unit that exceeded its start limit refuses to start. The command fails for a unit that is not loaded.
	_ = h.runSystemctl(ctx, "reset-failed", apiServerUnit)
	if err := h.runSystemctl(ctx, action, "--no-block", apiServerUnit); err != nil {
		return err
	}
	return h.waitForAPIServer(ctx, filter, content)
}

// waitForAPIServer waits until an API server with the etcd endpoints of content, its manifest or unit file, is ready.
func (h *host) waitForAPIServer(ctx context.Context, filter etcdEndpointFilter, content string) error {
	err := retryUntilSuccess(ctx, h.timeout, func(ctx context.Context) error {
		servers := listAPIServers(listProcesses())
		if len(servers) == 0 {
			return errAPIServerNotRunning
		}
		for _, server := range servers {
			if filter.matchesServer(server) == filter.matchesText(content) {
				continue
			}
			var killErr error
			// The kubelet would wait 30 s for the open watches of the old server before it starts the new one.
			if server.hasClosedListener(ctx) {
				_, killErr = server.killAfter(ctx, apiServerDrainTimeout)
			}
			return errors.Join(fmt.Errorf("%s has --etcd-servers=%s", server, server.getFlag("etcd-servers")), killErr)
		}
		return h.checkReadiness(ctx, servers[0].getLocalAddress(), servers[0].getFlag("advertise-address"))
	})
	if err != nil {
		return fmt.Errorf("kube-apiserver was not ready within timeout=%s: %w", h.timeout, err)
	}
	return nil
}
