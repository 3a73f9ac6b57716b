package moduletest

import (
	"nozzle/runner/compat"
	"nozzle/runner/remote/module"
)

// SelectRelease returns call with the behaviour of ansible-core 2.minor.
func SelectRelease(call module.Call, minor int) module.Call {
	call.Behaviour = compat.SelectBehaviour(compat.Version{Major: 2, Minor: minor})
	return call
}
