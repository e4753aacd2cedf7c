//! Restacking, rehearsing, and a morning of merges.

use std::time::Duration;

use crate::measure::{amount, medians, ratio, time};
use crate::support::{Station, squash};
use crate::worktrees::repository;

const DRAIN: &str = "grid-dispatch --drain";

/// A station whose beads are all in review. In a chain, each comes after the one before.
fn in_review(files: usize, beads: usize, is_chain: bool) -> Station {
    let station = repository(files)
        .set("substation", r#"[{ name = "app" }]"#)
        .set("stack.depth", "200")
        .set("stack.rehearse", "false")
        .agent(r#"echo x >"p0/d0/$GRID_BEAD_ID""#);
    for bead in 1..=beads {
        let after =
            if is_chain && bead > 1 { format!("--after app-{}", bead - 1) } else { "".into() };
        station.ok(&format!("grid-beadw create --id app-{bead} --title T {after}"));
    }
    time(&station, &["grid-dispatch", "--drain"]);
    station
}

pub(crate) fn restack() {
    let station = in_review(1400, 10, true);
    let [ours, plain] = medians(9, |round| {
        let (merged, bead) = (format!("app-{}", round + 1), format!("app-{}", round + 2));
        // The plain commands get a copy of the branches, and a base that neither side has fetched.
        station.ok(&format!(
            "git push -q origin origin/grid/{bead}:refs/heads/plain origin/grid/base/{bead}:refs/heads/plain-base -f"
        ));
        assert!(squash(&station.remote, "main", &format!("grid/{merged}")));
        station.ok(&format!(
            "grid-pr {merged} | grid-beadw session; grid-beadw session {bead} >~/job"
        ));
        let plain = "git fetch -q
            tree=$(git merge-tree --write-tree --merge-base=origin/plain-base origin/main origin/plain)
            git push -q origin $(git commit-tree -m Merge $tree -p origin/plain -p origin/main):plain
            git push -q origin :plain-base";
        let plain = time(&station, &["sh", "-ec", plain]);
        let ours = time(&station, &["sh", "-ec", "grid-stack restack <~/job"]);
        station.ok(&format!("grid-beadw session {bead}"));
        [ours, plain]
    });
    ratio("Restacking one bead after a squash, against plain git", ours, plain, Some(2.0));
}

/// The time of a rehearsal with no verify, and that of a merge for each branch and one checkout.
fn conflict_check(station: &Station, beads: usize) -> [Duration; 2] {
    let plain = format!(
        "for n in $(seq {beads}); do git merge-tree --write-tree origin/main origin/grid/app-$n; done
        git worktree add -q --detach ~/plain origin/main"
    );
    medians(5, |_| {
        let times =
            [time(station, &["grid-stack", "rehearse"]), time(station, &["sh", "-ec", &plain])];
        station.ok("git worktree remove ~/plain");
        times
    })
}

pub(crate) fn rehearse() {
    let station = in_review(1400, 20, false);
    let [twenty, plain] = conflict_check(&station, 20);
    ratio(
        "Checking 20 branches for conflicts, against 20 merges and a checkout",
        twenty,
        plain,
        Some(1.0),
    );
    let verifies = station
        .ok("grid-stack rehearse -c 'land.verify=echo >>~/verifies' >/dev/null; cat ~/verifies");
    amount("Verifies of a green rehearsal", verifies.stdout.lines().count() as f64, "runs", 1.0);

    let [many, _] = conflict_check(&in_review(1400, 200, false), 200);
    ratio("Checking 200 branches, against 20", many, twenty, Some(10.0));
}

pub(crate) fn morning() {
    let station = in_review(1400, 20, true);
    let mut restacks = 0;
    for bead in 1..=20 {
        assert!(squash(&station.remote, "main", &format!("grid/app-{bead}")));
        restacks += station.ok(DRAIN).stderr.matches(": restacked").count();
    }
    amount(
        "Restacks of a chain of 20 over a morning of squashes",
        restacks as f64,
        "restacks",
        40.0,
    );
}
