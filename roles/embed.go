// Package roles holds the built-in roles. The folder NAME is the role nozzle.kube.NAME.
package roles

import "embed"

// FS holds the roles.
//
//go:embed */*/*.yml
var FS embed.FS
