//! What only tmux has: a pane to read, an agent's own screen, and a server that can die.

use serde_json::{Value, json};

use super::{GATE, IDLE, await_text, kill_outright, open_gate, pick, session_dir};
use crate::support::{Station, eventually, is_alive};

fn station(agent: &str) -> Station {
    // With this, even the default server would be one of the test's own.
    let station = super::station(agent).set_text("spawn.provider", "tmux");
    let home = station.home.display().to_string();
    station.env("TMUX_TMPDIR", &home).env("TERM", "xterm")
}

/// A command for the tmux server of a job's attempt.
fn its_tmux(station: &Station, job: &Value, words: &str) -> String {
    let dir = session_dir(station, job).join(job["session"]["epoch"].to_string());
    format!("cd '{}'; tmux -S tmux.sock {words}", dir.display())
}

/// An interactive agent whose prompt is one line.
fn interactive(agent: &str) -> (Station, Value) {
    let station = station(agent).set_text("agent.prompt", "prompt.txt");
    let job = station.ok("echo prompt >prompt.txt; grid-spawn start --interactive app-1").job();
    (station, job)
}

#[test]
fn a_missing_tmux_is_named() {
    let station = station("true");
    let without = r#"PATH="$HOME/bin" "$HOME/bin/grid-spawn""#;
    station.ok(r#"mkdir "$HOME/bin"; grid-worktree add app-1
        for tool in git sh grid-spawn; do ln -s "$(command -v $tool)" "$HOME/bin"; done"#);
    station.sh(&format!("{without} run app-1")).says("tmux").fails(1, "program_missing");
    let all = station.ok(&format!("{without} capabilities")).jobs();
    assert_eq!(
        pick(&all[1], "provider available reason"),
        json!(["tmux", false, "tmux was not found"])
    );
}

#[test]
fn the_pane_shows_a_headless_agent_in_readable_form() {
    let said = json!({"type": "assistant", "message": {"content": [
        {"type": "text", "text": "Looking."},
        {"type": "tool_use", "name": "Bash", "input": {"command": "make test"}},
    ]}});
    let station = station("true")
        .script("../bin/stand-in", &format!("echo '{said}'; {IDLE}"))
        .set_text("agent.kind", "claude")
        .set("sandbox.enabled", "false")
        .set("agent.claude.command", r#"["stand-in"]"#);
    let job = station.ok("grid-spawn start app-1").job();
    await_text(&station, &its_tmux(&station, &job, "capture-pane -p"), "Looking.\n$ make test\n");
}

#[test]
fn a_paused_pane_does_not_hold_the_agent_up() {
    let station = station(&format!("{GATE}; seq 200000"));
    let job = station.ok("grid-spawn start app-1").job();
    station.ok(&its_tmux(&station, &job, "send-keys C-s"));
    open_gate(&station);
    let ended = station.background("grid-spawn wait app-1").wait().exits(0).job();
    assert!(ended["exit"]["summary"].as_str().unwrap().ends_with("\n200000"));
}

#[test]
fn an_interactive_agent_has_a_terminal_and_loses_no_early_text() {
    let (station, job) = interactive(&format!(
        r#"test -t 0; : </dev/tty; stty size; {GATE}
        while read -r line; do [ "$line" != quit ] || exit 7; echo "got $line"; done"#
    ));
    assert_eq!(pick(&job["session"], "mode provider"), json!(["interactive", "tmux"]));
    station.sh("grid-spawn send --timeout 50ms app-1 early").fails(1, "not_delivered");
    open_gate(&station);
    station.ok("grid-spawn send --timeout 90s app-1 late");
    for line in [" 160\n", "got prompt\n", "got early\n", "got late\n"] {
        await_text(&station, "grid-spawn peek app-1", line);
    }
    station.ok("grid-spawn send --timeout 90s app-1 quit");
    assert_eq!(station.sh("grid-spawn wait app-1").fails(1, "agent_failed")["exit"]["code"], 7);
    assert!(station.ok("grid-spawn logs app-1").stdout.contains("got late\n"));
}

#[test]
fn text_that_a_screen_never_read_is_not_called_delivered() {
    let (station, _) = interactive(&format!("read -r prompt; {GATE}"));
    let too_long = station.feed("grid-spawn send --timeout 90s app-1", "x".repeat(5000));
    too_long.says("no line of more than").fails(1, "not_delivered");
    let sending = station.background("grid-spawn send --timeout 90s app-1 unread");
    await_text(&station, "grid-spawn peek app-1", "unread");
    open_gate(&station);
    sending.wait().fails(1, "not_delivered");
}

#[test]
fn interrupt_is_ctrl_c_on_a_screen() {
    let (station, _) = interactive(IDLE);
    await_text(&station, &format!("cat /proc/{}/comm", station.await_line("ready")), "sleep");
    station.ok("grid-spawn interrupt app-1");
    assert_eq!(station.sh("grid-spawn wait app-1").fails(1, "agent_failed")["exit"]["signal"], 2);
}

#[test]
fn a_screen_that_reads_nothing_does_not_hang_its_supervisor() {
    let (station, _) = interactive(&format!("read -r prompt; stty raw; {IDLE}"));
    station.await_line("ready");
    let sent = station.feed("grid-spawn send --timeout 50ms app-1", "x".repeat(1 << 20));
    sent.fails(1, "not_delivered");
    await_text(&station, "grid-spawn peek app-1", "xxxx");
    assert!(!station.sh("grid-spawn interrupt app-1").stderr.contains("stays queued"));
    let exit = &station.ok("grid-spawn stop app-1").job()["exit"];
    assert_eq!(pick(exit, "outcome inferred"), json!(["cancelled", false]));
}

#[test]
fn a_screen_is_peeked_at_without_its_credentials() {
    let station = station(&format!(r#"echo "key $OPENAI_API_KEY $GRID_INSTANCE_TOKEN."; {IDLE}"#))
        .env("OPENAI_API_KEY", "made-up-key-0123456789");
    station.ok("grid-spawn start --interactive app-1");
    await_text(&station, "grid-spawn peek app-1", "key [redacted] [redacted].");
}

#[test]
fn attach_joins_from_the_users_own_tmux_which_is_never_touched() {
    let agent = r#"read -r prompt; echo listening; read -r line; echo "$line" >"$HOME/typed"; "#;
    let station = station(&format!("{agent} {IDLE}")).set_text("agent.prompt", "prompt.txt");
    let own = r#"tmux -S "$HOME/own.sock""#;
    station
        .ok(r#"echo prompt >prompt.txt; echo "run 'touch $HOME/read-conf'" >"$HOME/.tmux.conf""#);
    station.ok(&format!(
        r#"{own} -f /dev/null new-session -d -s mine sh -c 'grid-spawn start --interactive app-1 >"$HOME/job"
            grid-spawn attach app-1; echo $? >"$HOME/left"; read -r end'"#
    ));
    await_text(&station, &format!("{own} capture-pane -p"), "listening");
    station.ok(&format!("{own} send-keys hello Enter"));
    assert_eq!(station.await_line("typed"), "hello");
    station.ok(&format!("{own} send-keys C-b d"));
    assert_eq!(station.await_line("left"), "0");
    assert!(is_alive(station.await_line("ready")));

    station.ok("grid-spawn stop app-1");
    assert_eq!(station.ok(&format!("{own} list-panes -a -F '#S'")).stdout, "mine\n");
    station.ok(&format!("{own} kill-server"));
    station.ok(r#"test ! -e "$HOME/read-conf"; test -z "$(find "$HOME" -type s -name default)""#);
    station.sh("grid-spawn attach app-1").exits(3).says("session_ended");
    station.ok("grid-spawn start -c spawn.provider=subprocess app-1 -- sleep 600");
    station.sh("grid-spawn attach app-1").exits(3).says("unsupported");
}

#[test]
fn a_killed_server_stops_its_agent_and_the_exit_is_seen() {
    let station = station(IDLE);
    for mode in ["", "--interactive"] {
        let job =
            station.ok(&format!(r#"rm -f "$HOME/ready"; grid-spawn start {mode} app-1"#)).job();
        let agent = station.await_line("ready");
        kill_outright(station.ok(&its_tmux(&station, &job, "display -p '#{pid}'")).text());
        let ended = station.sh("grid-spawn wait app-1").fails(1, "agent_cancelled");
        assert_eq!(pick(&ended["exit"], "signal inferred"), json!([15, false]));
        assert!(!is_alive(agent));
    }
}

#[test]
fn the_server_goes_with_the_attempt_even_if_a_person_opened_a_window() {
    let (station, job) = interactive(&format!("echo mine; {GATE}"));
    station.ok(&its_tmux(&station, &job, "new-window sleep 600"));
    await_text(&station, "grid-spawn peek app-1", "mine");
    open_gate(&station);
    eventually("the server to go", || station.processes().is_empty());
    station.ok("grid-spawn wait app-1");
}

#[test]
fn a_station_may_lie_deeper_than_a_socket_can_be_named() {
    let station = station(&format!("echo deep; {IDLE}"));
    let deep = station.home.join("#{pid} ;".repeat(20)).display().to_string();
    let station = station.env("GRID_HOME", &deep);
    station.ok("grid-spawn start --interactive app-1");
    await_text(&station, "grid-spawn peek app-1", "deep");
    let job = station.ok("grid-spawn stop app-1").job();
    assert_eq!(job["exit"]["outcome"], "cancelled");
}
