package engine

import (
	"slices"
	"strings"

	"nozzle/runner/source"
)

// The strategies, connections and become methods that a run accepts.
var (
	Strategies    = []string{"linear", "free", "host_pinned", "debug"}
	Connections   = []string{"ssh", "local", "smart", "paramiko", "paramiko_ssh", "mitogen_ssh"}
	BecomeMethods = []string{"sudo", "su", "doas"}
)

// CheckStrategy refuses a strategy that Nozzle does not have.
func CheckStrategy(name string) error { return checkName("strategy", strategyName(name), Strategies) }

// CheckConnection refuses a connection plugin that Nozzle does not have.
func CheckConnection(name string) error { return checkName("connection", name, Connections) }

// CheckBecomeMethod refuses a become method that Nozzle does not have.
func CheckBecomeMethod(name string) error { return checkName("become method", name, BecomeMethods) }

func checkName(kind, name string, known []string) error {
	if slices.Contains(known, pluginName(name)) {
		return nil
	}
	return source.Errorf(source.Position{}, "the %s '%s' is not supported", kind, name).Hintf("Nozzle has %s", strings.Join(known, ", "))
}

// pluginName drops the collection.
func pluginName(name string) string { return name[strings.LastIndexByte(name, '.')+1:] }

// strategyName takes Mitogen's strategies for Ansible's, from which they differ only in speed.
func strategyName(name string) string { return strings.TrimPrefix(pluginName(name), "mitogen_") }
