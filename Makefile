PREFIX ?= /usr/local
CARGO ?= cargo
TARGET := $(or $(CARGO_TARGET_DIR),target)
TOOLS := $(notdir $(wildcard bins/*))
# Pinned copies of the real programs, and the linters. git ignores it.
REAL := $(CURDIR)/.real

.PHONY: build demo test test-real chaos lint bench man picture install dist

build:
	$(CARGO) build --locked --release

demo:
	$(CARGO) build --locked
	"$(TARGET)/debug/grid" demo

# The tests that need tmux have it in their names, and run with the other real programs.
test:
	$(CARGO) test --locked --workspace -- --skip tmux

test-real:
	scripts/install-real.sh "$(REAL)"
	$(CARGO) test --locked --workspace --test tools --test real --no-run
	scripts/offline.sh $(CARGO) test --locked --offline --workspace --test tools tmux
	GRID_TEST_REAL="$(REAL)" scripts/offline.sh $(CARGO) test --locked --offline --workspace --test real

# SEED=7 chooses other victims.
chaos:
	scripts/install-real.sh "$(REAL)"
	$(CARGO) test --locked --release --workspace --test real --no-run
	GRID_TEST_REAL="$(REAL)" scripts/offline.sh $(CARGO) test --locked --offline --release --workspace --test real -- --ignored --nocapture chaos

lint:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets --test real -- -D warnings
	RUSTFLAGS='--cfg grid_posix' $(CARGO) clippy --locked --package grid-core --target-dir "$(TARGET)/posix" -- -D warnings
	scripts/lint-scripts.sh "$(REAL)"

# ONLY=add,gates runs some of the measurements.
bench:
	$(CARGO) bench --locked --bench ratios --no-run
	scripts/offline.sh $(CARGO) bench --locked --offline --bench ratios -- $(ONLY)

man:
	$(CARGO) build --locked
	for tool in $(TOOLS); do "$(TARGET)/debug/$$tool" --internal-man >"man/$$tool.1" || exit; done

picture:
	$(CARGO) test --locked --workspace --test tools -- --ignored console::picture

install: build
	install -d "$(DESTDIR)$(PREFIX)/bin" "$(DESTDIR)$(PREFIX)/share/man/man1"
	install $(TOOLS:%="$(TARGET)/release/%") "$(DESTDIR)$(PREFIX)/bin"
	install -m 644 man/*.1 "$(DESTDIR)$(PREFIX)/share/man/man1"

dist:
	rm -rf "$(TARGET)/dist"
	$(MAKE) install DESTDIR="$(TARGET)/dist" PREFIX=/grid
	tar -C "$(TARGET)/dist" -czf "$(TARGET)/dist/grid-$$(uname -s)-$$(uname -m).tar.gz" grid
