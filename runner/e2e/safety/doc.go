// Package safety tests, through the built program and real sshd, that a run destroys no more than was asked and
// survives faults. It holds only tests, which `make e2e` runs; `make soak` adds the long ones.
//
// Most tests run inside a sandbox of their own, which is controller and host at once: every loopback address leads to
// its sshd. Only those that need a cluster take the lab.
package safety
