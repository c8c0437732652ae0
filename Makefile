RUNC_VERSION := v1.5.3
NATS_VERSION := v0.5.0

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
GOLANGCI_LINT ?= golangci-lint
TSC ?= tsc
TOOLS ?= $(CURDIR)/.tools/bin

# A tool is built only where the machine has none of its own.
missing = $(if $(shell command -v $(1)),,$(1))
RUNC := $(if $(filter Linux,$(shell uname -s)),$(call missing,runc))
NATS := $(call missing,nats)
export PATH := $(PATH):$(TOOLS)

# With the same settings, builds, linters and tests share what has been compiled.
export CGO_ENABLED := 0
export GOFLAGS += -trimpath
# The linter's cache holds absolute paths, which under -trimpath are no part of its keys.
# Shared between checkouts, it reports one's findings in another, where no nolint applies.
export GOLANGCI_LINT_CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/cellactor-lint/$(firstword $(shell pwd | cksum))

.PHONY: chaos fuzz sim mutants build program linux-amd64 linux-arm64 lint test test-race test-all test-vm kernel debian
.PHONY: bench bench-recovery bench-files bench-audit bench-vm demo dist clean runc nats

BUILD := go build -ldflags '-s -X github.com/cellactor/cellactor/internal/system/program.version=$(VERSION)'
# EC2 cells run the program itself, so it has a twin for each other architecture.
TWINS := $(filter-out $(shell go env GOOS)-$(shell go env GOARCH),linux-amd64 linux-arm64)

build: program $(TWINS)

program:
	$(BUILD) -o bin/ ./cmd/...

$(TWINS): linux-%:
	GOOS=linux GOARCH=$* $(BUILD) -o bin/cellactor-$@ ./cmd/cellactor

# The Node example's packages stay out of examples/, which users copy.
SANDBOX := .tools/sandbox

$(SANDBOX)/node_modules: examples/sandbox/package.json
	mkdir -p $(SANDBOX)
	cp $< $(SANDBOX)
	npm install --prefix $(SANDBOX) --no-package-lock --no-audit --no-fund --ignore-scripts
	touch $@

lint: $(SANDBOX)/node_modules
	GOOS=linux "$(GOLANGCI_LINT)" run --allow-parallel-runners ./...
	GOOS=darwin go vet -tags e2e,mutants,vm ./...
	"$(TSC)" --project internal/frontend/ui --checkJs --strict --noEmit
	cp examples/sandbox/sandbox.mjs $(SANDBOX)
	cd $(SANDBOX) && "$(TSC)" --checkJs --strict --noEmit --skipLibCheck --module nodenext sandbox.mjs

# The race detector adds minutes to these packages together, so test runs them without it, and test-race with it.
SLOW_UNDER_RACE := $(addprefix ./internal/,\
	provider/ec2 frontend/cli agent/podruntime frontend/ui dev/sim control/natsserver kube/manifest history/audit history/index)
# These take longest, so they start first. go list prints a package once, however often it is named.
LONGEST := ./internal/control/controller ./internal/provider/local
UNDER_RACE = $(filter-out $(shell go list -e $(SLOW_UNDER_RACE)),$(shell go list -e $(LONGEST) ./...))
# Many tests wait, so one more package runs at once than there are cores.
PACKAGES_AT_ONCE ?= $(shell expr $$(getconf _NPROCESSORS_ONLN) + 1)

test: $(RUNC)
	go test -p $(PACKAGES_AT_ONCE) $(SLOW_UNDER_RACE)
	@echo 'go test -race, in all other packages'
	@CGO_ENABLED=1 go test -race -p $(PACKAGES_AT_ONCE) $(UNDER_RACE)

test-race: $(RUNC)
	CGO_ENABLED=1 go test -race -short $(SLOW_UNDER_RACE)

# These tests build the program themselves, which the test cache cannot see.
# They mostly wait, so more of them run at once than there are cores.
test-all: kernel $(RUNC) $(NATS) $(SANDBOX)/node_modules
	go test -tags e2e -count=1 -parallel 12 -timeout 30m ./e2e/...

# Each emulated guest keeps a core busy.
test-vm: kernel debian $(RUNC)
	go test -tags e2e,vm -count=1 -parallel $$(getconf _NPROCESSORS_ONLN) -timeout 2h -run VM ./e2e

