# `make build` lays out a tree in target/ that `make install` copies: bin/, lib/, include/ and share/.

PREFIX ?= /usr/local
LLVM_VERSIONS ?= $(shell .ci/llvm-versions)
PROFILE ?= release
DRIVER_NAMES := coretrace-cc coretrace-c++ coretrace-analyze-cc coretrace-analyze-c++ coretrace-scan-deps ctrace stack_usage_analyzer runtime-analyzer
CARGO := cargo
HOST ?= $(shell rustc --print host-tuple)
RUNTIME_HOSTS := x86_64-unknown-linux-gnu aarch64-unknown-linux-gnu
# On x86-64, the tests and the archive also have the runtime for AArch64.
CROSS := $(if $(filter x86_64-unknown-linux-gnu,$(HOST)),arm64-runtime-files)
LAB = $(CARGO) run --quiet -p coretrace-test --bin lab --
export CARGO_TARGET_DIR := $(CURDIR)/target
export PREFIX DESTDIR

# Copies by renaming, so that a compiler that is running keeps the file that it has open.
place = mkdir -p $(dir $2) && { cmp -s $1 $2 || { cp $1 $2.$$$$ && mv -f $2.$$$$ $2; }; }
# Usage: $(call package,BUILD_FOLDER,FOLDER,TOOL_PREFIX)
package = runtime/link/package $1/libcoretrace_rt.a $1/package $3 && \
	$(foreach kind,a o so stub exports,$(call place,$1/package/libcoretrace_rt.$(kind),$2/libcoretrace_rt.$(kind)) &&) true
manual = mkdir -p $(dir target/share/$2) && target/bin/coretrace-driver manual $1 >target/share/$2

.PHONY: build plugins runtime runtime-files arm64-runtime arm64-runtime-files driver names files dist check-dist check-arm64 check-macos demo test lint install rules-page libc-checks lint-actions corpus bench fuzz
.NOTPARALLEL:

plugin_for = --no-default-features --features coretrace-plugin/llvm$1
ANY_PLUGIN = $(call plugin_for,$(firstword $(LLVM_VERSIONS)))

# Asked for together, the plugin and the driver get the same features, and so share one build of their dependencies.
build: export WITH_DRIVER := -p coretrace-driver
build: WITH_PLUGIN = $(if $(filter release,$(PROFILE)),-p coretrace-plugin $(call plugin_for,$(lastword $(LLVM_VERSIONS))))
build: plugins runtime driver files

plugins:
	@[ -n "$(LLVM_VERSIONS)" ] || { echo "No LLVM from 19 to 22 is installed; make demo and make install fetch one." >&2; exit 1; }
	@$(MAKE) --no-print-directory $(addprefix plugin-,$(LLVM_VERSIONS))

plugin-%:
	$(CARGO) build --release -p coretrace-plugin $(call plugin_for,$*) $(WITH_DRIVER)
	@$(call place,target/release/libcoretrace.$(if $(findstring apple,$(HOST)),dylib,so),target/lib/coretrace/llvm-$*/libcoretrace.so)

runtime:
	@$(if $(filter $(RUNTIME_HOSTS),$(HOST)),$(MAKE) --no-print-directory runtime-files,\
	mkdir -p target/lib/coretrace && \
	echo "The runtime does not support $(HOST), so this build has the static analysis alone." | tee target/lib/coretrace/no-runtime)

# Once there is one for AArch64, it keeps in step.
runtime-files: $(if $(wildcard target/lib/coretrace/aarch64),$(CROSS))
	$(CARGO) build --profile runtime -p coretrace-runtime
	@$(call package,target/runtime,target/lib/coretrace)

arm64-runtime-files:
	.ci/arm64-cargo build --profile runtime -p coretrace-runtime
	@$(call package,target/arm64/aarch64-unknown-linux-gnu/runtime,target/lib/coretrace/aarch64,aarch64-linux-gnu-)

driver: names
	$(CARGO) build --profile $(PROFILE) -p coretrace-driver $(WITH_PLUGIN)
	@$(call place,target/$(PROFILE:dev=debug)/coretrace-driver,target/bin/coretrace-driver)
	@$(call manual,man,man/man1/coretrace-driver.1)
	@$(call manual,bash,bash-completion/completions/coretrace-driver)
	@$(call manual,zsh,zsh/site-functions/_coretrace-driver)
	@$(call manual,fish,fish/vendor_completions.d/coretrace-driver.fish)

