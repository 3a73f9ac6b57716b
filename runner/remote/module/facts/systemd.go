package facts

import (
	"context"
	"errors"
	"strings"

	"nozzle/runner/remote/sys"
)

func init() { register(collector{subset: "systemd", names: "systemd", gather: gatherSystemdFacts}) }

// systemdVersionCache saves a command that takes longer than all other collectors together.
var systemdVersionCache sys.FileCache[string]

// gatherSystemdFacts parses `systemctl --version`: "systemd 252 (252.30-1)", then a line of build features.
func gatherSystemdFacts(ctx context.Context, h *host) facts {
	if !h.exists("/run/systemd/system") {
		return nil
	}
	program, err := h.call.Tool().Env.LookPath("systemctl")
	if err != nil {
		return nil
	}
	output, _ := systemdVersionCache.Get([]string{program}, func() (string, error) {
		if output := h.output(ctx, program, "--version"); output != "" {
			return output, nil
		}
		return "", errors.New("systemctl --version printed nothing")
	})
	title, rest, _ := strings.Cut(output, "\n")
	version, found := strings.CutPrefix(title, "systemd ")
	if !found {
		return nil
	}
	features, _, _ := strings.Cut(rest, "\n")
	return facts{"systemd": facts{"version": number(version), "features": features}}
}
