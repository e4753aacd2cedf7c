//! A verdict on a merge depends neither on `git gc` nor on when grid was killed.

use super::{DRAIN, act, ask_for_changes, gate, prompts, proposed, station};
use crate::support::{Forge, PIPELINE, Station, with_command_forge};

const DEPENDENT: &str = "grid-beadw create --id app-2 --title Next --after app-1";
const SQUASH: &str =
    "git merge -q --squash origin/grid/app-1; git commit -qm squashed; git push -q";
const DELETE: &str = "git push -q origin :grid/app-1";
const TOUCH_UP: &str = "echo better >app-1; git commit -qam better; git push -q";
const GC: &str = "git fetch -qp; git reflog expire --expire=now --all; git gc -q --prune=now";

fn kept(station: &Station) -> usize {
    station.ok("git for-each-ref refs/grid/proposed/app-1/").stdout.lines().count()
}

/// Runs the agent and lands its work. `grid-land` is killed just before or just after its push.
fn land_until_killed(station: Station, has_pushed: bool) -> Station {
    let real = station.ok("command -v git").text().to_owned();
    let push = if has_pushed { format!(r#"{real} "$@""#) } else { ":".into() };
    let wrapper = format!(
        r#"case "$*" in *' push '*) if test -n "$DIES"; then {push}; kill -9 $PPID; exit; fi;; esac
        exec {real} "$@""#
    );
    let station = station.script("../bin/git", &wrapper);
    station.ok("grid-spawn run app-1");
    station.sh("DIES=1 grid-land app-1").exits(137);
    station
}

#[track_caller]
fn assert_closes_as_merged(station: &Station) {
    station.ok(DRAIN).says("1 merged");
    assert_eq!(station.stored("app-1")["status"], "closed");
    assert_eq!((&*station.ok("grid-beadw gate").stdout, kept(station)), ("", 0));
}

#[test]
fn a_merge_counts_though_grid_was_killed_just_after_the_push() {
    for merge in [
        "git merge -q --ff-only origin/grid/app-1; git push -q".to_owned(),
        SQUASH.to_owned(),
        format!("{SQUASH}; {DELETE}; {TOUCH_UP}"),
        format!("git checkout -q grid/app-1; {TOUCH_UP}; git checkout -q main; {SQUASH}"),
    ] {
        let station = station();
        station.ok("grid-beadw claim app-1");
        let station = land_until_killed(station, true);
        station.elsewhere("main", &merge);
        assert_closes_as_merged(&station);
        assert_eq!(prompts(&station).len(), 1);
    }
}

#[test]
fn so_does_one_by_hand_before_the_pull_request_was_opened() {
    let (station, forge) = with_command_forge(station());
    station.ok("grid-beadw claim app-1");
    let station = land_until_killed(station, true);
    station.elsewhere("main", SQUASH);
    assert_closes_as_merged(&station);
    assert_eq!(forge.pulls(), []);
}

/// A round that replaces the line of the first attempt, and whose landing is killed.
fn killed_in_a_round(has_pushed: bool) -> Station {
    let (station, forge) = proposed();
    ask_for_changes(&forge);
    act(&station, "echo anew >app-1");
    station.ok("grid-pr app-1 | grid-beadw session");
    land_until_killed(station.set_text("land.forge", "none"), has_pushed)
}

#[test]
fn so_does_that_of_a_round() {
    let station = killed_in_a_round(true);
    station.elsewhere("main", &format!("{SQUASH}; {DELETE}"));
    assert_closes_as_merged(&station);
}

#[test]
fn a_round_that_was_killed_just_before_its_push_is_not_taken_for_merged() {
    let station = killed_in_a_round(false);
    station.elsewhere("main", SQUASH);
    station.sh(DRAIN).says("pull_request_ended");
    assert_eq!(station.within("app-1", "cat app-1").text(), "anew");
}

#[test]
fn a_squash_is_proven_after_its_branch_is_deleted_and_git_has_pruned() {
    for is_touched_up in [false, true] {
        let station = station();
        station.ok(DRAIN);
        if is_touched_up {
            station.elsewhere("grid/app-1", TOUCH_UP);
            station.ok(DRAIN);
        }
        station.elsewhere("main", &format!("{SQUASH}; {DELETE}"));
        station.ok(GC);
        assert_closes_as_merged(&station);

        station.elsewhere("main", "touch other; git add .; git commit -qm other; git push -q");
        station.ok(&format!("{GC}; {DEPENDENT}"));
        assert_eq!(station.ok("grid-pr app-1").job()["pr"]["state"], "merged");
        assert_eq!(station.ok("grid-ready").ids(), ["app-2"]);
    }
}

#[test]
fn a_branch_that_was_deleted_unmerged_stays_unmerged() {
    let station = station();
    station.ok(&format!("{DEPENDENT}; {DRAIN}"));
    station.elsewhere("main", DELETE);
    station.sh(&format!("{GC}; {DRAIN}")).exits(1);
    assert_eq!(gate(&station)["cause"], "rejected");
    station.ok(&format!("grid-beadw close app-1; grid-reap --all; {GC}"));
    let ready = station.ok("grid-ready");
    assert_eq!((&*ready.says("app-2 waits").stdout, kept(&station)), ("", 1));

    station.ok("grid-beadw delete app-1");
    assert_eq!(kept(&station), 0);
}

#[test]
fn a_merge_after_the_close_is_proven_before_its_commit_is_released() {
    let station = station();
    station.ok(&format!("{DEPENDENT}; {PIPELINE}; grid-beadw close app-1"));
    station.elsewhere("main", &format!("{SQUASH}; {DELETE}"));
    assert_eq!(station.ok(&format!("{GC}; grid-ready")).ids(), ["app-2"]);
    station.ok("grid-reap --all --dry-run");
    assert_eq!(kept(&station), 1);
    station.ok("grid-reap --all");
    assert_eq!(kept(&station), 0);
    assert_eq!(station.ok(&format!("{GC}; grid-ready")).ids(), ["app-2"]);
    assert_eq!(station.ok("grid-pr app-1").job()["pr"]["state"], "merged");
}

#[test]
fn a_head_that_the_forge_merged_is_fetched_if_git_lacks_it() {
    let (station, forge) = proposed();
    station.ok("grid-worktree add app-1");
    station.elsewhere("grid/app-1", TOUCH_UP);
    forge.merge(1);
    station.elsewhere("main", &format!("git push -q origin grid/app-1:refs/pull/1/head; {DELETE}"));
    assert_eq!(station.ok(&format!("{GC}; grid-reap app-1")).job()["reap"]["outcome"], "removed");
}
