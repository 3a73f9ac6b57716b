// Package transport runs modules and commands on hosts: over SSH or locally, as the login user or through become.
//
// A Pool keeps one SSH connection a host and one agent a (host, user), each made when first needed. A batch of calls
// costs one round trip. No call ever runs twice: after a lost connection the same agent is found again and the
// conversation goes on where it stopped, or else the call ends in an error.
package transport

import (
	"cmp"
	"time"
)

// Target says how to reach a host. A zero field is "not set", so that ~/.ssh/config applies.
type Target struct {
	// Name is the inventory's name for the host. It is also the address, if none is given.
	Name                           string
	Local                          bool
	Address                        string
	Port                           int
	User, Password, PrivateKeyFile string
	// SSHArgs holds ssh_args, the common and the extra arguments, joined, in ssh's syntax.
	SSHArgs string
	// Timeout bounds each attempt to connect.
	Timeout time.Duration
	// Retries is how many more times to try a host that cannot be reached.
	Retries         int
	HostKeyChecking bool
}

func (t Target) address() string { return cmp.Or(t.Address, t.Name) }

// Become says how to change user. The zero value is no escalation; otherwise Method defaults to sudo, and User to root.
type Become struct {
	Method, User, Password, Exe, Flags string
}

// Options holds what all of a pool's connections share. Any field may be left out.
type Options struct {
	// Passphrase asks for a private key's passphrase. It is called once a key, and never twice at a time.
	Passphrase func(keyPath string) (string, error)
	// ConfirmHostKey asks whether to trust a host that known_hosts lacks. Without it, such a host is refused.
	ConfirmHostKey func(host, fingerprint string) bool
	// Notice takes what the user should always see, such as which host is being waited for.
	Notice func(host, text string)
	// Trace takes the detail that -vvv shows.
	Trace func(host, text string)
	// Lease is how long an agent works on without its controller, and so how long a lost host has to come back.
	Lease time.Duration
}

// DefaultLease is the Lease of Options that give none.
const DefaultLease = 60 * time.Second

// UnreachableError says that a host could not be reached or logged in to, or was lost for good.
// Any other error from a Conn fails the task.
type UnreachableError struct{ Err error }

func (e *UnreachableError) Error() string { return e.Err.Error() }
func (e *UnreachableError) Unwrap() error { return e.Err }
