//! Checks on a pull request that are not the agent's to mend.

use grid_model::pr::{CheckState, Verdict};
use serde_json::json;

use super::{DRAIN, act, assert_contains, gate, proposed, read, runs, station, tip};
use crate::support::{Forge, Reviewer, with_command_forge};

#[test]
fn a_check_that_is_ignored_or_not_required_starts_no_round() {
    let (station, forge) = proposed();
    let head = tip(&station, "grid/app-1");
    forge.set_check(&head, "Deploy / preview (eu)", CheckState::Failed, "no quota");
    station.ok("grid-dispatch --drain -c 'review.ignore_checks=[\"preview*\"]'");
    forge.require(&["tests"]);
    station.ok(DRAIN);
    assert_eq!(runs(&station).len(), 1);

    forge.set_check(&head, "tests", CheckState::Failed, "4 is not 5");
    station.ok(DRAIN).says("a check failed: tests");
    assert_contains(&read(&station, "app-1.2"), "preview (eu) (not required)");
}

#[test]
fn a_failed_check_is_run_once_more_before_a_round() {
    for (second, expected_runs) in [(CheckState::Passed, 1), (CheckState::Failed, 2)] {
        let (station, forge) = proposed();
        let head = tip(&station, "grid/app-1");
        let run = |state, nth: u32| json!({ "name": "ci", "state": state, "rerun": "7", "url": format!("u{nth}") });
        forge.put_check(&head, run(CheckState::Failed, 1));
        station.ok(DRAIN).says("ci failed, and is run once more");
        // The forge still shows the run that failed.
        station.ok(DRAIN);
        assert_eq!(runs(&station).len(), 1);
        forge.put_check(&head, run(second, 2));
        station.ok(DRAIN);
        assert_eq!(runs(&station).len(), expected_runs);
        assert_eq!(forge.asked().iter().filter(|request| request["op"] == "rerun").count(), 1);
    }
}

#[test]
fn a_forge_command_that_lacks_an_operation_goes_on_and_that_is_said_once() {
    let (station, forge) = proposed();
    station.ok("touch ~/forge/released");
    forge.put_check(
        &tip(&station, "grid/app-1"),
        json!({ "name": "ci", "state": "failed", "rerun": "7" }),
    );
    let said =
        station.ok("grid-dispatch --drain; grid-dispatch --drain").says("round 1 of 3").stderr;
    assert_eq!(said.matches("the forge command has no base").count(), 1, "{said}");
    assert_eq!(said.matches("the forge command has no rerun, so").count(), 1, "{said}");
}

#[test]
fn a_check_that_fails_on_the_base_too_has_one_round_and_then_waits_for_the_base() {
    let (station, forge) = proposed();
    let head = tip(&station, "grid/app-1");
    for commit in [&head, &tip(&station, "main")] {
        forge.set_check(commit, "ci", CheckState::Failed, "the mirror is gone");
    }
    let station = station.bead("app-2");
    act(&station, "test $GRID_BEAD_ID = app-1 || touch work");
    station.sh("grid-dispatch --drain --label none").says("the base, main, fails ci");
    assert_contains(&read(&station, "app-1.2"), "fails on the base too");

    // A new commit whose check still runs is not yet green.
    station.elsewhere("main", "touch mended; git add .; git commit -qm Mend; git push -q");
    forge.set_check(&tip(&station, "main"), "ci", CheckState::Pending, "");
    station.sh(DRAIN).exits(3).says("(paused)");
    assert_eq!(runs(&station), ["app-1", "app-1"]);

    forge.set_check(&tip(&station, "main"), "ci", CheckState::Passed, "");
    station.ok(DRAIN);
    station.ok(r#"git -C "$REMOTE" show grid/app-1:mended grid/app-2:work"#);
    assert_eq!(runs(&station), ["app-1", "app-1", "app-2"]);
}

#[test]
fn signoff_is_on_every_commit_once() {
    let station = station().set("land.signoff", "true");
    act(
        &station,
        "touch a; git add a; git commit -qm A; touch b; git add b; git commit -sqm B; touch c",
    );
    station.ok(DRAIN);
    let log = r#"git -C "$REMOTE" log --format='%(trailers:key=Signed-off-by,separator=%x2C)' main..grid/app-1"#;
    assert_eq!(
        station.ok(log).text(),
        ["Signed-off-by: Tester <tester@example.invalid>"; 3].join("\n")
    );
}

#[test]
fn a_check_that_wants_other_commits_opens_one_gate_whose_command_works() {
    let (station, forge) = proposed();
    forge.set_check(&tip(&station, "grid/app-1"), "DCO", CheckState::Failed, "no sign-off");
    act(&station, "git rebase -q --signoff origin/main");
    station.sh(DRAIN).says("history_rewritten");
    let reason = gate(&station)["reason"].as_str().unwrap().to_owned();
    assert_contains(&reason, "land.signoff");
    let commands: Vec<_> = reason.split('`').skip(1).step_by(2).collect();
    station.ok(&commands.join("; "));
    station.ok(DRAIN).says("1 landed");
    assert_eq!(runs(&station).len(), 2);
    station.ok(r#"git -C "$REMOTE" log -1 grid/app-1 | grep -q Signed-off-by"#);
}

#[test]
fn a_persons_request_gets_its_round_when_all_are_used_up() {
    let (station, forge) = with_command_forge(station().set("budget.rounds", "1"));
    station.ok(DRAIN);
    for _ in 0..2 {
        forge.set_check(&tip(&station, "grid/app-1"), "ci", CheckState::Failed, "");
        station.sh(DRAIN);
    }
    assert_eq!(gate(&station)["cause"], "rounds");
    for (nth, words) in [(3, "Use a queue."), (4, "And a lock.")] {
        forge.review(1, Reviewer::Writer, Some(Verdict::ChangesRequested), words, &[]);
        station.ok(DRAIN).says("1 landed");
        assert_contains(&read(&station, &format!("app-1.{nth}")), words);
    }
}
