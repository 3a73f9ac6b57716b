package notready

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nozzle/runner/kubernetes/object"
	"nozzle/runner/remote/sys"
)

const (
	// shutdownTaintKey is set by a cloud controller while the machine is off.
	shutdownTaintKey = "node.cloudprovider.kubernetes.io/shutdown"
	// ownTaintPrefix starts the value of the out-of-service taints that this operation sets. Kubernetes reads only their key.
	ownTaintPrefix = "nozzle-last-heartbeat-"
)

// Fence is the user's command that powers a Node's machine off.
type Fence struct {
	// Command is run by /bin/sh on the controller. It may contain credentials, so it is never shown.
	Command string
	Timeout time.Duration
	Env     sys.Env
}

// isConfigured is false for a blank command, whose success would prove nothing.
func (f Fence) isConfigured() bool { return strings.TrimSpace(f.Command) != "" }

func (f Fence) runCommand(ctx context.Context, node *corev1.Node) error {
	ctx, cancel := context.WithTimeoutCause(ctx, f.Timeout, fmt.Errorf("it did not exit within fence_timeout (%s)", f.Timeout))
	defer cancel()
	environment := f.Env.With("NODE_NAME="+node.Name, "NODE_PROVIDER_ID="+node.Spec.ProviderID)
	return sys.Command{Argv: []string{"/bin/sh", "-c", f.Command}, Env: environment}.Do(ctx)
}

// buildOwnTaint returns the out-of-service taint that records that node's machine is off. Its value includes the kubelet's last
// heartbeat, so the taint stops being proof if the machine runs again, even if no run of this operation observes it Ready.
func buildOwnTaint(node *corev1.Node) corev1.Taint {
	heartbeat := max(object.GetReadyCondition(node).LastHeartbeatTime.Unix(), 0)
	return corev1.Taint{
		Key: corev1.TaintNodeOutOfService, Value: ownTaintPrefix + strconv.FormatInt(heartbeat, 10), Effect: corev1.TaintEffectNoExecute,
	}
}

func isOwnTaint(taint corev1.Taint) bool {
	return taint.Key == corev1.TaintNodeOutOfService && strings.HasPrefix(taint.Value, ownTaintPrefix)
}

func hasOwnTaint(node *corev1.Node) bool { return slices.ContainsFunc(node.Spec.Taints, isOwnTaint) }

func listForeignTaints(node *corev1.Node) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(node.Spec.Taints), isOwnTaint)
}

// isOutOfService reports whether node has an out-of-service taint that is a user's, or this operation's and still valid.
func isOutOfService(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Key == corev1.TaintNodeOutOfService && (!isOwnTaint(taint) || taint.Value == buildOwnTaint(node).Value)
	})
}

// isProvenOff reports whether a taint proves that node's machine is off.
func isProvenOff(node *corev1.Node) bool {
	isShutdownTaint := func(taint corev1.Taint) bool { return taint.Key == shutdownTaintKey }
	return isOutOfService(node) || slices.ContainsFunc(node.Spec.Taints, isShutdownTaint)
}
