// Package all links every module that runs on hosts. Import it for its effect.
package all

import (
	_ "nozzle/runner/remote/module/command"
	_ "nozzle/runner/remote/module/facts"
	_ "nozzle/runner/remote/module/files"
	_ "nozzle/runner/remote/module/node"
	_ "nozzle/runner/remote/module/packages"
	_ "nozzle/runner/remote/module/service"
	_ "nozzle/runner/remote/module/system"
	_ "nozzle/runner/remote/module/web"
)
