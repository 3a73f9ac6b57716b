package wire

// AgentFlag makes a program an agent when it is the first argument.
const AgentFlag = "--nozzle-agent"

// Marker begins each line by which a starting agent speaks through banners and prompts. One of the words below follows.
const Marker = "NOZZLE-AGENT:"

const (
	// Started says that become has succeeded.
	Started = "started"
	// Need asks for the agent's program. The system, the machine and "gzip" or "cat" follow.
	Need = "need"
	// More asks for the program's next piece.
	More = "more"
	// Ready says that frames follow. It may be followed by the time since the host's login configuration last changed.
	Ready = "ready"
	// Gone says that there is no agent to reattach to.
	Gone = "gone"
)
