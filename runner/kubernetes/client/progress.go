package client

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"nozzle/runner/kubernetes/humanize"
)

const (
	firstProgressDelay = 2 * time.Second
	progressInterval   = 10 * time.Second
)

// PendingSet holds a description of each object that is being waited for. The zero value is empty, and safe for concurrent use.
type PendingSet struct {
	mutex        sync.Mutex
	descriptions map[types.UID]string
}

// Add adds an object. Its description completes the phrase "waiting for".
func (p *PendingSet) Add(uid types.UID, description string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.descriptions == nil {
		p.descriptions = map[types.UID]string{}
	}
	p.descriptions[uid] = description
}

// Update replaces the description of an object that is still pending, and reports whether that changed it.
func (p *PendingSet) Update(uid types.UID, description string) bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if previous, pending := p.descriptions[uid]; !pending || previous == description {
		return false
	}
	p.descriptions[uid] = description
	return true
}

// Remove removes an object.
func (p *PendingSet) Remove(uid types.UID) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	delete(p.descriptions, uid)
}

// ListDescriptions returns the descriptions in sorted order.
func (p *PendingSet) ListDescriptions() []string {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return slices.Sorted(maps.Values(p.descriptions))
}

// StartProgressReports periodically reports what listPending returns, until stop is called.
func (c *Client) StartProgressReports(listPending func() []string) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	start := time.Now()
	var reporter sync.WaitGroup
	reporter.Go(func() {
		for delay := firstProgressDelay; Sleep(ctx, delay) == nil; delay = progressInterval {
			if pending := listPending(); len(pending) > 0 {
				c.ReportProgress(fmt.Sprintf("waiting (%s) for %s", time.Since(start).Round(time.Second), humanize.JoinNames(pending)))
			}
		}
	})
	return func() {
		cancel()
		reporter.Wait()
	}
}
