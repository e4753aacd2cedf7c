#!/bin/sh
# Copy a tree of bin/ and share/ under PREFIX, or remove its files from there.
#
# The tree is the folder of this script, as in the archive, unless --from names another.
set -eu

usage() {
    echo "usage: install.sh [--from TREE] [--remove] PREFIX" >&2
    exit 2
}

from=$(dirname -- "$0")
removes=
while [ $# -gt 1 ]; do
    case $1 in
    --from) from=$2 && shift ;;
    --remove) removes=1 ;;
    *) usage ;;
    esac
    shift
done
case ${1:--} in
-*) usage ;;
/*) prefix=$1 ;;
*) prefix=$PWD/$1 ;;
esac
CDPATH='' cd -- "$from"
if [ ! -f bin/grid ]; then
    echo "install.sh: $from has no bin/grid" >&2
    exit 2
fi

# The tree's own names hold no blanks.
files=$(find bin share -type f)

if [ -n "$removes" ]; then
    for file in $files; do rm -f "$prefix/$file"; done
    # Other folders are shared with other programs, even while they are empty.
    for own in share/grid/schemas share/grid share/doc/grid/reference share/doc/grid/examples share/doc/grid; do
        if [ -d "$prefix/$own" ] && [ -z "$(ls -A "$prefix/$own")" ]; then rmdir "$prefix/$own"; fi
    done
    exit
fi

# Running tools start their siblings, and agents start grid-hook, at any instant. So every file is
# written in full under another name, and only then are all of them renamed.
draft() { printf '%s\n' "$prefix/${1%/*}/.${1##*/}.$$"; }
discard() { for file in $files; do rm -f "$(draft "$file")"; done; }
trap discard EXIT
trap 'exit 1' HUP INT TERM
umask 022
for file in $files; do
    mkdir -p "$prefix/${file%/*}"
    case $file in bin/*) mode=755 ;; *) mode=644 ;; esac
    install -m "$mode" "$file" "$(draft "$file")"
done
for file in $files; do mv -f "$(draft "$file")" "$prefix/$file"; done
trap - EXIT
# A page of an earlier version's manual would mislead.
for page in "$prefix"/share/doc/grid/*.md "$prefix"/share/doc/grid/reference/*.md; do
    [ -e "${page#"$prefix"/}" ] || rm -f "$page"
done
echo "grid is installed in $prefix; with $prefix/bin on PATH, try: grid demo" >&2
