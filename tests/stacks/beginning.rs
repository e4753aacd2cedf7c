//! Which beads begin on unmerged work, and in what order.

use grid_model::pr::CheckState;
use serde_json::json;

use super::fixture::{DRAIN, fetched, lines_in, plan, shown, stack_bases, stacking};
use super::{bodies, planned, proposed};
use crate::support::{Forge, PIPELINE, squash};

#[test]
fn a_pipeline_stacks_one_tool_at_a_time() {
    let (station, forge) = planned("1 2:1", &[("app-2.1", "cp app-1 app-2")]);
    station.sh("grid-beadw claim app-2").fails(3, "not_ready");
    assert_eq!(station.ok(PIPELINE).ids(), ["app-1"]);
    let job = station.ok(PIPELINE).job();
    assert_eq!(job["stack"], json!({ "on": ["app-1"], "base": "grid/base/app-2" }));
    assert_eq!(job["standing"]["reason"], "it is stacked on app-1, and is merged after that");
    assert_eq!(job["worktree"]["base_sha"], forge.pulls()[0].head);
    assert_eq!(forge.target(2), ("grid/base/app-2".into(), true));
    assert!(bodies(&forge, "open")[1].contains("this is built on app-1 (#1),"));

    forge.merge(1);
    let job =
        station.ok("grid-pr --all | grid-beadw session >/dev/null; grid-beadw session app-2").job();
    assert_eq!(job["next"]["run"], json!(["grid-stack", "restack", "app-2"]));
    station.ok("grid-stack restack </dev/null | grid-beadw session").says("restacked on main");
    assert_eq!(
        (forge.target(2), shown(&station, &forge, 2)),
        (("main".into(), false), "app-2".into())
    );
    assert_eq!(lines_in(&station, "verifies"), 2, "the squash left the tree as it was verified");
    assert_eq!(fetched(&station, "branch -r --list 'origin/grid/*'").split_whitespace().count(), 2);
}

#[test]
fn the_longest_chain_comes_first_within_a_priority() {
    let station = stacking();
    plan(&station, "1 2 3 4:2 5:3 6:5");
    station.ok("grid-beadw create --id app-7 --title Urgent --priority 0");
    assert_eq!(station.ok("grid-ready").ids(), ["app-7", "app-3", "app-2", "app-1"]);
    assert_eq!(
        station.ok("grid-ready -c stack.depth=0").ids(),
        ["app-7", "app-1", "app-2", "app-3"]
    );
}

#[test]
fn the_depth_a_failed_check_and_the_forge_each_hold_a_bead_back_and_say_so() {
    let (station, forge) = proposed("1 2:1", &[]);
    plan(&station, "3:2");
    let waits = |options: &str, words: &str| {
        assert_eq!(station.ok(&format!("grid-ready {options}")).says(words).ids(), [""; 0]);
    };
    waits("-c stack.depth=0", "");
    waits("-c stack.depth=1", "2 unmerged beads lie beneath it, and stack.depth is 1");
    station.ok("touch ~/forge/no-stacks");
    waits("", "begins after a merge, since the forge command cannot retarget");
    station.ok("rm ~/forge/no-stacks");
    assert_eq!(station.ok("grid-ready -c stack.depth=2").ids(), ["app-3"]);
    forge.set_check(&forge.pulls()[0].head, "ci", CheckState::Failed, "no");
    station.ok("grid-pr --all");
    waits("", "it comes after app-1, which has a failed check");
    station.sh("grid-beadw claim app-3").fails(3, "not_ready");
}

#[test]
fn stacked_drafts_do_not_count_as_open_pull_requests() {
    let (station, forge) = planned("1 2:1 3", &[]);
    let station = station.set("budget.open_prs", "1");
    station.ok(DRAIN).says("budget.open_prs");
    let branches: Vec<_> = forge.pulls().into_iter().map(|pull| pull.branch).collect();
    assert_eq!(branches, ["grid/app-1", "grid/app-2"]);
}

#[test]
fn with_no_forge_a_stack_follows_merges_that_git_shows() {
    let station = stacking();
    plan(&station, "1 2:1");
    super::fixture::act(&station, "app-2.1", "echo other >app-1");
    station.ok(DRAIN);
    assert!(squash(&station.remote, "main", "grid/app-1"));
    station.ok(DRAIN).says("app-2: restacked on main");
    assert!(squash(&station.remote, "main", "grid/app-2"));
    station.ok(DRAIN).says("app-2: merged");
    assert_eq!(fetched(&station, "show origin/main:app-1"), "other");
    assert_eq!((lines_in(&station, "runs"), stack_bases(&station)), (2, String::new()));
}
