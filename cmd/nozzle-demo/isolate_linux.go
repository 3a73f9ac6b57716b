package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// ownProgram is where a private root has its copy of this program.
const ownProgram = "/sbin/nozzle-demo"

// isolated prepares a part of this program to run as root and process 1 of new namespaces. When process 1 ends, the
// kernel ends all others in them and drops their mounts, so there is nothing to clean up.
func isolated(ctx context.Context, argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "/proc/self/exe")
	cmd.Args, cmd.Env = argv, []string{"PATH=" + os.Getenv("PATH")}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	return cmd
}

// settle makes the namespaces that isolated gave this process usable.
func settle(hostname string) error {
	if os.Getpid() != 1 {
		return errors.New("this part of the demo runs only in namespaces that the demo made")
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return noIsolation(os.NewSyscallError("mount", err))
	}
	if err := unix.Mount("proc", "/proc", "proc", procFlags, ""); err != nil {
		return noIsolation(os.NewSyscallError("mount /proc", err))
	}
	return errors.Join(unix.Sethostname([]byte(hostname)), raiseLoopback())
}

const procFlags = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}

// leaveMachine swaps the root for one in memory, which holds copies of some programs, and drops the old one. All that
// comes along is /dev/null. That and /proc are read-only, since their owner may be the user who runs the demo.
func leaveMachine(programs map[string]string) error {
	programs[ownProgram] = "/proc/self/exe"
	files, err := openPrograms(programs)
	if err != nil {
		return err
	}
	// The new root is put together on /tmp, as any directory will do that is sure to exist. No other process sees that.
	for _, step := range []func() error{
		func() error { return unix.Mount("demo", "/tmp", "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=755") },
		func() error { return os.Chdir("/tmp") },
		func() error { return errors.Join(os.Mkdir("proc", 0o755), os.Mkdir("dev", 0o755)) },
		func() error { return os.WriteFile("dev/null", nil, 0o666) },
		func() error { return unix.Mount("proc", "proc", "proc", procFlags|unix.MS_RDONLY, "") },
		func() error { return unix.Mount("/dev/null", "dev/null", "", unix.MS_BIND, "") },
		func() error {
			return unix.Mount("", "dev/null", "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NOEXEC, "")
		},
		func() error { return unix.PivotRoot(".", ".") },
		func() error { return unix.Unmount(".", unix.MNT_DETACH) },
		func() error { return os.Chdir("/") },
	} {
		if err := step(); err != nil {
			return noIsolation(fmt.Errorf("making a private root: %w", err))
		}
	}
	return files.install()
}

// become replaces this process with another part, run from the private root's copy. It has no capabilities and can
// gain none, so it cannot undo what leaveMachine did.
func become(deathSignal syscall.Signal, argv ...string) error {
	// Each of these settings is the thread's own.
	runtime.LockOSThread()
	for capability := uintptr(0); ; capability++ {
		err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0)
		if errors.Is(err, unix.EINVAL) && capability > 0 {
			break // past the last one
		} else if err != nil {
			return noIsolation(fmt.Errorf("dropping capabilities: %w", err))
		}
	}
	err := errors.Join(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(deathSignal), 0, 0, 0),
		os.Setenv("PATH", "/usr/local/bin:/bin"), os.Setenv("HOME", "/root"))
	if err != nil {
		return err
	}
	return syscall.Exec(ownProgram, argv, os.Environ())
}

const noIsolationText = "not started: this system does not let the demo isolate its hosts"

// noIsolation explains a refusal by the kernel.
func noIsolation(cause error) error {
	return fmt.Errorf("%s (%w).\n%s\nNothing was changed. Nozzle itself needs no namespaces", noIsolationText, cause, obstacle("/proc/sys"))
}

// obstacle names the kernel setting, under dir, that stands in the way of user namespaces.
func obstacle(dir string) string {
	for _, setting := range []struct{ name, blocking, allowing, meaning string }{
		{"user.max_user_namespaces", "0", "1000", "User namespaces are turned off"},
		{"kernel.unprivileged_userns_clone", "0", "1", "User namespaces are for root only"},
		{"kernel.apparmor_restrict_unprivileged_userns", "1", "0", "AppArmor restricts user namespaces, as it does from Ubuntu 24.04 on"},
	} {
		if value, _ := os.ReadFile(dir + "/" + strings.ReplaceAll(setting.name, ".", "/")); strings.TrimSpace(string(value)) == setting.blocking {
			return fmt.Sprintf("%s. `sudo sysctl %s=%s` allows them, for all users, until the next boot.", setting.meaning, setting.name, setting.allowing)
		}
	}
	return "It needs user namespaces with a /proc of their own, which most containers forbid: try a machine or a virtual machine."
}
