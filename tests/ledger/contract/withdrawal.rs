//! A person closes, blocks or takes a bead while its agent works.

use serde_json::{Value, json};

use super::{assert_has, fresh_ledger};
use crate::support::{PIPELINE, Station, is_alive};

const WAITS: &str = "echo x >new; echo $$ >~/agent; until test -e ~/go; do sleep 0.02; done";

/// Commands that change `app-1` in the ledger alone, each with the fields that it sets. Where the
/// ledger is bd, they are bd's own.
fn changes(station: &Station) -> [(&'static str, Value); 3] {
    let commands = if station.root.join(".beads").exists() {
        [
            "bd close app-1 --reason duplicate",
            "bd update app-1 --status blocked",
            "bd update app-1 --assignee ann",
        ]
    } else {
        [
            r#"grid-beadw export | grep '^{"id":"app-1"' |
                sed 's/"in_progress"/"closed","close_reason":"duplicate"/' | grid-beadw import"#,
            "grid-beadw update app-1 --status blocked",
            "grid-beadw update app-1 --assignee ann",
        ]
    };
    [
        (commands[0], json!({ "status": "closed", "close_reason": "duplicate" })),
        (commands[1], json!({ "status": "blocked" })),
        (commands[2], json!({ "assignee": "ann" })),
    ]
}

#[track_caller]
fn assert_withdrawn(station: &Station, fields: Value) {
    assert_has(&station.stored("app-1"), fields);
    assert_eq!(station.ok(r#"git -C "$REMOTE" branch --list 'grid/*'"#).stdout, "");
    assert_eq!(station.sessions("app-1")[0]["status"], "closed");
    assert_eq!(station.ok("grid-beadw gate; grid-dispatch --drain").stdout, "");
    assert!(station.worktree("app-1").join("new").exists());
}

#[test]
fn under_a_dispatcher_the_agent_is_stopped_and_the_persons_word_stands() {
    for index in 0..3 {
        let (station, _storage) = fresh_ledger();
        let station = station.agent(WAITS).set_text("dispatch.interval", "300ms").bead("app-1");
        let (command, fields) = changes(&station)[index].clone();
        let dispatcher = station.background("exec grid-dispatch --drain");
        let agent = station.await_line("agent");
        station.ok(command);
        dispatcher.wait().exits(0).says("its bead");
        assert!(!is_alive(&agent));
        assert_withdrawn(&station, fields);
    }
}

#[test]
fn a_change_while_verify_runs_keeps_the_work_from_being_pushed() {
    for (index, run) in [(0, PIPELINE), (1, PIPELINE), (0, "grid-dispatch --drain")] {
        let (station, _storage) = fresh_ledger();
        let verify = "echo >~/verifying; until test -e ~/go; do sleep 0.02; done";
        let station = station.agent("echo x >new").set_text("land.verify", verify).bead("app-1");
        let (command, fields) = changes(&station)[index].clone();
        let running = station.background(run);
        station.await_line("verifying");
        station.ok(&format!("{command}; touch ~/go"));
        running.wait().says("its bead was");
        station.sh("grid-land app-1").fails(3, "bead_withdrawn");
        assert_withdrawn(&station, fields);

        station.ok("grid-beadw update app-1 --status open; grid-dispatch --drain").says("1 landed");
    }
}

#[test]
fn the_agents_own_close_or_block_ends_nothing_and_explains_no_later_one() {
    for index in 0..2 {
        let (station, _storage) = fresh_ledger();
        let (command, fields) = changes(&station)[index].clone();
        let station = station.agent(&format!("{command}; {WAITS}")).bead("app-1");
        station.ok("grid-beadw claim app-1 | grid-spawn start");
        let agent = station.await_line("agent");
        station.ok("grid-traj tick; grid-beadw session app-1");
        assert!(is_alive(&agent));
        assert_eq!(station.stored("app-1")["status"], "in_progress");

        // Later bd logs only an agent's changes.
        station.ok(&format!(
            "log=.beads/interactions.jsonl; test ! -e $log || cp $log ~/log
            {command}; test ! -e $log || cp ~/log $log; grid-traj tick"
        ));
        assert!(!is_alive(&agent));
        assert_withdrawn(&station, fields);
    }
}

#[test]
fn a_close_through_grid_stops_the_agent_unless_it_is_the_agents() {
    let (station, _storage) = fresh_ledger();
    let own_close = "grid-beadw close app-1 --reason finished";
    let station = station.agent(&format!("{own_close}; {WAITS}")).bead("app-1");
    station.ok("grid-beadw claim app-1 | grid-spawn start");
    let agent = station.await_line("agent");
    station.ok("grid-traj tick");
    assert!(is_alive(&agent));
    // The tick may have put the bead back in progress.
    station.ok(&format!("GRID_BEAD_ID=app-1 {own_close}"));
    station.ok("grid-beadw close app-1 --reason duplicate; grid-traj tick");
    assert!(!is_alive(&agent));
    assert_withdrawn(&station, json!({ "status": "closed", "close_reason": "duplicate" }));
}

#[test]
fn a_bead_that_is_closed_before_its_agent_starts_gets_none() {
    let (station, _storage) = fresh_ledger();
    let station = station.agent("touch ~/ran").bead("app-1");
    let job = station.ok("grid-beadw claim app-1").stdout;
    station.ok(&format!("{}; grid-traj tick", changes(&station)[0].0));
    station.feed("grid-spawn run", job).exits(3);
    assert!(!station.home.join("ran").exists());
}

#[test]
fn an_agent_that_closes_a_blocked_bead_does_not_overrule_the_person() {
    let (station, _storage) = fresh_ledger();
    let [(close, _), (block, _), _] = changes(&station);
    let station = station.agent(&format!("{WAITS}; {close}")).bead("app-1");
    station.ok("grid-beadw claim app-1 | grid-spawn start");
    station.await_line("agent");
    station.ok(&format!("{block}; touch ~/go; grid-spawn wait app-1"));
    station.sh("grid-land app-1").fails(3, "bead_withdrawn");
}
