package agent

import (
	"os"

	"golang.org/x/sys/unix"
)

// pipeSize is the most that Linux lets any user ask for.
const pipeSize = 1 << 20

// widenPipes lets sshd pass a file on as fast as it arrives. What does not fit, it keeps and copies again and again.
func widenPipes(files ...*os.File) {
	for _, file := range files {
		_, _ = unix.FcntlInt(file.Fd(), unix.F_SETPIPE_SZ, pipeSize) // It may be a terminal or a socket.
	}
}
