// Package install tests what users install: the packages of `make dist`, a `go install`, `make install` and `make demo`,
// and the agent for arm64.
//
// Most of it builds from a clone of the last commit, and runs only under `make soak`. The arm64 tests need
// qemu-aarch64-static in PATH, and no binfmt handler. TRIAL_OUTCOME may name the `outcome` file of
// `trial ansible ... remove-node`, to save running that again.
package install
