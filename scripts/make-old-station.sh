#!/bin/sh
# Have the tools in BUILT write a small station, and keep it as tests/old_stations/VERSION.tar.gz.
#
# Run it once for each release. An archive that is there is never written again.
set -eu

if [ $# -ne 1 ]; then
    echo "usage: make-old-station.sh BUILT" >&2
    exit 2
fi
built=$(CDPATH='' cd -- "$1" && pwd -P)
version=$("$built/grid" --version)
archive=$(cd "$(dirname -- "$0")/../tests/old_stations" && pwd -P)/${version#grid }.tar.gz
if [ -e "$archive" ]; then
    echo "make-old-station: $archive exists" >&2
    exit 1
fi

# A station records paths, those of the tools too, so all of it happens in a place that says nothing.
home=/tmp/grid-old-station
mkdir "$home"
trap 'rm -rf "$home"' EXIT
mkdir "$home/bin"
for tool in "$(dirname -- "$0")"/../bins/*; do cp "$built/${tool##*/}" "$home/bin"; done
cd "$home"

env -i HOME="$home" PATH="$home/bin:/usr/bin:/bin" GIT_CONFIG_NOSYSTEM=1 sh -eu >/dev/null <<'END'
git config --global user.name Tester
git config --global user.email tester@example.invalid
git init -q --bare --template= -b main remote.git
git init -q --template= -b main repo
cd repo
git remote add origin ../remote.git
cat >grid.toml <<'TOML'
[[substation]]
name = "app"

[agent]
command = ["sh", "-c", "echo working on $GRID_BEAD_ID; test $GRID_BEAD_ID = app-3 || echo $GRID_BEAD_ID >$GRID_BEAD_ID"]

[land]
verify = "echo verified"

[budget]
free_disk = "1KiB"
TOML
echo .env >.gitignore
git add .
git commit -qm Begin
git push -q origin main

grid-beadw create --id app-1 --title 'Is merged'
grid-beadw create --id app-2 --title 'Is in review'
grid-beadw create --id app-3 --title 'Is held, since it changes nothing'
grid-dispatch --drain || true
git merge -q --squash origin/grid/app-1
git commit -qm 'Is merged'
git push -q origin main
grid-dispatch --drain || true
grid-beadw create --id app-4 --title 'Is ready' --after app-1

grid-spawn start --long-lived app-9 -- sh -c 'cat >draft; echo LOCAL=1 >.env' </dev/null
echo 'Keep this' | grid-task submit app-9 --operation first --wait
grid-task close app-9 </dev/null
grid-reap app-9 --allow uncommitted --wait
grid-traj note 'Written for later versions'
grid-traj verify
END

while pgrep -f "^$home/bin/" >/dev/null; do sleep 0.1; done
# As it would be on any other machine: written before the last boot.
boot=$(cat /proc/sys/kernel/random/boot_id)
grep -rlF --include='*.json' "$boot" repo | xargs sed -i "s/$boot/an-earlier-boot/g"
tar --numeric-owner --owner=0 --group=0 --sort=name -cf - repo remote.git | gzip -9n >"$archive"
