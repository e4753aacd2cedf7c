//! An agent that needs a person.

use super::{DRAIN, act, assert_contains, claude, gate, read, station};
use crate::support::eventually;

#[test]
fn a_question_reaches_the_gate_the_screen_and_the_event_and_its_answer_resumes_the_agent() {
    let script = r#"echo "$*" >>~/args; cat >~/prompt; init talk; say hm; touch half
        test -e ~/asked && { result; exit; }; touch ~/asked
        printf '%s\n' '{"type":"result","subtype":"success","result":"I looked.\n**BLOCKED:** Postgres or SQLite?"}'"#;
    let station = claude(script).set_text("notify.command", "cat >>~/events");
    let job = station.sh(DRAIN).says("Postgres or SQLite?").fails(1, "agent_failed");
    assert_eq!(job["exit"]["class"], "blocked");
    assert_contains(&read(&station, "prompt"), "`BLOCKED:`");
    assert_eq!(gate(&station)["cause"], "blocked");
    assert_eq!(gate(&station)["reason"], "the agent asks: Postgres or SQLite?");
    assert_contains(&station.on_terminal("grid-status"), "Postgres or SQLite?");
    assert_contains(&read(&station, "events"), "Postgres or SQLite?");
    station.sh(r#"git -C "$REMOTE" rev-parse -q --verify grid/app-1"#).exits(1);

    station.ok(gate(&station)["choices"][0].as_str().unwrap());
    station.ok(DRAIN).says("1 landed");
    assert_contains(&read(&station, "prompt"), "> your answer");
    assert_contains(read(&station, "args").lines().nth(1).unwrap(), "--resume=talk");
}

#[test]
fn the_words_of_an_agent_that_changes_nothing_are_shown() {
    let station = station().set_text("notify.command", "cat >>~/events");
    act(&station, "echo 'Which login page do you mean?'");
    station.ok(DRAIN).says("Which login page do you mean?");
    for shown in
        [gate(&station).to_string(), station.on_terminal("grid-status"), read(&station, "events")]
    {
        assert_contains(&shown, "Which login page");
    }
}

#[test]
fn a_stall_is_notified_once() {
    let station =
        station().set_text("recovery.stall", "50ms").set_text("notify.command", "cat >>~/events");
    act(&station, "exec sleep 600");
    station.ok("grid-beadw claim app-1 | grid-spawn start");
    eventually("the event", || station.sh("grid-traj tick; grep -q stall ~/events").status == 0);
    station.ok("grid-traj tick");
    assert_eq!(read(&station, "events").matches(r#""event":"stall""#).count(), 1);
}

#[test]
fn a_denial_that_the_agent_got_around_is_noted_and_the_work_lands() {
    let script = r#"call() { echo '{"type":"assistant","message":{"id":"'$1'","model":"x","content":[{"type":"tool_use","id":"'$1'","name":"'$2'"}]}}'; }
        call 1 Write; call 2 Bash; touch work; result ',"permission_denials":[{"tool_name":"Write","tool_use_id":"1"}]'"#;
    let job = claude(script).ok(DRAIN).says("1 landed").job();
    assert_eq!(job["exit"]["denied_tools"][0], "Write");
}
