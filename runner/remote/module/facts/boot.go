package facts

import (
	"context"
	"os"
	"strconv"
	"strings"

	"nozzle/runner/shellwords"
)

func init() {
	register(collector{subset: "cmdline", names: "cmdline proc_cmdline", gather: kernelArguments})
	register(collector{subset: "chroot", names: "is_chroot", portable: true, gather: chroot})
	register(collector{subset: "loadavg", names: "loadavg", gather: load})
	register(collector{subset: "hardware", names: "uptime_seconds", gather: func(_ context.Context, h *host) facts {
		seconds, _, _ := strings.Cut(h.read("/proc/uptime"), ".")
		return facts{"uptime_seconds": number(seconds)}
	}})
}

// kernelArguments keeps the last value of a repeated argument in cmdline, and all of them in proc_cmdline.
func kernelArguments(_ context.Context, h *host) facts {
	words, _ := shellwords.Split(h.read("/proc/cmdline"))
	last, every := facts{}, facts{}
	for _, word := range words {
		name, v := setting(word, "=")
		last[name] = v
		switch earlier := every[name].(type) {
		case []any:
			every[name] = append(earlier, v)
		case string:
			every[name] = []any{earlier, v}
		default:
			every[name] = v
		}
	}
	return facts{"cmdline": last, "proc_cmdline": every}
}

func chroot(_ context.Context, h *host) facts {
	ours, err := os.Stat(h.root + "/")
	inits, initErr := os.Stat(h.root + "/proc/1/root/.")
	return facts{"is_chroot": h.call.Env.Get("debian_chroot") != "" || err == nil && initErr == nil && !os.SameFile(ours, inits)}
}

func load(_ context.Context, h *host) facts {
	fields := strings.Fields(h.read("/proc/loadavg"))
	if len(fields) < 3 {
		return nil
	}
	averages := facts{}
	for i, span := range []string{"1m", "5m", "15m"} {
		averages[span], _ = strconv.ParseFloat(fields[i], 64)
	}
	return facts{"loadavg": averages}
}
