//! Rejections, and pull requests that end with no verdict.

use grid_model::pr::{PrState, Verdict};

use super::fixture::{DRAIN, act, fetched, lines_in, number, plan, shown, stack_bases, stacking};
use super::{bodies, prompt, proposed};
use crate::support::{Forge, Method, Reviewer, Station};

#[test]
fn a_draft_that_is_merged_into_its_stack_base_is_proposed_again() {
    for method in [Method::Squash, Method::MergeCommit] {
        let (station, forge) = proposed("1 2:1", &[]);
        assert!(forge.try_merge_by(2, method));
        station.ok(DRAIN).says("proposed again, since #2 was merged into grid/base/app-2");
        assert_eq!(station.stored("app-2")["status"], "in_progress");
        assert!(bodies(&forge, "open")[2].contains("**Replaces:** #2, which was merged into"));
        assert_eq!(shown(&station, &forge, 3), "app-2");
        forge.merge(1);
        station.ok(DRAIN);
        assert_eq!(
            (forge.target(3).0, shown(&station, &forge, 3)),
            ("main".into(), "app-2".into())
        );
        assert_eq!(lines_in(&station, "runs"), 2);
    }
}

#[test]
fn a_close_that_comes_with_the_deletion_of_the_stack_base_is_no_rejection() {
    let (station, forge) = proposed("1 2:1", &[]);
    station.ok(r#"git -C "$REMOTE" branch -D grid/base/app-2"#);
    forge.close(2);
    station.ok(DRAIN).says("closed when its stack base was deleted");
    assert_eq!(station.ok("grid-beadw gate").jobs().len(), 0);
    assert_eq!((shown(&station, &forge, 3), lines_in(&station, "runs")), ("app-2".into(), 2));

    forge.close(3);
    station.sh(DRAIN).exits(1);
    assert_eq!(station.ok("grid-beadw gate").job()["gate"]["cause"], "rejected");
    station.ok("grid-beadw close app-2");
    assert_eq!(stack_bases(&station), "");
}

#[test]
fn all_above_a_rejected_bead_wait_behind_its_gate_and_follow_its_retry() {
    let (station, forge) = proposed("1 2:1 3:2", &[]);
    forge.close(1);
    forge.review(3, Reviewer::Writer, Some(Verdict::ChangesRequested), "More", &[]);
    station.sh(DRAIN).exits(1);
    assert_eq!(station.ok("grid-beadw gate").ids(), ["app-1"]);
    assert_eq!(
        station.standing("app-3")["reason"],
        "it is stacked on app-1, which was turned down"
    );
    station.sh("grid-spawn start app-3").fails(3, "not_ready");
    assert_eq!(lines_in(&station, "runs"), 3);

    station.ok("grid-beadw gate app-1 --retry");
    station.ok(DRAIN);
    assert_eq!(
        fetched(&station, "show origin/grid/app-3:app-1 origin/grid/app-3:app-3"),
        "1 2 1 2"
    );
    assert_eq!((shown(&station, &forge, 3), lines_in(&station, "runs")), ("app-3".into(), 5));
}

#[test]
fn without_the_dependency_a_change_moves_to_a_fresh_branch_and_so_do_those_above() {
    let (station, forge) = proposed("1 2:1 3:2", &[]);
    forge.close(1);
    station.sh(DRAIN).exits(1);
    station.ok("grid-beadw gate app-1 --give-up");
    assert_eq!(station.standing("app-2")["next"], "grid-beadw update app-2 --remove-after app-1");
    station.ok("grid-beadw update app-2 --remove-after app-1");
    station.ok(DRAIN).says("app-2: its change moves to grid/v2/app-2");

    let open: Vec<_> =
        forge.pulls().into_iter().filter(|pull| pull.state == PrState::Open).collect();
    assert_eq!(
        Vec::from_iter(open.iter().map(|it| &*it.branch)),
        ["grid/v2/app-2", "grid/v2/app-3"]
    );
    for bead in ["app-2", "app-3"] {
        assert_eq!(shown(&station, &forge, number(&forge, bead)), bead);
        assert!(forge.try_merge_by(number(&forge, bead), Method::MergeCommit));
        station.ok(DRAIN).says(&format!("{bead}: merged"));
    }
    let rejected = "rev-list --count origin/main..origin/grid/app-1";
    assert_eq!((fetched(&station, rejected), lines_in(&station, "runs")), ("1".into(), 3));
}

#[test]
fn a_change_that_conflicts_without_its_prerequisite_is_made_again() {
    let (station, forge) = proposed("1 2:1", &[("app-2.1", "echo more >>app-1")]);
    act(&station, "app-2.2", "test ! -e app-1; touch alone");
    station.ok("grid-beadw update app-2 --remove-after app-1");
    station.ok(DRAIN);
    assert!(prompt(&station, "app-2.2").contains("Your change has to be made again"));
    assert_eq!(
        (forge.target(3), shown(&station, &forge, 3)),
        (("main".into(), false), "alone".into())
    );
}

fn squash(station: &Station, bead: &str) {
    let script = format!(
        "git merge -q --squash origin/grid/{bead}; git commit -qm it; git push -q origin main"
    );
    station.elsewhere("main", &script);
    station.ok(DRAIN);
}

#[test]
fn with_no_forge_a_bead_that_undoes_the_one_beneath_is_not_merged_before_its_turn() {
    let station = stacking();
    plan(&station, "1 2:1 3:2");
    act(&station, "app-3.1", "rm app-2");
    station.ok(DRAIN);
    for bead in ["app-1", "app-2"] {
        squash(&station, bead);
        assert_eq!(station.standing("app-3")["stage"], "in_review");
    }
    squash(&station, "app-3");
    assert_eq!(station.stored("app-3")["status"], "closed");
    assert_eq!(fetched(&station, "diff --name-only main origin/main"), "app-1");
}

#[test]
fn a_bead_after_one_that_was_closed_with_no_change_waits_for_the_work_beneath_that() {
    let station = stacking();
    plan(&station, "1 2:1 3:2");
    act(&station, "app-2.1", "true");
    station.sh(DRAIN);
    station.ok("grid-beadw close app-2; grid-dispatch --drain").says("which was built on app-1");
    assert_eq!(lines_in(&station, "runs"), 2);
    // Only git shows this merge, since nobody reads the pull request of a closed bead.
    station.ok("grid-beadw close app-1");
    squash(&station, "app-1");
    station.ok(r#"git -C "$REMOTE" cat-file -e grid/app-3:app-1"#);
}

#[test]
fn with_no_forge_the_squash_of_a_bead_that_undoes_a_part_of_the_one_beneath_is_a_merge() {
    let station = stacking();
    plan(&station, "1 2:1");
    act(&station, "app-1.1", "touch kept dropped");
    act(&station, "app-2.1", "rm dropped");
    station.ok(DRAIN);
    squash(&station, "app-2");
    assert_eq!(station.stored("app-2")["status"], "closed");
}
