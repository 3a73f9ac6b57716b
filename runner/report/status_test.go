package report

import (
	"bytes"
	"os"
	"testing"
	"time"

	"nozzle/runner/event"
)

func TestStatusLine(t *testing.T) {
	start, task := time.Unix(0, 0), &event.Task{Hosts: 5}
	s := &Status{
		done: 2, running: map[string]event.Working{"a": {Task: task}, "b": {Task: task}, "c": {Task: task}},
		since: map[string]time.Time{"a": start.Add(time.Second), "b": start, "c": start},
	}
	s.Emit(event.Result{Task: task, Host: "a", Item: true})
	s.Emit(event.Result{Task: task, Host: "c"})
	for after, want := range map[time.Duration]string{time.Second: "", 65 * time.Second: "3/5 done, running: b 1m5s, a 1m4s"} {
		if got := s.line(start.Add(after)); got != want {
			t.Errorf("after %v: got %q, want %q", after, got, want)
		}
	}
}

func TestStatusGivesWayToOutputAndPrompts(t *testing.T) {
	var out bytes.Buffer
	d := NewDisplay(&out, &out)
	screen, err := os.Open(os.DevNull)
	if err != nil {
		t.Fatal(err)
	}
	defer screen.Close()
	d.screen = screen
	d.showStatus("one")
	d.Println("line")
	d.showStatus("two")
	answered := d.prompt(d.out, "sure? ")
	d.showStatus("hidden")
	answered()
	d.Close()
	d.showStatus("late")
	if want := "\x1b[?7lone\x1b[?7h\r\x1b[Kline\n\x1b[?7ltwo\x1b[?7h\r\x1b[Ksure? "; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}
