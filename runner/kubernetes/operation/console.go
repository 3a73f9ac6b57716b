package operation

import (
	"cmp"
	"sync"
	"time"

	"nozzle/runner/engine"
	"nozzle/runner/event"
	"nozzle/runner/kubernetes/hosts"
	"nozzle/runner/value"
)

// bannerDelay is the time after which a running step shows its TASK banner although it has reported nothing.
const bannerDelay = time.Second

// console turns steps into the engine's events. A step gets a task only once it has something to show.
type console struct {
	session *engine.Session

	mutex     sync.Mutex
	taskName  string
	hostCount int
	task      *event.Task
	timer     *time.Timer
	// unchanged holds the results that are shown only if the step gets a task.
	unchanged []StepResult
	// hasFailure is true once a host has been counted as failed or unreachable.
	hasFailure bool
}

func (c *console) beginTask(name string, hostCount int) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.taskName, c.hostCount, c.task, c.unchanged = name, hostCount, nil, nil
	var timer *time.Timer
	timer = time.AfterFunc(bannerDelay, func() {
		c.mutex.Lock()
		defer c.mutex.Unlock()
		if c.timer == timer {
			c.showTask()
		}
	})
	c.timer = timer
}

// endTask stops the timer. A failure that belongs to no target is still reported under the task's name.
func (c *console) endTask() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.timer != nil {
		c.timer.Stop()
	}
	c.timer = nil
}

// showTask requires the mutex.
func (c *console) showTask() *event.Task {
	if c.task == nil {
		c.task = c.session.StartTask(c.taskName, c.hostCount)
		for _, result := range c.unchanged {
			c.emitResult(result)
		}
	}
	return c.task
}

func (c *console) reportProgress(message string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.session.Emit(event.Message{Task: c.showTask(), Text: message})
}

// showReport shows text under the current task, whatever the callback settings are.
func (c *console) showReport(text string) {
	c.reportProgress("")
	c.session.Emit(event.Report{Text: text})
}

func (c *console) reportResult(result StepResult) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.task == nil && !result.Changed && result.err == nil && result.Warnings == nil {
		c.unchanged = append(c.unchanged, result)
		return
	}
	c.showTask()
	c.emitResult(result)
}

// emitResult requires the mutex.
func (c *console) emitResult(result StepResult) {
	data, status := value.DictOf("changed", result.Changed), event.OK
	switch {
	case hosts.IsUnreachable(result.err):
		status = event.Unreachable
		data.Set("unreachable", true)
	case result.err != nil:
		status = event.Failed
	case result.Changed:
		status = event.Changed
	}
	if details, err := hosts.EncodeDict(result.Details); err == nil {
		data.Update(details)
	}
	if message := cmp.Or(result.Error, result.Summary); message != "" {
		data.Set("msg", message)
	}
	for _, warning := range result.Warnings {
		c.session.Emit(event.Warning{Text: prefixTarget(result.Target, warning)})
	}
	c.hasFailure = c.hasFailure || result.err != nil
	c.session.ReportResult(event.Result{Task: c.task, Host: result.Target, Status: status, Data: data})
}

func prefixTarget(targetName, text string) string {
	if targetName == clusterTargetName {
		return text
	}
	return targetName + ": " + text
}
