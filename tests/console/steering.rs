//! Tasks and acts.

use serde_json::Value;

use crate::support::{Station, eventually, is_alive};
use crate::tasks::{START, kill_owner, live, prompts};

fn only_session(station: &Station) -> Value {
    station.ok("grid-spawn list").job()
}

/// The file by which a dispatcher is woken.
const WAKEUP: &str = ".git/grid/wakeup/latest";

#[test]
fn a_task_succeeds_and_its_agent_goes_on_after_q() {
    let station = live();
    let mut console = station.pty("grid-console 'say 你好'", "");
    console.sees("re-你好").sees("live, idle").press("line one\\\rline two\r").sees("re-two");
    console.press("\x1b[200~pasted\rq three\x1b[201~\r").sees("re-three");
    console.press("\x1b[A again\r").sees("re-again").escape_to("F finish").press("q");
    assert!(console.restored().success());
    assert_eq!(
        prompts(&station),
        ["say 你好", r"line one\nline two", r"pasted\nq three", r"pasted\nq three again"]
    );
    assert_eq!(only_session(&station)["session"]["state"], "running");
    station
        .pty("grid-console", "")
        .sees("live, idle")
        .press("F")
        .sees("Finish default-t")
        .press("y")
        .sees("exited, succeeded");
}

#[test]
fn keys_that_are_typed_ahead_are_kept_and_confirm_nothing() {
    let station = live();
    station.ok(&format!("{START}; grid-task submit app-1 --wait one"));
    station.pty("grid-console", "\nmtyped early\n").sees("re-early");
    // The `y` is read before the question can have been drawn.
    station.pty("grid-console", "Sy").sees("Nothing was done");
    assert_eq!(only_session(&station)["session"]["state"], "running");
}

#[test]
fn a_turn_is_cancelled_after_a_question() {
    let station = live();
    let console = station.pty("grid-console work", "");
    let tool = station.await_line("tool");
    console
        .sees("Ctrl-T steer")
        .escape_to("I interrupt")
        .press("I")
        .sees("Cancel the turn")
        .press("n")
        .sees("Nothing was done");
    assert!(is_alive(&tool));
    console
        .press("I")
        .sees("Cancel the turn")
        .press("y")
        .sees("The turn is cancelled")
        .sees("live, idle")
        .loses("I interrupt");
    assert!(!is_alive(&tool));
}

#[test]
fn a_task_is_cancelled_during_its_preparation() {
    let station = live().set_text("worktree.setup", "echo $$ >~/setup; exec sleep 600");
    let mut console = station.pty("grid-console work", "");
    let setup = station.await_line("setup");
    console.sees("preparing").escape_to("S stop").press("S").sees("Stop default-t").press("yq");
    assert!(console.restored().success() && !is_alive(setup));
    assert_eq!(
        station
            .ok("grid-spawn list; grid-worktree list; grid-traj tick >/dev/null; grid-status")
            .stdout,
        ""
    );
    station.pty("grid-console", "").sees("No session is open");
}

#[test]
fn after_a_kill_it_reopens_the_unfinished_task() {
    let station = live();
    let console = station.pty("grid-console work", "");
    console.sees("working").sees("live, working");
    station.await_line("tool");
    drop(console);
    let job = only_session(&station);
    kill_owner(&station, &job);
    let mut console = station.pty("grid-console", "");
    eventually("the prompt to be given again", || prompts(&station).len() == 2);
    console.sees("1 Transcript").sees("live, working").escape_to("q quit").press("q");
    assert!(console.restored().success());
    assert_eq!(only_session(&station)["session"]["id"], job["session"]["id"]);
    // It was left on purpose this time.
    station.pty("grid-console", "").sees("Running (1)");
}

