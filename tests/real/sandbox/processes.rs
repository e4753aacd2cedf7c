//! A sandboxed agent starts, ends and is stopped as any other does.

use serde_json::json;

use super::{DRAIN, contained, inside, pushed_commits};
use crate::support::{Station, assert_has, eventually};

const RUN_AND_LAND: &str = "grid-spawn run app-1 | grid-land";

fn await_file(station: &Station, name: &str) {
    eventually(name, || station.worktree("app-1").join(name).exists());
}

#[test]
fn exit_statuses_are_true() {
    for (script, exit) in [
        ("exit 143", json!({ "code": 143, "signal": null })),
        ("kill $$", json!({ "code": null, "signal": 15 })),
        ("kill -9 $$", json!({ "code": null, "signal": 9 })),
        ("kill -SEGV $$", json!({ "code": null, "signal": 11 })),
    ] {
        assert_has(&contained(script).sh("grid-spawn run app-1").exits(1).job()["exit"], exit);
    }
    let station = contained("true");
    inside(&station, "exit 7").exits(7);
    station
        .sh("grid-sandbox app-1 -- no-such-program")
        .says("cannot run no-such-program")
        .exits(127);
    station.sh("grid-sandbox app-2 -- true").says("grid-worktree add app-2").exits(1);
    assert_eq!(station.ok("echo piped | grid-sandbox app-1 -- cat").text(), "piped");
}

const CLEANS_UP: &str =
    "trap 'echo once >>signals; sleep 1; git add .; git commit -qm cleaned; exit 0' TERM
    touch ready; while :; do sleep 0.1 || true; done";

#[test]
fn a_stop_gives_the_agent_its_grace_and_one_signal() {
    for stops in ["grid-spawn stop app-1", "kill $(cat ~/pid); grid-spawn wait app-1"] {
        let station = contained(CLEANS_UP);
        station.ok("grid-spawn start app-1 | jq .session.pid >~/pid");
        await_file(&station, "ready");
        assert_eq!(station.sh(stops).job()["exit"]["code"], 0);
        assert_eq!(
            station.within("app-1", "git log -1 --format=%s; cat signals").text(),
            "cleaned\nonce"
        );
    }
}

#[test]
fn nothing_outlives_the_sandbox_or_its_keeper() {
    let leaves = "setsid env -i HOME=$HOME sh -c 'trap \"\" TERM; touch ready; exec sleep 600' &";
    let station = contained(&format!("{leaves} until test -e ready; do sleep 0.05; done"));
    station.ok("grid-spawn run app-1 -c spawn.stop_grace=1s");
    eventually("the end of all", || station.processes().is_empty());

    let station = contained(&format!("{leaves} wait"));
    let session = station.ok("grid-spawn start app-1").job()["session"].clone();
    await_file(&station, "ready");
    station.ok(&format!("kill -9 {} {}", session["supervisor_pid"], session["pid"]));
    eventually("the end of all", || station.processes().is_empty());
}

#[test]
fn a_kill_of_any_part_of_the_sandbox_is_a_kill_and_blames_nobody() {
    let waits = "touch ready; sleep 600";
    for part in ["--internal-sandbox", "--as-pid-1", "/run/grid/.* --internal-inside"] {
        for (station, steps) in [
            (contained(waits), "grid-spawn run app-1"),
            (contained("touch a").set_text("land.verify", waits), RUN_AND_LAND),
            (contained("touch a").hook("pre-commit", waits), RUN_AND_LAND),
        ] {
            let running = station.background(&format!("{steps} >~/job"));
            await_file(&station, "ready");
            let pids: Vec<_> = station.processes().iter().map(u32::to_string).collect();
            station.ok(&format!(
                "kill -9 $(ps -o pid=,args= -p {} | grep -v internal-guard | grep -e '{part}' | tail -n 1 | awk '{{print $1}}')",
                pids.join(",")
            ));
            running.wait();
            let job = station.ok("cat ~/job").job();
            assert!(
                job["error"]["code"] == "killed" || job["exit"]["signal"] == 9,
                "{part}: {job}"
            );
        }
    }
}

#[test]
fn a_person_shares_the_agents_view_and_holds_up_a_reap() {
    let station = contained(
        "git commit -q --allow-empty -m one; touch ready; until test -e go; do sleep 0.05; done",
    );
    station.ok("grid-spawn start app-1");
    await_file(&station, "ready");
    let looks = "git log -1 --format=%s >seen; touch go; until test -e done; do sleep 0.05; done";
    let person = station.background(&format!("exec grid-sandbox app-1 -- sh -c '{looks}'"));
    station.ok("grid-spawn wait app-1");
    station.sh("grid-reap app-1").says("a sandbox is running").fails(3, "busy");
    station.within("app-1", "touch done");
    person.wait();
    assert_eq!(station.within("app-1", "cat seen; git log -1 --format=%s").text(), "one\none");
}

#[test]
fn it_works_under_tmux_and_on_slurm() {
    for provider in ["tmux", "slurm"] {
        let station =
            contained("touch ~/escaped a; git add a; git commit -qm one").provider(provider);
        station.ok(&format!("{DRAIN}; test ! -e ~/escaped"));
        assert_eq!(pushed_commits(&station), "one");
    }
}

#[test]
fn a_screen_in_tmux_takes_keys_and_ctrl_c() {
    let station = contained(
        r#"trap 'touch interrupted; exit 0' INT; test -t 0; while read -r line </dev/tty && test "$line" != typed; do :; done; touch typed; sleep 600"#,
    );
    station.ok("grid-spawn start --interactive app-1; grid-task submit app-1 typed");
    await_file(&station, "typed");
    station.ok("grid-task cancel app-1; grid-spawn wait app-1");
    await_file(&station, "interrupted");
}
