package node

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"nozzle/runner/remote/nodeapi"
)

// proxyType describes one of the local load balancers for the API that kubespray installs as a static pod.
type proxyType struct {
	program, manifestName string
	// defaultPath is the configuration's path on the host, and containerPath is its path in the program's image.
	defaultPath, containerPath string
	// configFlag is the program's option for the configuration's path.
	configFlag string
	// reloadSignal makes the master process start new workers, and stop the old workers gracefully.
	reloadSignal syscall.Signal
	// The first group of sectionPattern matches the API's section. serverPattern matches one server in that section, and its
	// first group matches the server's host:port.
	sectionPattern, serverPattern string
}

var (
	nginxProxy = proxyType{
		program: "nginx", manifestName: "nginx-proxy.yml", defaultPath: "/etc/nginx/nginx.conf", containerPath: "/etc/nginx/nginx.conf",
		configFlag: "c", reloadSignal: syscall.SIGHUP,
		sectionPattern: `\bupstream\s+kube_apiserver\s*\{([^}]*)\}`,
		serverPattern:  `\bserver\s+([^\s;]+)[^;]*;`,
	}
	haproxyProxy = proxyType{
		program: "haproxy", manifestName: "haproxy.yml", defaultPath: "/etc/haproxy/haproxy.cfg",
		containerPath: "/usr/local/etc/haproxy/haproxy.cfg", configFlag: "f", reloadSignal: syscall.SIGUSR2,
		sectionPattern: `(?ms)^\s*backend\s+kube_api_backend\s(.*?)` +
			`(?:^\s*(?:backend|frontend|listen|defaults|global|resolvers|peers|ring)\s|\z)`,
		serverPattern: `(?m)^[ \t]*server[ \t]+\S+[ \t]+(\S+)[^\r\n]*`,
	}
)

// proxyUpstream is a server directive, with its byte offsets in the configuration.
type proxyUpstream struct {
	endpoint   string
	start, end int
}

// blankComments replaces each byte of a comment with a space, which preserves the offsets.
func blankComments(config string) string {
	return regexp.MustCompile(`#[^\r\n]*`).ReplaceAllStringFunc(config, func(comment string) string {
		return strings.Repeat(" ", len(comment))
	})
}

// parseUpstreams returns the servers in the API's section of a configuration.
func (t proxyType) parseUpstreams(config string) (upstreams []proxyUpstream) {
	if config == "" {
		return nil
	}
	config = blankComments(config)
	section := regexp.MustCompile(t.sectionPattern).FindStringSubmatchIndex(config)
	if section == nil {
		return nil
	}
	offset, body := section[2], config[section[2]:section[3]]
	for _, match := range regexp.MustCompile(t.serverPattern).FindAllStringSubmatchIndex(body, -1) {
		upstreams = append(upstreams, proxyUpstream{body[match[2]:match[3]], offset + match[0], offset + match[1]})
	}
	return upstreams
}

// removeUpstreams removes the servers whose host is one of addresses, and the lines that had no other directive.
func (t proxyType) removeUpstreams(config string, addresses []string) (string, error) {
	upstreams := t.parseUpstreams(config)
	removedCount := 0
	for _, upstream := range slices.Backward(upstreams) {
		if !nodeapi.MatchEndpointHost(upstream.endpoint, addresses) {
			continue
		}
		removedCount++
		before, after := config[:upstream.start], config[upstream.end:]
		lineStart := strings.LastIndexByte(before, '\n') + 1
		restOfLine, nextLines, _ := strings.Cut(after, "\n")
		if strings.TrimSpace(before[lineStart:]+blankComments(restOfLine)) == "" {
			before, after = before[:lineStart], nextLines
		}
		config = before + after
	}
	if removedCount > 0 && removedCount == len(upstreams) {
		return "", fmt.Errorf("%s would have no API server without %s", t.program, strings.Join(addresses, ", "))
	}
	return config, nil
}

// proxyConfig is the configuration file of a local load balancer for the API.
type proxyConfig struct {
	proxyType
	path      string
	endpoints []string
}

