MODULES := . $(patsubst %/go.mod,%,$(wildcard */go.mod))

LINTER_VERSION := v2.15.0
LINTER := $(CURDIR)/bin/$(LINTER_VERSION)/golangci-lint

# Long enough for LASTCALL_FULL=1.
TIMEOUT ?= 60m

# rocketmq-client-go has races of its own, on every pull, so the detector leaves its code out.
# -l keeps the standard library from being inlined into that code, where it would raise false alarms.
RACE := -race -gcflags='github.com/apache/rocketmq-client-go/v2/...=-race=false -l'

.PHONY: help test test-unit test-integration lint bench

help: ## List the targets.
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-18s%s\n", $$1, $$2 }' $(MAKEFILE_LIST)

test: test-unit test-integration ## Run all tests. LASTCALL_FULL=1 runs the acceptance tests at full size.

test-unit: ## Run the tests that need no server.
	go test $(RACE) ./...

# One package at a time, because each starts its own servers.
test-integration: ## Run the tests on real servers, setting up a Docker engine if none answers.
	scripts/with-engine go -C integration test $(RACE) -p 1 -timeout $(TIMEOUT) ./...

lint: $(LINTER) ## Run go vet and golangci-lint on every module.
	@status=0; for module in $(MODULES); do \
		echo "lint $$module"; \
		(cd $$module && go vet ./... && "$(LINTER)" run ./...) || status=1; \
	done; exit $$status

bench: ## Run the benchmarks on real servers, with the flags in ARGS.
	go -C bench build -o ../bin/bench .
	scripts/with-engine bin/bench $(ARGS)

$(LINTER):
	GOBIN="$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINTER_VERSION)
