//! Trying all open branches together, mending what does not fit, and combining the rest.

use grid_model::pr::{CheckState, PrState, Verdict};
use serde_json::json;

use super::fixture::{DRAIN, fetched, lines_in, number, order, plan, shown, stack_bases, stacking};
use super::{bodies, planned, prompt, proposed};
use crate::support::{Forge, Reviewer, squash};

const PUSH: &str = "git add -A; git commit -qm mine; git push -q origin HEAD";

#[test]
fn a_green_rehearsal_costs_one_verify_and_says_what_it_tested() {
    let (station, forge) = proposed("1 2:1 3", &[]);
    forge.review(number(&forge, "app-3"), Reviewer::Writer, Some(Verdict::Approved), "Yes", &[]);
    forge.set_check(&forge.pulls()[0].head, "ci", CheckState::Passed, "");
    let report = station.on_terminal("grid-stack rehearse");
    assert!(report.contains("main with 3 changes passes land.verify"), "{report}");
    assert!(report.contains("passed: main with app-3, app-1, app-2"), "{report}");
    assert_eq!(report.matches("no checks have run").count(), 2, "{report}");
    assert_eq!(station.ok("grid-stack rehearse").job()["tested"][0]["ran"], false);
    assert_eq!(lines_in(&station, "verifies"), 4);
    let order = ["app-3", "app-1", "app-2"].map(|id| format!("{id} (#{})", number(&forge, id)));
    let screen = station.on_terminal("grid-status");
    assert!(screen.contains(&format!("Merge order: {}", order.join(", "))), "{screen}");
    assert_eq!(
        station.ok("git worktree list; git branch").stdout.lines().count(),
        2,
        "nothing is left"
    );

    let other = station.ok("grid-stack rehearse -c land.verify=true").job();
    assert_eq!(other["tested"][0]["ran"], true, "another command has not passed");
}

#[test]
fn a_red_pair_is_found_by_bisection_and_mended_by_one_round() {
    let mend = "git merge -q origin/grid/base/app-4; git mv b c";
    let (station, forge) =
        proposed("1 2 3 4", &[("app-2.1", "touch a"), ("app-4.1", "touch b"), ("app-4.2", mend)]);
    let red = station.sh("grid-stack rehearse").exits(1).job();
    assert_eq!(
        red["clashes"],
        json!([{ "bead": "app-4", "with": "app-2", "conflicts": [], "mended": false }])
    );
    station.sh("grid-stack combine").exits(1).says("app-4 fails land.verify together with app-2");

    station.ok(&format!("{DRAIN} -c stack.rehearse=true")).says("main with 4 changes passes");
    assert!(prompt(&station, "app-4.2").contains("make the two work together"));
    // Landings overlap, so the numbers may be in any order.
    let [second, fourth] = ["app-2", "app-4"].map(|bead| number(&forge, bead));
    assert_eq!(
        (forge.target(fourth), shown(&station, &forge, fourth)),
        (("grid/base/app-4".into(), true), "c".into())
    );
    let comments = bodies(&forge, "comment");
    assert!(
        comments.len() == 2
            && comments[0].contains(&format!("app-4 (#{fourth}) and app-2 (#{second})")),
        "{comments:?}"
    );
    assert_eq!(lines_in(&station, "runs"), 5);
}

#[test]
fn prerequisites_that_conflict_are_tied_before_their_dependent_begins() {
    let mend = "git merge origin/grid/base/app-2 || true; echo both >f; git commit -qam Mend";
    let acts = [
        ("app-1.1", "echo one >f"),
        ("app-2.1", "echo two >f"),
        ("app-2.2", mend),
        ("app-3.1", "cp f app-3"),
    ];
    let (station, forge) = planned("1 2 3:1,2", &acts);
    let station = station.set("dispatch.jobs", "1");
    station.ok(DRAIN).says("app-2 conflicts with app-1 in f, and is restacked");
    assert_eq!(fetched(&station, "show origin/grid/app-3:app-3"), "both");
    assert_eq!((shown(&station, &forge, 3), lines_in(&station, "runs")), ("app-3".into(), 4));
}

#[test]
fn no_bead_is_blamed_for_the_base_or_for_a_command_that_cannot_run() {
    let (station, _forge) = proposed("1 2", &[("app-2.1", "echo mine >f")]);
    station.sh("grid-stack rehearse -c land.verify=no-such-program").fails(1, "step_failed");
    station.elsewhere("main", &format!("touch a b; echo theirs >f; {PUSH}"));
    let found = station.sh("grid-stack rehearse").exits(1).job();
    assert_eq!((&found["outcome"], order(&found)), (&"base_red".into(), vec!["app-1".into()]));
    assert_eq!(
        found["clashes"],
        json!([{ "bead": "app-2", "with": null, "conflicts": ["f"], "mended": false }])
    );
    assert!(station.on_terminal("grid-status").contains("main fails land.verify by itself"));
}

#[test]
fn the_merge_of_a_combined_pull_request_closes_its_beads() {
    let (station, forge) = proposed("1 2:1 3", &[("app-2.1", "echo other >app-1")]);
    let whole = station.ok("grid-stack combine").job();
    assert_eq!(station.ok("grid-stack combine").job(), whole, "a second run adopts it");
    forge.merge(whole["pr"]["number"].as_u64().unwrap());
    station.ok(DRAIN).says("3 merged");
    assert_eq!(fetched(&station, "rev-parse 'origin/main^{tree}'"), whole["tree"]);
    assert!(forge.pulls().iter().all(|pull| pull.state != PrState::Open));
    assert_eq!((stack_bases(&station), lines_in(&station, "runs")), (String::new(), 3));
}

#[test]
fn with_no_forge_a_combined_branch_closes_its_beads_too() {
    let station = stacking();
    plan(&station, "1 2:1");
    station.ok(DRAIN);
    let whole = station.ok("grid-stack combine").job();
    assert!(squash(&station.remote, "main", whole["branch"].as_str().unwrap()));
    plan(&station, "3:2");
    station.ok(DRAIN).says("2 merged, 1 landed");
}
