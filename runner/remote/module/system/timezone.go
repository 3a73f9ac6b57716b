package system

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
	"nozzle/runner/spec"
)

const (
	zoneinfo  = "/usr/share/zoneinfo/"
	localtime = "/etc/localtime"
)

type timezoneArgs struct {
	Name    string `arg:"name"`
	HWClock string `arg:"hwclock" alias:"rtc" choices:"local,UTC"`
}

func init() {
	module.Register(spec.Module{
		Name: "community.general.timezone", Summary: "Set the time zone, and the hardware clock's.", CheckMode: true,
		OneOf: [][]string{{"hwclock", "name"}},
	}, timezone)
}

func timezone(ctx context.Context, c *module.Call, args *timezoneArgs) (module.Result, error) {
	before, after := map[string]string{}, map[string]string{}
	var err error
	if args.Name != "" {
		if info, err := os.Stat(zoneinfo + args.Name); err != nil || info.IsDir() || !filepath.IsLocal(args.Name) {
			return nil, fmt.Errorf("given timezone %q is not available", args.Name)
		}
		before["name"], after["name"] = currentZone(), args.Name
		if before["name"] != args.Name && !c.Check {
			err = setZone(ctx, c, args.Name)
		}
	}
	if args.HWClock != "" && err == nil {
		local := args.HWClock == "local"
		before["hwclock"], after["hwclock"] = choose(slices.Contains(fileLines("/etc/adjtime"), "LOCAL"), "local", "UTC"), args.HWClock
		switch {
		case before["hwclock"] == args.HWClock:
		case systemdAnswers(c, "timedatectl"):
			err = apply(ctx, c, "timedatectl", "set-local-rtc", choose(local, "yes", "no"))
		default:
			err = apply(ctx, c, "hwclock", "--systohc", choose(local, "--localtime", "--utc"))
		}
	}
	if err != nil {
		return nil, err
	}
	changed := before["name"] != after["name"] || before["hwclock"] != after["hwclock"]
	return module.Result{"changed": changed, "diff": map[string]any{"before": before, "after": after}}, nil
}

// currentZone reads the link that timedatectl reads, without waking its daemon.
func currentZone() string {
	target, err := os.Readlink(localtime)
	if _, zone, found := strings.Cut(target, "zoneinfo/"); found {
		return zone
	}
	return choose(os.IsNotExist(err), "UTC", "n/a")
}

func setZone(ctx context.Context, c *module.Call, zone string) error {
	if systemdAnswers(c, "timedatectl") {
		return apply(ctx, c, "timedatectl", "set-timezone", zone)
	}
	defer module.Lock(localtime)()
	next := localtime + ".new"
	_ = os.Remove(next) // left by a run that was cut short
	if err := os.Symlink(zoneinfo+zone, next); err != nil {
		return err
	}
	if err := os.Rename(next, localtime); err != nil {
		return err
	}
	if err := sys.RestoreLabel(ctx, c.Env, localtime); err != nil {
		return err
	}
	_, err := c.Edit(ctx, module.Target{Path: "/etc/timezone"}, func(_ string, exists bool) (string, error) {
		return choose(exists, zone+"\n", ""), nil
	})
	return err
}
