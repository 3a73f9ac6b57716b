package service

import (
	"bytes"
	"context"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"nozzle/runner/remote/module"
	"nozzle/runner/spec"
)

func init() {
	module.Register(spec.Module{
		Name: "ansible.builtin.service_facts", Summary: "List the host's services and their states as facts.",
		ReadOnly: true, ReturnsFacts: true,
	}, serviceFacts)
}

// services maps a name to the service's facts.
type services map[string]map[string]string

func serviceFacts(ctx context.Context, c *module.Call, _ *struct{}) (module.Result, error) {
	var units *systemdUnits
	found := services{}
	if systemdRuns() {
		var err error
		if units, err = listUnits(ctx, c); err != nil {
			return nil, err
		}
		found = units.facts()
	}
	scripts, err := scriptFacts(ctx, c, units)
	if err != nil {
		return nil, err
	}
	maps.Copy(found, scripts)
	if len(found) == 0 {
		return module.Result{"skipped": true, "msg": "Failed to find any services: the host has neither systemd nor SysV init scripts."}, nil
	}
	return module.Result{"ansible_facts": map[string]any{"services": found}}, nil
}

// loadedUnit is a row of `systemctl list-units`.
type loadedUnit struct{ load, active, sub string }

// systemdUnits are the services that systemd has in memory, and those that it has files for.
type systemdUnits struct {
	loaded map[string]loadedUnit
	files  map[string]*unitFile
}

func listUnits(ctx context.Context, c *module.Call) (*systemdUnits, error) {
	units := &systemdUnits{loaded: map[string]loadedUnit{}}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		units.files, err = listUnitFiles(ctx, c)
		return err
	})
	group.Go(func() error {
		table, err := c.Tool("systemctl", "list-units", "--type=service", "--all", "--plain", "--full", "--no-legend").Output(ctx)
		for line := range strings.Lines(table) {
			if row := strings.Fields(line); len(row) >= 4 {
				units.loaded[row[0]] = loadedUnit{row[1], row[2], row[3]}
			}
		}
		return err
	})
	return units, group.Wait()
}

// activeState needs no question to systemd: a unit that is not in its memory, under any name, is inactive.
func (u *systemdUnits) activeState(name string) string {
	if strings.HasSuffix(name, "@.service") {
		return "unknown"
	}
	if file := u.files[name]; file != nil && file.aliasOf != "" {
		name = file.aliasOf
	}
	if unit, loaded := u.loaded[name]; loaded {
		return unit.active
	}
	return "inactive"
}

func (u *systemdUnits) facts() services {
	found := services{}
	for name, file := range u.files {
		found[name] = map[string]string{"name": name, "source": "systemd", "state": u.activeState(name), "status": file.state}
	}
	for name, unit := range u.loaded {
		status := unit.active
		if unit.load == "not-found" || unit.load == "masked" {
			status = unit.load
		} else if file := u.files[name]; file != nil && unit.active != "failed" {
			status = file.state
		}
		found[name] = map[string]string{"name": name, "source": "systemd", "state": runningOrStopped(unit.sub == "running"), "status": status}
	}
	return found
}

func runningOrStopped(running bool) string { return choose(running, "running", "stopped") }

// scriptsAtOnce bounds the init scripts that are asked for their status together.
const scriptsAtOnce = 8

// scriptFacts lists init scripts as `service --status-all` or chkconfig would. units is nil without systemd.
func scriptFacts(ctx context.Context, c *module.Call, units *systemdUnits) (services, error) {
	if !c.HasTool("service") {
		return nil, nil
	}
	entries, _ := os.ReadDir(initScripts) // most hosts have none
	rows := make([]map[string]string, len(entries))
	redHat := c.HasTool("chkconfig")
	// Debian's hook turns the status of any script that loads the LSB functions into a call of systemctl.
	redirected := units != nil && exists("/lib/lsb/init-functions.d/40-systemd")
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(scriptsAtOnce)
	for i, entry := range entries {
		name := entry.Name()
		script := readServiceScript(name)
		if script == nil {
			continue
		}
		row := map[string]string{"name": name, "source": "sysv"}
		if redHat {
			row["status"] = choose(startsAt(name, "3"), "enabled", "disabled")
		}
		if redirected && (bytes.Contains(script, []byte("/lib/lsb/init-functions")) || bytes.Contains(script, []byte("/lib/init/init-d-script"))) {
			state := units.activeState(strings.TrimSuffix(name, ".sh") + ".service")
			row["state"], rows[i] = runningOrStopped(state == "active" || state == "reloading"), row
			continue
		}
		group.Go(func() error {
			outcome, err := c.Tool(initScripts+name, "status").Run(ctx)
			said := strings.ToLower(outcome.Stdout + outcome.Stderr)
			if redHat || !strings.Contains(said, "usage:") {
				row["state"], rows[i] = runningOrStopped(err == nil && outcome.Status == 0 && (redHat || said != "")), row
			}
			return context.Cause(ctx) // one broken script does not hide the others
		})
	}
	err := group.Wait()
	found := services{}
	for _, row := range rows {
		if row != nil {
			found[row["name"]] = row
		}
	}
	return found, err
}

// readServiceScript returns nil for a file in init.d that is no service. Some of those halt the host whatever their argument.
func readServiceScript(name string) []byte {
	others := []string{"README", "skeleton", "functions", "rc", "rcS", "single", "reboot", "halt", "killall", "bootclean.sh", "linuxconf", "kudzu"}
	leftover := strings.Contains(name, ".dpkg-") || strings.Contains(name, ".rpm") || strings.HasSuffix(name, "~") || name[0] == '.'
	info, err := os.Stat(initScripts + name)
	if leftover || slices.Contains(others, name) || err != nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
		return nil
	}
	script, _ := os.ReadFile(initScripts + name) // one that we cannot read, we cannot run
	return script
}