names:
	@mkdir -p target/bin && for name in $(DRIVER_NAMES); do ln -sf coretrace-driver target/bin/$$name; done

files:
	@mkdir -p target/lib/cmake/CoreTrace target/include target/share/coretrace
	@cp -R cmake/. target/lib/cmake/CoreTrace
	@cp -R runtime/include/. target/include
	@cp -RL models LICENSE target/share/coretrace

# The goals below build in a second make, which looks for LLVM only after .ci/setup has installed it.
demo:
	@.ci/setup demo
	@major=$$(.ci/llvm-versions --with-clang | head -n 1) && \
	$(MAKE) --no-print-directory build LLVM_VERSIONS=$$major && CT_CLANG=$$major test/demo/run

arm64-runtime:
	@.ci/setup arm64
	@$(MAKE) --no-print-directory runtime $(CROSS)

test:
	@.ci/setup test
	@$(MAKE) --no-print-directory lint build $(CROSS)
	@# The runtime starts before a process has threads, so its tests must not race to start it.
	$(CARGO) test -p coretrace-runtime --lib -- --test-threads=1
	CT_CACHE_DIR="$(CURDIR)/target/cache" $(CARGO) test --workspace --exclude coretrace-runtime --tests --no-fail-fast

corpus:
	@.ci/setup corpus
	@$(MAKE) --no-print-directory build
	$(LAB) corpus
	$(LAB) accuracy --peers
	$(LAB) planted
	$(LAB) history
	$(LAB) libc
	$(LAB) races
	$(LAB) locks
	$(LAB) suites
	$(LAB) switch
	$(LAB) unset
	$(LAB) stack
	$(LAB) types
	$(LAB) csmith

bench:
	@.ci/setup corpus
	@$(MAKE) --no-print-directory build
	$(LAB) bench static
	$(LAB) bench cache
	$(LAB) bench editor
	$(LAB) bench editor leveldb
	$(LAB) bench interfaces
	$(LAB) bench growth
	$(LAB) bench million
	$(LAB) bench runtime
	$(LAB) bench threads
	$(LAB) bench vtable

fuzz:
	@.ci/setup test
	@$(MAKE) --no-print-directory build
	test/fuzz/run

dist:
	@.ci/setup dist
	@$(MAKE) --no-print-directory build $(CROSS)
	@.ci/dist/archive

check-dist: dist
	@.ci/setup check-dist
	@test/dist/run archive root cargo

check-arm64:
	@.ci/setup test
	@$(MAKE) --no-print-directory build $(CROSS)
	$(CARGO) test -p coretrace-test --test e2e arm64 -- --include-ignored

# Only the Rust is checked: without Apple's SDK the C and C++ cannot be compiled.
check-macos:
	$(foreach tool,CC CXX AR CMAKE,$(tool)_aarch64_apple_darwin=true) \
	$(CARGO) check --target aarch64-apple-darwin -p coretrace-driver -p coretrace-plugin $(ANY_PLUGIN)

lint:
	$(CARGO) fmt --all --check
	@# The registry is a macro, and rustfmt does not look for modules in those.
	rustfmt --edition 2024 --check plugin/analysis/src/rules/*.rs
	$(CARGO) clippy --workspace --exclude coretrace-runtime $(ANY_PLUGIN) --all-targets -- -D warnings
	$(CARGO) clippy --profile runtime -p coretrace-runtime -- -D warnings
	$(CARGO) clippy -p coretrace-runtime --tests -- -D warnings

rules-page: driver
	target/bin/coretrace-driver manual rules >docs/rules.md

libc-checks:
	$(CARGO) run --quiet -p coretrace-derive

# actionlint checks an action only through a workflow that uses it.
lint-actions:
	shellcheck .ci/action/*
	actionlint docs/ci/*.yml
	@mkdir -p target/action/.git target/action/.github/workflows && cp action.yml target/action
	@sed 's,OWNER/coretrace@main,./,' docs/ci/github-action.yml >target/action/.github/workflows/example.yml
	cd target/action && actionlint

# Under sudo there is seldom a cargo, and what `make` built is installed as it is.
install:
	@if command -v $(CARGO) >/dev/null || [ ! -x target/bin/coretrace-driver ]; then \
	.ci/setup install && $(MAKE) --no-print-directory build; fi
	@.ci/install "$$DESTDIR$$PREFIX"
