package sys

import (
	"os"
	"testing"
	"time"
)

func TestAccountTableFollowsItsFile(t *testing.T) {
	t.Parallel()
	path := t.TempDir() + "/group"
	// Each name is written in place and has the same length, so only the file's time can tell.
	for _, step := range []struct {
		name string
		age  time.Duration
	}{{"aa", 0}, {"bb", timestampGranularity + 50*time.Millisecond}, {"cc", 0}, {"dd", 0}} {
		if err := os.WriteFile(path, []byte("#no:x:7:\n"+step.name+":x:7:\nsecond:x:7:\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		time.Sleep(step.age)
		if got := localTable(path, 4)[idColumn]["7"][nameColumn]; got != step.name {
			t.Errorf("got %s, want %s", got, step.name)
		}
	}
}
