//go:build !linux

package agent

import "os"

func widenPipes(...*os.File) {}
