package sys

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

// packageManagerNames are values of /proc/PID/comm. Recent versions of zypper rename themselves to Zypp-main.
var packageManagerNames = []string{
	"apt", "apt-get", "aptitude", "dpkg", "dnf", "dnf-3", "dnf5", "microdnf", "tdnf", "yum", "rpm", "zypper", "Zypp-main", "pip", "pip3",
}

// processStatus is a part of /proc/PID/stat.
type processStatus struct {
	pid, parentPID, sessionID int
	name                      string
}

// readProcessStatus reports false for a process that has exited.
func readProcessStatus(pid int) (processStatus, bool) {
	content, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	_, rest, _ := strings.Cut(string(content), "(")
	name, rest, _ := strings.CutLast(rest, ")")
	fields := strings.Fields(rest)
	if len(fields) < 4 || fields[0] == "Z" {
		return processStatus{}, false
	}
	parentPID, _ := strconv.Atoi(fields[1])
	sessionID, _ := strconv.Atoi(fields[3])
	return processStatus{pid: pid, parentPID: parentPID, sessionID: sessionID, name: name}, true
}

// findPackageManagers lists the package managers that are in a session or descend from one of its processes, by pid.
func findPackageManagers(sessionID int) (managers []processStatus) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if process, _ := readProcessStatus(pid); slices.Contains(packageManagerNames, process.name) && process.descendsFrom(sessionID) {
			managers = append(managers, process)
		}
	}
	slices.SortFunc(managers, func(a, b processStatus) int { return a.pid - b.pid })
	return managers
}

func (p processStatus) descendsFrom(sessionID int) bool {
	if p.sessionID == sessionID {
		return true
	}
	parent, running := readProcessStatus(p.parentPID)
	return running && parent.descendsFrom(sessionID)
}

func (p processStatus) isRunning() bool {
	_, running := readProcessStatus(p.pid)
	return running
}

func waitForExit(processes []processStatus) {
	for _, process := range processes {
		for process.isRunning() {
			time.Sleep(exitPollInterval)
		}
	}
}
