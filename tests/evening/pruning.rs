//! `grid prune`.

use super::{DRAIN, assert_in_order, station};
use crate::stacks::fixture::act;
use crate::support::{Forge, with_command_forge};

#[test]
fn it_frees_what_merged_beads_left_and_nothing_of_the_others() {
    let station = station().set("dispatch.jobs", "1").set_text("land.verify", "echo fine");
    let (station, forge) = with_command_forge(station.bead("app-1").bead("app-2").bead("app-3"));
    act(&station, "app-3.1", "echo unsaved >draft; echo 'BLOCKED: What now?'");
    station.sh(DRAIN).says("2 landed");
    forge.merge(1);
    station.sh(DRAIN);
    let files = || station.ok("find .git/grid/sessions .git/grid/logs -type f | sort").stdout;
    let before = files();

    assert_in_order(&station.ok("grid prune").stdout, &["sessions: 0", "logs: 0"]);
    let preview = station.ok("grid prune --older-than 0s --dry-run").stdout;
    assert_in_order(&preview, &["sessions: 1", "logs: 1", "would be freed"]);
    assert_eq!(files(), before);

    assert_eq!(station.ok("grid prune --older-than 0s").stdout, preview.replace("would be ", ""));
    assert!(files().len() < before.len());
    station.ok("grid-spawn logs app-2; grid-spawn logs app-3; grid-status --all; grid-traj tick");
    station.within("app-3", "grep -q unsaved draft");
    station.sh("grid prune --older-than soon").exits(2);

    // A bead whose session is gone can be worked on again.
    act(&station, "app-1.1", "echo again >>app-1");
    station.ok("grid-beadw update app-1 --status open");
    station.sh(DRAIN).says("1 landed");
}
