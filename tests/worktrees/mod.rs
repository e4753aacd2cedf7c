//! Providing, landing and reaping worktrees, on real repositories.

mod adding;
mod clones;
mod contention;
mod furnishing;
mod gates;
mod kills;
mod landing;
mod losses;
mod merged;
mod nothing_is_lost;
mod reports;
mod salvage;
mod scope;
mod spares;
mod submodules;
mod torn;

use serde_json::Value;

use crate::support::Station;

/// A clone with no settings, and a worktree for `app-1` in which `work` was done.
fn worked(work: &str) -> Station {
    let station = Station::plain();
    station.ok("grid-worktree add app-1");
    station.within("app-1", work);
    station
}

/// Runs a script in a second clone, as a colleague would.
fn elsewhere(station: &Station, script: &str) {
    station.ok(&format!(
        r#"test -d ~/other || git clone -q "$REMOTE" ~/other; cd ~/other; git fetch -qp; {script}"#
    ));
}

/// Expects a dry run and a real run both to refuse `app-1`, and the worktree to stay.
#[track_caller]
fn refused(station: &Station, options: &str, code: &str) -> Value {
    let dry = station.sh(&format!("grid-reap app-1 --dry-run {options}")).fails(3, code);
    let real = station.sh(&format!("grid-reap app-1 {options}")).fails(3, code);
    assert_eq!((&dry["reap"], &dry["error"]), (&real["reap"], &real["error"]));
    assert_eq!(real["reap"]["outcome"], "refused");
    assert!(station.worktree("app-1").symlink_metadata().is_ok());
    real
}

/// Expects a dry run to leave `app-1`, and a real run to remove it and its branch.
#[track_caller]
fn removed(station: &Station, options: &str) -> Value {
    assert_eq!(
        station.ok(&format!("grid-reap app-1 --dry-run {options}")).job()["reap"]["outcome"],
        "would_remove"
    );
    assert!(station.worktree("app-1").exists());
    let job = station.ok(&format!("grid-reap app-1 --wait {options}")).job();
    assert_eq!(job["reap"]["outcome"], "removed");
    assert!(!station.worktree("app-1").exists());
    assert_eq!(
        station.ok("git branch --list grid/app-1; git worktree list | grep app-1 || true").text(),
        ""
    );
    job
}

fn message(job: &Value) -> &str {
    job["error"]["message"].as_str().unwrap()
}
