package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"nozzle/runner/config"
	"nozzle/runner/event"
)

// defaultSlowestShown is how many tasks the timing recap lists, unless task_output_limit says otherwise.
const defaultSlowestShown = 20

// Profile is the callback profile_tasks: a line of times before each task, and the slowest tasks at the end.
type Profile struct {
	*Display
	limit           int
	order           string
	summaryOnly     bool
	start, previous time.Time
	current         *taskTime
	tasks           []*taskTime
	byID            map[event.TaskID]*taskTime
}

type taskTime struct {
	name    string
	elapsed time.Duration
}

// NewProfile starts the clock.
func NewProfile(d *Display, c *config.Config) *Profile {
	now := time.Now()
	p := &Profile{Display: d, start: now, previous: now, limit: defaultSlowestShown, order: c.ProfileOrder, summaryOnly: c.ProfileSummaryOnly}
	p.byID = map[event.TaskID]*taskTime{}
	limit := c.ProfileLimit
	switch n, err := strconv.Atoi(limit); {
	case limit == "all":
		p.limit = math.MaxInt
	case err == nil && n >= 0:
		p.limit = n
	case limit != "":
		d.Warn("profile_tasks: task_output_limit is neither a number nor all: " + limit)
	}
	return p
}

// Emit times tasks.
func (p *Profile) Emit(e event.Event) {
	switch e := e.(type) {
	case *event.Task:
		p.lap(!p.summaryOnly)
		if p.current = p.byID[e.ID]; p.current == nil {
			p.current = &taskTime{name: e.Name}
			p.byID[e.ID], p.tasks = p.current, append(p.tasks, p.current)
		}
	case event.Recap:
		p.banner("TASKS RECAP")
		p.lap(true)
		p.current = nil
		p.Println(p.filled("", "="))
		if p.order != "none" {
			slices.SortStableFunc(p.tasks, func(a, b *taskTime) int { return cmp.Compare(b.elapsed, a.elapsed) })
		}
		if p.order == "ascending" {
			slices.Reverse(p.tasks)
		}
		for _, task := range p.tasks[:min(len(p.tasks), p.limit)] {
			name, seconds := task.name+" ", fmt.Sprintf(" %.2fs", task.elapsed.Seconds())
			p.Println(name + strings.Repeat("-", max(0, p.columns-9-utf8.RuneCountInString(name))+max(0, 9-len(seconds))) + seconds)
		}
	}
}

func (p *Profile) lap(shown bool) {
	now := time.Now()
	if p.current != nil {
		p.current.elapsed += now.Sub(p.previous)
	}
	line := fmt.Sprintf("%s (%s)       %s ", now.Format("Monday 02 January 2006  15:04:05 -0700"), clock(now.Sub(p.previous)), clock(now.Sub(p.start)))
	if shown {
		p.Println(p.filled(line, "*"))
	}
	p.previous = now
}

func (p *Profile) filled(text, fill string) string {
	return text + strings.Repeat(fill, max(3, p.columns-len(text))) + " "
}

func clock(d time.Duration) string {
	return fmt.Sprintf("%d:%02d:%02d.%03d", int(d.Hours()), int(d.Minutes())%60, int(d.Seconds())%60, d.Milliseconds()%1000)
}

// Timer is the callback timer: the whole run's time, at the end.
type Timer struct {
	*Display
	Start time.Time
}

// Emit shows the time at the recap.
func (t *Timer) Emit(e event.Event) {
	if _, ok := e.(event.Recap); ok {
		d := time.Since(t.Start)
		t.banner("PLAYBOOK RECAP")
		t.Println(fmt.Sprintf("Playbook run took %d days, %d hours, %d minutes, %d seconds",
			int(d.Hours())/24, int(d.Hours())%24, int(d.Minutes())%60, int(d.Seconds())%60))
	}
}
