//! Every loop ends or tells someone, and every deadline holds.

use nix::sys::signal::Signal;

use super::{DRAIN, act, assert_contains, claude, read, runs, station};
use crate::support::{eventually, is_alive};

#[test]
fn a_push_that_is_killed_every_time_ends_the_drain_and_is_notified() {
    let station = station()
        .set_text("recovery.retry_wait", "1ms")
        .set_text("notify.command", "cat >>~/events");
    let station = station.hook("pre-push", "kill -9 $(ps -o ppid= $PPID)");
    station.sh(DRAIN).exits(1).says("killed");
    assert_contains(&read(&station, "events"), r#""event":"stuck""#);
    assert_eq!(runs(&station).len(), 1);
}

#[test]
fn the_deadline_holds_while_the_supervisor_is_suspended() {
    for waiter in ["grid-spawn wait app-1", "grid-traj tick"] {
        let station = station().set_text("agent.timeout", "1s");
        act(&station, "exec sleep 600");
        let session = &station.ok("grid-spawn start app-1").job()["session"];
        // `start` waits for the supervisor's word, so the supervisor is suspended only after that.
        station.sh(&format!("kill -STOP {}", session["supervisor_pid"]));
        let agent = &session["pid"];
        assert!(agent.is_u64(), "{session}");
        eventually("the agent's end", || {
            station.sh(waiter);
            !is_alive(agent)
        });
        assert_eq!(station.sh("grid-spawn wait app-1").job()["exit"]["class"], "timeout");
    }
}

/// To grid, a clock that has stepped back is the same as stored times that lie ahead.
const STEP_BACK: &str = r#"find .git/grid -name '*.json' ! -name plan.json -exec sed -i "s/\"$(date -u +%Y)-/\"2999-/g" {} +"#;

#[test]
fn no_wait_grows_when_the_clock_steps_back() {
    let station = station().set_text("recovery.backoff", "1s");
    act(&station, "rm ~/act; exit 7");
    station.sh("grid-dispatch --once");
    station.ok(STEP_BACK);
    station.ok(DRAIN).says("1 landed");

    let station = claude(
        r#"test -e ~/up && { touch x; result; exit; }; result ',"is_error":true,"api_error_status":429'"#,
    );
    station.sh(DRAIN).says("(paused)");
    station.ok(STEP_BACK);
    station.ok("touch ~/up; grid-dispatch --drain").says("1 landed");
}

#[test]
fn a_success_is_not_paid_for_again_when_the_repository_was_moved_meanwhile() {
    let station = station();
    act(&station, "echo $$ >~/pid; until test -e ~/go; do sleep 0.02; done; touch work");
    let job = station.ok("grid-beadw claim app-1 | grid-spawn start").job();
    station.await_line("pid");
    station.ok(r#"mv "$ROOT" ~/moved; touch ~/go"#);
    eventually("its end", || !is_alive(&job["session"]["supervisor_pid"]));
    assert!(!station.root.exists(), "{}", station.ok("cd; find \"$ROOT\"").stdout);
    std::fs::rename(station.home.join("moved"), &station.root).unwrap();
    station.ok(DRAIN).says("1 landed");
    assert_eq!(runs(&station).len(), 1);
}

#[test]
fn sixty_four_agents_run_at_once_with_256_descriptors() {
    let station = station().set("dispatch.jobs", "64");
    station.ok(r#"seq 2 64 | sed 's/.*/{"id":"app-&","title":"T"}/' | grid-beadw import"#);
    act(&station, "touch work; flock -s ~/gate true");
    let gate = station.background("exec flock ~/gate sh -c 'echo >~/closed; exec sleep 600'");
    station.await_line("closed");
    let dispatcher = station.background("ulimit -n 256; exec grid-dispatch --drain");
    eventually("all agents", || runs(&station).len() >= 64);
    gate.signal(Signal::SIGKILL);
    let ran = dispatcher.wait().exits(0).says("64 landed");
    assert!(!ran.stderr.contains("Too many open files"), "{ran}");
}

#[test]
fn settings_of_git_in_the_environment_hold_and_only_the_harmless_reach_the_agent() {
    let station = station().set_text("land.verify", "git config --get-all safe.directory");
    act(&station, "git config --get-all safe.directory >work; ! git config remote.origin.url");
    let settings = r#"git config --unset remote.origin.url; export GIT_CONFIG_COUNT=2 GIT_CONFIG_KEY_0=safe.directory \
        GIT_CONFIG_VALUE_0="it's *" GIT_CONFIG_KEY_1=remote.origin.url GIT_CONFIG_VALUE_1="$REMOTE""#;
    station.ok(&format!("{settings}; {DRAIN}")).says("1 landed");
    assert_eq!(station.ok(r#"git -C "$REMOTE" show grid/app-1:work"#).text(), "it's *");
}

#[test]
fn a_worktree_keeps_one_number_in_set_up_agent_and_verify() {
    let note = "echo $GRID_BEAD_ID $GRID_SLOT >>~/numbers";
    let station =
        station().bead("app-2").set_text("worktree.setup", note).set_text("land.verify", note);
    act(&station, &format!("{note}; touch work"));
    station.ok("grid-spawn run app-1; grid-spawn run app-2; grid-land app-2; grid-land app-1 | grid-reap --wait");
    station.ok("grid-worktree add app-3");
    let counts = station.ok("sort ~/numbers | uniq -c | awk '{ print $2, $3, $1 }'");
    assert_eq!(counts.text(), "app-1 0 3\napp-2 1 3\napp-3 0 1");
}
