// Package drain cordons Nodes, evicts their pods and deletes them. Every change is conditional on the object's UID.
package drain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"nozzle/runner/kubernetes/client"
	"nozzle/runner/kubernetes/humanize"
	"nozzle/runner/kubernetes/object"
	"nozzle/runner/source"
)

// ErrTimeout means that pods or volumes remained on the node at the drain's deadline.
var ErrTimeout = errors.New("the drain timed out")

// Options configures Drain.
type Options struct {
	Timeout time.Duration
	// GracePeriodSeconds is a number of seconds, or PodGracePeriod.
	GracePeriodSeconds int
	// Force deletes the pods that remain at the deadline, and all pods at once if the node is NotReady.
	Force bool
	// SkipWait evicts without waiting for termination. It is for a host whose kubelet is stopped and so cannot report it.
	SkipWait bool
}

// Result lists pods as namespace/name. Each pod is in exactly one list.
type Result struct {
	// Evicted are the pods whose eviction the API server accepted.
	Evicted      []string `json:"evicted"`
	ForceDeleted []string `json:"force_deleted"`
	NotEvicted   []string `json:"not_evicted"`
}

type podOutcome int

const (
	notEvicted podOutcome = iota
	evicted
	forceDeleted
)

type drainer struct {
	Options
	client  *client.Client
	node    *corev1.Node
	pods    []*corev1.Pod
	pending client.PendingSet
	// outcomes is parallel to pods. Each element is written by one goroutine at a time.
	outcomes []podOutcome
}

// Drain evicts pods from node, which the caller has cordoned, and waits until they have terminated and their volumes are
// detached. The result is valid on failure too.
func Drain(ctx context.Context, c *client.Client, node *corev1.Node, pods []*corev1.Pod, options Options) (Result, error) {
	d := &drainer{Options: options, client: c, node: node, pods: pods, outcomes: make([]podOutcome, len(pods))}
	err := d.drainPods(ctx)
	var result Result
	lists := [...]*[]string{notEvicted: &result.NotEvicted, evicted: &result.Evicted, forceDeleted: &result.ForceDeleted}
	for i, pod := range pods {
		list := lists[d.outcomes[i]]
		*list = append(*list, object.FormatPodName(pod))
	}
	return result, err
}

func (d *drainer) drainPods(ctx context.Context) error {
	if d.Force && !object.IsNodeReady(d.node) {
		return d.forceDeleteRemaining(ctx)
	}
	defer d.client.StartProgressReports(d.pending.ListDescriptions)()
	timed, cancel := context.WithTimeout(ctx, d.Timeout)
	defer cancel()
	err := d.evictAll(timed)
	switch {
	case err == nil || timed.Err() == nil || ctx.Err() != nil:
		return err
	case d.Force:
		return d.forceDeleteRemaining(ctx)
	}
	// What was last seen of the pods is no explanation if the API has stopped responding since.
	if _, err := d.client.Get(ctx, object.Nodes, d.node.Name); err != nil {
		return err
	}
	return source.Errorf(source.Position{}, "%w on Node %s after %s, waiting for:\n  %s",
		ErrTimeout, d.node.Name, d.Timeout, strings.Join(d.pending.ListDescriptions(), "\n  ")).
		Hintf("raise drain_timeout, or pass -e allow_ungraceful_removal=true to force-delete these pods, " +
			"which can corrupt their volumes if the node is still running")
}

func (d *drainer) evictAll(ctx context.Context) error {
	// The group has no limit, because blocked evictions must not delay the others.
	group, groupContext := errgroup.WithContext(ctx)
	for i, pod := range d.pods {
		d.pending.Add(pod.UID, fmt.Sprintf("pod %s to be evicted", object.FormatPodName(pod)))
		group.Go(func() error {
			if err := d.evictWithRetries(groupContext, pod); err != nil {
				return err
			}
			d.outcomes[i] = evicted
			d.markTerminating(pod)
			return nil
		})
	}
	if !d.SkipWait {
		group.Go(func() error {
			return d.client.WaitForDeletion(groupContext, object.SelectPodsOnNode(d.node.Name), d.pods, d.pending.Remove)
		})
	}
	if err := group.Wait(); err != nil || d.Force || d.SkipWait {
		return err
	}
	return WaitForDetachment(ctx, d.client, d.node.Name, &d.pending)
}

func (d *drainer) markTerminating(pod *corev1.Pod) {
	description := fmt.Sprintf("pod %s to terminate", object.FormatPodName(pod))
	if !object.IsNodeReady(d.node) {
		description += ", which its NotReady node cannot confirm"
	}
	d.pending.Update(pod.UID, description)
	if d.SkipWait {
		d.pending.Remove(pod.UID)
	}
}

// evictWithRetries repeats a blocked eviction whenever a budget in the pod's namespace changes, and periodically, since
// nothing signals that a webhook would now admit it.
func (d *drainer) evictWithRetries(ctx context.Context, pod *corev1.Pod) error {
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer cancel()
	budgetChanged := make(chan struct{}, 1)
	startWatch := sync.OnceFunc(func() {
		watcher.Go(func() {
			// If the watch fails, the periodic attempts continue and report the cause.
			_ = d.client.Watch(ctx, Budgets.InNamespace(pod.Namespace), "", func(client.Change[Budget]) {
				select {
				case budgetChanged <- struct{}{}:
				default:
				}
			})
		})
	})
	for {
		err := Evict(ctx, d.client, pod, d.GracePeriodSeconds)
		blocked, isBlocked := errors.AsType[*BlockedError](err)
		if !isBlocked {
			return err
		}
		description := fmt.Sprintf("pod %s, whose eviction is blocked by %s", blocked.PodName, blocked.Reason)
		if d.pending.Update(pod.UID, description) {
			d.client.ReportProgress("waiting for " + description)
		}
		startWatch()
		select {
		case <-budgetChanged:
		case <-time.After(d.client.Timeouts.Stall):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// forceDeleteRemaining deletes those of the drain's pods that still exist, and no pod that has appeared since.
func (d *drainer) forceDeleteRemaining(ctx context.Context) error {
	current, err := d.client.List(ctx, object.SelectPodsOnNode(d.node.Name))
	remaining := slices.DeleteFunc(slices.Clone(d.pods), func(pod *corev1.Pod) bool {
		return !slices.ContainsFunc(current, func(other *corev1.Pod) bool { return other.UID == pod.UID })
	})
	if len(remaining) == 0 {
		return err
	}
	d.client.ReportProgress(fmt.Sprintf("force-deleting from %s: %s", d.node.Name, humanize.JoinNames(object.FormatPodNames(remaining))))
	return client.ForEach(ctx, remaining, func(ctx context.Context, pod *corev1.Pod) error {
		err := ForceDelete(ctx, d.client, pod)
		if err == nil {
			d.outcomes[slices.Index(d.pods, pod)] = forceDeleted
		}
		return err
	})
}
