BIN     ?= bin/nozzle
PREFIX  ?= /usr/local
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
LINT    := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.16.0
NFPM    ?= go run github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.49.2
PACK    := cmd/nozzle/packaging
DIST    ?= dist
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
# The race detector needs a C compiler, and Go turns cgo off where there is none.
RACE     = $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)
# Without its Markdown renderer, which nothing here uses, the command-line library starts sooner.
GO_BUILD = CGO_ENABLED=0 go build -trimpath -tags embedagents,urfave_cli_no_docs -ldflags '-s -w -X main.version=$(VERSION)'
LAB     := $(CURDIR)/testdata/lab
# The end-to-end packages share the one lab, so they run one after another.
E2E      = NOZZLE_BIN=$(abspath $(BIN)) NOZZLE_LAB=$(LAB) go test -count=1 -p 1
# The packages that have a test file which matches the extended regular expression $(1).
find_packages = $$(grep -rlE --include='*_test.go' '$(1)' . | xargs -n1 dirname | sort -u)

.DEFAULT_GOAL := build
.PHONY: build install uninstall dist demo demo-picture test lint e2e soak bench

include runner/transport/agents.mk

build: agents
	$(GO_BUILD) -o $(BIN) ./cmd/nozzle

# After `make`, `sudo make install` installs what was built: root may have no Go, and should own nothing in the checkout.
install: $(if $(and $(SUDO_USER),$(wildcard $(BIN))),,build)
	$(PACK)/install.sh "$(BIN)" "$(DESTDIR)$(PREFIX)"

uninstall:
	$(PACK)/install.sh --remove "$(DESTDIR)$(PREFIX)"

dist: build
	for platform in $(PLATFORMS); do \
		GOOS=$${platform%/*} GOARCH=$${platform#*/} $(GO_BUILD) -o bin/$$platform/nozzle ./cmd/nozzle || exit; done
	NFPM='$(NFPM)' $(PACK)/dist.sh "$(BIN)" "$(DIST)" "$(VERSION)" $(PLATFORMS)

# The demo's hosts are of this machine's kind, so its nozzle needs one agent only.
demo:
	@echo "Building Nozzle. The first time takes a few minutes." >&2
	@$(MAKE) -s --no-print-directory build BIN=bin/demo/nozzle AGENT_ARCHS=$(filter amd64 arm64,$(shell go env GOARCH))
	@$(GO_BUILD) -o bin/demo/nozzle-demo ./cmd/nozzle-demo
	@bin/demo/nozzle-demo bin/demo/nozzle

demo-picture:
	mkdir -p bin && FORCE_COLOR=1 $(MAKE) -s demo >bin/demo.txt
	go run ./testdata/demo <bin/demo.txt >docs/demo.svg

test:
	go test $(RACE) ./...

lint:
	go run $(LINT) run ./...
	go vet ./...

# These three need root and the lab: see testdata/lab/README.md.
e2e: build
	CGO_ENABLED=0 go test -count=1 -exec $(LAB)/sandbox -run '^TestSandbox' $(call find_packages,^func TestSandbox)
	set -e; for release in 2.17 2.19; do ansible_bin=$$($(LAB)/lab ansible $$release); \
		ANSIBLE_BIN=$$ansible_bin go test -count=1 -run '^TestAgainstAnsible$$' ./cmd/nozzle; done
	$(E2E) -timeout 15m ./runner/e2e/...

# KUBESPRAY_GIT names a clone of kubespray, which also provides the default KUBESPRAY_DIR. SOAK=REGEXP selects tests.
soak: build
	set -e; ANSIBLE_BIN=$${ANSIBLE_BIN:-$$($(LAB)/lab ansible)}; \
		KUBESPRAY_DIR=$${KUBESPRAY_DIR:-$${KUBESPRAY_GIT:+$$($(LAB)/kubespray v2.30.0)}}; \
		export ANSIBLE_BIN KUBESPRAY_DIR NOZZLE_SOAK=1; \
		$(E2E) -timeout 4h -run '$(value SOAK)' ./runner/e2e/... $(call find_packages,RequireDir.*(KUBESPRAY_DIR|ANSIBLE_BIN))

bench: build
	$(E2E) -timeout 6h -run '^$$' -bench '$(or $(BENCH),.)' -benchtime 1x ./runner/e2e/bench ./runner/e2e/builtin
