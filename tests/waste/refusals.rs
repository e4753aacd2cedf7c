//! Hooks and remotes that refuse the work.

use super::{DRAIN, act, assert_contains, gate, read, runs, station};
use crate::support::Station;

fn remote_hook(station: Station, script: &str) -> Station {
    station.script("../remote.git/hooks/pre-receive", &format!("read -r old new ref\n{script}"))
}

#[test]
fn what_a_formatter_mends_is_committed_with_no_agent() {
    let format = "grep -q TIDY f || { echo TIDY >>f; echo reformatted f; exit 1; }";
    let station = station().hook("pre-commit", format);
    act(&station, "echo work >>f");
    station.ok(DRAIN).says("1 landed");
    assert_eq!(runs(&station).len(), 1);
    assert_eq!(station.ok(r#"git -C "$REMOTE" show grid/app-1:f | tail -2"#).text(), "work\nTIDY");
}

#[test]
fn a_hook_or_the_remote_that_refuses_the_work_starts_a_round_with_its_words() {
    let refuse = "{ seq 9000; echo 'error: no TODO may stay'; seq 9000; exit 1; }";
    for hook in ["pre-commit", "commit-msg", "pre-push", "pre-receive"] {
        let station = if hook == "pre-receive" {
            remote_hook(station(), &format!("! git grep -q TODO $new 2>/dev/null || {refuse}"))
        } else {
            station().hook(hook, &format!("! grep -q TODO work || {refuse}"))
        };
        act(&station, "if test -e work; then echo fine; else echo TODO; fi >new; mv new work");
        station.ok(DRAIN).says("round 1 of 3").says("1 landed");
        assert_contains(&read(&station, "app-1.2"), "error: no TODO may stay");
        assert_eq!(runs(&station).len(), 2, "{hook}");
        let branches = station.ok(r#"git -C "$REMOTE" branch --format='%(refname:short)'"#);
        assert_eq!(branches.text(), "grid/app-1\nmain");
    }
}

#[test]
fn an_agent_that_leaves_refused_work_as_it_is_gets_no_second_round() {
    let station = station().hook("pre-commit", "echo never; exit 1");
    act(&station, "echo same >work; echo 'The hook is wrong.'");
    station.sh(DRAIN).exits(1).says("commit_failed");
    assert_eq!(runs(&station).len(), 2);
    assert_contains(gate(&station)["reason"].as_str().unwrap(), "It said: The hook is wrong.");
}

#[test]
fn a_hook_whose_program_is_missing_pauses_with_no_round() {
    let station = station().hook("pre-commit", "exec the-linter");
    station.sh(DRAIN).says("dispatch is paused").says("the-linter");
    let station = station.bead("app-2");
    station.sh(DRAIN).says("(paused)");
    assert_eq!(runs(&station), ["app-1"]);
    station.script("../bin/the-linter", "true").ok(DRAIN).says("2 landed");
}

#[test]
fn work_that_is_refused_alike_for_three_beads_holds_back_the_next() {
    let station = station().hook("pre-commit", "echo the licence server is down; exit 1");
    let station = station.set("budget.rounds", "0").set_text("budget.pause", "1h");
    let station = station.bead("app-2").bead("app-3");
    station.sh(DRAIN).exits(1);
    let station = station.bead("app-4");
    station.sh(DRAIN).exits(3).says("refused alike").says("licence server");
    assert_eq!(runs(&station).len(), 3);
    station.ok("rm .git/hooks/pre-commit; grid-land app-1; grid-dispatch --drain");
    assert_eq!(station.standing("app-4")["stage"], "in_review");
}

#[test]
fn a_remote_that_takes_other_names_pauses_the_station_and_names_the_setting() {
    let only =
        "case $ref in refs/heads/feature/*) ;; *) echo only feature branches; exit 1 ;; esac";
    let station = remote_hook(station(), only);
    station.sh(DRAIN).says("dispatch is paused").says("worktree.branch_prefix");
    let station = station.bead("app-2");
    station.sh(DRAIN).says("(paused)");
    assert_eq!(runs(&station), ["app-1"]);

    let station = station.set_text("worktree.branch_prefix", "feature/*");
    station.ok(DRAIN).says("2 landed");
    assert_eq!(runs(&station), ["app-1", "app-2"]);
    station.ok(r#"git -C "$REMOTE" show feature/app-1:app-1 feature/app-2:app-2"#);
    assert_eq!(station.told("station.paused", "cause"), ["branch_declined"]);
}

#[test]
fn a_remote_that_may_not_be_pushed_to_is_found_before_an_agent_is_paid() {
    let station = station();
    station.ok("git config remote.origin.pushurl /nowhere");
    station.sh(DRAIN).exits(1).says("push_failed");
    assert!(runs(&station).is_empty());
}

#[test]
fn a_mistake_in_a_template_or_in_verify_is_found_before_an_agent_is_paid() {
    for (key, value, words) in [
        ("land.body", "{{ sumary }}", "did you mean `summary`"),
        ("land.verify", "pytets -q", "pytets, which was not found"),
        ("land.verify", "test -e 'f", "land.verify"),
    ] {
        let station = station().set_text(key, value);
        assert_ne!(station.sh(DRAIN).says(words).status, 0);
        assert!(runs(&station).is_empty());
    }
}
