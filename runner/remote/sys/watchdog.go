package sys

import (
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"nozzle/runner/shellwords"
)

// watchdogScript keeps the last whole line that it read, and runs it when its input ends. Its function terminate takes
// a process group and the seconds between SIGTERM and SIGKILL.
const watchdogScript = `newline='
'
terminate() {
	(
		kill -s TERM -- "$1"
		seconds=$2
		while [ $((seconds -= 1)) -ge 0 ]; do command -p sleep 1; kill -s 0 -- "$1" || exit; done
		kill -s KILL -- "$1"
	) &
}
while read -r line; do chores=$line; done
eval "$chores"`

// watchdog ends the running commands and removes the drafts if this process is killed or crashes, when it can do
// nothing itself. It is a shell on a pipe, which the kernel closes however this process ends. A parent-death signal
// would reach only the command, not its children.
var watchdog struct {
	sync.Mutex
	chores []string
	// dismiss ends the shell and waits for it, once there is one.
	dismiss atomic.Pointer[func()]
}

// watchdogInput starts the watchdog. That takes a while, so call it before making what is to be watched.
var watchdogInput = sync.OnceValue(func() io.Writer {
	shell := newDetachedShell(watchdogScript)
	input, err := shell.StdinPipe()
	if err != nil || shell.Start() != nil {
		return io.Discard
	}
	watchdog.dismiss.Store(new(func() {
		input.Close()
		_ = shell.Wait()
	}))
	return input
})

// newDetachedShell prepares a script that runs in its own session, and so outlives this process.
func newDetachedShell(script string) *exec.Cmd {
	return &exec.Cmd{
		Path: shellPath, Args: []string{"sh", "-c", script}, Dir: "/", Env: []string{}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
}

// EndWatchdog is for a process that is about to exit, and must leave no process of its user behind even for a moment.
func EndWatchdog() {
	if dismiss := watchdog.dismiss.Swap(nil); dismiss != nil {
		(*dismiss)()
	}
}

// watchGroup puts a process group in the watchdog's care, until the function that it returns is called.
func watchGroup(leader int) (release func()) {
	return watch("terminate " + strconv.Itoa(-leader) + " " + strconv.Itoa(int(gracePeriod.Seconds())))
}

// watchFile does the same for a file.
func watchFile(path string) (release func()) {
	if !filepath.IsAbs(path) {
		dir, err := syscall.Getwd()
		if err != nil {
			return func() {}
		}
		path = dir + "/" + path
	}
	return watch("command -p rm -f " + strings.ReplaceAll(shellwords.Quote(path), "\n", `'"$newline"'`))
}

func watch(chore string) (release func()) {
	tellWatchdog(func(chores []string) []string { return append(chores, chore) })
	return func() {
		tellWatchdog(func(chores []string) []string {
			return slices.DeleteFunc(chores, func(other string) bool { return other == chore })
		})
	}
}

func tellWatchdog(change func([]string) []string) {
	watchdog.Lock()
	defer watchdog.Unlock()
	watchdog.chores = change(watchdog.chores)
	// Without a watchdog, the work goes on all the same.
	_, _ = io.WriteString(watchdogInput(), strings.Join(watchdog.chores, ";")+"\n")
}
