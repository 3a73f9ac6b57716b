package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
)

// version is set by the Makefile.
var version string

// formatVersion returns the output of --version.
func (in *invocation) formatVersion() string {
	moduleVersion := ""
	if info, ok := debug.ReadBuildInfo(); ok {
		moduleVersion = strings.Trim(info.Main.Version, "()")
	}
	return fmt.Sprintf("nozzle %s [core %s]\n  behaviour = %s\n  config file = %s\n  built with %s for %s/%s",
		cmp.Or(version, moduleVersion, "devel"), in.core.version, in.core.describeBehaviour(), cmp.Or(in.settings.File, "None"),
		runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
