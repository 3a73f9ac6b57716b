package removenode

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"nozzle/runner/kubernetes/client"
	"nozzle/runner/kubernetes/operation"
	"nozzle/runner/remote/nodeapi"
)

// endpointSetting is a value in a ConfigMap that holds the API's address: the YAML field of a key, or the key's whole value.
type endpointSetting struct{ namespace, configMap, key, field string }

var (
	kubeadmConfig = endpointSetting{"kube-system", "kubeadm-config", "ClusterConfiguration", "controlPlaneEndpoint"}
	// joinSettings are read when a host joins, so changing them restarts nothing.
	joinSettings = []endpointSetting{{"kube-public", "cluster-info", "kubeconfig", "server"}, kubeadmConfig}
	// runtimeSettings are read by running pods, which the user must restart: kube-proxy, and Calico in eBPF mode.
	runtimeSettings = []endpointSetting{
		{"kube-system", "kube-proxy", "kubeconfig.conf", "server"},
		{"kube-system", "kubernetes-services-endpoint", "KUBERNETES_SERVICE_HOST", ""},
		{"tigera-operator", "kubernetes-services-endpoint", "KUBERNETES_SERVICE_HOST", ""},
	}
)

func (s endpointSetting) String() string { return s.namespace + "/" + s.configMap }

// findEndpoint returns the line of text in which the setting names one of addresses, and the endpoint in that line.
func (s endpointSetting) findEndpoint(text string, addresses []string) (line, endpoint string) {
	for line := range strings.Lines(text) {
		rest, hasField := strings.CutPrefix(strings.TrimSpace(line), s.field+":")
		endpoint := strings.TrimPrefix(strings.Trim(rest, ` "'`), "https://")
		if (hasField || s.field == "") && nodeapi.MatchEndpointHost(endpoint, addresses) {
			return line, endpoint
		}
	}
	return "", ""
}

// EndpointChange removes hosts from the ConfigMaps that kubeadm reads.
type EndpointChange struct {
	// An endpoint whose host is among APIServerAddresses is replaced by NewEndpoint, which is a host:port.
	APIServerAddresses []string
	NewEndpoint        string
	// EtcdAddresses are removed from the API servers' etcd endpoints.
	EtcdAddresses []string
}

func (c EndpointChange) rewrite(setting endpointSetting, text string) (string, error) {
	if line, endpoint := setting.findEndpoint(text, c.APIServerAddresses); line != "" {
		replacement := c.NewEndpoint
		if strings.HasPrefix(replacement, "[") && !strings.ContainsAny(line, `"'/`) {
			replacement = `"` + replacement + `"` // an unquoted bracket would start a YAML sequence
		}
		text = strings.Replace(text, line, strings.Replace(line, endpoint, replacement, 1), 1)
	}
	if setting != kubeadmConfig {
		return text, nil
	}
	return nodeapi.RemoveEtcdEndpoints(text, c.EtcdAddresses)
}

// Apply returns the names of the ConfigMaps that it has changed.
func (c EndpointChange) Apply(ctx context.Context, api *client.Client) (changedNames []string, err error) {
	for _, setting := range joinSettings {
		buildPatch := func(configMap *corev1.ConfigMap) (client.MergePatch, error) {
			text, err := c.rewrite(setting, configMap.Data[setting.key])
			if err != nil || text == configMap.Data[setting.key] {
				return nil, err
			}
			return client.MergePatch{"data": client.MergePatch{setting.key: text}}, nil
		}
		changed, err := api.Modify(ctx, client.ConfigMaps.InNamespace(setting.namespace), setting.configMap, buildPatch)
		if changed {
			changedNames = append(changedNames, setting.configMap)
		}
		if err != nil {
			return changedNames, fmt.Errorf("updating the ConfigMap %s: %w", setting, err)
		}
	}
	return changedNames, nil
}

func (p *planner) buildEndpointChange() EndpointChange {
	return EndpointChange{p.controlPlane.apiServerAddresses, p.controlPlane.remainingEndpoint, p.controlPlane.etcdAddresses}
}

func (p *planner) readSetting(ctx context.Context, setting endpointSetting) (string, error) {
	configMap, err := p.state.API.Get(ctx, client.ConfigMaps.InNamespace(setting.namespace), setting.configMap)
	if configMap == nil {
		return "", err
	}
	return configMap.Data[setting.key], nil
}

func (p *planner) planConfigMaps(ctx context.Context) error {
	change := p.buildEndpointChange()
	for _, setting := range runtimeSettings {
		text, err := p.readSetting(ctx, setting)
		if err != nil {
			return err
		}
		if _, endpoint := setting.findEndpoint(text, change.APIServerAddresses); endpoint != "" {
			p.plan.Blockf("the ConfigMap %s names only the API server that is leaving (%s); change it and restart its pods first", setting, endpoint)
		}
	}
	for _, setting := range joinSettings {
		text, err := p.readSetting(ctx, setting)
		if err != nil {
			return err
		}
		rewritten, err := change.rewrite(setting, text)
		_, endpoint := setting.findEndpoint(text, change.APIServerAddresses)
		switch {
		case err != nil:
			p.plan.Blockf("the ConfigMap %s: %w; add the other etcd members to it first", setting, err)
		case endpoint != "":
			p.plan.AddNotef("", "ConfigMap %s: replace %s with %s", setting, endpoint, change.NewEndpoint)
		case rewritten != text:
			p.plan.AddNotef("", "ConfigMap %s: remove the etcd endpoints that leave", setting)
		}
	}
	return nil
}

type updateConfigMapsStep struct {
	operation.BaseStep
	planner *planner
}

func (s updateConfigMapsStep) Apply(ctx context.Context, _ operation.Target) (operation.Outcome, error) {
	changedNames, err := s.planner.buildEndpointChange().Apply(ctx, s.planner.state.API)
	return operation.Outcome{Changed: changedNames != nil, Summary: "updated " + strings.Join(changedNames, " and ")}, err
}
