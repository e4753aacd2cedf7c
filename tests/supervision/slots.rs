//! The job limit binds every caller.

use super::{GATE, IDLE, kill_supervisor, open_gate, station};
use crate::support::eventually;

#[test]
fn start_refuses_and_run_waits_when_no_slot_is_free() {
    let station = station(GATE).set("dispatch.jobs", "1");
    station.ok("grid-spawn start app-1");
    station.sh("grid-spawn start app-2").fails(3, "no_slot");
    assert!(!station.worktree("app-2").exists());
    let waiting = station.background(r#"grid-spawn run app-2 -- test -e "$HOME/gate""#);
    eventually("its worktree", || station.worktree("app-2").join("f").exists());
    assert_eq!(station.ok("grid-spawn list").ids(), ["app-1"]);
    open_gate(&station);
    assert_eq!(waiting.wait().exits(0).job()["session"]["slot"], 0);
}

#[test]
fn two_callers_share_the_slots_and_no_two_agents_share_a_number() {
    let station = station(&format!(
        r#"mkdir -p ~/at; mkdir ~/at/"$GRID_SLOT"; test "$(ls ~/at | wc -l)" -le 2; {GATE}; rmdir ~/at/"$GRID_SLOT""#
    ))
    .set("dispatch.jobs", "2");
    let callers = ["a-1 a-2 a-3", "a-4 a-5 a-6"]
        .map(|ids| station.background(&format!("grid-spawn run {ids}")));
    eventually("both slots in use", || station.sh("ls ~/at | wc -l").text() == "2");
    assert_eq!(station.ok("grid-spawn list").jobs().len(), 2);
    open_gate(&station);
    for caller in callers {
        assert_eq!(caller.wait().exits(0).jobs().len(), 3);
    }
}

#[test]
fn a_killed_supervisor_frees_its_slot_but_its_agent_keeps_the_number() {
    let station = station(IDLE).set("dispatch.jobs", "1");
    let job = station.ok("grid-spawn start app-1").job();
    station.await_line("ready");
    kill_supervisor(&station, &job);
    let next = || station.ok("grid-spawn run app-2 -- true").job()["session"]["slot"].clone();
    assert_eq!(next(), 1);
    station.ok("grid-spawn stop app-1");
    assert_eq!(next(), 0);
}
