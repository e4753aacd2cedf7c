//! A station on a file system that is really full: a small tmpfs, in a mount namespace of its own.

use crate::support::Station;

const STORY: &str = r#"mkdir ~/disk; mount -t tmpfs -o size=8m grid ~/disk; export GRID_HOME=~/disk/grid
    grid-beadw create --id app-1 --title One >/dev/null; grid-beadw create --id app-2 --title Two >/dev/null
    grid-beadw claim app-1 | grid-spawn start >/dev/null
    grid-beadw export >~/ledger
    cat /dev/zero >~/disk/filler 2>/dev/null || true
    touch ~/go
    for command in 'grid-spawn wait app-1' 'grid-beadw claim app-2' 'grid-dispatch --drain' 'grid-traj note hello'; do
        $command >/dev/null || echo "$command: $?"
    done
    rm ~/disk/filler
    grid-beadw export | cmp - ~/ledger
    grid-dispatch --drain >/dev/null; grid-traj verify
    git -C "$REMOTE" show grid/app-1:work grid/app-2:work"#;

#[test]
fn a_full_disk_gives_clear_errors_and_loses_nothing() {
    let agent =
        "until test -e ~/go; do sleep 0.02; done; echo $GRID_BEAD_ID $GRID_RUNTIME_EPOCH >>work";
    let station = Station::new().agent(agent).env("STORY", STORY);
    let ran = station
        .ok(r#"unshare $(test $(id -u) = 0 || echo -r) --mount sh -ec "$STORY""#)
        .says("No space left on device")
        .says("the disk is full");
    let failed = "grid-spawn wait app-1: 1\ngrid-beadw claim app-2: 1\ngrid-dispatch --drain: 1\ngrid-traj note hello: 1";
    // The agent that succeeded meanwhile is not run again.
    assert_eq!(ran.text(), format!("{failed}\napp-1 1\napp-2 1"));
}
