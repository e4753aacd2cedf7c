//! A bd that hangs or fails, and a station with nothing to do.

use nix::sys::signal::Signal;

use super::{WAITS, quick};
use crate::support::{Station, eventually, is_alive};

/// From here on the ledger is a bd that notes each call and then does this.
fn with_bd(station: Station, script: &str) -> Station {
    station.ok("mkdir .beads");
    station.script("../bin/bd", &format!("echo $$ >>~/calls; {script}"))
}

fn calls(station: &Station) -> Vec<String> {
    station.sh("cat ~/calls").stdout.lines().map(String::from).collect()
}

#[test]
fn agents_go_on_while_bd_hangs_and_calls_do_not_pile_up() {
    let station =
        quick(WAITS).set_text("dispatch.interval", "10ms").set_text("recovery.heal_grace", "10ms");
    station.ok("grid-beadw claim app-1 | grid-spawn start");
    let (agent, station) = (station.await_line("app-1"), with_bd(station, "exec sleep 600"));
    let dispatcher = station.background("exec grid-dispatch");
    eventually("a call to hang", || calls(&station).len() == 1);
    assert!(is_alive(&agent));
    assert_eq!(station.ok("grid-status").job()["execution"]["evidence"], "live");
    station.ok("touch ~/go");
    eventually("the commit", || station.sh("git cat-file -e grid/app-1:app-1").status == 0);
    assert_eq!(calls(&station).len(), 1);
    dispatcher.signal(Signal::SIGKILL);
}

#[test]
fn a_bd_that_fails_or_prints_half_an_array_is_not_an_empty_ledger() {
    for script in ["echo broken >&2; exit 1", r#"printf '[{"id":"app-1"},'"#] {
        let station = quick(WAITS).set_text("recovery.heal_grace", "0s");
        station.ok("grid-beadw claim app-1 | grid-spawn start");
        let (agent, station) = (station.await_line("app-1"), with_bd(station, script));
        station.sh("grid-traj tick").exits(1).says("ledger_failed");
        assert!(is_alive(&agent));
        station.sh("touch ~/go; grid-dispatch --drain").exits(1);
        // A person may have closed the bead meanwhile.
        station.sh("grid-land app-1").fails(1, "ledger_failed");
        assert_eq!(station.ok(r#"git -C "$REMOTE" branch --list 'grid/*'"#).text(), "");
        station.ok("rm -r .beads; grid-dispatch --drain").says("1 landed");
        assert_eq!(station.await_line("app-1"), agent);
    }
}

#[test]
fn an_idle_dispatcher_reads_once_in_an_interval_and_writes_nothing() {
    let station = with_bd(
        Station::new().agent("true").set_text("dispatch.interval", "100ms"),
        r#"echo "$4" >>~/verbs; echo []"#,
    );
    let (began, dispatcher) = (std::time::Instant::now(), station.background("exec grid-dispatch"));
    let files =
        || station.ok("find .git -type f ! -name '*-shm' -printf '%p %s %T@\n' | sort").stdout;
    eventually("a first reading", || calls(&station).len() >= 2);
    let before = files();
    eventually("ten more", || calls(&station).len() >= 12);
    assert_eq!(files(), before);
    dispatcher.signal(Signal::SIGTERM);
    assert!(calls(&station).len() as u128 <= 1 + began.elapsed().as_millis() / 100);
    assert_eq!(station.ok("sort -u ~/verbs").text(), "ready");
}

#[test]
fn a_new_bead_wakes_the_dispatcher_and_its_own_writes_do_not() {
    let station = quick("touch x").set_text("dispatch.interval", "1h");
    let dispatcher = station.background("exec grid-dispatch");
    let landed =
        |count| eventually("a landing", || station.records("attempt.decided").len() == count);
    landed(1);
    assert!(!station.root.join(".git/grid/wakeup/latest").exists());
    station.ok("grid-beadw create --title Later");
    landed(2);
    dispatcher.signal(Signal::SIGTERM);
}

#[test]
fn a_dispatcher_at_rest_ticks_again_for_an_agent_that_is_started_by_hand() {
    let station = quick("touch x")
        .set_text("dispatch.interval", "20ms")
        .set_text("recovery.heal_grace", "1h")
        .set_text("recovery.stall", "500ms");
    station.ok("grid-dispatch --drain; grid-reap --all --wait; grid-worktree add app-9");
    let dispatcher = station.background("exec grid-dispatch 2>~/said");
    eventually("it to settle", || station.sh("grep waiting ~/said").status == 0);
    station.ok("grid-spawn start app-9 -- sleep 600");
    eventually("the stall", || station.sh("grep 'app-9: stalled' ~/said").status == 0);
    dispatcher.signal(Signal::SIGTERM);
    station.ok("grid-spawn stop app-9");
}