#[test]
fn a_loss_of_control_shows_and_an_uncertain_message_is_sent_once() {
    let station = live().set_text("task.patience", "500ms");
    let owner = &station
        .ok(&format!("{START}; grid-task submit app-1 one >/dev/null || true"))
        .job()["session"]["supervisor_pid"];
    let console = station.pty("grid-console", "\n");
    console.sees("re-one").sees("m message");
    station.ok(&format!("kill -STOP {owner}"));
    console
        .sees("live, no control")
        .loses("m message")
        .sees("re-one")
        .press("m")
        .sees("cannot be done");
    station.ok(&format!("kill -CONT {owner}"));
    console.sees("m message").sees("live, idle");

    // The owner lives, and can write nothing down.
    station.ok("cd .git/grid/sessions/*; mv results kept; touch results");
    console.press("mtwo\r").sees("not known whether");
    eventually("the request to be taken", || {
        station.ok("ls .git/grid/sessions/*/requests").stdout.is_empty()
    });
    station.ok("cd .git/grid/sessions/*; rm results; mv kept results");
    console.press("\r").sees("re-two");
    assert_eq!(prompts(&station), ["hello", "one", "two"]);
}

#[test]
fn an_approval_is_bound_to_what_was_shown() {
    let station = live();
    station.ok(&format!("{START}; grid-task submit app-1 ask"));
    let console = station.pty("grid-console", "");
    console
        .sees("Waiting for you (1)")
        .sees(r"make \u{1b}[2J")
        .press("A")
        .sees("Allow this Bash call of app-1?");
    station.ok("grid-task cancel app-1; grid-task submit app-1 ask");
    console
        .sees("has changed since it was shown")
        .sees("A approve")
        .press("y")
        .loses("has changed");
    assert!(!station.home.join("replies").exists());
    console.press("A").sees("Allow this").press("y").sees("The call is allowed").sees("live, idle");
    assert!(station.await_line("replies").contains("allow"));
}

#[test]
fn a_gate_is_decided_and_its_session_shows_its_diff_and_history() {
    let station = Station::new()
        .bead("app-1")
        .agent("echo edited >>f; echo fresh >new; echo It broke; exit 1")
        .set("recovery.crashes", "1");
    station.sh("grid-dispatch --drain").exits(1);
    let console = station.pty("grid-console", "");
    console.sees("Waiting for you (1)").sees("exited, held").press("\r").sees("It broke");
    console
        .press("2")
        .sees("+edited")
        .press("/fresh\r")
        .sees("+fresh")
        .press("3")
        .sees("attempt 1 started");
    station.ok(&format!("rm -f {WAKEUP}"));
    console.press("G").sees("Give up app-1?").press("y").sees("It is given up");
    assert!(station.root.join(WAKEUP).exists());
    assert_eq!(station.stored("app-1")["status"], "blocked");
}

#[test]
fn a_new_task_starts_from_the_board_and_a_pull_request_opens_in_the_browser() {
    let station =
        live().script("../bin/browser", r#"echo "$1" >~/opened"#).env("BROWSER", "browser");
    station.ok("mkdir -p .git/grid/wakeup");
    let console = station.pty("grid-console", "");
    console.sees("No session is open").press("tsay hi\r").sees("re-hi").escape_to("F finish");
    assert!(station.root.join(WAKEUP).exists());
    station.ok(r#"sed -i 's|"pr":null|"pr":{"number":7,"url":"https://forge.invalid/7","state":"open"}|' .git/grid/records/*.json"#);
    console.sees("#7 open").press("o");
    assert_eq!(station.await_line("opened"), "https://forge.invalid/7");
}

#[test]
fn what_waits_is_shown_and_a_session_that_is_finishing_offers_no_message() {
    let station = live();
    let console = station.pty("grid-console work", "");
    console
        .sees("Ctrl-T steer")
        .press("later\r")
        .sees("queued: later")
        .escape_to("F finish")
        .press("2")
        .sees("no change");
    station.ok("cd '../my répo.grid'/*/*; echo silently >late");
    console
        .sees("+silently")
        .press("F")
        .sees("Finish default-t")
        .press("y")
        .sees("live, finishing")
        .loses("m message");
}

#[test]
fn a_task_that_cannot_begin_keeps_its_text_and_fails_the_console() {
    let station = Station::plain().set("agent.command", r#"["missing"]"#);
    let mut console = station.pty("grid-console 'the task'", "");
    console
        .sees("was not begun")
        .sees("New task")
        .press("quick")
        .sees("quick")
        .escape_to("q quit")
        .press("q");
    assert_eq!(console.restored().code(), Some(1));
    console.sees("not sent: the task").sees("agent_missing");
}
