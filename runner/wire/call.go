// Package wire is what the controller and the agent say to each other: calls and results in a compact binary form,
// as messages on streams, over a link that survives the loss of its pipe.
//
// Whatever is read is checked against limits and is plain data: strings keep every byte, and no template can arrive.
package wire

import (
	"io"
	"time"

	"nozzle/runner/compat"
	"nozzle/runner/value"
)

// Call asks the agent to run one module.
type Call struct {
	// Module is a fully qualified name.
	Module      string
	Args        *value.Dict
	Check, Diff bool
	Behaviour   compat.Behaviour
	// Env holds NAME=value entries that go on top of the agent's own.
	Env []string
	// Dir is the working directory; "" means the agent's own.
	Dir string
	// Timeout is the task keyword of that name: when it runs out, the call's commands are stopped and it fails.
	Timeout time.Duration
	// Async is the task keyword of that name. With Detach (poll: 0) the reply comes at once, and the job outlives the run.
	Async  time.Duration
	Detach bool
	// Payload is a file for the module to read, or nil.
	Payload *Payload
	// Output receives what the module streams back, or is nil.
	Output io.Writer
	// OnTransaction, if not nil, receives what KindTransaction holds. It is not encoded.
	OnTransaction func(program string)
}

// Payload is a file that goes with a call. A small one travels inside the request; a large one is streamed, and only
// if the module opens it.
type Payload struct {
	Size int64
	Open func() (io.ReadCloser, error)
	// Checksum, if not nil, is for a file so large that it is better hashed while it travels than before.
	Checksum func() (string, error)
}
