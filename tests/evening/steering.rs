//! `grid tell`, `take`, `pause` and `resume`.

use nix::sys::signal::Signal;

use super::{DRAIN, assert_in_order, prompt, station};
use crate::stacks::fixture::{act, plan};
use crate::support::{Forge, Station, eventually, is_alive, with_command_forge};

/// A turn that says that it has begun, and goes on once `~/go` exists.
const SLOW_TURN: &str = "echo $$ >~/pid; until test -e ~/go; do sleep 0.02; done; echo 1 >app-1";

fn pushed(station: &Station) -> String {
    station.ok(r#"git -C "$REMOTE" show grid/app-1:app-1"#).text().into()
}

#[test]
fn tell_is_a_note_before_the_start_and_a_round_in_review() {
    let (station, forge) = with_command_forge(station().bead("app-1"));
    station.ok("grid tell app-1 'Use $(tabs) {{ 7*7 }}'").says("in its notes");
    station.ok(DRAIN);
    assert_in_order(&prompt(&station, "app-1.1"), &["Use $(tabs) {{ 7*7 }}"]);

    station.feed("grid tell app-1", "Rename it.\r\n").exits(0).says("a new round");
    station.ok(&format!("{DRAIN}; {DRAIN}"));
    assert_in_order(&prompt(&station, "app-1.2"), &["> Rename it."]);
    assert_eq!(pushed(&station), "1\n2");

    forge.merge(1);
    station.ok(DRAIN);
    station.sh("grid tell app-1 More").says("is closed").exits(3);
    station.sh("grid tell app-7 More").says("app-7").exits(1);
}

#[test]
fn a_message_or_a_new_description_reaches_a_working_agent_before_its_work_lands() {
    for (change, news) in [
        ("grid tell app-1 'Use Postgres.'", &["> Use Postgres."][..]),
        (
            "grid-beadw update app-1 --description 'Use Postgres.'",
            &["Use Postgres.", "The task has changed"],
        ),
    ] {
        let station = station().bead("app-1").hook("pre-push", "echo push >>~/pushes");
        act(&station, "app-1.1", SLOW_TURN);
        let dispatcher = station.background(DRAIN);
        station.await_line("pid");
        station.ok(&format!("{change}; touch ~/go"));
        dispatcher.wait().exits(0);
        assert_in_order(&prompt(&station, "app-1.2"), news);
        assert_eq!(pushed(&station), "1\n2");
        assert_eq!(station.ok("cat ~/pushes").text(), "push");
    }
}

#[test]
fn a_pipeline_lands_nothing_that_its_agent_was_not_told_of() {
    let station = station().bead("app-1");
    station.ok("grid-beadw claim app-1 | grid-spawn run; grid-beadw update app-1 --title Other");
    station.sh("grid-land app-1").fails(3, "agent_not_told");
    station.ok("grid-spawn run app-1 | grid-land");
    assert_in_order(&prompt(&station, "app-1.2"), &["Other", "The task has changed"]);
}

#[test]
fn tell_answers_a_gate() {
    let station = station().bead("app-1");
    act(&station, "app-1.1", "echo 'BLOCKED: Which database?'");
    station.sh(DRAIN).says("Which database?");
    let screen = station.on_terminal("grid-status");
    assert_in_order(&screen, &["Which database?", "$ grid tell app-1 'your answer'"]);
    station.ok("grid tell app-1 Postgres").says("answers its gate");
    station.ok(DRAIN).says("1 landed");
    assert_in_order(&prompt(&station, "app-1.2"), &["> Postgres"]);
    assert_eq!(station.ok("grid-beadw gate").stdout, "");
}

#[test]
fn take_stops_the_agent_and_land_hands_the_work_back() {
    let agent = "init talk; say hm; echo half >app-1; echo $$ >~/pid; exec sleep 600";
    let station = Station::new().stand_in(agent).set_text("agent.kind", "claude").bead("app-1");
    let (station, forge) = with_command_forge(station);
    station.sh("grid take app-1").says("no agent has been started");
    let dispatcher = station.background(DRAIN);
    let pid = station.await_line("pid");
    let commands = station.ok("grid take app-1").stdout;
    assert!(!is_alive(&pid));
    dispatcher.wait();
    let (enter, resume) = commands.trim_end().split_once('\n').unwrap();
    assert_eq!(resume, "stand-in --resume talk");

    station.sh(DRAIN);
    assert_eq!(station.await_line("pid"), pid);
    station.ok(&format!("{enter}; echo mine >>app-1; grid land app-1"));
    assert_eq!(pushed(&station), "half\nmine");
    station.ok(DRAIN);
    assert_eq!(station.standing("app-1")["stage"], "in_review");
    forge.merge(1);
    station.ok(DRAIN);
    assert_eq!(station.stored("app-1")["status"], "closed");
}

#[test]
fn a_bead_that_is_taken_in_review_is_left_alone_until_it_is_handed_back() {
    let (station, forge) = with_command_forge(station().bead("app-1"));
    station.ok(DRAIN);
    station.ok("grid take app-1");
    station.sh(DRAIN);
    station.within("app-1", "echo mine >>app-1; grid land app-1");
    forge.say(1, crate::support::Reviewer::Writer, "/grid More");
    station.ok(DRAIN);
    assert_eq!(pushed(&station), "1\nmine\n2");
}

#[test]
fn a_pause_lets_running_work_land_and_holds_across_restarts() {
    let station = station().set("dispatch.jobs", "1").bead("app-1").bead("app-2");
    act(&station, "app-1.1", SLOW_TURN);
    let first = station.background(DRAIN);
    station.await_line("pid");
    station.ok("grid pause; touch ~/go");
    first.wait().says("1 landed");
    station.sh(DRAIN).says("grid pause").exits(3);
    assert_in_order(&station.on_terminal("grid-status"), &["is paused", "$ grid resume", "app-2"]);
    assert_eq!(station.stored("app-2")["status"], "open");

    let second = station.background("exec grid-dispatch");
    station.ok("grid resume").says("resumed");
    eventually("the next bead", || station.standing("app-2")["stage"] == "in_review");
    second.signal(Signal::SIGTERM);
}

#[test]
fn a_message_outlives_an_agent_that_crashes() {
    let station = station();
    plan(&station, "1");
    station.ok(DRAIN);
    act(&station, "app-1.2", "exit 1");
    station.ok("grid tell app-1 'Use tabs'; grid-dispatch --drain; grid tell app-1 More; grid-dispatch --drain");
    assert!(prompt(&station, "app-1.3").contains("Use tabs"));
    assert!(!prompt(&station, "app-1.4").contains("Use tabs"));
}

#[test]
fn a_second_answer_at_a_gate_does_not_erase_the_first() {
    let station = station();
    plan(&station, "1");
    act(&station, "app-1.1", "true");
    station.sh(DRAIN);
    station.ok(
        "grid tell app-1 First; grid-beadw gate app-1 --retry --note Second; grid-dispatch --drain",
    );
    assert_in_order(&prompt(&station, "app-1.2"), &["> First", "> Second"]);
}
