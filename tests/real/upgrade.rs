//! A station that the last release wrote goes on under these tools, from wherever its beads are.

use std::path::PathBuf;

use grid_model::pr::CheckState;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{CommandForge, Forge, Station, eventually, is_alive, with_command_forge};

const AGENT: &str = r#"cat >~/"$GRID_BEAD_ID.$GRID_RUNTIME_EPOCH"
    case $GRID_BEAD_ID.$GRID_RUNTIME_EPOCH in
        app-held.1) exit ;;
        app-crashed.1) exit 1 ;;
        app-live.1) echo $$ >~/live; until test -e ~/go; do sleep 0.05; done ;;
    esac
    echo "$GRID_RUNTIME_EPOCH" >>"$GRID_BEAD_ID""#;

/// The folder of the last release's tools.
fn last_release() -> PathBuf {
    let bin = crate::installed::bin_with("gh").with_file_name("last-release");
    assert!(bin.join("grid").is_file(), "the last release is not in {}", bin.display());
    bin
}

/// The script, with the last release's tools in place of these.
fn by_last_release(script: &str) -> String {
    format!(r#"PATH={}:$PATH; {script}"#, last_release().display())
}

/// A station whose beads the last release has left in review, held, due for a round, due for a restart,
/// landed with no decision yet, and claimed.
fn in_mid_flight() -> (Station, CommandForge) {
    let station =
        Station::new().agent(AGENT).set_text("recovery.backoff", "10ms").set("dispatch.jobs", "8");
    let (station, forge) = with_command_forge(station);
    let old = |script: &str| station.sh(&by_last_release(script));
    old("for name in review round held crashed landed claimed; do grid-beadw create --id app-$name --title $name; done").exits(0);
    for name in ["review", "round", "held", "crashed"] {
        old(&format!(
            "grid-beadw claim app-{name} | grid-spawn run | grid-land | grid-reap | grid-beadw session"
        ));
    }
    forge.set_check(&forge.pulls()[1].head, "unit", CheckState::Failed, "a test is red");
    old("grid-pr --all | grid-beadw session").exits(0);
    old("grid-beadw claim app-landed | grid-spawn run | grid-land; grid-beadw claim app-claimed")
        .exits(0);
    assert!(station.root.join(".git/grid/claims/app-round.json").exists());
    (station, forge)
}

/// Each session's bead, stage, cause and gate.
fn standings(jobs: Vec<Value>) -> Vec<Value> {
    let brief = |job: Value| {
        let standing = &job["standing"];
        json!([
            job["bead"]["id"],
            job["bead"]["title"],
            job["pr"]["number"],
            standing["stage"],
            standing["cause"],
            standing["gate"]
        ])
    };
    jobs.into_iter().map(brief).collect()
}

#[test]
fn beads_in_mid_flight_stand_as_they_did_and_go_on() {
    let (station, forge) = in_mid_flight();
    let before = standings(station.ok(&by_last_release("grid-status")).jobs());
    let stages: Vec<_> = before.iter().map(|standing| &standing[3]).collect();
    assert_eq!(stages, ["in_review", "restarting", "held", "restarting", "landing", "claimed"]);
    assert_eq!(standings(station.ok("grid-status").jobs()), before);
    assert!(
        !station.root.join(".git/grid/claims").exists()
            && !station.root.join(".git/grid/jobs").exists()
    );

    forge.merge(1);
    station.ok("grid-dispatch --drain").says("1 merged, 3 landed");
    assert_eq!(station.stored("app-review")["status"], "closed");
    assert!(station.ok("cat ~/app-round.2").stdout.contains("a test is red"));
    assert_eq!(station.ok(r#"git -C "$REMOTE" show grid/app-round:app-round"#).text(), "1\n2");
    assert_eq!(station.ok("grid-beadw gate").job()["gate"]["id"], before[2][5]);

    station.ok("grid-beadw gate app-held --retry; grid-beadw release app-claimed; grid-dispatch --drain").says("2 landed");
    assert_eq!(forge.pulls().len(), 6);
    // No agent ran again, but for the round, the crash and the retry.
    assert_eq!(station.records("attempt.process.started").len(), 6 + 3);
    station.ok("grid-traj verify");
}

#[test]
fn an_agent_under_an_old_supervisor_is_landed_once_the_old_dispatcher_has_ended() {
    let station = Station::new().agent(AGENT);
    station.ok(&by_last_release("grid-beadw create --id app-live --title live"));
    let old_dispatcher = station.background(&by_last_release("exec grid-dispatch"));
    let agent = station.await_line("live");
    station.sh("grid-status").exits(3).says("its dispatcher is still running");
    station.sh("grid-dispatch").exits(3).says("Ctrl-C");
    assert!(!station.root.join(".git/grid/records").exists());
    old_dispatcher.signal(Signal::SIGTERM);

    let dispatcher = station.background("exec grid-dispatch --drain");
    eventually("the adoption", || station.records("attempt.adopt.proved").len() == 1);
    let job = station.ok("grid-status").job();
    let supervisor =
        std::fs::read_link(format!("/proc/{}/exe", job["session"]["supervisor_pid"])).unwrap();
    assert!(supervisor.starts_with(last_release().canonicalize().unwrap()), "{supervisor:?}");
    assert!(is_alive(&agent) && job["execution"]["control"] == true);
    station.ok("touch ~/go");
    dispatcher.wait().exits(0).says("1 landed");
    assert_eq!(station.ok(r#"git -C "$REMOTE" show grid/app-live:app-live"#).text(), "1");
    station.ok("grid-traj verify");
}

/// strace kills the tool as it enters its nth call of one kind, so no step of the migration is missed.
#[test]
fn the_migration_may_be_killed_before_any_change_to_the_disk() {
    let (station, _forge) = in_mid_flight();
    station.ok("strace -V; cp -a .git/grid ~/old");
    let outcome = "grid-status >/dev/null; cd .git/grid; ls . active; cat records/*";
    let expected = station.ok(outcome).stdout;

    let mut kills = 0;
    for call in "rename renameat renameat2 unlink unlinkat rmdir mkdir fsync fdatasync".split(' ') {
        for nth in 1.. {
            let killed = station.sh(&format!(
                "rm -rf .git/grid; cp -a ~/old .git/grid
                strace -o /dev/null -e inject='?{call}':signal=KILL:when={nth} grid-status"
            ));
            assert_eq!(station.ok(outcome).stdout, expected, "after call {nth} of {call}");
            if killed.status == 0 {
                break;
            }
            assert_eq!(killed.status, 137, "{killed}");
            kills += 1;
        }
    }
    assert!(kills >= 30, "only {kills} kills");
}
