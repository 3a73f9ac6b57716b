// Command nozzle-agent is the program that nozzle sends to hosts.
package main

import (
	"os"

	"nozzle/runner/remote/agent"
)

func main() { os.Exit(agent.Status(agent.Main(os.Args[1:]), os.Stderr)) }
