package transport

import (
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/term"

	"nozzle/runner/remote/agent"
	"nozzle/runner/transport/sshclient"
	"nozzle/runner/wire"
)

// ServeIfAgent reports whether this process was started as an agent, and if so serves and returns its exit status.
// It lets a program without embedded agents send itself. Call it first in main and TestMain:
//
//	if status, served := transport.ServeIfAgent(); served {
//		os.Exit(status)
//	}
func ServeIfAgent() (status int, served bool) {
	if len(os.Args) < 2 || os.Args[1] != wire.AgentFlag {
		return 0, false
	}
	return agent.Status(agent.Main(os.Args[1:]), os.Stderr), true
}

// launchLocally starts become on this machine, outside the process group that Ctrl-C reaches.
func launchLocally(command string, terminal sshclient.Terminal) (*sshclient.Process, error) {
	cmd := exec.Command("/bin/sh", "-c", command)
	p := &sshclient.Process{Stderr: strings.NewReader("")}
	var ours []*os.File
	p.Close = func() {
		for _, file := range ours {
			file.Close()
		}
	}
	if terminal != sshclient.NoTerminal {
		outer, err := agent.StartOnTerminal(cmd, func(fd int) error {
			_, err := term.MakeRaw(fd)
			return err
		})
		if err != nil {
			return nil, err
		}
		p.Stdin, p.Stdout, ours = outer, outer, []*os.File{outer}
	} else {
		var theirs [3]*os.File
		for fd := range theirs {
			near, far, err := os.Pipe()
			if err != nil {
				p.Close()
				return nil, err
			}
			if fd == 0 {
				near, far = far, near
			}
			defer far.Close()
			ours, theirs[fd] = append(ours, near), far
		}
		cmd.Stdin, cmd.Stdout, cmd.Stderr = theirs[0], theirs[1], theirs[2]
		p.Stdin, p.Stdout, p.Stderr = ours[0], ours[1], ours[2]
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		if err := cmd.Start(); err != nil {
			p.Close()
			return nil, err
		}
	}
	p.Wait = sync.OnceValue(func() sshclient.Exit {
		_ = cmd.Wait() // The state says it all.
		if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
			return sshclient.Exit{Known: true, Signal: status.Signal().String()}
		}
		return sshclient.Exit{Known: true, Status: cmd.ProcessState.ExitCode()}
	})
	go p.Wait()
	return p, nil
}
