#!/bin/sh
# Type-check every tool for macOS, with conda-forge's Rust kept under DIR. Nothing is linked or run.
set -eu

RUST_VERSION=1.96.0

if [ $# -ne 1 ]; then
    echo "usage: check-macos.sh DIR" >&2
    exit 2
fi
mkdir -p -- "$1"
dir=$(CDPATH='' cd -- "$1" && pwd -P)
rust=$dir/rust-$RUST_VERSION
if [ ! -d "$rust/lib/rustlib/aarch64-apple-darwin" ]; then
    micromamba create -y -q -p "$rust" -c conda-forge --override-channels \
        "rust=$RUST_VERSION" "rust-std-aarch64-apple-darwin=$RUST_VERSION"
fi

cd "$(dirname -- "$0")/.."
# SQLite and ring have C parts, which would need Apple's SDK. A check never reads their objects.
PATH=$rust/bin:$PATH CC_aarch64_apple_darwin=true AR_aarch64_apple_darwin=true \
    cargo check --locked --bins --target aarch64-apple-darwin --target-dir "$dir/target"
