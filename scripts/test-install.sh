#!/bin/sh
# Install grid from a scratch checkout in each of the three ways, delete that, and use each copy.
#
# BUILT is the folder of a debug build, whose dependencies are copied and so not compiled again.
set -eu

if [ $# -ne 1 ]; then
    echo "usage: test-install.sh BUILT" >&2
    exit 2
fi
built=$(CDPATH='' cd -- "$1" && pwd -P)
cd "$(dirname -- "$0")/.."
offline=$PWD/scripts/offline.sh
tools=$(ls bins)
scratch=$(mktemp -d)
# cargo keeps copies of a git source in its home, under the source's name.
origin=grid-test-install-$$
forget() { rm -rf "${CARGO_HOME:-$HOME/.cargo}"/git/*/"$origin"-*; }
trap 'forget; rm -rf "$scratch"' EXIT
trap 'exit 1' HUP INT TERM

fail() {
    echo "test-install: $*" >&2
    exit 1
}
files() { (cd "$1" && find . ! -type d | sort); }

checkout="$scratch/check out"
mkdir "$checkout" "$scratch/home" "$scratch/unpacked"
git ls-files -z | tar --null -T - -cf - | tar -C "$checkout" -xmf -
(
    cd "$checkout"
    export GIT_CONFIG_GLOBAL=/dev/null
    git init -q
    git add .
    git -c user.name=Tester -c user.email=tester@example.invalid commit -qm All
)
export CARGO_TARGET_DIR="$checkout/target" CARGO_INCREMENTAL=0
mkdir -p "$CARGO_TARGET_DIR/debug"
tar -C "$built" --format=posix --exclude='*grid*' --exclude='tools-*' --exclude='real-*' \
    -cf - deps build .fingerprint | tar -C "$CARGO_TARGET_DIR/debug" -xf -
mk() { make -s -C "$checkout" PROFILE=dev "$@"; }

stage="$scratch/dest dir" prefix="/opt/it's grid"
made=$stage$prefix
mkdir -p "$made/bin"
echo theirs >"$made/bin/grid-other"
mk install DESTDIR="$stage" PREFIX="$prefix"
mk dist
tar -C "$scratch/unpacked" -xzf "$CARGO_TARGET_DIR"/dist/grid-*.tar.gz
unpacked=$(echo "$scratch"/unpacked/grid-*)
"$unpacked/install.sh" "$scratch/from archive"
[ "$(files "$made" | grep -v grid-other)" = "$(files "$scratch/from archive")" ] ||
    fail "make install and the archive give different files"
for file in man/man1/grid-reap.1 man/man5/grid.toml.5 man/man7/grid.7 grid/schemas/job.schema.json \
    bash-completion/completions/grid-reap zsh/site-functions/_grid fish/vendor_completions.d/grid.fish; do
    [ -s "$made/share/$file" ] || fail "share/$file is not installed"
done

git clone -q --bare "$checkout" "$scratch/$origin"
"${CARGO:-cargo}" install --quiet --locked --debug --git "file://$scratch/$origin" --root "$scratch/from git"

cp -R "$made" "$scratch/from make"
rm "$scratch/from make/bin/grid-other"
mk uninstall DESTDIR="$stage" PREFIX="$prefix"
[ "$(files "$stage")" = ".$prefix/bin/grid-other" ] || fail "make uninstall left: $(files "$stage")"
[ -z "$(find "$made/share" -name 'grid*')" ] || fail "make uninstall left a folder of grid's"

forget
rm -rf "$checkout" "${scratch:?}/$origin"
bare=$(dirname "$(command -v git)"):/usr/bin:/bin
cd "$scratch/home"
for copy in "$unpacked" "$scratch/from archive" "$scratch/from git" "$scratch/from make"; do
    [ "$(ls "$copy/bin")" = "$tools" ] || fail "$copy/bin does not hold just the tools"
    if ! "$offline" env -i HOME="$PWD" PATH="$bare" "$copy/bin/grid" demo 2>"$scratch/said" ||
        ! grep -q 'demo-1: merged' "$scratch/said"; then
        fail "the demo failed in $copy: $(cat "$scratch/said")"
    fi
done

"$unpacked/install.sh" --remove "$scratch/from archive"
[ -z "$(files "$scratch/from archive")" ] || fail "install.sh --remove left files"
echo "test-install: ok"
