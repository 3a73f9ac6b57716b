package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	unitDir  = "/etc/systemd/system"
	wantsDir = unitDir + "/multi-user.target.wants"
	// ownService and ownData have nothing to do with Kubernetes, so a reset must leave them.
	ownService = "backup"
	ownData    = "/srv/backup/data"
)

var services = []string{"kubelet", "containerd", ownService}

// idle is all that a service does.
func idle([]string) error {
	for {
		time.Sleep(time.Hour)
	}
}

// running gives the process of each service that has one.
func running() map[string]int {
	pids := map[string]int{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		commandLine, _ := os.ReadFile("/proc/" + entry.Name() + "/cmdline")
		if name := filepath.Base(strings.TrimSuffix(string(commandLine), "\x00")); slices.Contains(services, name) {
			pids[name], _ = strconv.Atoi(entry.Name())
		}
	}
	return pids
}

// listNoRoutes stands in for ip. A host of the demo has no route or rule of a network plugin to list.
func listNoRoutes(args []string) error {
	if !slices.Contains(args, "show") {
		return fmt.Errorf("the stand-in for ip cannot %q", args)
	}
	return nil
}

// systemctl has the verbs that a reset uses.
func systemctl(args []string) error {
	args = slices.DeleteFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "-") })
	if len(args) == 0 || !slices.Contains([]string{"show", "disable", "stop", "daemon-reload", "reset-failed"}, args[0]) {
		return fmt.Errorf("the stand-in for systemctl cannot %q", args)
	}
	var err error
	for _, unit := range args[1:] {
		name := strings.TrimSuffix(unit, ".service")
		switch pid := running()[name]; args[0] {
		case "show":
			active, enabled := "inactive", "disabled"
			if pid != 0 {
				active = "active"
			}
			if _, err := os.Lstat(wantsDir + "/" + unit); err == nil {
				enabled = "enabled"
			}
			fmt.Printf("Id=%s\nActiveState=%s\nUnitFileState=%s\n\n", unit, active, enabled)
		case "disable":
			err = errors.Join(err, os.Remove(wantsDir+"/"+unit))
		case "stop":
			for pid != 0 && syscall.Kill(pid, syscall.SIGTERM) == nil {
				time.Sleep(time.Millisecond)
			}
		}
	}
	return err
}
