#!/bin/sh
# Run a command with loopback as its only network, where the system allows that.
set -eu

if unshare --net ip link set lo up 2>/dev/null; then
    exec unshare --net sh -c 'ip link set lo up && exec "$@"' sh "$@"
fi
echo "offline: no network namespace can be made here, so the network stays reachable" >&2
exec "$@"
