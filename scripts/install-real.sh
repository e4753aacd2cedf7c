#!/bin/sh
# Install the real programs that `make test-real` runs, with one link for each in DIR/bin.
set -eu

# The agents' versions are in npm/agents/package.json.
BEADS_VERSION=0.62.0
GH_VERSION=2.102.0
GITEA_VERSION=1.25.5
GIT_VERSION=2.56.0
GIT_LFS_VERSION=3.7.1
NODE_VERSION=24
UV_VERSION=0.12.21
# The commit of the last release, from which the upgrade is tested.
GRID_RELEASE=cee4fa8

die() {
    echo "install-real: $*" >&2
    exit 1
}

need() {
    command -v "$1" >/dev/null || die "$1 is not on PATH; it is needed to install $2"
}

link() {
    [ -x "$2" ] || die "$2 was not installed"
    ln -s "$2" "$dir/bin.new/$1"
}

# Callers may have DIR/bin on PATH, and a link must not point at itself.
on_machine() (
    IFS=:
    set -f
    for folder in $PATH; do
        if [ -f "$folder/$1" ] && [ -x "$folder/$1" ]; then
            folder=$(cd "$folder" && pwd -P)
            if [ "$folder" != "$dir/bin" ]; then
                echo "$folder/$1"
                return
            fi
        fi
    done
)

is_bd_1() {
    (cd "$dir" && env -i PATH="$PATH" HOME="$dir" BD_DISABLE_METRICS=1 "$1" version) </dev/null 2>/dev/null |
        grep -q '^bd version 1\.'
}

# A fourth word names the link. The marker is written last, so an interrupted install starts again.
from_conda() {
    prefix=$dir/$2-$3
    if [ ! -e "$prefix/.installed" ]; then
        need micromamba "$1"
        echo "install-real: installing $2 $3" >&2
        rm -rf "$prefix"
        micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$2=$3" >&2
        touch "$prefix/.installed"
    fi
    link "${4:-$1}" "$prefix/bin/$1"
}

agents_from_npm() {
    "$(dirname -- "$0")/install-npm.sh" agents "$dir"
    packages=$dir/agents/node_modules
    # These start through `node`, which must be on PATH when they run.
    for script in codex pi gemini husky; do
        link "$script" "$packages/.bin/$script"
    done
    # npm fetches only this platform's package. Should it fetch the musl one too, that sorts last.
    set -- "$packages"/@anthropic-ai/claude-code-*
    link claude "$1/claude"
    set -- "$packages"/@aaif/goose-binary-*
    link goose "$1/bin/goose"
}

# Its tools get a folder of their own, since tests have DIR/bin on PATH.
grid_from_history() {
    prefix=$dir/grid-$GRID_RELEASE
    if [ ! -e "$prefix/.installed" ]; then
        need cargo "grid $GRID_RELEASE"
        echo "install-real: building grid $GRID_RELEASE" >&2
        rm -rf "$prefix"
        mkdir -p "$prefix/source"
        git -C "$(dirname -- "$0")/.." archive --output "$prefix/source.tar" "$GRID_RELEASE" ||
            die "this clone lacks the commit $GRID_RELEASE; \`git fetch --unshallow\` brings it"
        tar -C "$prefix/source" -xf "$prefix/source.tar"
        CARGO_INCREMENTAL=0 cargo install --quiet --locked --debug --path "$prefix/source" \
            --target-dir "$prefix/source/target" --root "$prefix" >&2
        rm -rf "$prefix/source" "$prefix/source.tar"
        touch "$prefix/.installed"
    fi
    ln -sfn "$prefix/bin" "$dir/last-release"
}

if [ $# -ne 1 ]; then
    echo "usage: install-real.sh DIR" >&2
    exit 2
fi
mkdir -p -- "$1"
dir=$(CDPATH='' cd -- "$1" && pwd -P)
rm -rf "$dir/bin.new"
mkdir "$dir/bin.new"

# The tests run the daemons themselves, on loopback.
for program in sbatch slurmctld slurmd munged; do
    if ! PATH=$PATH:/usr/sbin command -v "$program" >/dev/null; then
        need apt-get "Slurm and munge"
        echo "install-real: installing Debian's Slurm and munge" >&2
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
            slurm-client slurmctld slurmd munge >&2
    fi
done

# The tests of power cuts make and mount a disk, and their control turns syncing off.
# Those of the sandbox make certificates, sign commits and download. Others use a repository's own tools.
for pair in mkfs.ext4:e2fsprogs mount:mount nsenter:util-linux eatmydata:eatmydata \
    bwrap:bubblewrap openssl:openssl ssh-keygen:openssh-client curl:curl \
    git-crypt:git-crypt pre-commit:pre-commit; do
    if ! PATH=$PATH:/usr/sbin command -v "${pair%:*}" >/dev/null; then
        need apt-get "${pair#*:}"
        echo "install-real: installing Debian's ${pair#*:}" >&2
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${pair#*:}" >&2
    fi
done

bd=$(on_machine bd)
if [ -n "$bd" ] && is_bd_1 "$bd"; then
    link bd "$bd"
else
    from_conda bd beads "$BEADS_VERSION"
fi

dolt=$(on_machine dolt)
if [ -n "$dolt" ]; then
    link dolt "$dolt"
fi

from_conda gh gh "$GH_VERSION"
from_conda gitea gitea "$GITEA_VERSION"
# Most tests run the machine's git.
from_conda git git "$GIT_VERSION" new-git
from_conda git-lfs git-lfs "$GIT_LFS_VERSION"
# Pi needs a newer one than many machines have.
from_conda node nodejs "$NODE_VERSION"
from_conda uv uv "$UV_VERSION"
agents_from_npm
grid_from_history

# Links are replaced one by one, so that tests already running never miss a program.
mkdir -p "$dir/bin"
for old in "$dir"/bin/*; do
    [ -L "$dir/bin.new/${old##*/}" ] || rm -f "$old"
done
mv -f "$dir"/bin.new/* "$dir/bin/"
rmdir "$dir/bin.new"
