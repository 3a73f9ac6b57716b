//go:build !linux

package agent

import (
	"errors"
	"net"
	"os"
)

// Elsewhere an agent only serves local become, whose pipe cannot be lost.

func listen(string) (*net.UnixListener, error) { return nil, errors.ErrUnsupported }
func connect(string) (*net.UnixConn, error)    { return nil, errors.ErrUnsupported }
func sameUser(*net.UnixConn) bool              { return false }
func executable() (string, error)              { return os.Executable() }
