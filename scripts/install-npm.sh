#!/bin/sh
# Install the packages of scripts/npm/NAME in DIR/NAME, exactly as their lock file has them.
# A pinned package still takes the newest of its own dependencies, which may be half published.
set -eu

if [ $# -ne 2 ]; then
    echo "usage: install-npm.sh NAME DIR" >&2
    exit 2
fi
source=$(dirname -- "$0")/npm/$1
prefix=$2/$1

# The marker is written last, so an interrupted install starts again.
if cmp -s "$source/package-lock.json" "$prefix/.installed"; then
    exit 0
fi
if ! command -v npm >/dev/null; then
    echo "install-npm: npm is not on PATH; it is needed to install the $1" >&2
    exit 1
fi
echo "install-npm: installing the $1" >&2
rm -rf "$prefix"
mkdir -p "$prefix"
cp "$source/package.json" "$source/package-lock.json" "$prefix"
npm ci --prefix "$prefix" --ignore-scripts --no-audit --no-fund --no-update-notifier --loglevel=error >&2
cp "$source/package-lock.json" "$prefix/.installed"
