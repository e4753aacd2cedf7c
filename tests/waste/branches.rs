//! Which branch a bead has, and where that begins.

use super::{DRAIN, act, assert_contains, gate, proposed, read, runs, station};
use crate::support::{Forge, with_command_forge};

#[test]
fn a_bead_that_is_opened_again_after_a_squash_starts_from_todays_base() {
    let (station, forge) = proposed();
    forge.merge(1);
    station.ok(DRAIN).says("1 merged");
    station.elsewhere(
        "main",
        "git rm -q app-1; touch later; git add .; git commit -qm Revert; git push -q",
    );
    act(&station, "ls >~/seen; echo again >app-1");
    station.ok("grid-beadw update app-1 --status open; grid-dispatch --drain").says("1 landed");
    assert_eq!(read(&station, "seen"), "f\nlater\n");
    forge.merge(2);
    assert_eq!(station.ok(r#"git -C "$REMOTE" show main:app-1"#).text(), "again");
}

#[test]
fn work_on_a_side_branch_is_named_in_a_round_and_then_at_the_gate() {
    let station = station();
    act(
        &station,
        "git switch -qc try || exit 0; touch work; git add .; git commit -qm Work; git switch -q -",
    );
    station.sh(DRAIN).says("off_branch");
    assert_contains(&read(&station, "app-1.2"), "there are commits on try");
    assert_contains(gate(&station)["reason"].as_str().unwrap(), "there are commits on try");
    act(&station, "git merge -q try");
    station
        .ok("grid-beadw gate app-1 --retry --note 'Merge it.'; grid-dispatch --drain")
        .says("1 landed");
}

#[test]
fn a_bead_in_review_keeps_its_branch_when_the_prefix_changes() {
    let (station, forge) = proposed();
    let station = station.set_text("worktree.branch_prefix", "me/bots").bead("app-2");
    station.ok(DRAIN);
    assert_eq!(
        Vec::from_iter(forge.pulls().iter().map(|pull| &pull.branch)),
        ["grid/app-1", "me/bots/app-2"]
    );
    let station = station.set_text("worktree.branch_prefix", "grid/");
    forge.merge(1);
    forge.merge(2);
    station.ok(DRAIN).says("2 merged");
}

#[test]
fn a_stack_has_the_prefix_too() {
    let (station, forge) = with_command_forge(station().set("stack.depth", "3"));
    let station = station.set_text("worktree.branch_prefix", "feature/");
    station.ok("grid-beadw create --id app-2 --title Two --after app-1; grid-dispatch --drain");
    assert_eq!(forge.target(2), ("feature/base/app-2".into(), true));
    forge.merge(1);
    station.ok(DRAIN);
    assert_eq!(forge.target(2), ("main".into(), false));
}

#[test]
fn a_persons_branches_under_the_same_prefix_stay_theirs() {
    let station = station().set_text("worktree.branch_prefix", "feature/");
    station.ok("git switch -qc feature/mine; touch private; git add private; git commit -qm Mine; git switch -q main");
    act(&station, "git merge -q feature/mine; touch work");
    station.ok(DRAIN);
    assert_eq!(
        station.ok(r#"git -C "$REMOTE" ls-tree --name-only feature/app-1"#).text(),
        ".gitignore\nf\nwork"
    );

    let station = station.bead("app-2");
    station
        .sh("git branch feature/app-2 feature/mine; grid-dispatch --drain")
        .says("that grid did not make");
    assert_eq!(runs(&station), ["app-1"]);
}
