MODULES := . $(patsubst %/go.mod,%,$(wildcard */go.mod registry/*/go.mod examples/*/go.mod))

LINTER_VERSION := v2.15.0
LINTER := $(CURDIR)/bin/$(LINTER_VERSION)/golangci-lint

RNACOS_VERSION := 0.8.8
RNACOS := $(CURDIR)/bin/rnacos-$(RNACOS_VERSION)/bin/rnacos

PROMTOOL ?= $(firstword $(wildcard bin/promtool) promtool)

# Long enough for LASTCALL_FULL=1.
TIMEOUT ?= 60m

SOAK ?= 30m
SEED ?= 0

FUZZTIME ?= 2m

# rocketmq-client-go has races of its own, on every pull, so the detector leaves its code out.
# -l keeps the standard library from being inlined into that code, where it would raise false alarms.
RACE := -race -gcflags='github.com/apache/rocketmq-client-go/v2/...=-race=false -l'
# make lint has vetted the code.
TEST := test -vet=off $(RACE)

.PHONY: help test test-unit test-integration test-nacos lint lint-alerts bench soak fuzz

help: ## List the targets.
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-18s%s\n", $$1, $$2 }' $(MAKEFILE_LIST)

test: test-unit test-integration ## Run all tests. LASTCALL_FULL=1 runs the acceptance tests at full size.

test-unit: ## Run the tests that need no server.
	go $(TEST) -p 4 ./...
	go -C registry/nacos $(TEST) ./...
	go -C examples/telemetry $(TEST) ./...

# Each package starts its own servers, and then mostly waits.
test-integration: bin/eureka.tar ## Run the tests on real servers, setting up a Docker engine if none answers.
	scripts/with-engine go -C integration $(TEST) -p 3 -timeout $(TIMEOUT) ./...

soak: ## Inject random faults into a fleet on each broker for SOAK, 30 minutes. SEED repeats a schedule.
	scripts/with-engine go -C integration test -v -count 1 -timeout 0 -run TestPromisesHoldUnderFaults ./campaign -soak $(SOAK) -seed $(SEED) $(ARGS)

# Go fuzzes one target at a time. A failing input is saved under the package's testdata/fuzz.
fuzz: ## Run each fuzz target for FUZZTIME, 2 minutes, with the flags in ARGS.
	@status=0; for found in $$(grep -rEo --include='*_test.go' '^func Fuzz[A-Za-z0-9_]*' . | sed 's/func //' | sort); do \
		package=$${found%/*}; target=$${found##*:}; \
		echo "fuzz $$package $$target"; \
		go -C $$package test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) $(ARGS) || status=1; \
	done; exit $$status

# Not part of `make test`, because r-nacos takes minutes to build.
test-nacos: $(if $(LASTCALL_NACOS),,$(RNACOS)) ## Run the Nacos tests on r-nacos, or on the server at LASTCALL_NACOS=HOST:PORT.
	go -C registry/nacos test -c -tags nacos -o "$(CURDIR)/bin/nacos.test"
	LASTCALL_RNACOS="$(RNACOS)" $(if $(LASTCALL_NACOS),,scripts/with-engine) bin/nacos.test -test.v -test.timeout 5m

lint: $(LINTER) ## Run go vet and golangci-lint on every module.
	@status=0; for module in $(MODULES); do \
		echo "lint $$module"; \
		(cd $$module && go vet -tags nacos ./... && "$(LINTER)" run --build-tags nacos ./...) || status=1; \
	done; exit $$status

lint-alerts: ## Check and test the example's alert rules. Needs Prometheus's promtool.
	$(PROMTOOL) check rules examples/telemetry/alerts.yaml
	$(PROMTOOL) test rules examples/telemetry/alerts_test.yaml

bench: ## Run the benchmarks on real servers, with the flags in ARGS.
	go -C bench build -o ../bin/bench .
	scripts/with-engine bin/bench $(ARGS)

$(LINTER):
	GOBIN="$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINTER_VERSION)

$(RNACOS):
	CARGO_PROFILE_DEV_DEBUG=0 cargo install --debug --locked rnacos --version $(RNACOS_VERSION) --root "$(dir $(@D))"

# Eureka has no official image, so the tests bring its jars. Maven fetches them: the machine's,
# which scripts/with-engine installs along with a private engine, or else the official image's.
FETCH_JARS := d=$$(mktemp -d); trap "rm -rf $$d" EXIT; cd $$d; cat >pom.xml; \
	mvn --batch-mode --quiet dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory=lib >&2; tar cf - lib

bin/eureka.tar: integration/registry/pom.xml
	@mkdir -p bin
	command -v mvn >/dev/null || scripts/with-engine true
	$$(command -v mvn >/dev/null || echo docker run --rm -i maven:3.9-eclipse-temurin-17) sh -ec '$(FETCH_JARS)' <$< >$@.part
	mv $@.part $@
