// Package playbooks holds the built-in playbooks. NAME.yml runs as nozzle.kube.NAME.
package playbooks

import "embed"

// FS holds the playbooks.
//
//go:embed *.yml
var FS embed.FS
