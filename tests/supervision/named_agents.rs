//! Supervising an agent that has an event stream. A script that prints one stands in for Claude Code.

use serde_json::json;

use super::{GATE, open_gate, pick};
use crate::support::{Station, eventually, is_alive};

fn station(script: &str) -> Station {
    super::station("echo by the command").stand_in(script)
}

fn claude(script: &str) -> Station {
    station(script).set_text("agent.kind", "claude")
}

#[test]
fn a_label_chooses_the_agent_and_its_model() {
    let station = station(r#"echo "$*" >"$HOME/args"; result"#);
    let run = |labels| {
        station.feed("grid-spawn run", json!({"id": "app-1", "labels": labels}).to_string())
    };
    assert_eq!(run(json!([])).exits(0).job()["exit"]["summary"], "by the command");
    assert_eq!(
        run(json!(["agent:claude", "model:big"])).exits(0).job()["session"]["agent"],
        "claude"
    );
    assert!(station.await_line("args").contains("--model=big"));
    run(json!(["agent:nobody"])).fails(1, "agent_missing");
}

#[test]
fn one_that_gives_its_result_and_never_exits_is_ended_as_a_success() {
    let station =
        claude("init one; say Hi; result; exec sleep 600").set_text("spawn.exit_grace", "50ms");
    let exit = &station.ok("grid-spawn run app-1").job()["exit"];
    assert_eq!(pick(exit, "outcome summary ended_by"), json!(["succeeded", "Done.", "sigterm"]));
    assert_eq!(station.ok("grid-spawn logs app-1").stdout, "Hi\n");
}

#[test]
fn exit_0_is_a_failure_where_the_stream_says_so() {
    let cases = [
        (r#"result ',"permission_denials":[{"tool_name":"Bash"}]'"#, "denied"),
        (r#"result ',"is_error":true,"api_error_status":401'"#, "auth"),
        (r#"result ',"is_error":true,"api_error_status":429'"#, "rate_limited"),
        ("say Half", "crash"),
    ];
    let station = claude(r#"eval "$(cat "$HOME/case")""#);
    for (script, class) in cases {
        std::fs::write(station.home.join("case"), script).unwrap();
        let job = station.sh("grid-spawn run app-1").fails(1, "agent_failed");
        assert_eq!(pick(&job["exit"], "class code"), json!([class, 0]));
    }
}

#[test]
fn one_with_one_turn_takes_no_input() {
    let station = claude("exec sleep 600");
    station.ok("grid-spawn start app-1");
    station.sh("grid-spawn send app-1 more").fails(3, "session_one_turn");
    station.sh("grid-spawn interrupt app-1").fails(3, "unsupported");
}

#[test]
fn a_later_attempt_resumes_and_starts_afresh_if_that_fails() {
    let station = claude(
        r#"head -n 1 >>prompts
        case "$GRID_RUNTIME_EPOCH $*" in
        2*--resume=one*) init one;; 3*--resume=one*) unknown; exit 1;; 3*) init two;; 1*) init one;;
        esac; say Hi; result"#,
    );
    for (conversation, is_resumed) in [("one", false), ("one", true), ("two", false)] {
        let job = station.ok("grid-spawn run app-1").job();
        assert_eq!(job["exit"]["agent_session"], conversation);
        assert_eq!(job["session"]["resumed"], is_resumed);
    }
    assert!(station.ok("grid-spawn logs app-1").stdout.contains("could not be resumed"));
    assert_eq!(station.within("app-1", "grep -c 'working on app-1' prompts").text(), "4");
}

#[test]
fn a_stop_during_a_failed_resume_starts_nothing_afresh() {
    let station = claude(&format!(
        r#"echo run >>runs
        case "$*" in *--resume=*) ({GATE}) & unknown; exit 1;; esac; init one; say Hi; result"#
    ));
    let job = station.ok("grid-spawn run app-1 >/dev/null; grid-spawn start app-1").job();
    eventually("the resume to fail", || !is_alive(&job["session"]["pid"]));
    station.ok("grid-spawn stop app-1");
    open_gate(&station);
    assert_eq!(station.within("app-1", "grep -c run runs").text(), "2");
}

#[test]
fn stderr_does_not_tear_an_event_in_the_log() {
    let station = claude(&format!("printf warming >&2; {GATE}; say Hi; result"));
    station.ok("grid-spawn start app-1");
    super::await_text(&station, "grid-spawn logs app-1", "warming");
    open_gate(&station);
    assert_eq!(
        station.ok("grid-spawn wait app-1 >&2; grid-spawn logs app-1").stdout,
        "warming\nHi\n"
    );
}
