//go:build !linux

package command

import (
	"errors"
	"os"
)

func openTerminal(bool) (ours, theirs *os.File, err error) {
	return nil, nil, errors.New("expect runs only on Linux hosts")
}
