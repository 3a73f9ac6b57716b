// Package parity holds Nozzle to real Ansible on other people's content: kubespray's defaults, templates and
// cluster.yml, and popular roles. Its tests belong to `make soak`.
//
// KUBESPRAY_DIR names a checkout of kubespray v2.30.0. ROLES_DIR names a folder with the roles that roles_test.go lists,
// and collections in its ansible_collections. Where PARITY_DIR names a folder, what both programs left is kept there,
// and Ansible's part is reused by later runs.
package parity
