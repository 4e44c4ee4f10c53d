GOLANGCI_LINT_VERSION := v2.15.0
SQLC_VERSION := v1.31.1

# Tools are built into TOOLS on first use. Set GOLANGCI_LINT or SQLC to use your own.
TOOLS ?= $(CURDIR)/.tools
GOLANGCI_LINT ?= $(TOOLS)/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint
SQLC ?= $(TOOLS)/sqlc-$(SQLC_VERSION)/sqlc
# The linter caches findings with their paths, so a cache shared between checkouts reports another's files.
export GOLANGCI_LINT_CACHE := $(CURDIR)/.tools/golangci-lint-cache

MODULES := . $(patsubst %/go.mod,%,$(wildcard test/bench/go.mod))
SQLC_CONFIGS := sql/sqlc.yaml cmd/datalayer-durable/internal/dbos/sqlc.yaml

.PHONY: build run test lint generate chaos bench

# Build bin/datalayer-durable. VERSION=1.2.3 names the release.
build:
	CGO_ENABLED=0 go build -trimpath $(if $(VERSION),-ldflags "-X main.release=$(VERSION)") -o bin/datalayer-durable ./cmd/datalayer-durable

# Serve on loopback with a PostgreSQL of its own. ARGS are passed to `dev`.
run: build
	exec bin/datalayer-durable dev $(ARGS)

# Programs that some tests need, each with its conda-forge packages. go test does not show what it skips.
TEST_PROGRAMS := solr:apache-solr "jupyter-server:jupyter_server ipykernel" papermill:papermill temporal:temporalio-cli helm:kubernetes-helm

# Test against real PostgreSQL. TESTFLAGS=-race adds the race detector, and PACKAGES picks some.
test:
	go test -timeout 20m $(TESTFLAGS) $(or $(PACKAGES),./...)
	@for program in $(TEST_PROGRAMS); do command -v "$${program%%:*}" >/dev/null || \
		echo "SKIPPED: the tests that need $${program%%:*}. Put it on PATH: micromamba install -c conda-forge $${program#*:}"; done
	@for program in chromium pgbouncer; do PATH="$$PATH:/usr/sbin" command -v $$program >/dev/null || \
		echo "SKIPPED: the tests that need $$program. Install your system's package of that name."; done

lint: $(filter $(TOOLS)/%,$(GOLANGCI_LINT) $(SQLC))
	@unformatted=$$(gofmt -l $(wildcard */)); test -z "$$unformatted" || { echo "run gofmt -w on:" $$unformatted; exit 1; }
	set -e; for config in $(SQLC_CONFIGS); do $(SQLC) diff -f $$config; done
	go build -buildvcs=false -o $(TOOLS)/durablevet ./durable/durablevet/cmd/durablevet
	set -e; for module in $(MODULES); do (cd $$module && go vet ./... && go vet -vettool=$(TOOLS)/durablevet ./... && $(GOLANGCI_LINT) run --config $(CURDIR)/.golangci.yml ./...); done

# Regenerate the Go code for the SQL queries.
generate: $(filter $(TOOLS)/%,$(SQLC))
	set -e; for config in $(SQLC_CONFIGS); do $(SQLC) generate -f $$config; done

# Crash workers and PostgreSQL under load, and check that nothing is lost or doubled.
chaos:
	go run ./test/chaos $(ARGS)
	go test -count 1 -timeout 1h ./test/model -seeds 5000

# Measure against the rivals. ONLY=name picks benchmarks.
bench:
	cd test/bench && go run . $(if $(ONLY),-only "$(ONLY)") $(ARGS)

$(TOOLS)/golangci-lint-%/golangci-lint:
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$*

$(TOOLS)/sqlc-%/sqlc:
	GOBIN=$(@D) go install github.com/sqlc-dev/sqlc/cmd/sqlc@$*
