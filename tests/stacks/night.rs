//! The whole promise: a plan of twenty beads in one night, and its merges in the morning.

use super::fixture::{act, fetched, lines_in, number, order, plan, shown, stack_bases};
use crate::support::{Forge, Method, Station};

/// Two diamonds, one above the other, then a fan, two chains and two beads that stand alone.
const PLAN: &str =
    "1 2:1 3:1 4:2,3 5:4 6:4 7:5,6 8:7 9:7 10:7 11 12:11 13:12 14:13 15 16:15 17:16 18:17 19 20";

/// `drain` runs the dispatcher until it has nothing left to do.
pub(crate) fn twenty_beads(
    station: &Station,
    forge: &dyn Forge,
    method: Method,
    drain: &mut dyn FnMut(),
) {
    plan(station, PLAN);
    // After a squash, a plain merge would find a conflict in the one, and undo the other.
    act(station, "app-4.1", "test -e app-3; echo again >app-2; echo 1 >app-4");
    act(station, "app-12.1", "rm app-11; echo twelve >app-12");
    drain();
    assert_eq!((forge.pulls().len(), lines_in(station, "runs")), (20, 20));
    for pull in forge.pulls() {
        let bead = pull.branch.trim_start_matches("grid/");
        let files = match bead {
            "app-4" => "app-2 app-4",
            "app-12" => "app-11 app-12",
            _ => bead,
        };
        assert_eq!(shown(station, forge, pull.number), files);
        let is_first = ["app-1", "app-11", "app-15", "app-19", "app-20"].contains(&bead);
        let base = if is_first { "main".into() } else { format!("grid/base/{bead}") };
        assert_eq!(forge.target(pull.number), (base, !is_first));
    }

    let rehearsal = station.ok("grid-stack rehearse").job();
    assert_eq!((order(&rehearsal).len(), &rehearsal["outcome"]), (20, &"green".into()));
    assert_eq!(rehearsal["tested"][0]["ran"], false, "the dispatcher had rehearsed it");
    for bead in order(&rehearsal) {
        let number = number(forge, &bead);
        if forge.target(number).1 {
            drain();
        }
        assert_eq!(forge.target(number), ("main".into(), false), "{bead}");
        assert!(forge.try_merge_by(number, method), "{bead} conflicts");
    }
    drain();
    assert_eq!(fetched(station, "rev-parse 'origin/main^{tree}'"), rehearsal["tree"]);
    assert_eq!((forge.pulls().len(), lines_in(station, "runs")), (20, 20));
    assert_eq!(stack_bases(station), "");
    assert_eq!(station.ok("grid-status").jobs().len(), 0, "every bead is closed");
}
