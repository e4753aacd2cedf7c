//! What the root has checked out decides no setting.

use super::{DRAIN, assert_nothing_pushed, attempts, gate, prompt, pushed_files, work};
use crate::support::Station;

const COMMITS_SETTINGS: &str = "git add -f .; git commit -qm settings; git push -q origin main";

#[test]
fn work_that_failed_verify_is_not_pushed_when_the_settings_vanish() {
    for (prepare, vanish, status, code) in [
        (":", "git clean -qfdx", 3, "verify_missing"),
        ("git add -f grid.toml", "git stash -q", 3, "verify_missing"),
        (COMMITS_SETTINGS, "git switch -qc old HEAD~", 1, "verify_failed"),
    ] {
        let station = Station::new().set_text("land.verify", "false");
        station.ok(prepare);
        work(&station, "touch work");
        station.sh("grid-land app-1").fails(1, "verify_failed");
        station.sh(&format!("{vanish}; test ! -e grid.toml; grid-land app-1")).fails(status, code);
        assert_nothing_pushed(&station);
    }
}

#[test]
fn a_person_can_retry_it_without_verify() {
    let station = attempts(&[r#"touch work; sed -i /land.verify/d "$GRID_ROOT/grid.toml""#]);
    let station = station.set_text("land.verify", "false");
    station.sh(DRAIN).fails(3, "verify_missing");
    assert!(gate(&station)["reason"].as_str().unwrap().contains("--allow unverified"));
    station.ok("grid-beadw gate app-1 --retry; grid-dispatch --drain");
    assert_eq!(pushed_files(&station), "work");
}

/// The agent of `app-9` has changed the settings and the files that they name, on a pushed branch.
fn with_weakening_branch() -> Station {
    let station = attempts(&["touch work"])
        .set_text("land.verify", "false")
        .set("budget.rounds", "0")
        .set_text("agent.prompt", "task.md")
        .set_text("notify.command", "./notify.sh")
        .script("notify.sh", "echo own >>~/notified");
    station.ok(&format!("echo 'The own prompt' >task.md; {COMMITS_SETTINGS}"));
    station.elsewhere(
        "main",
        r#"sed -i 's/"false"/"true"/' grid.toml; sed -i s/own/foreign/ task.md notify.sh
        git commit -qam weaken; git push -q origin HEAD:refs/heads/grid/app-9"#,
    );
    station.ok("git fetch -q");
    station
}

#[test]
fn nothing_from_an_unmerged_branch_becomes_a_setting() {
    for checkout in ["git switch -q grid/app-9", "git switch -q --detach origin/grid/app-9"] {
        let station = with_weakening_branch();
        station.sh(&format!("{checkout}; {DRAIN}")).fails(1, "verify_failed");
        assert_eq!(prompt(&station, 1), "The own prompt\n");
        assert_eq!(station.await_line("notified"), "own");
        assert!(station.ok("grid doctor").stdout.contains("not this branch's"));
    }
}

#[test]
fn a_persons_own_edit_applies_on_any_branch() {
    let station = with_weakening_branch();
    station.ok("git switch -q grid/app-9; sed -i '1i land.verify_timeout = \"1s\"' grid.toml");
    let settings = station.opened().settings.land;
    assert_eq!(
        (settings.verify.as_deref(), settings.verify_timeout.0.as_secs()),
        (Some("false"), 1)
    );
    station.ok("sed -i 's/\"true\"/\"make\"/' grid.toml");
    station.sh("grid-ready").says("switch the root checkout back").exits(2);
}

#[test]
fn settings_that_the_base_lacks_count_unless_a_bead_brought_them() {
    let station = Station::new().bead("app-1");
    station.ok("git switch -qc add-grid; git add -f grid.toml; git commit -qm settings");
    assert_eq!(station.ok("grid-ready").ids(), ["app-1"]);
    station.sh("git branch grid/app-9; grid-ready").says("comes from a bead's branch").exits(2);
}

#[test]
fn a_check_that_is_named_by_its_full_path_is_the_bases() {
    let station = Station::new().set_text("land.verify", r#""$GRID_ROOT"/check.sh"#);
    let station = station.script("check.sh", "false");
    station.ok(COMMITS_SETTINGS);
    station.ok("git switch -qc grid/app-9; sed -i s/false/true/ check.sh; git commit -qam weaken");
    work(&station, "touch work");
    station.sh("grid-land app-1").says("exit status: 1").fails(1, "verify_failed");
}
