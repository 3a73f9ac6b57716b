//go:build !linux

package main

import (
	"fmt"
	"runtime"
)

func part(string) func([]string) error {
	return func([]string) error {
		return fmt.Errorf("not started: the demo keeps its hosts away from this machine with Linux namespaces, which %s lacks.\n"+
			"Run it on Linux, or in a Linux virtual machine. Nozzle itself needs no namespaces", runtime.GOOS)
	}
}
