//! The contract that every provider keeps.

use serde_json::{Value, json};

use super::{GATE, IDLE, await_text, kill_supervisor, open_gate, pick};
use crate::support::{Station, eventually, is_alive};

on_each_provider!(
    it_is_available_and_says_what_it_can_do,
    run_gives_the_true_exit,
    a_started_session_can_be_watched_to_its_end,
    stop_leaves_no_survivor,
    an_agent_can_be_stopped_after_the_station_is_deleted,
    a_long_lived_session_takes_text_and_interrupts,
    input_that_cannot_be_taken_is_refused_by_its_cause,
    a_killed_supervisor_is_told_as_a_death,
    a_one_turn_agent_has_an_end_of_file_and_no_terminal,
    the_callers_descriptors_stay_with_the_caller,
    a_program_that_cannot_run_is_no_attempt,
);

fn station(provider: &str, agent: &str) -> Station {
    super::station(agent).provider(provider)
}

fn names(events: &[Value]) -> Vec<&str> {
    let mut names: Vec<_> = events.iter().map(|event| event["event"].as_str().unwrap()).collect();
    names.dedup();
    names
}

fn it_is_available_and_says_what_it_can_do(provider: &str) {
    let all = station(provider, "true").ok("grid-spawn capabilities").jobs();
    let ours = all.iter().find(|one| one["default"] == true).unwrap();
    assert_eq!(pick(ours, "provider available reason"), json!([provider, true, null]));
    let has = |list: &str, word: &str| ours[list].as_array().unwrap().contains(&word.into());
    for verb in "start wait run stop interrupt send peek logs events list".split(' ') {
        assert!(has("verbs", verb), "{verb}");
    }
    assert!(has("modes", "one_turn") && has("modes", "long_lived"));
    assert_eq!([has("verbs", "attach"), has("modes", "interactive")], [provider == "tmux"; 2]);
}

fn run_gives_the_true_exit(provider: &str) {
    let station = station(provider, "pwd; echo Done.");
    let job = station.ok("grid-spawn run app-1").job();
    assert_eq!(job["session"]["provider"], provider);
    assert_eq!(job["exit"]["summary"], format!("{}\nDone.", station.worktree("app-1").display()));
    let told = "outcome class code signal inferred ended_by";
    assert_eq!(pick(&job["exit"], told), json!(["succeeded", null, 0, null, false, null]));
    for (script, code, signal) in [("exit 137", Some(137), None), ("kill -9 $$", None, Some(9))] {
        let ran = station.sh(&format!("grid-spawn run app-1 -- sh -c '{script}'"));
        let exit = &ran.fails(1, "agent_failed")["exit"];
        assert_eq!(pick(exit, told), json!(["failed", "crash", code, signal, false, null]));
    }
}

