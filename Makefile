PREFIX ?= /usr/local
# zsh and dash pass the tilde of PREFIX=~/.local on as it is.
WHERE = $(DESTDIR)$(if $(filter ~/%,$(firstword $(PREFIX))),$(HOME)$(subst ^~,,^$(PREFIX)),$(PREFIX))
CARGO ?= cargo
# cargo's profile for build, install and dist. `dev` is the debug build.
PROFILE ?= release
TARGET := $(or $(CARGO_TARGET_DIR),target)
BUILT := $(TARGET)/$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
DIST = grid-$(VERSION)-$(shell uname -s)-$(shell uname -m)
# Pinned copies of the real programs, and the linters. git ignores it.
REAL := $(CURDIR)/.real
# Slurm's tests must stay out. Without a subreaper, a supervisor takes its keeper for a process of the
# agent, since both carry the attempt's token, and waits for it forever.
POSIX_TESTS := supervision:: tasks:: sessions::subscriptions sessions::runtimes recovery::status worktrees::kills \
	worktrees::landing front_door:: install:: --skip tmux --skip on_slurm

.PHONY: build demo test test-real test-posix test-install check-macos chaos power fuzz lint bench reference picture install uninstall dist
# The targets share target/debug, and test-posix puts other tools there.
.NOTPARALLEL:

# A release aborts on a panic, so it needs no tables for unwinding. They are an eighth of each tool.
# cargo's profiles have no setting for this.
ifeq ($(shell uname -s),Linux)
bench chaos $(if $(filter release,$(PROFILE)),build): export RUSTFLAGS += -C force-unwind-tables=no
endif

build:
	$(CARGO) build --locked --profile $(PROFILE)

demo:
	$(CARGO) build --locked
	"$(TARGET)/debug/grid" demo

# The tests that need tmux or Slurm say so in their names, and run with the other real programs.
test:
	$(CARGO) test --locked --workspace -- --skip tmux --skip on_slurm

test-real:
	scripts/install-real.sh "$(REAL)"
	$(CARGO) test --locked --workspace --test tools --test real --no-run
	scripts/offline.sh $(CARGO) test --locked --offline --workspace --test tools -- tmux on_slurm
	GRID_TEST_REAL="$(REAL)" scripts/offline.sh $(CARGO) test --locked --offline --workspace --test real

# What touches processes, waits and notifications, with the code that systems other than Linux get.
# That build takes the place of the tools in target/debug, so they are removed afterwards. The next
# cargo command links the ordinary ones back, and compiles nothing for it.
test-posix:
	trap 'cd "$(TARGET)/debug" && rm -f $(notdir $(wildcard bins/*))' EXIT && \
	$(CARGO) test --locked --workspace --features posix --test tools --no-run && \
	scripts/offline.sh $(CARGO) test --locked --offline --workspace --features posix --test tools -- $(POSIX_TESTS)

test-install:
	$(CARGO) build --locked
	CARGO="$(CARGO)" scripts/test-install.sh "$(TARGET)/debug"

check-macos:
	scripts/check-macos.sh "$(TARGET)/macos"

# SEED=7 chooses other victims, and BEADS and KILLS other numbers. SANDBOX=false and FORGE=none leave those out.
chaos:
	scripts/install-real.sh "$(REAL)"
	$(CARGO) test --locked --release --workspace --test real --no-run
	GRID_TEST_REAL="$(REAL)" scripts/offline.sh $(CARGO) test --locked --offline --release --workspace --test real -- --ignored --nocapture chaos

# SEED=7 chooses other instants.
power:
	scripts/install-real.sh "$(REAL)"
	$(CARGO) test --locked --workspace --test real --no-run
	scripts/offline.sh $(CARGO) test --locked --offline --workspace --test real -- --ignored --nocapture power::

# The properties of grid's own parsers, with many cases. The debug build also finds overflows.
CASES ?= 100000
fuzz:
	PROPTEST_CASES=$(CASES) $(CARGO) test --locked --workspace --lib --test tools -- fuzz:: stream:: any_plan

# The second clippy checks only grid-sys. It names grid too, and the test profile, so that the
# dependencies have the features with which the first has already checked them.
lint:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets --test real -- -D warnings
	$(CARGO) clippy --locked --package grid --package grid-sys --features posix --lib --profile test -- -D warnings
	scripts/lint-scripts.sh "$(REAL)"

# ONLY=add,gates runs some of the measurements.
bench:
	scripts/install-npm.sh node-tools "$(REAL)"
	$(CARGO) bench --locked --bench ratios --no-run
	GRID_TEST_REAL="$(REAL)" scripts/offline.sh $(CARGO) bench --locked --offline --bench ratios -- $(ONLY)

# Writes man/ and schemas/.
reference:
	$(CARGO) run --locked --package grid-reference --example write-reference

picture:
	$(CARGO) test --locked --workspace --test tools -- --ignored picture

# The tree is laid out apart from the checkout, so that root leaves nothing of its own there.
WITH_TREE = tree=$$(mktemp -d) && trap 'rm -rf "$$tree"' EXIT &&

install: build
	$(WITH_TREE) scripts/stage.sh "$$tree/grid" "$(BUILT)" && scripts/install.sh --from "$$tree/grid" "$(WHERE)"

uninstall:
	$(WITH_TREE) scripts/stage.sh "$$tree/grid" && scripts/install.sh --from "$$tree/grid" --remove "$(WHERE)"

dist: build
	rm -rf "$(TARGET)/dist"
	scripts/stage.sh "$(TARGET)/dist/$(DIST)" "$(BUILT)"
	tar -C "$(TARGET)/dist" --numeric-owner -czf "$(TARGET)/dist/$(DIST).tar.gz" "$(DIST)"
