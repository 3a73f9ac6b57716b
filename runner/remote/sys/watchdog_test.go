package sys

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// The test starts itself as the victim. The command's child holds a FIFO open, so the FIFO's end shows its death.
func TestCommandsAndDraftsGoWithTheProcessThatRanThem(t *testing.T) {
	if fifo := os.Getenv("WATCHED_FIFO"); fifo != "" {
		if _, err := NewDraft(t.Context(), nil, filepath.Dir(fifo)+"/file.'\n$(x); *", Attributes{}); err != nil {
			t.Fatal(err)
		}
		_, _ = shellCommand(`(sleep 0.2; echo up; exec sleep 600) >"$WATCHED_FIFO" & wait`).Run(t.Context())
		return
	}
	fifo := filepath.Join(t.TempDir(), "fifo")
	if err := syscall.Mkfifo(fifo, 0o600); err != nil {
		t.Fatal(err)
	}
	victim := exec.Command(os.Args[0], "-test.run", t.Name())
	victim.Env = append(os.Environ(), "WATCHED_FIFO="+fifo)
	if err := victim.Start(); err != nil {
		t.Fatal(err)
	}
	held, err := os.Open(fifo)
	if err != nil {
		t.Fatal(err)
	}
	defer held.Close()
	if _, err := io.ReadFull(held, make([]byte, len("up\n"))); err != nil {
		t.Fatal(err)
	}
	_ = victim.Process.Kill()
	_ = victim.Wait()
	if rest, err := io.ReadAll(held); err != nil || len(rest) > 0 {
		t.Errorf("got %q, %v", rest, err)
	}
	// The watchdog works in order, and the draft came first.
	if left, err := os.ReadDir(filepath.Dir(fifo)); err != nil || len(left) != 1 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}