fn a_started_session_can_be_watched_to_its_end(provider: &str) {
    let station =
        station(provider, &format!(r"echo one; printf '\033[1mtwo\n'; {GATE}; printf three >&2"));
    let started = station.ok("grid-spawn start app-1").job();
    let session = &started["session"];
    assert!(is_alive(&session["pid"]) && is_alive(&session["supervisor_pid"]));
    station.ok(r#"test "$(cut -d' ' -f5 /proc/PID/stat)" = PID"#.replace("PID", &session["pgid"].to_string()).as_str());

    let logs = station.background(r#"grid-spawn logs --follow app-1 >"$HOME/logs""#);
    let raw = station.background("grid-spawn logs --follow --raw app-1");
    let events = station.background(r#"grid-spawn events --follow app-1 >"$HOME/events""#);
    let waiting = station.background(&format!("grid-spawn wait {}", session["id"]));
    await_text(&station, r#"cat "$HOME/logs""#, "one\ntwo\n");
    await_text(&station, r#"cat "$HOME/events""#, r#""event":"output""#);
    assert_eq!(station.ok("grid-spawn peek -n 1 app-1").stdout, "two\n");
    assert_eq!(station.ok("grid-spawn peek --json app-1").job()["peek"], json!(["one", "two"]));
    let running = station.ok("grid-spawn list --running").job();
    assert_eq!(pick(&running["session"], "id state"), json!([session["id"], "running"]));

    // File times move in ticks, so the later output has to fall into a later one.
    let clock = || station.ok(r#"touch "$HOME/tick"; stat -c %.2Y "$HOME/tick""#).stdout;
    let before = clock();
    eventually("the next tick", || clock() != before);
    open_gate(&station);
    assert_eq!(waiting.wait().exits(0).job()["session"]["attempt_id"], session["attempt_id"]);
    assert_eq!(raw.wait().exits(0).stdout, "one\n\x1b[1mtwo\nthree");
    logs.wait().exits(0);
    assert_eq!(station.await_line("logs"), "one\ntwo\nthree");
    events.wait().exits(0);
    let events = station.ok(r#"cat "$HOME/events""#).jobs();
    assert_eq!(names(&events), ["started", "output", "exited"]);
    assert_eq!(events.last().unwrap()["exit"]["outcome"], "succeeded");

    let ended = station.ok("grid-spawn list").job();
    assert_eq!([&ended["session"]["state"], &ended["exit"]["outcome"]], ["ended", "succeeded"]);
    assert!(
        ended["session"]["last_activity"].as_str() > running["session"]["last_activity"].as_str()
    );
    assert_eq!(station.ok("grid-spawn list --running").stdout, "");
}

fn stop_leaves_no_survivor(provider: &str) {
    let agent = r#"setsid sh -c 'echo $$ >"$HOME/apart"; exec sleep 600' &
        (env -i HOME="$HOME" setsid sh -c 'echo $$ >"$HOME/orphan"; exec sleep 600' &)
        sh -c 'trap "" TERM; echo $$ >"$HOME/deaf"; exec sleep 600' & wait"#;
    // Where orphans are not adopted, one is known only by its environment.
    let agent = &agent.replace("env -i", if cfg!(feature = "posix") { "env" } else { "env -i" });
    let station = station(provider, agent).set_text("spawn.stop_grace", "100ms");
    station.ok("grid-spawn start app-1");
    let children = ["apart", "orphan", "deaf"].map(|name| station.await_line(name));
    let exit = &station.ok("grid-spawn stop app-1").job()["exit"];
    assert_eq!(pick(exit, "outcome ended_by inferred"), json!(["cancelled", "sigkill", false]));
    assert!(!children.iter().any(is_alive));
    assert_eq!(station.sh("grid-spawn wait app-1").fails(1, "agent_cancelled")["exit"], *exit);
    assert_eq!(station.ok("grid-spawn stop app-1").job()["exit"], *exit);
}

fn a_long_lived_session_takes_text_and_interrupts(provider: &str) {
    let agent = r#"trap 'echo interrupted' INT
        while :; do read -r line || continue; [ "$line" != quit ] || exit 0; echo "got $line"; done"#;
    let station = station(provider, agent);
    station.ok("grid-spawn start --long-lived app-1");
    station.ok("grid-spawn send --timeout 90s app-1 '-a $b'");
    station.feed("grid-spawn send --timeout 90s app-1", "c\nd\n").exits(0);
    await_text(&station, "grid-spawn logs app-1", "got -a $b\ngot c\ngot d\n");
    assert!(
        station.ok("grid-spawn logs app-1").stdout.starts_with("got You are working on app-1\n")
    );
    // The shell runs a trap that comes just before its `read` only when that returns.
    station.ok("grid-spawn interrupt app-1; grid-spawn send --timeout 90s app-1 more");
    await_text(&station, "grid-spawn logs app-1", "interrupted\n");
    station.ok("grid-spawn send --timeout 90s app-1 quit");
    assert_eq!(station.ok("grid-spawn wait app-1").job()["session"]["mode"], "long_lived");
}

fn input_that_cannot_be_taken_is_refused_by_its_cause(provider: &str) {
    let station = station(provider, IDLE);
    for verb in ["send app-1 hello", "interrupt app-1", "stop app-1", "wait app-1"] {
        station.sh(&format!("grid-spawn {verb}")).fails(1, "no_session");
    }
    station.sh("grid-spawn logs app-1").exits(1).says("no_session");
    station.ok("grid-spawn start app-1");
    station.sh("grid-spawn send app-1 hello").fails(3, "session_one_turn");
    station.ok("grid-spawn stop app-1; grid-spawn run --long-lived app-1 -- true");
    station.sh("grid-spawn send app-1 hello").fails(3, "session_ended");
    station.sh("grid-spawn interrupt app-1").fails(3, "session_ended");

    station.ok("grid-spawn start --long-lived app-1");
    let more_than_a_pipe_holds = "x".repeat(1 << 20);
    let sent = station.feed("grid-spawn send --timeout 50ms app-1", more_than_a_pipe_holds);
    sent.fails(1, "not_delivered");
    assert_eq!(station.ok("grid-spawn stop app-1").job()["exit"]["inferred"], false);
}

fn a_killed_supervisor_is_told_as_a_death(provider: &str) {
    let station = station(provider, IDLE);
    let job = station.ok("grid-spawn start app-1").job();
    let (agent, events) =
        (station.await_line("ready"), station.background("grid-spawn events --follow app-1"));
    kill_supervisor(&station, &job);
    assert_eq!(names(&events.wait().exits(0).jobs()), ["started", "died"]);
    assert_eq!(station.ok("grid-spawn list").job()["session"]["state"], "orphaned");
    assert!(is_alive(&agent));
    let exit = &station.ok("grid-spawn stop --all").job()["exit"];
    assert_eq!(
        pick(exit, "outcome inferred ended_by code"),
        json!(["lost", true, "sigterm", null])
    );
    assert!(!is_alive(&agent));
}

fn a_one_turn_agent_has_an_end_of_file_and_no_terminal(provider: &str) {
    let agent = "cat >/dev/null; if (: </dev/tty) 2>/dev/null; then exit 1; fi; echo alone";
    let job = station(provider, agent).ok("grid-spawn run app-1").job();
    assert_eq!(job["exit"]["summary"], "alone");
}

fn the_callers_descriptors_stay_with_the_caller(provider: &str) {
    let station = station(provider, IDLE);
    station.ok(r#"(flock 9; grid-spawn start app-1) 9>"$HOME/held""#);
    station.await_line("ready");
    station.ok(r#"flock --nonblock "$HOME/held" true"#);
}

fn a_program_that_cannot_run_is_no_attempt(provider: &str) {
    let station = station(provider, "true");
    for program in ["no-such-program", "./f"] {
        station.sh(&format!("grid-spawn run app-1 -- {program}")).fails(1, "agent_missing");
    }
    assert_eq!(station.ok("grid-spawn list").stdout, "");
    assert_eq!(station.ok("grid-spawn run app-1").job()["session"]["epoch"], 1);
}

fn an_agent_can_be_stopped_after_the_station_is_deleted(provider: &str) {
    let station = station(provider, r#"echo $$ >"$HOME/$GRID_BEAD_ID"; exec sleep 600"#);
    station.ok("grid-spawn start app-1 app-2");
    let [first, second] = ["app-1", "app-2"].map(|id| station.await_line(id));
    // A supervisor may be writing there.
    eventually("the station to go", || station.sh("rm -r .git/grid").status == 0);

    // Another station in the same repository leaves them alone.
    assert_eq!(station.ok("grid-spawn stop --all --home ~/other").stdout, "");
    station.sh("grid-spawn stop app-1 --home ~/other").fails(1, "no_session");

    assert_eq!(station.ok("grid-spawn stop app-1").job()["exit"]["outcome"], "cancelled");
    assert!(!is_alive(&first) && is_alive(&second));
    assert_eq!(station.ok("grid-spawn stop --all").ids(), ["app-2"]);
    assert!(!is_alive(&second));
    assert_eq!(station.ok("grid-spawn stop --all").stdout, "");
    station.ok("grid-spawn run app-1 -- true");
}
