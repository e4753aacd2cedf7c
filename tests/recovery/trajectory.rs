//! `grid-traj log`, `note`, `verify` and `stats`.

use nix::sys::signal::Signal;
use serde_json::json;

use super::quick;
use crate::support::{PIPELINE, Station, assert_has, eventually};

#[test]
fn a_script_and_the_dispatcher_leave_the_same_records_and_running_a_step_again_adds_none() {
    for command in [PIPELINE, "grid-dispatch --drain"] {
        let station = quick("touch x").set_text("land.verify", "true");
        let job = station.ok(command).job();
        let records = station.ok("grid-traj log --bead app-1").jobs();
        let name = |record: &serde_json::Value| {
            format!("{} {}", record["type"], record["payload"]["effect"])
                .replace(['"'], "")
                .replace(" null", "")
        };
        let expected = "effect.intent create, effect.ack create, effect.intent claim, effect.ack claim, attempt.session.started, \
            worktree.provisioned, effect.intent spawn, effect.ack spawn, attempt.process.started, attempt.process.exited, \
            attempt.terminal, verify.verdict.recorded, effect.intent push, effect.ack push, effect.intent reap, effect.ack reap, \
            worktree.reaped, attempt.decided";
        let names: Vec<_> = records.iter().map(name).collect();
        assert_eq!(names.join(", "), expected);
        let about = json!({ "v": 1, "substation": "app", "session_id": job["session"]["id"], "attempt_id": job["session"]["attempt_id"], "provenance": "observed" });
        assert_has(&station.records("attempt.terminal")[0], about);
        station.ok("grid-spawn wait app-1; grid-reap app-1; grid-beadw session app-1; grid-traj tick; grid-traj verify");
        assert_eq!(station.ok("grid-traj log --bead app-1").jobs(), records);
    }
}

#[test]
fn log_filters_by_bead_session_type_and_time() {
    let station = Station::plain();
    let session = station.ok("grid-spawn run a-1 -- true").job()["session"]["id"].clone();
    let note = station.ok("grid-traj note --bead b-1 first words").job();
    station.feed("grid-traj note", "\u{feff}second\r\n").exits(0);
    assert_has(&note, json!({ "substation": "_unowned", "payload": { "text": "first words" } }));
    let count = |options: &str| station.ok(&format!("grid-traj log {options}")).jobs().len();
    assert_eq!(count("--bead a-1"), count(&format!("--session {session}")));
    assert_eq!(
        [
            count("--bead b-1"),
            count("--bead b"),
            count("--type attempt.note,worktree"),
            count("--type attempt.process.")
        ],
        [1, 0, 3, 2]
    );
    assert_eq!(
        [
            count(&format!("--since {}", note["at"])),
            count(&format!("--after {}", note["seq"])),
            count("--until 1h"),
            count("--until 2001-01-31")
        ],
        [2, 1, 0, 0]
    );
    assert_eq!(station.told("attempt.note", "text")[1], "second");
    station.sh("grid-traj log --type attempt.termina").exits(2).says("attempt.terminal");
    station.sh("grid-traj log --since soon").exits(2).says("like 8h");
    station.sh("grid-traj note ' '").exits(2);
}

#[test]
fn reading_a_station_that_was_never_used_makes_nothing() {
    let station = Station::plain();
    station.ok("grid-traj log; grid-traj verify; grid-traj stats; grid-traj tick; grid-status; test ! -e .git/grid");
}

#[test]
fn writers_at_once_lose_nothing_and_a_follower_sees_each_record_once() {
    let station = Station::plain();
    let follower = station.background("exec grid-traj log --follow >~/seen");
    let ran = station.ok("for w in $(seq 32); do (for n in 1 2 3 4 5; do grid-traj note $w $n; grid-traj note --key same x; done) & done; wait");
    assert_eq!(ran.stderr, "");
    let all = station.ok("grid-traj verify; grid-traj log").stdout;
    assert_eq!(all.lines().count(), 32 * 5 + 1);
    eventually("the follower", || station.ok("cat ~/seen").stdout == all);
    follower.signal(Signal::SIGTERM);
}

#[test]
fn on_a_terminal_it_reads_as_a_story_and_text_stays_text() {
    let station = quick("test $GRID_RUNTIME_EPOCH = 2; touch x");
    station.ok(r#"grid-dispatch --drain; grid-traj note --bead app-1 "$(printf 'a\033[2J\nb')""#);
    let story = station.on_terminal("grid-traj log --bead app-1");
    let parts = [
        "began: Do app-1",
        "attempt 1 started",
        "exited with 1",
        "decided to restart: crash 1 of 3",
        "push done",
        "worktree removed",
        r"note: a\u{1b}[2J b",
    ];
    let places: Vec<_> = parts.iter().map(|part| story.find(part)).collect();
    assert!(places[0].is_some() && places.is_sorted(), "{story}");
}

#[test]
fn verify_names_each_breach() {
    let station = quick("test $GRID_RUNTIME_EPOCH = 2; touch x");
    station.ok("grid-dispatch --drain; cp -a .git/grid ~/sound");
    let first = "seq = (SELECT min(seq) FROM records WHERE type = 'attempt.terminal')";
    for (change, rules) in [
        (
            "UPDATE records SET type = 'attempt.terminal' WHERE type = 'attempt.process.exited'"
                .into(),
            "one_terminal one_terminal",
        ),
        (format!("DELETE FROM records WHERE {first}"), "terminal_missing sequence"),
        (
            format!("UPDATE records SET provenance = 'guessed', basis = 'x' WHERE {first}"),
            "provenance",
        ),
        (format!("UPDATE records SET provenance = 'inferred' WHERE {first}"), "basis"),
        (
            format!(r#"UPDATE records SET payload = '{{"outcome":"unknown"}}' WHERE {first}"#),
            "unknown_reason",
        ),
        (
            "UPDATE records SET type = 'attempt.settled' WHERE type = 'worktree.reaped'".into(),
            "settlement",
        ),
    ] {
        station.ok("rm -r .git/grid; cp -a ~/sound .git/grid");
        rusqlite::Connection::open(station.root.join(".git/grid/trajectory.sqlite"))
            .unwrap()
            .execute(&change, [])
            .unwrap();
        let found: Vec<_> = station
            .sh("grid-traj verify")
            .exits(1)
            .jobs()
            .iter()
            .map(|breach| breach["rule"].as_str().unwrap().to_owned())
            .collect();
        assert_eq!(found.join(" "), rules, "{change}");
    }
}

#[test]
fn stats_and_status_count_each_attempts_spend_once() {
    let result = r#"{"type":"assistant","message":{"id":"1","model":"m"}}
{"type":"result","subtype":"success","is_error":false,"result":"ok","total_cost_usd":0.25,"modelUsage":{"m":{"inputTokens":100,"outputTokens":20}},"usage":{"input_tokens":100,"output_tokens":20}}"#;
    let station = Station::plain()
        .set("sandbox.enabled", "false")
        .script("../bin/claude", &format!("cat >/dev/null; echo '{result}'"));
    station.ok("grid-spawn run app-1 app-2; grid-spawn wait app-1; grid-traj tick");
    let stats = station.ok("grid-traj stats").job();
    assert_has(&stats, json!({ "dropped": 0, "outcomes": { "succeeded": 2 } }));
    assert_has(&stats["spend"], json!({ "cost_usd": 0.5, "input_tokens": 200 }));
    assert_eq!(stats["durations"]["attempt"]["count"], 2);
    assert!(station.on_terminal("grid-status").contains("have used $0.50 (240 tokens)"));
}