// listProxyConfigs lists the configurations that have API servers. A manifest's hostPath overrides the default directory.
func (l layout) listProxyConfigs() (configs []proxyConfig) {
	for _, kind := range []proxyType{nginxProxy, haproxyProxy} {
		config := proxyConfig{proxyType: kind, path: kind.defaultPath}
		_, volumes, _ := strings.Cut(readText(filepath.Join(l.ConfigDir, "manifests", kind.manifestName)), "hostPath")
		if hostPath := findYAMLValue(volumes, "path"); filepath.IsAbs(hostPath) {
			fileName := filepath.Base(kind.defaultPath)
			config.path = filepath.Join(strings.TrimSuffix(hostPath, "/"+fileName), fileName)
		}
		for _, upstream := range kind.parseUpstreams(readText(config.path)) {
			config.endpoints = append(config.endpoints, upstream.endpoint)
		}
		if config.endpoints != nil {
			configs = append(configs, config)
		}
	}
	return configs
}

func (l layout) resolveProxyUpstreams(ctx context.Context) (addresses []string) {
	for _, config := range l.listProxyConfigs() {
		for _, endpoint := range config.endpoints {
			addresses = append(addresses, resolveEndpoint(ctx, endpoint)...)
		}
	}
	return addresses
}

func isSameFile(path, otherPath string) bool {
	info, err := os.Stat(path)
	otherInfo, otherErr := os.Stat(otherPath)
	return err == nil && otherErr == nil && os.SameFile(info, otherInfo)
}

// isFileBindMount reports whether visiblePath is a mount of the file hostPath, and not of its directory.
func isFileBindMount(visiblePath, hostPath string) bool {
	return isSameFile(visiblePath, hostPath) && !isSameFile(filepath.Dir(visiblePath), filepath.Dir(hostPath))
}

// findMaster returns the master process that serves the API, and the path of its configuration through its root directory.
// Other instances of the program, such as an ingress controller, have no section for the API.
func (c proxyConfig) findMaster() (master process, visiblePath string, found bool) {
	instances := slices.DeleteFunc(listProcesses(), func(p process) bool { return p.command != c.program || !p.usesHostNetwork() })
	for _, instance := range instances {
		if slices.ContainsFunc(instances, func(parent process) bool { return parent.pid == instance.parentPID }) {
			continue
		}
		// nginx joins its arguments into one process title.
		arguments := process{argv: strings.Fields(strings.Join(instance.argv, " "))}
		path := instance.getProcPath("root" + cmp.Or(arguments.getFlag(c.configFlag), c.containerPath))
		if c.parseUpstreams(readText(path)) != nil {
			return instance, path, true
		}
	}
	return process{}, "", false
}

// findProxyUpstreams finds addresses in the configuration of the local load balancers.
func (h *host) findProxyUpstreams(ctx context.Context, addresses []string) (finding, error) {
	if len(addresses) == 0 {
		return finding{}, nil
	}
	var findings []finding
	for _, config := range h.listProxyConfigs() {
		hosts := addHostAliases(ctx, addresses, config.endpoints)
		master, visiblePath, isRunning := config.findMaster()
		found, err := h.planUpdate(configUpdate{
			path: config.path, description: "API server " + strings.Join(addresses, ", "),
			edit:         func(content string) (string, error) { return config.removeUpstreams(content, hosts) },
			writeInPlace: isRunning && isFileBindMount(visiblePath, config.path),
			reload: func(ctx context.Context, content string) error {
				if !isRunning {
					h.addWarning("the change to %s was not checked, because %s is not running", config.path, config.program)
					return nil
				}
				if readText(visiblePath) != content {
					return fmt.Errorf("%s (PID %d) reads another copy of the file; restart it", config.program, master.pid)
				}
				return h.reloadProxy(ctx, config.proxyType, master, content)
			},
		})
		if err != nil {
			return finding{}, err
		}
		findings = append(findings, found)
	}
	return joinFindings(findings...), nil
}
