package connection

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"nozzle/runner/remote/sys"
)

// bannerHost runs commands on this machine, between a banner and a trailer that differ each time.
type bannerHost struct{ loginCount int }

func (h *bannerHost) Reset() {}

func (h *bannerHost) Raw(ctx context.Context, command string) (sys.Outcome, error) {
	outcome, err := sys.Command{Argv: []string{"/bin/sh", "-c", command}, Env: os.Environ()}.Run(ctx)
	h.loginCount++
	outcome.Stdout = fmt.Sprintf("Login %d\r\n%s\x1b]3008;end=%[1]d\x1b\\", h.loginCount, outcome.Stdout)
	return outcome, err
}

func TestBannerDoesNotDefeatControllerGuard(t *testing.T) {
	if err := refuseController(t.Context(), &bannerHost{}); err == nil || !strings.Contains(err.Error(), "control node") {
		t.Errorf("expected a refusal, actual %v", err)
	}
}

func TestBannerIsNotPartOfProgramPath(t *testing.T) {
	args := &rebootArgs{RebootCommand: "sh now", SearchPaths: []string{"/missing", "/bin"}}
	if actual, err := args.commandLine(t.Context(), &bannerHost{}); err != nil || actual != "/bin/sh now" {
		t.Errorf("expected /bin/sh now, actual %q, %v", actual, err)
	}
}

func TestBannerIsNotPartOfBootID(t *testing.T) {
	args := &rebootArgs{BootTimeCommand: "echo 'same id' # comment", TestCommand: "true", RebootTimeout: 1, ConnectTimeout: 1}
	host := &bannerHost{}
	before, err := readOutput(t.Context(), host, args.BootTimeCommand)
	if err != nil || before != "same id" {
		t.Fatalf("expected the id alone, actual %q, %v", before, err)
	}
	if err := args.awaitReturn(t.Context(), host, before); err == nil {
		t.Error("expected a timeout for a host that has not rebooted")
	}
}