# The guests' kernel is Debian's, unpacked and not installed.
export CELLACTOR_TEST_KERNEL ?= $(CURDIR)/.tools/kernel

kernel: $(if $(shell command -v apt-get),$(CELLACTOR_TEST_KERNEL))

$(CELLACTOR_TEST_KERNEL):
	rm -rf $@.part && mkdir -p $@.part
	cd $@.part && apt-get download $$(apt-cache depends linux-image-cloud-$$(dpkg --print-architecture) | awk '/Depends: linux-image/ {print $$2}')
	cd $@.part && dpkg -x *.deb . && rm *.deb && { test -d lib || mv usr/lib lib; }
	PATH="$$PATH:/usr/sbin:/sbin" depmod -b $@.part $$(ls $@.part/lib/modules)
	mv $@.part $@

# Some guests run Debian itself. It comes from those of this machine's apt sources that are Debian's, and takes root to make.
export CELLACTOR_TEST_DEBIAN ?= $(CURDIR)/.tools/debian
DEBIAN_PACKAGES := systemd systemd-sysv dbus dbus-user-session libpam-systemd kmod procps iproute2 busybox-static \
	runc uidmap slirp4netns docker.io qemu-system-x86 e2fsprogs udev curl

debian: $(if $(shell command -v apt-get),$(CELLACTOR_TEST_DEBIAN))

$(CELLACTOR_TEST_DEBIAN):
	rm -rf --one-file-system $@.part && mkdir -p $(@D)
	apt-get indextargets --format 'deb $$(REPO_URI) $$(RELEASE) $$(COMPONENT)' 'Origin: Debian' 'Identifier: Packages' | sort -u | \
		mmdebstrap --variant=essential --include='$(DEBIAN_PACKAGES)' \
			--dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
			"$$(. /etc/os-release && echo $$VERSION_CODENAME)" $@.part -
	mv $@.part $@

FAULTS ?= 50
SEED ?= 1
TIMED ?= true

chaos: $(RUNC)
	go test -tags e2e -count=1 -timeout 3h -v -run '^TestChaos$$' ./e2e -chaos.faults $(FAULTS) -chaos.seed $(SEED) -chaos.timed=$(TIMED)

FUZZ_FOR ?= 1m

fuzz:
	for package in $$(grep -rl '^func Fuzz' --include '*_test.go' . | xargs dirname | sort -u); do \
		for target in $$(go test -list '^Fuzz' $$package | grep '^Fuzz'); do \
			go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZ_FOR) $$package || exit; \
		done; \
	done

BENCH ?= Against|Scale
ROUNDS ?= 3

# The peers must be on PATH; docs/performance.md says where to get them.
bench: $(RUNC)
	go test -tags e2e -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 2h ./e2e -bench.rounds $(ROUNDS)

bench-recovery: $(RUNC)
	go test -tags e2e -run '^$$' -bench Recovery -benchtime 3x -timeout 30m ./e2e

bench-files: $(RUNC)
	go test -tags e2e -run '^$$' -bench Transfers -benchtime 1x -timeout 30m ./e2e

bench-audit: $(RUNC)
	go test -tags e2e -run '^$$' -bench Audit -benchtime 1x -timeout 1h -v ./e2e

bench-vm: kernel $(RUNC)
	go test -tags e2e -run '^$$' -bench MicroVM -benchtime 1x -timeout 30m ./e2e -bench.rounds $(ROUNDS)

SEEDS ?= 10000
FIRST ?= 1

sim:
	go run ./internal/dev/sim/cmd/sim -seeds $(SEEDS) -first $(FIRST)

# A seed that fails by itself would seem to catch every mutant.
mutants: sim
	go test -tags mutants -count=1 -parallel 1 -timeout 2h -run Breaking -v ./internal/dev/sim

demo: $(RUNC)
	$(BUILD) -o bin/ ./cmd/cellactor
	go run ./examples/demo bin/cellactor

dist:
	rm -rf dist
	go run ./internal/dev/dist -version "$(VERSION)"

clean:
	rm -rf bin dist .tools

runc:
	test -x "$(TOOLS)/runc" || CGO_ENABLED=1 GOBIN="$(TOOLS)" go install github.com/opencontainers/runc@$(RUNC_VERSION)

nats:
	test -x "$(TOOLS)/nats" || GOBIN="$(TOOLS)" go install github.com/nats-io/natscli/nats@$(NATS_VERSION)
