# `make agents` builds the agents that `go build -tags embedagents` embeds. Include this file from the repository's root.
# AGENT_ARCHS=amd64 builds just one; the file of any other is emptied, so that no stale agent is ever embedded.

AGENT_ARCHS ?= amd64 arm64
AGENT_DIR := runner/transport/agents
AGENTS := $(AGENT_ARCHS:%=$(AGENT_DIR)/linux-%.gz)

.PHONY: agents agent-sources
agents: $(AGENTS)
	@for file in $(filter-out $(AGENTS),$(AGENT_DIR)/linux-amd64.gz $(AGENT_DIR)/linux-arm64.gz); do \
		: >$$file; rm -f $${file%.gz}; done

# Go knows best whether anything changed, so it is always asked. The copy keeps its date unless it differs.
$(AGENTS:.gz=): $(AGENT_DIR)/linux-%: agent-sources
	@CGO_ENABLED=0 GOOS=linux GOARCH=$* go build -trimpath -buildvcs=false -ldflags '-s -w' -o $@.new ./cmd/nozzle-agent
	@cmp -s $@.new $@ || cp $@.new $@

$(AGENTS): %.gz: %
	gzip -n <$< >$@.tmp && mv $@.tmp $@
