//go:build embedagents

package transport

import _ "embed"

// agents.mk leaves the file of an architecture that it does not build empty.
var (
	//go:embed agents/linux-amd64.gz
	agentAMD64 string
	//go:embed agents/linux-arm64.gz
	agentARM64 string
)
