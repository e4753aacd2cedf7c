#!/bin/sh
# Lay out all that is installed in TREE, with the programs in the folder BUILT.
#
# Without BUILT the programs and completions are empty files, which is enough to uninstall by.
set -eu

if [ $# -lt 1 ] || [ $# -gt 2 ] || [ -e "$1" ]; then
    echo "usage: stage.sh TREE [BUILT], where TREE does not exist" >&2
    exit 2
fi
tree=$1
built=${2-}
source=$(dirname -- "$0")/..
share=$tree/share

umask 022
mkdir -p "$tree/bin" "$share/grid/schemas" "$share/doc/grid/reference" "$share/doc/grid/examples" \
    "$share/bash-completion/completions" \
    "$share/zsh/site-functions" "$share/fish/vendor_completions.d"

completions() { if [ -n "$built" ]; then "$built/grid" completions "$@"; fi; }
for folder in "$source"/bins/*; do
    tool=${folder##*/}
    if [ -n "$built" ]; then install -m 755 "$built/$tool" "$tree/bin"; else : >"$tree/bin/$tool"; fi
    completions bash "$tool" >"$share/bash-completion/completions/$tool"
    completions zsh "$tool" >"$share/zsh/site-functions/_$tool"
    completions fish "$tool" >"$share/fish/vendor_completions.d/$tool.fish"
done
for section in 1 5 7; do
    mkdir -p "$share/man/man$section"
    install -m 644 "$source"/man/*."$section" "$share/man/man$section"
done
install -m 644 "$source"/schemas/*.json "$share/grid/schemas"
install -m 644 "$source"/docs/*.md "$source/CHANGELOG.md" "$share/doc/grid"
install -m 644 "$source"/docs/reference/*.md "$share/doc/grid/reference"
install -m 755 "$source"/docs/examples/* "$share/doc/grid/examples"
install -m 755 "$source/scripts/install.sh" "$tree"
