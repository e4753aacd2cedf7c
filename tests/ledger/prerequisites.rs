//! A bead is ready only when the changes of its prerequisites are in the base.

use serde_json::json;

use crate::support::{PIPELINE, Station};

const WORK: &str = "echo one >one; git add one; git commit -qm one; echo two >two";

/// `app-2` comes after `app-1`.
fn two_in_a_row(agent: &str) -> Station {
    let station = Station::new().agent(agent).bead("app-1");
    station.ok("grid-beadw create --id app-2 --title Next --after app-1");
    station
}

/// Runs git in another clone, so that the station learns of it only from the remote.
fn elsewhere(station: &Station, script: &str) {
    station.ok(&format!(r#"cd "$(mktemp -d)"; git clone -q "$REMOTE" .; {script}"#));
}

#[track_caller]
fn assert_waits(station: &Station) {
    let ran = station.ok("grid-ready").says("app-2 waits: the change of app-1 is not in the base");
    assert_eq!(ran.stdout, "");
}

#[test]
fn closing_is_not_enough_and_any_kind_of_merge_is() {
    for merge in [
        "git merge -q --no-ff -m merged origin/grid/app-1",
        "git merge -q --squash origin/grid/app-1; git commit -qm squashed",
        "git cherry-pick main..origin/grid/app-1",
    ] {
        let station = two_in_a_row(WORK);
        station.ok(&format!("{PIPELINE}; grid-beadw close app-1"));
        elsewhere(&station, "echo 21 >>f; git commit -qam other; git push -q origin main");
        assert_waits(&station);
        elsewhere(&station, &format!("{merge}; git push -q origin main :grid/app-1"));
        assert_eq!(station.ok("grid-ready").ids(), ["app-2"], "{merge}");
    }
}

#[test]
fn a_branch_that_was_deleted_unmerged_is_not_in_the_base() {
    let station = two_in_a_row(WORK);
    station.ok(&format!("{PIPELINE}; grid-beadw close app-1"));
    elsewhere(&station, "git push -q origin :grid/app-1");
    assert_waits(&station);
}

#[test]
fn a_prerequisite_that_changed_nothing_holds_nothing() {
    let station = two_in_a_row("true");
    station.ok(&format!("{PIPELINE}; grid-beadw close app-1"));
    assert_eq!(station.ok("grid-ready").ids(), ["app-2"]);
}

#[test]
fn an_agents_close_holds_from_before_its_first_commit_until_the_merge() {
    // An import closes the bead as bd would, behind the back of the claim.
    let station = two_in_a_row(
        r#"grid-beadw export | grep '^{"id":"app-1"' | sed s/in_progress/closed/ | grid-beadw import
        grid-ready >"$HOME/ready" 2>&1; echo work >new"#,
    );
    let job = station.ok("grid-ready | grid-beadw claim | grid-worktree add | grid-spawn run");
    assert!(station.await_line("ready").ends_with("app-1 is not in the base"));
    assert_waits(&station);

    station.feed("grid-land | grid-reap | grid-beadw session", job.stdout).exits(0);
    assert_eq!(station.stored("app-1")["status"], "in_progress");
    assert_eq!(station.ok("grid-ready").stdout, "");
    elsewhere(&station, "git push -q origin origin/grid/app-1:main");
    station.ok("grid-beadw close app-1");
    assert_eq!(station.ok("grid-ready").ids(), ["app-2"]);
}

#[test]
fn a_child_waits_for_its_parents_prerequisite() {
    let station = Station::new().agent(WORK).bead("app-1");
    let edge = json!({ "depends_on_id": "app-epic", "type": "parent-child" });
    let child = json!({ "id": "app-2", "title": "T", "dependencies": [edge] });
    station.ok("grid-beadw create --id app-epic --type epic --title T --after app-1");
    station.feed("grid-beadw import", child.to_string()).exits(0);
    station.ok(&format!("{PIPELINE}; grid-beadw close app-1"));
    assert_waits(&station);
    elsewhere(&station, "git push -q origin origin/grid/app-1:main");
    assert_eq!(station.ok("grid-ready").ids(), ["app-2"]);
}

#[test]
fn a_remote_that_cannot_be_asked_holds_the_dependents_alone() {
    let station = two_in_a_row(WORK);
    station.ok(&format!(r#"{PIPELINE}; grid-beadw close app-1; mv "$REMOTE" "$HOME/away""#));
    let station = station.bead("app-3");
    assert_eq!(station.sh("grid-ready").exits(1).says("app-2: ").ids(), ["app-3"]);
}
