// Package all registers every module, action, filter and test. Import it for that effect.
package all

import (
	_ "nozzle/runner/action/connection"
	_ "nozzle/runner/action/control"
	_ "nozzle/runner/action/packages"
	_ "nozzle/runner/action/transfer"
	_ "nozzle/runner/jinja/filter"
	_ "nozzle/runner/remote/module/all"
)
