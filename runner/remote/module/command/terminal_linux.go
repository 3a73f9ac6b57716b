package command

import (
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// openTerminal makes a pseudo-terminal of 24 by 80. Our end does not block, so that deadlines work on it.
func openTerminal(echo bool) (ours, theirs *os.File, err error) {
	master, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	ours = os.NewFile(uintptr(master), "/dev/ptmx")
	number, numberErr := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	settings, settingsErr := unix.IoctlGetTermios(master, unix.TCGETS)
	if err = errors.Join(numberErr, settingsErr); err == nil {
		if !echo {
			settings.Lflag &^= unix.ECHO
		}
		err = errors.Join(
			unix.IoctlSetTermios(master, unix.TCSETS, settings),
			unix.IoctlSetWinsize(master, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 80}),
			unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0))
	}
	if err == nil {
		theirs, err = os.OpenFile("/dev/pts/"+strconv.Itoa(int(number)), os.O_RDWR|unix.O_NOCTTY, 0)
	}
	if err != nil {
		ours.Close()
		return nil, nil, err
	}
	return ours, theirs, nil
}
