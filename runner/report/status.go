package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"nozzle/runner/event"
)

const (
	// statusDelay is how long a task runs before it gets a status line, and statusInterval how often that is redrawn.
	statusDelay    = 2 * time.Second
	statusInterval = 250 * time.Millisecond
	// maxStatusHosts is more than fit on a line.
	maxStatusHosts = 30
)

// Status keeps a line below the output on a terminal: how many hosts are done, and who is still running.
type Status struct {
	display *Display

	mu      sync.Mutex
	done    int
	running map[string]event.Working
	since   map[string]time.Time
	ticking bool
}

// Emit follows who is working.
func (s *Status) Emit(e event.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch e := e.(type) {
	case *event.Task:
		if s.done = 0; !e.Interleaved {
			clear(s.running)
		}
	case event.Working:
		s.running[e.Host], s.since[e.Host] = e, time.Now()
		if !s.ticking {
			s.ticking = true
			time.AfterFunc(statusInterval, s.tick)
		}
	case event.Result:
		if !e.Item {
			delete(s.running, e.Host)
			s.done++
		}
	case event.PlayStart, event.Recap:
		clear(s.running)
	}
}

func (s *Status) tick() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.display.showStatus(s.line(time.Now()))
	if s.ticking = len(s.running) > 0; s.ticking {
		time.AfterFunc(statusInterval, s.tick)
	}
}

// line is the text for a moment, or "" if nobody has been running for long. The longest-running hosts come first.
func (s *Status) line(now time.Time) string {
	hosts := slices.SortedFunc(maps.Keys(s.running), func(a, b string) int { return cmp.Or(s.since[a].Compare(s.since[b]), cmp.Compare(a, b)) })
	if len(hosts) == 0 || now.Sub(s.since[hosts[0]]) < statusDelay {
		return ""
	}
	task, hosts := s.running[hosts[0]].Task, hosts[:min(len(hosts), maxStatusHosts)]
	for i, host := range hosts {
		hosts[i] += " " + now.Sub(s.since[host]).Truncate(time.Second).String()
		if task.Interleaved {
			hosts[i] += " [" + s.running[host].Task.Name + "]"
		}
	}
	if task.Interleaved {
		return "running: " + strings.Join(hosts, ", ")
	}
	return fmt.Sprintf("%d/%d done, running: %s", s.done, task.Hosts, strings.Join(hosts, ", "))
}

// showStatus replaces the status line. Any other output erases it first.
func (d *Display) showStatus(text string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.eraseStatus()
	if text != "" && !d.statusBarred && inForeground(d.screen) {
		// With wrapping off, the terminal itself cuts the line to its width, whatever the width of each character.
		d.out.WriteString("\x1b[?7l" + d.paint(colorDebug, strings.Join(strings.Fields(printable(text)), " ")) + "\x1b[?7h")
		d.statusShown = true
	}
	d.out.Flush()
}

func (d *Display) eraseStatus() {
	if d.statusShown {
		d.out.WriteString("\r\x1b[K")
		d.statusShown = false
	}
}
