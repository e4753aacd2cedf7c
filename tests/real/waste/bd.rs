//! bd as teams set it up, and as it tells agents to use it.

use grid_test_servers::BdServer;

use super::DRAIN;
use crate::installed::with_bd;
use crate::support::{Station, squash};

fn station(agent: &str) -> (Station, BdServer) {
    with_bd(
        Station::new().agent(&format!("echo $GRID_BEAD_ID >>~/ran; touch $GRID_BEAD_ID; {agent}")),
    )
}

fn merge(station: &Station, bead: &str) {
    assert!(squash(&station.remote, "main", &format!("grid/{bead}")));
}

#[test]
fn the_steps_that_an_agent_files_are_no_work_and_its_own_bead_closes_at_the_merge() {
    let prime = "test $GRID_BEAD_ID = app-1 || exit 0; bd create 'A step' --id app-step
        bd update app-1 --claim || bd update app-1 --assignee $BD_ACTOR";
    let (station, _bd) = station(prime);
    station.ok("bd create One --id app-1");
    station.ok(DRAIN).says("1 landed");
    merge(&station, "app-1");
    station.ok(DRAIN).says("1 merged");
    assert_eq!(station.stored("app-1")["status"], "closed");
    assert_eq!(station.await_line("ran"), "app-1");

    let plan = station.ok("grid-dispatch --dry-run").job();
    station.ok(plan["plan"]["reason"].as_str().unwrap().split('`').nth(1).unwrap());
    station.ok(DRAIN).says("app-step: claimed");
}

#[test]
fn bds_validations_and_its_labels_for_folders_do_not_stand_in_the_way() {
    let (station, _bd) = station("test $GRID_BEAD_ID = app-1 || echo BLOCKED: Why?");
    station.ok(r#"bd create One --id app-1; bd create Two --id app-2
        printf 'create.require-description: true\nvalidation:\n  on-create: error\n  on-close: error\n' >>.beads/config.yaml
        printf '  metadata:\n    mode: error\n    fields:\n      team:\n        required: true\n' >>.beads/config.yaml
        printf 'directory:\n  labels:\n    "my répo": web\n' >>.beads/config.yaml"#);
    assert!(!station.ok("bd list").stdout.contains("app-1"), "bd itself hides the beads");
    station.sh(DRAIN).says("1 landed").says("the agent asks");
    merge(&station, "app-1");
    station.ok("grid-beadw gate app-2 --give-up; grid-dispatch --drain").says("1 merged");
    assert!(station.ok("grid-beadw list").ids().contains(&"app-2".into()));
    station.sh("grid-beadw create --title 'No description'").exits(1).says("description");
}

#[test]
fn a_parent_is_not_worked_on_and_closes_after_its_last_child() {
    let (station, _bd) = station("true");
    station.ok("bd create Epic --id app-e -t epic; bd create Feature --id app-f -t feature; bd dep add app-f app-e --type parent-child
        for n in 1 2; do bd create Child --id app-$n; bd dep add app-$n app-f --type parent-child; done");
    station.ok(DRAIN).says("2 landed");
    for (child, status) in [("app-1", "open"), ("app-2", "closed")] {
        merge(&station, child);
        station.ok(DRAIN);
        assert_eq!(
            [&station.stored("app-f")["status"], &station.stored("app-e")["status"]],
            [status; 2]
        );
    }
    assert_eq!(station.ok("sort ~/ran").text(), "app-1\napp-2");
}

#[test]
fn every_kind_of_dependency_that_blocks_needs_the_merge() {
    let (station, _bd) = station("true");
    station.ok("bd create Group --id app-g -t epic; bd create Child --id app-1; bd dep add app-1 app-g --type parent-child
        bd create Waiter --id app-2; bd dep add app-2 app-g --type waits-for
        bd create Fallback --id app-3; bd dep add app-3 app-1 --type conditional-blocks");
    station.ok(DRAIN).says("1 landed");
    station
        .ok("bd close app-1 --force --reason failed; grid-dispatch --drain")
        .says("the change of app-1 is not in the base");
    assert_eq!(station.await_line("ran"), "app-1");
    merge(&station, "app-1");
    station.ok(DRAIN).says("app-2: claimed");
}

#[test]
fn two_clones_on_one_ledger_never_run_the_same_bead() {
    let (station, _bd) = station("true");
    station.ok(r#"for n in $(seq 6); do bd create Bead --id app-$n; done
        git clone -q "$REMOTE" ~/second; cp -r .beads grid.toml ~/second"#);
    station.sh("(cd ~/second; grid-dispatch --drain) & grid-dispatch --drain; wait");
    let expected: Vec<_> = (1..=6).map(|number| format!("app-{number}")).collect();
    assert_eq!(station.ok("sort ~/ran").text(), expected.join("\n"));
}
