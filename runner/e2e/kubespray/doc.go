// Package kubespray runs unmodified kubespray under Nozzle and compares the outcome with real Ansible's: reset.yml and
// remove-node.yml of every release, and the life cycle of a cluster that kubespray installs.
//
// Its tests belong to `make soak`, and need a clone of kubespray, with its tags, in KUBESPRAY_GIT.
// Ansible's outcomes are cached: see lab.GetReference. With `go test -artifacts`, Nozzle's output is kept too.
package kubespray
