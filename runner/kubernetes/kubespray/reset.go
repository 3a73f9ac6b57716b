package kubespray

import (
	"slices"

	"nozzle/runner/playbook"
)

// ResetsHosts reports whether book is, or imports, kubespray's reset or remove-node playbook.
func ResetsHosts(book *playbook.Playbook) bool {
	return slices.ContainsFunc(book.Plays, func(play *playbook.Play) bool {
		return usesRole(play, "kubespray_defaults", "kubespray-defaults") && usesRole(play, "reset")
	})
}
