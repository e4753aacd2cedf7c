//! Reaching a session's owner, when it is new and when it has a long past.

use std::fs::{self, File};
use std::time::{Duration, Instant};

use grid_mailbox::Operation;
use grid_runtime::Attempt;
use serde_json::json;

use crate::measure::{amount, medians, memory, ratio, time};
use crate::support::Station;

pub(crate) fn hook() {
    let station = Station::plain().set("approvals.deny", r#"["Bash(rm *)"]"#);
    station.ok(
        "grid-spawn start app-1 -- sh -c 'env | grep ^GRID_ >~/env; echo >~/ready; exec sleep 600'",
    );
    station.await_line("ready");
    let (variables, call) = (station.await_line("env"), station.home.join("call"));
    let [ours, floor] = medians(301, |round| {
        let given = json!({ "hook_event_name": "PreToolUse", "session_id": "a", "tool_use_id": round.to_string(), "tool_name": "Bash", "tool_input": { "command": "rm x" } });
        fs::write(&call, given.to_string()).unwrap();
        let mut hook = station.direct(&["grid-hook", "claude"]);
        hook.envs(variables.lines().filter_map(|line| line.split_once('=')))
            .stdin(File::open(&call).unwrap());
        let began = Instant::now();
        let answer = hook.output().unwrap().stdout;
        let (ours, began) = (began.elapsed(), Instant::now());
        for name in ["request", "result"] {
            grid_sys::store::write_private(
                &station.home.join(format!("floor/{name}-{round}")),
                given.to_string().as_bytes(),
            )
            .unwrap();
        }
        let files = began.elapsed();
        assert!(String::from_utf8(answer).unwrap().contains("Bash(rm *)"));
        [ours, files + time(&station, &["sh", "-c", "true"])]
    });
    ratio("A hook's round trip, against `sh -c true` and two files", ours, floor, Some(3.0));
}

pub(crate) fn operations() {
    // The pause makes each line a chunk of its own.
    let agent = r#"while read -r line; do test "$line" != flood || { for n in $(seq 10000); do echo "$n"; sleep 0; done; echo >~/flooded; }; done"#;
    let station = Station::plain().agent(agent);
    let [new, busy, loud] = ["app-1", "app-2", "app-3"].map(|id| {
        station.ok(&format!("grid-spawn start --long-lived {id}")).job()["session"].clone()
    });
    let attempt =
        Attempt::latest(&station.opened(), &busy["id"].as_str().unwrap().parse().unwrap())
            .unwrap()
            .unwrap();
    let resident =
        |session: &serde_json::Value| memory(&session["supervisor_pid"], "RssAnon:").unwrap();
    for _ in 0..10_000 {
        assert!(
            attempt
                .request(None, Operation::Submit { text: "a line".into() })
                .unwrap()
                .result()
                .unwrap()
                .problem()
                .is_none()
        );
    }
    station.ok("grid-task submit app-3 flood");
    station.await_line("flooded");
    let round_trip = |id, round: usize| -> Duration {
        let operation = &format!("round-{round}");
        time(&station, &["grid-task", "submit", id, "--wait", "--operation", operation, "a line"])
            + time(&station, &["grid-task", "observe", id, "--operation", operation])
    };
    let [fresh, after_operations, after_output] =
        medians(101, |round| ["app-1", "app-2", "app-3"].map(|id| round_trip(id, round)));
    for (past, took, session) in
        [("operations", after_operations, &busy), ("output chunks", after_output, &loud)]
    {
        ratio(
            &format!("Submit and observe after 10,000 {past}, against a new session"),
            took,
            fresh,
            Some(2.0),
        );
        amount(
            &format!("The owner's added memory after 10,000 {past}"),
            resident(session) - resident(&new),
            "MB",
            0.5,
        );
    }
}
