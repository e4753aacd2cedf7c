//! What all tools share: the job stream, settings, errors and exit statuses.

use serde_json::{Value, json};

use crate::support::Station;

/// A step that is quick, and adds one key.
const STEP: &str = "grid-reap --dry-run";
const STEPS: [&str; 7] = [
    "grid-beadw claim",
    "grid-worktree add",
    "grid-spawn start",
    "grid-spawn run",
    "grid-spawn wait",
    "grid-land",
    "grid-reap",
];

#[test]
fn any_stream_of_json_is_read() {
    let station = Station::plain();
    let utf16 = "\u{feff}{\"id\":\"app-1\"}\r\n{\"id\":\"app-2\"}\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let forms: [Vec<u8>; 5] = [
        "{\"id\":\"app-1\"}\n{\"v\":1,\"bead\":{\"id\":\"app-2\"}}".into(),
        "\u{feff}\r\n{\r\n  \"id\": \"app-1\"\r\n}\r\n\r\n{\"id\":\"app-2\"}\r\n".into(),
        r#"[{"id":"app-1"}, {"id":"app-2"}] []"#.into(),
        r#"{"schema_version":1,"data":[{"id":"app-1"},{"id":"app-2"}]}"#.into(),
        utf16,
    ];
    for form in forms {
        assert_eq!(station.feed(STEP, form).exits(0).ids(), ["app-1", "app-2"]);
    }
    assert_eq!(station.ok(STEP).stdout, "");
}

