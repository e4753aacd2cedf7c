//! One task with `-p`.

use nix::sys::signal::Signal;

use crate::support::{Station, eventually, is_alive};
use crate::tasks::{kill_owner, live, prompts};

fn sessions(station: &Station) -> usize {
    station.ok("grid-spawn list").jobs().len()
}

#[test]
fn it_streams_the_answer_and_finished_input_starts_afresh_unless_it_is_named() {
    let station = live();
    assert_eq!(
        station.ok("grid-console -p 'say hi'; echo say hi | grid-console -p").stdout,
        "re-hi\nre-hi\n"
    );
    assert_eq!((sessions(&station), station.processes().len()), (2, 0));
    let named = "grid-console -p --json --operation mine 'say ho'";
    let events = station.ok(named).jobs();
    let kinds: Vec<_> = events
        .iter()
        .map(|event| event["event"].as_str().unwrap())
        .filter(|kind| *kind != "state")
        .collect();
    assert_eq!(kinds, ["output", "result", "exited"]);
    assert_eq!((station.ok(named).jobs(), prompts(&station).len()), (events, 3));
    station.sh("grid-console -p --operation mine other").exits(3).says("operation_conflict");
    station.sh("grid-console -p fail").exits(1).says("agent_failed");
}

#[test]
fn a_command_has_its_exit_for_the_outcome_and_its_work_can_be_landed() {
    let station = Station::plain().agent(r#"eval "$(cat)""#);
    let ran = station.ok("grid-console -p 'echo made >new; echo done'");
    let land = ran.stderr.split('`').nth(1).unwrap();
    assert_eq!(
        (ran.text(), station.ok(land).job()["land"]["outcome"].as_str()),
        ("done", Some("landed"))
    );
    station.sh("grid-console -p 'exit 7'").exits(1).says("agent_failed");
}

#[test]
fn after_a_kill_the_same_input_resumes_the_same_operation() {
    let station = live();
    let killed = station.background("touch ~/no-admission; exec grid-console -p 'say hi'");
    station.await_line("prompts");
    killed.signal(Signal::SIGKILL);
    kill_owner(&station, &station.ok("grid-spawn list").job());
    assert_eq!(station.ok("rm ~/no-admission; grid-console -p 'say hi'").stdout, "re-hi\n");
    assert_eq!(sessions(&station), 1);
}

#[test]
fn an_outcome_that_is_not_known_is_told_as_that_and_not_run_again() {
    let station =
        Station::plain().agent("cat >>~/got; exec sleep 600").set_text("spawn.orphan_grace", "1ms");
    let killed = station.background("exec grid-console -p once");
    station.await_line("got");
    eventually("it to be noted", || {
        station.sh("grep -l submit .git/grid/sessions/*/results/*").status == 0
    });
    killed.signal(Signal::SIGKILL);
    kill_owner(&station, &station.ok("grid-spawn list").job());
    station.sh("grid-console -p once").exits(1).says("agent_lost");
    assert_eq!(station.await_line("got"), "once");
}

#[test]
fn an_interrupt_drains_it_while_it_prepares_and_while_it_runs() {
    for (setup, mark) in [("echo $$ >~/setup; exec sleep 600", "setup"), ("true", "tool")] {
        let station = live().set_text("worktree.setup", setup);
        let running = station.background("exec grid-console -p work");
        let pid = station.await_line(mark);
        running.signal(Signal::SIGINT).exits(1).says("agent_cancelled");
        assert!(!is_alive(pid));
    }
}

#[test]
fn an_error_of_its_output_drains_it_and_one_of_its_input_starts_nothing() {
    let station = live();
    station.sh("grid-console -p </").exits(2);
    assert_eq!(sessions(&station), 0);
    station.sh("grid-console -p work >/dev/full").exits(1).says("cannot write to stdout");
    assert_eq!(station.ok("grid-spawn list").job()["exit"]["outcome"], "cancelled");
}

#[test]
fn its_task_and_its_close_are_saved_before_any_agent_starts() {
    let station =
        live().set_text("worktree.setup", r#"cat "$GRID_HOME"/sessions/*/operations/* >~/saved"#);
    let saved = station.ok("grid-console -p 'say hi' >/dev/null; cat ~/saved").jobs();
    let mut kinds: Vec<_> = saved.iter().map(|open| open["op"].as_str().unwrap()).collect();
    kinds.sort_unstable();
    assert_eq!(kinds, ["close", "submit"]);
}
