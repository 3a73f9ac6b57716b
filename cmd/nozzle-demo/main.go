// Nozzle-demo is `make demo`: it starts three throwaway Kubernetes hosts, has the nozzle that it is given reset one of
// them, and shows what became of each.
//
// Nozzle and every host run in namespaces of their own, on a root in memory, with no capabilities. They see no file,
// process or network of the machine, and the kernel ends them all when the demo ends. The one program plays every part,
// picked by the name that it is started under:
//
//	nozzle-demo            holds the terminal, and starts
//	  demo:network         which starts the hosts, gives up the machine's files and becomes demo:show, which runs nozzle
//	    demo:boot          which gives up the machine's files and becomes demo:host, a host's init and SSH server
//	      kubelet ...      stand-ins for a node's programs
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

const statusInterrupted = 130

var errInterrupted = errors.New("interrupted; the hosts are gone")

func main() { os.Exit(run(os.Args)) }

func run(argv []string) int {
	play := part(filepath.Base(argv[0]))
	err := play(argv[1:])
	if err == nil {
		return 0
	}
	// A part that ended with a status of its own has said why.
	if exit, ok := err.(*exec.ExitError); ok && exit.Exited() { //nolint:errorlint // a wrapped one has more to say
		return exit.ExitCode()
	}
	fmt.Fprintln(os.Stderr, "demo:", err)
	if errors.Is(err, errInterrupted) {
		return statusInterrupted
	}
	return 1
}
