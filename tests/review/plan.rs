//! What the dispatcher begins, and why the rest waits.

use super::{DRAIN, act, proposed, station};
use crate::support::{Forge, Station, eventually, with_command_forge};

/// A line for each bead.
fn plan(station: &Station, options: &str) -> Vec<String> {
    let jobs = station.ok(&format!("grid-dispatch --dry-run {options}")).jobs();
    let line = |job: &serde_json::Value| {
        [&job["bead"]["id"], &job["plan"]["action"], &job["plan"]["reason"]]
            .map(|text| text.as_str().unwrap())
            .join(" ")
    };
    jobs.iter().map(line).collect()
}

#[test]
fn a_dry_run_says_why_each_bead_waits_and_changes_nothing() {
    let (station, forge) = proposed();
    station.ok(
        "make() { id=$1; shift; grid-beadw create --id app-$id --title T \"$@\"; }
        make 2 --after app-1; make 3; make 4 --priority 0; make 5 --type epic; make 6 --label manual",
    );
    let station = station.set("dispatch.skip_labels", r#"["manual"]"#);
    let (ledger, asked) = (station.ok("grid-beadw export; grid-traj log").stdout, forge.requests());
    let lines = plan(&station, "--jobs 1");
    let expected = [
        "app-4 begin",
        "app-3 wait no job slot is free",
        "app-1 wait it is in review",
        "app-2 wait it comes after app-1",
        "app-5 wait",
        "app-6 wait",
    ];
    assert!(
        lines.len() == 6 && lines.iter().zip(expected).all(|(line, start)| line.starts_with(start)),
        "{lines:#?}"
    );
    assert!(lines[4].contains("epic") && lines[5].contains("skip_labels"), "{lines:#?}");
    assert_eq!(
        (station.ok("grid-beadw export; grid-traj log").stdout, forge.requests()),
        (ledger, asked)
    );
}

#[test]
fn labels_and_types_choose_what_is_begun() {
    let station = station();
    station.ok("grid-beadw create --id app-2 --title T --label night; grid-beadw create --id app-3 --title T --type bug");
    assert_eq!(station.ok("grid-dispatch --drain --label night,day").ids(), ["app-2"]);
    assert_eq!(station.ok("grid-dispatch --drain --type bug").ids(), ["app-3"]);
}

#[test]
fn no_more_pull_requests_wait_than_the_cap_allows() {
    let (station, forge) =
        with_command_forge(station().set("budget.open_prs", "2").bead("app-2").bead("app-3"));
    station.ok(DRAIN).says("budget.open_prs").says("2 landed");
    assert!(plan(&station, "")[0].starts_with("app-3 wait budget.open_prs"));
    forge.merge(1);
    station.ok(DRAIN).says("1 merged, 1 landed");
}

#[test]
fn a_forge_that_hangs_holds_up_no_restart() {
    let (station, _forge) = proposed();
    let hangs = r#"read -r asked; case $asked in *'"op":"report"'*) echo $$ >>~/hangs; while test ! -e ~/go; do sleep 0.02; done;; esac
        echo '{"repository": "r", "prs": [], "number": 2}'"#;
    let station = station.script("../bin/slow", hangs).set("land.forge_command", r#"["slow"]"#);
    act(&station, "touch x; test $GRID_RUNTIME_EPOCH = 3");
    let dispatcher =
        station.background("exec grid-dispatch -c review.poll=10ms -c land.forge_timeout=10m");
    let call = station.await_line("hangs");
    let station = station.bead("app-2");
    eventually("two restarts and a landing", || station.standing("app-2")["stage"] == "in_review");
    assert_eq!(station.await_line("hangs"), call, "calls did not pile up");
    station.ok("touch ~/go");
    dispatcher.signal(nix::sys::signal::Signal::SIGTERM);
}
