//! Gates: one for whatever needs a person, closed with its cause.

use grid_model::pr::CheckState;
use serde_json::json;

use super::{DRAIN, act, ask_for_changes, gate, prompts, proposed, station, tip};
use crate::support::{Forge, Station, assert_has};

/// Its agent has changed nothing.
fn held() -> Station {
    let station = station();
    act(&station, ":");
    station.ok(DRAIN);
    station
}

#[test]
fn a_gate_has_the_reason_and_the_choices_and_is_opened_once() {
    for (script, cause, words) in
        [(":", "no_change", "changed nothing"), ("exit 9", "quarantine", "crashed 3 times")]
    {
        let station = station();
        act(&station, script);
        station.sh(DRAIN);
        station.sh("grid-dispatch --drain; grid-beadw session app-1; grid-traj tick");
        let gate = gate(&station);
        let bead = station.stored(gate["id"].as_str().unwrap());
        assert_has(&bead, json!({ "issue_type": "gate", "status": "open" }));
        let text = bead["description"].as_str().unwrap();
        assert!(text.contains(words) && text.contains("grid-beadw gate app-1 --give-up"), "{text}");
        assert_eq!(
            (&gate["cause"], &gate["id"]),
            (&json!(cause), &station.standing("app-1")["gate"])
        );
        assert!(station.on_terminal("grid-beadw gate").contains(words));
        assert_eq!(
            (station.records("gate.opened").len(), &*station.ok("grid-ready").stdout),
            (1, "")
        );
    }
}

#[test]
fn a_decision_is_recorded_and_counts_for_its_own_gate_only() {
    let station = held();
    let first = gate(&station)["id"].as_str().unwrap().to_owned();
    station.ok("grid-beadw gate | grid-beadw gate --retry --note='-- $(look) again'; grid-dispatch --drain");
    assert!(prompts(&station)[1].ends_with("> -- $(look) again\n"));
    assert_has(
        &station.stored(&first)["metadata"],
        json!({ "close_cause": "adjudicated", "decision": "retry", "note": "-- $(look) again" }),
    );
    assert_ne!(gate(&station)["id"], first);
    station.sh(&format!("grid-beadw gate {first} --give-up")).fails(3, "not_held");
}

#[test]
fn giving_up_starts_neither_the_bead_nor_its_dependents() {
    let station = held();
    station.ok("grid-beadw create --title Next --after app-1; grid-beadw gate app-1 --give-up --note 'Not needed'");
    assert_eq!(station.ok("grid-dispatch --drain; grid-beadw gate; grid-status").stdout, "");
    assert_eq!(station.stored("app-1")["status"], "blocked");
    assert_eq!(station.told("gate.closed", "decision"), ["give_up"]);
    station.sh("grid-beadw gate app-1 --retry").fails(3, "not_held");
    station
        .ok("rm ~/act; grid-beadw update app-1 --status open; grid-dispatch --drain")
        .says("1 landed");
}

#[test]
fn a_gate_closes_with_whatever_ended_it() {
    for (end, cause) in [
        ("grid-beadw close app-1", "work-bead-closed"),
        ("grid-beadw delete app-1", "work-bead-closed"),
        ("grid-beadw release app-1", "session-terminal"),
        ("grid-beadw close $SESSION", "session-terminal"),
        ("grid-spawn run app-1 -- touch x | grid-land | grid-beadw session", "superseded-round"),
    ] {
        let station = held();
        let (id, session) =
            (gate(&station)["id"].clone(), station.sessions("app-1")[0]["id"].clone());
        station.ok(&format!("SESSION={session}; {end}; grid-traj tick"));
        assert_eq!(station.ok("grid-beadw gate").stdout, "", "{end}");
        assert_eq!(station.stored(id.as_str().unwrap())["metadata"]["close_cause"], cause, "{end}");
        assert_eq!(station.told("gate.closed", "cause"), [cause]);
    }
}

#[test]
fn a_second_gate_for_a_session_is_closed_as_a_duplicate() {
    let station = held();
    let own = gate(&station)["id"].clone();
    let mut twin = station.stored(own.as_str().unwrap());
    twin["id"] = "app-gtwin".into();
    station.feed("grid-beadw import; grid-beadw session app-1", twin.to_string()).exits(0);
    assert_eq!(gate(&station)["id"], own);
    assert_eq!(station.stored("app-gtwin")["metadata"]["close_cause"], "duplicate-mint");
}

#[test]
fn a_closed_session_gets_neither_a_round_nor_a_gate() {
    let (station, forge) = proposed();
    station.ok(&format!("grid-beadw close {}", station.sessions("app-1")[0]["id"]));
    ask_for_changes(&forge);
    station.ok(DRAIN);
    forge.close(1);
    station.sh(DRAIN).says("1 failed").exits(1);
    assert_eq!((prompts(&station).len(), station.records("gate").len()), (1, 0));
}

#[test]
fn where_only_the_landing_failed_a_retry_pays_no_agent() {
    let station = station();
    station.ok("git config commit.gpgsign true; git config gpg.program false");
    station.sh(DRAIN).fails(1, "commit_failed");
    assert_eq!(gate(&station)["cause"], "failed");
    station
        .ok("git config commit.gpgsign false; grid-beadw gate app-1 --retry; grid-dispatch --drain")
        .says("1 landed");
    assert_eq!(prompts(&station).len(), 1);
}

#[test]
fn a_gate_closes_when_the_check_that_led_to_it_passes() {
    for (rounds, cause) in [("3", "no_change"), ("0", "rounds")] {
        let (station, forge) = proposed();
        let station = station.set("budget.rounds", rounds);
        act(&station, ":");
        for state in [CheckState::Failed, CheckState::Pending] {
            forge.set_check(&tip(&station), "tests", state, "");
            station.sh(DRAIN);
            assert_eq!(gate(&station)["cause"], cause);
        }
        forge.set_check(&tip(&station), "tests", CheckState::Passed, "");
        assert_eq!(station.ok("grid-dispatch --drain >&2; grid-beadw gate").stdout, "");
        assert_eq!(station.standing("app-1")["stage"], "in_review");
    }
}

#[test]
fn a_retry_tells_the_agent_only_of_what_still_stands() {
    let (station, forge) = proposed();
    act(&station, ":");
    forge.set_check(&tip(&station), "tests", CheckState::Failed, "flaked");
    ask_for_changes(&forge);
    station.ok(DRAIN);
    forge.set_check(&tip(&station), "tests", CheckState::Passed, "");
    station.ok("grid-beadw gate app-1 --retry; grid-dispatch --drain");
    let told = &prompts(&station)[2];
    assert!(told.contains("writer: More") && !told.contains("flaked"), "{told}");
}