#[test]
fn unknown_keys_pass_through_every_step_digit_for_digit() {
    let station = Station::plain();
    let (mine, inner) =
        (r#""mine":{"n":123456789012345678901234567890,"x":1.10}"#, r#""colour":"é""#);
    let job = format!(r#"{{"bead":{{"id":"app-1",{inner}}},{mine},"worktree":{{"note":1}}}}"#);
    let ran = station.feed("grid-worktree add | grid-spawn run -- touch x | grid-land | grid-reap | grid-beadw session", job).exits(0);
    assert!(
        ran.stdout.contains(mine)
            && ran.stdout.contains(inner)
            && ran.job()["worktree"]["note"] == 1,
        "{ran}"
    );
}

#[test]
fn malformed_input_names_its_line_after_the_jobs_before_it_are_done() {
    let station = Station::plain();
    for step in ["grid-worktree add", "grid-spawn run -- true", "grid-land", "grid-reap"] {
        for bad in [
            "{\"id\": oops}",
            "{\"id\":\"app-3\"",
            "7",
            "{}",
            "{\"v\":2,\"bead\":{\"id\":\"app-3\"}}",
        ] {
            let ran = station
                .feed(step, format!("{{\"id\":\"app-1\"}}\n\n{bad}\n"))
                .exits(2)
                .says("line 3");
            assert!(ran.job()["error"].is_null(), "{ran}");
        }
    }
}

#[test]
fn a_record_is_limited_in_size_and_depth() {
    let station = Station::plain();
    let sized = |bytes: usize| json!({"id": "app-1", "description": "x".repeat(bytes)}).to_string();
    station.feed(STEP, sized(15 << 20)).exits(0);
    station
        .sh(&format!(r#"(printf '{{"id":"'; yes | tr -d '\n') | {STEP}"#))
        .exits(2)
        .says("16 MiB");
    station.sh(&format!(r#"(printf '{{"id":'; yes '[') | {STEP}"#)).exits(2).says("100");
}

#[test]
fn a_long_stream_runs_in_constant_memory() {
    let job =
        json!({"bead": {"id": "app-1", "notes": "x".repeat(20_000)}, "error": {"code": "mine"}});
    let script = format!(
        "ulimit -d 60000; yes '{job}' | head -n 5000 | grid-worktree add | grid-reap | wc -l"
    );
    assert_eq!(Station::plain().ok(&script).text(), "5000");
}

#[test]
fn a_failed_job_is_passed_on_untouched_and_counted() {
    let station = Station::new().bead("app-1");
    for (code, status) in [("verify_failed", 1), ("gate_blocked", 3), ("a_scripts_own", 1)] {
        let job = json!({"v": 1, "bead": {"id": "app-1"}, "error": {"tool": "t", "code": code, "message": "m", "hint": null}});
        for step in STEPS {
            assert_eq!(station.feed(step, job.to_string()).exits(status).job(), job);
        }
    }
    assert_eq!(station.ok("test ! -e '../my répo.grid'; grid-ready").ids(), ["app-1"]);
}

#[test]
fn a_failure_outweighs_a_refusal_and_the_next_job_goes_on() {
    let station = Station::plain();
    let ran = station
        .sh("grid-worktree add app-2 >/dev/null; grid-land ../x app-1 app-2 -c dispatch.jobs=1")
        .exits(1);
    let codes: Vec<Value> = ran.jobs().iter().map(|job| job["error"]["code"].clone()).collect();
    assert_eq!(codes, [json!("invalid_id"), json!("no_worktree"), Value::Null]);
    assert_eq!(ran.jobs()[1]["error"]["tool"], "grid-land");
}

#[test]
fn with_ids_stdin_is_not_read_and_a_terminal_is_not_waited_on() {
    let station = Station::plain();
    assert_eq!(
        station
            .feed(&format!("{STEP} app-1 >/dev/null; cat"), "refs/heads/main 123")
            .exits(0)
            .text(),
        "refs/heads/main 123"
    );
    let terminal = nix::pty::openpty(None, None).unwrap();
    for step in STEPS {
        let output =
            station.command(step).stdin(terminal.slave.try_clone().unwrap()).output().unwrap();
        crate::support::Ran::new(step, output).exits(2).says("Usage:");
    }
}

#[test]
fn each_job_is_printed_as_it_finishes_and_a_closed_pipe_is_quiet() {
    let station = Station::plain();
    let first_then_wait = r#"(echo '{"id":"app-1"}'; until test -s ~/seen; do sleep 0.02; done)"#;
    for step in ["grid-worktree add", "grid-land", STEP] {
        station.ok(&format!("rm -f ~/seen; {first_then_wait} | {step} >~/seen"));
        // The limit on open files is also that of a batch.
        let endless = station.ok(&format!(
            r#"ulimit -n 220; yes '{{"id":"app-1"}}' | ({step}; echo "status $?" >&2) | head -n 1"#
        ));
        assert_eq!(endless.stderr, "status 0\n");
    }
}

#[test]
fn text_from_beads_never_drives_the_terminal() {
    let station = Station::new().agent("true");
    let title = "a\u{1b}]0;x\u{7}\u{9b}2J\u{202e}b";
    station
        .feed(
            "grid-beadw import",
            json!({"id": "app-1", "title": title, "status": "open", "issue_type": "task"})
                .to_string(),
        )
        .exits(0);
    let ran = station.ok("grid-dispatch --drain").says("claimed: a");
    assert_eq!(ran.job()["bead"]["title"], title);
    assert!(
        !format!("{}{}", ran.stdout, ran.stderr)
            .contains(['\u{1b}', '\u{7}', '\u{9b}', '\u{202e}']),
        "{ran}"
    );
}

#[test]
fn an_unknown_setting_names_its_line_and_the_nearest_key() {
    let station = Station::plain();
    station
        .sh("printf '[land]\\nverfy = \"x\"\\n' >grid.toml; grid-ready")
        .exits(2)
        .says("line 2")
        .says("`land.verify`");
    station
        .sh("printf '[agent.codex]\\nmodle = \"x\"\\n' >grid.toml; grid-ready")
        .exits(2)
        .says("line 2")
        .says("`agent.codex.model`");
    station.sh("rm grid.toml; grid-ready -c dispatch.job=2").exits(2).says("`dispatch.jobs`");
    station.sh("grid-dispatch --jobs 0").exits(2);
}

#[test]
fn options_go_before_or_after_the_verb_and_a_worktrees_settings_are_not_read() {
    let station = Station::new().bead("app-1");
    let job = station.ok(r#"cd /; grid -C "$HOME" -c worktree.dir=t worktree -C 'my répo' add --home ~/state app-2"#).job();
    assert_eq!(job["worktree"]["path"], station.root.join("t/app/app-2").to_str().unwrap());
    assert_eq!(station.ok("GRID_HOME=~/state grid-ready; stat -c %a .git/grid").text(), "700");
    assert_eq!(station.ok("cd t/app/app-2; echo nonsense >grid.toml; grid-ready").ids(), ["app-1"]);
}

#[test]
fn long_work_is_told_on_a_terminal_and_nowhere_else() {
    let station = Station::plain().agent("until [ -e ~/go ]; do sleep 0.05; done");
    station.ok("grid-spawn start app-1");
    let piped = station.background("grid-spawn wait app-1");
    let shown = station.pty("grid-spawn wait app-1", "");
    shown.sees("grid-spawn: app-1: waiting for its agent (2s so far)");
    station.ok("touch ~/go");
    assert_eq!(piped.wait().exits(0).stderr, "");
}
