//! Requests that a script writes by hand.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::{IDLE, pick, session_dir, station};
use crate::support::{eventually, is_alive};

fn ask(session: &Path, name: &str, request: impl ToString) -> Value {
    fs::write(session.join("requests/.new"), request.to_string()).unwrap();
    fs::rename(session.join("requests/.new"), session.join("requests").join(name)).unwrap();
    let result = session.join("results").join(name);
    eventually("a result", || result.exists());
    serde_json::from_slice(&fs::read(result).unwrap()).unwrap()
}

#[test]
fn only_a_well_formed_request_with_this_attempts_token_is_obeyed() {
    let station = station(IDLE);
    let session = session_dir(&station, &station.ok("grid-spawn run app-1 -- true").job());
    let token = || fs::read_to_string(session.join("token")).unwrap().trim().to_owned();
    let stale = token();
    station.ok("grid-spawn start app-1");
    let agent = station.await_line("ready");
    assert_eq!(station.ok(&format!("stat -L -c %a '{}/token'", session.display())).text(), "600");
    station.ok(&format!("cd '{}/requests'; mkfifo 0.json; mkdir 00.json", session.display()));

    let refused = [
        (json!({"v": 1, "token": stale, "op": "stop"}).to_string(), "stale_request"),
        (json!({"v": 1, "token": token(), "op": "dance"}).to_string(), "bad_request"),
        (json!({"v": 2, "token": token(), "op": "stop"}).to_string(), "bad_request"),
        (json!({"v": 1, "op": "stop"}).to_string(), "bad_request"),
        ("{".into(), "bad_request"),
        (
            json!({"v": 1, "token": token(), "op": "submit", "text": "a"}).to_string(),
            "session_one_turn",
        ),
    ];
    for (number, (request, code)) in refused.iter().enumerate() {
        let result = ask(&session, &format!("bad-{number}.json"), request);
        assert_eq!(pick(&result, "outcome code"), json!(["refused", code]), "{request}");
    }
    assert!(is_alive(&agent));

    let result = ask(&session, "stop.json", json!({"v": 1, "token": token(), "op": "stop"}));
    assert_eq!(pick(&result, "v outcome operation"), json!([1, "done", "stop"]));
    assert!(!is_alive(&agent) && session.join("2/exit.json").exists());
}

#[test]
fn stop_works_where_no_request_can_be_written() {
    let station = station(IDLE);
    let requests =
        session_dir(&station, &station.ok("grid-spawn start app-1").job()).join("requests");
    fs::remove_dir(&requests).and_then(|()| fs::write(&requests, "")).unwrap();
    let exit = &station.ok("grid-spawn stop app-1").job()["exit"];
    assert_eq!(pick(exit, "outcome inferred"), json!(["cancelled", false]));
}

#[test]
fn a_request_of_countless_values_costs_the_supervisor_little_memory() {
    let station = station(IDLE);
    let job = station.ok("grid-spawn start app-1").job();
    let session = session_dir(&station, &job);
    let token = fs::read_to_string(session.join("token")).unwrap();
    let status = format!("/proc/{}/status", job["session"]["supervisor_pid"]);
    let peak_kib = || -> usize {
        station.ok(&format!("awk '/VmHWM/ {{ print $2 }}' {status}")).text().parse().unwrap()
    };
    let before = peak_kib();
    let values = [r#"{"a":0}"#; 1000].join(",") + ",";
    for (token, code) in [("wrong", "stale_request"), (token.trim(), "bad_request")] {
        let many = values.repeat(500);
        let request = format!(r#"{{"x":[{many}0],"v":1,"token":"{token}","op":"stop"}}"#);
        let result = ask(&session, &format!("{code}.json"), request);
        assert!(result.to_string().contains(code), "{result}");
    }
    assert!(peak_kib() - before < 16_000);
    station.sh("grid-spawn stop app-1");
}
