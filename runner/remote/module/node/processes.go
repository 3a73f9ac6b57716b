package node

import (
	"context"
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

// killTimeout limits one wait for a process to exit after SIGKILL.
const killTimeout = time.Second

// process is a running user-space process. Zombies and kernel threads have no command line, and are not listed.
type process struct {
	pid, parentPID int
	// command is the kernel's name for the process. Unlike argv, it is unaffected by nginx's process title.
	command string
	argv    []string
}

func (p process) String() string { return fmt.Sprintf("process %d (%s)", p.pid, p.getProgramName()) }

func (p process) getProcPath(name string) string { return "/proc/" + strconv.Itoa(p.pid) + "/" + name }

func (p process) getProgramName() string { return filepath.Base(p.argv[0]) }

func listProcesses() (processes []process) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		p := process{pid: pid}
		commandLine := readText(p.getProcPath("cmdline"))
		// The format is "PID (COMMAND) STATE PPID ...", where COMMAND may contain any character.
		head, tail, _ := strings.CutLast(readText(p.getProcPath("stat")), ")")
		if fields := strings.Fields(tail); commandLine != "" && len(fields) > 1 {
			_, p.command, _ = strings.Cut(head, "(")
			p.argv = strings.Split(strings.TrimSuffix(commandLine, "\x00"), "\x00")
			p.parentPID, _ = strconv.Atoi(fields[1])
			processes = append(processes, p)
		}
	}
	return processes
}

// filterDaemons selects the processes of a program in the host's network namespace, which excludes a workload's own instance.
func filterDaemons(processes []process, programName string) []process {
	return slices.DeleteFunc(slices.Clone(processes), func(p process) bool {
		return p.getProgramName() != programName || !p.usesHostNetwork()
	})
}

func (p process) usesHostNetwork() bool {
	hostNamespace, _ := os.Readlink("/proc/self/ns/net")
	namespace, _ := os.Readlink(p.getProcPath("ns/net"))
	return namespace == hostNamespace
}

// getFlag returns the last value of an option that is written with one or two dashes, and with = or a separate argument.
func (p process) getFlag(name string) (value string) {
	for index, argument := range p.argv {
		key, inlineValue, isInline := strings.Cut(argument, "=")
		if key != "-"+name && key != "--"+name {
			continue
		}
		value = inlineValue
		if !isInline && index+1 < len(p.argv) {
			value = p.argv[index+1]
		}
	}
	return value
}

func (p process) getEnvironmentVariable(name string) string {
	for entry := range strings.SplitSeq(readText(p.getProcPath("environ")), "\x00") {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value
		}
	}
	return ""
}

func (p process) isRunning() bool { return readText(p.getProcPath("cmdline")) != "" }

func (p process) isShim() bool { return strings.HasPrefix(p.getProgramName(), "containerd-shim") }

func (p process) isInPodCgroup() bool {
	return strings.Contains(readText(p.getProcPath("cgroup")), "kubepods")
}

// sendSignal succeeds if the process has already exited.
func (p process) sendSignal(signal syscall.Signal) error {
	if err := syscall.Kill(p.pid, signal); err != nil && !errors.Is(err, syscall.ESRCH) {
		return fmt.Errorf("send signal %d to %s: %w", signal, p, err)
	}
	return nil
}

// killAfter waits until the process exits, and kills it if timeout expires first. It reports whether it killed the process.
func (p process) killAfter(ctx context.Context, timeout time.Duration) (killed bool, err error) {
	err = retryUntilSuccess(ctx, timeout, func(context.Context) error {
		if p.isRunning() {
			return fmt.Errorf("%s is running", p)
		}
		return nil
	})
	if err == nil || ctx.Err() != nil {
		return false, ctx.Err()
	}
	if err := killProcess(p.pid, killTimeout); err != nil && p.isRunning() {
		return false, fmt.Errorf("kill %s: %w", p, err)
	}
	return true, nil
}

func describeAll[T fmt.Stringer](objects []T) (descriptions []string) {
	for _, object := range objects {
		descriptions = append(descriptions, object.String())
	}
	return descriptions
}

// listPodProcesses lists the containers of pods and their shims, identified by ancestry or by cgroup.
func listPodProcesses() (podProcesses []process) {
	processes := listProcesses()
	processesByPID := make(map[int]process, len(processes))
	for _, p := range processes {
		processesByPID[p.pid] = p
	}
	// If the host itself runs in a pod, every process is in a pod's cgroup.
	isNested := process{pid: 1}.isInPodCgroup() || process{pid: os.Getpid()}.isInPodCgroup()
	for _, p := range processes {
		isInPod := !isNested && p.isInPodCgroup()
		for ancestor, found := p, true; found && !isInPod; ancestor, found = processesByPID[ancestor.parentPID] {
			isInPod = ancestor.isShim() && ancestor.getFlag("namespace") == "k8s.io"
		}
		if isInPod && p.pid != os.Getpid() {
			podProcesses = append(podProcesses, p)
		}
	}
	return podProcesses
}

// findPodProcesses finds the containers that a stopped or unresponsive runtime did not remove.
func (h *host) findPodProcesses(context.Context) (finding, error) {
	processes := listPodProcesses()
	return finding{describeAll(processes), func(ctx context.Context) error {
		// The listing is repeated, because a process may fork before it is killed.
		for deadline := time.Now().Add(h.timeout); len(processes) > 0 && ctx.Err() == nil; processes = listPodProcesses() {
			if time.Now().After(deadline) {
				h.requireReboot("%s did not exit within %s of SIGKILL", strings.Join(describeAll(processes), ", "), h.timeout)
				break
			}
			timeout := min(time.Until(deadline), killTimeout)
			_ = runConcurrently(processes, func(_ int, p process) error { return killProcess(p.pid, timeout) })
		}
		return ctx.Err()
	}}, nil
}
