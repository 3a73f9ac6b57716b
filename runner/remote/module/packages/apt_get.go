package packages

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
	"nozzle/runner/shellwords"
)

// UpdateRetries says how hard to try `apt-get update`.
type UpdateRetries struct {
	Retries  int `arg:"update_cache_retries" default:"5"`
	MaxDelay int `arg:"update_cache_retry_max_delay" default:"12"`
}

func aptTool(c *module.Call, argv ...string) sys.Command {
	command := c.Tool(argv...)
	// Maintainer scripts inherit the locale, and some set up databases by it.
	command.Env = command.Env.With("DEBIAN_FRONTEND=noninteractive", "DEBIAN_PRIORITY=critical", "LC_ALL=C.UTF-8")
	return command
}

// runLocking runs an apt command, and again until timeout while another process holds a lock.
// apt's own timeout would not cover the locks on its lists and archives.
func runLocking(ctx context.Context, command sys.Command, timeout time.Duration) (sys.Outcome, error) {
	for deadline := time.Now().Add(timeout); ; {
		outcome, err := command.Run(ctx)
		if err != nil || outcome.Status == 0 || !strings.Contains(outcome.Stderr, "Could not get lock") || time.Now().After(deadline) {
			return outcome, err
		}
		if err := sys.Sleep(ctx, time.Second); err != nil {
			return outcome, err
		}
	}
}

// get runs apt-get, or simulates it in check mode. The result is never nil.
func (a apt) get(ctx context.Context, flags options, command string, targets ...string) (result module.Result, err error) {
	argv := options{"apt-get", "-y"}
	for option := range strings.SplitSeq(*a.DpkgOptions, ",") {
		argv.addValue("-oDpkg::Options::=--", strings.TrimSpace(option))
	}
	argv.addIf(a.call.Check, "--simulate")
	argv.addIf(a.Force, "--force-yes")
	argv.addIf(a.Autoremove && command != "autoclean", "--auto-remove")
	argv.addIf(a.AllowChangeHeld, "--allow-change-held-packages")
	argv = slices.Concat(argv, flags, options{command}, targets)
	if a.PolicyRcD != nil && !a.call.Check {
		restore, failure := overridePolicy(ctx, a.call, *a.PolicyRcD)
		if failure != nil {
			return module.Result{}, failure
		}
		defer func() { err = errors.Join(err, restore()) }()
	}
	transaction := aptTool(a.call, argv...)
	transaction.Transaction = !a.call.Check && command != "autoclean"
	outcome, err := runLocking(ctx, transaction, time.Duration(a.LockTimeout)*time.Second)
	result = module.Result{"stdout": outcome.Stdout, "stderr": outcome.Stderr}
	if err != nil {
		return result, err
	}
	if outcome.Status != 0 {
		result["rc"] = outcome.Status
		return result, fmt.Errorf("'%s' failed: %s", shellwords.Join(argv), outcome.Stderr)
	}
	result["changed"] = !strings.Contains(outcome.Stdout, "\n0 upgraded, 0 newly installed, 0 to remove") ||
		strings.Contains(outcome.Stdout, "not fully installed or removed")
	if result["diff"] = map[string]any{}; a.call.Diff {
		result["diff"] = map[string]any{"prepared": aptPlan(outcome.Stdout)}
	}
	return result, nil
}

// aptPlan is the part of apt-get's output that says what it is about to do.
func aptPlan(output string) string {
	lines := strings.Split(output, "\n")
	lines = lines[1+slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, "Reading state information") }):]
	if end := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, " upgraded, ") }); end >= 0 {
		lines = lines[:end+1]
	}
	return strings.Join(lines, "\n")
}

// overridePolicy makes policy-rc.d answer with status, which decides whether packages may start their services.
func overridePolicy(ctx context.Context, c *module.Call, status int) (restore func() error, err error) {
	const path, saved = "/usr/sbin/policy-rc.d", "/usr/sbin/policy-rc.d.nozzle-saved"
	unlock := module.Lock(path)
	restore = func() error {
		defer unlock()
		if err := os.Rename(saved, path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return os.Remove(path)
	}
	// A saved file that is already there is the original, left by a run that was killed.
	if err := os.Link(path, saved); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrExist) {
		unlock()
		return nil, err
	}
	script := strings.NewReader(fmt.Sprintf("#!/bin/sh\nexit %d\n", status))
	if err := sys.WriteFile(ctx, c.Env, path, script, sys.Attributes{Mode: 0o755}); err != nil {
		return nil, errors.Join(err, restore())
	}
	return restore, nil
}

// refreshCache updates the lists if they are older than the task allows. As under Ansible, they count as updated only
// if that moved their time to another second.
func (a apt) refreshCache(ctx context.Context) (module.Result, error) {
	before, updated := cacheTime(), false
	if (a.UpdateCache || a.CacheValidTime != 0) && time.Since(before).Seconds() > float64(a.CacheValidTime) {
		if !a.call.Check {
			if err := a.update(ctx, a.call, time.Duration(a.LockTimeout)*time.Second); err != nil {
				return nil, err
			}
		}
		updated = a.call.Check || cacheTime().Unix() != before.Unix()
	}
	return module.Result{"cache_updated": updated, "cache_update_time": cacheTime().Unix()}, nil
}

func cacheTime() time.Time {
	for _, path := range []string{"/var/lib/apt/periodic/update-success-stamp", "/var/lib/apt/lists"} {
		if info, err := os.Stat(path); err == nil {
			return info.ModTime()
		}
	}
	return time.Unix(0, 0)
}

func (r UpdateRetries) update(ctx context.Context, c *module.Call, lockTimeout time.Duration) error {
	// By default apt-get only warns of a mirror that it cannot reach.
	command := aptTool(c, "apt-get", "-q", "-o", "APT::Update::Error-Mode=any", "update")
	for attempt, delay := 1, 1; ; attempt, delay = attempt+1, min(2*delay, r.MaxDelay) {
		outcome, err := runLocking(ctx, command, lockTimeout)
		if err != nil || outcome.Status == 0 {
			return err
		}
		if attempt >= r.Retries || strings.Contains(outcome.Stderr, "E: Unable to lock") {
			return fmt.Errorf("Failed to update apt cache: %s", strings.TrimSpace(outcome.Stderr))
		}
		if err := sys.Sleep(ctx, time.Duration(delay)*time.Second+rand.N(time.Second)); err != nil {
			return err
		}
	}
}
