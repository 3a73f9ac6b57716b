//go:build !embedagents

package transport

// A plain `go build` embeds no agent, and sends itself.
var agentAMD64, agentARM64 string
