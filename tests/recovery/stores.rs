//! Stores that are damaged, too new or cannot be written give a clear error and are left as they are.

use super::{WAITS, quick};
use crate::support::{PIPELINE, is_alive};

#[test]
fn a_truncated_or_newer_state_file_is_named_and_never_overwritten() {
    for file in
        ["records/app-1.json", "sessions/*/1/plan.json", "sessions/*/1/exit.json", "station.json"]
    {
        for (damage, words) in
            [("truncate -s 9", "is damaged"), (r#"sed -i 's/"v":1/"v":2/'"#, "newer grid")]
        {
            let station = quick("echo >>~/ran; exit 1").set("recovery.tries", "2");
            station.sh("grid-dispatch --once").exits(1);
            let show = format!("cat ~/ran .git/grid/{file}");
            let before = station.ok(&format!("{damage} .git/grid/{file}; {show}")).stdout;
            station.sh("grid-beadw session app-1").exits(1).says(words);
            station.sh("grid-dispatch --drain").says(words);
            station.sh("grid-traj tick; grid-status");
            assert_eq!(station.ok(&show).stdout, before, "{file}");
        }
    }
}

#[test]
fn a_session_that_cannot_be_read_is_unverifiable_and_hides_no_other() {
    let station = quick(WAITS);
    station.ok("grid-spawn start app-1; truncate -s 9 .git/grid/sessions/*/1/plan.json; grid-beadw create --id app-2 --title T | grid-spawn start");
    let jobs = station.sh("grid-status").exits(1).says("store_damaged").jobs();
    let evidence: Vec<_> = jobs.iter().map(|job| job["execution"]["evidence"].clone()).collect();
    assert_eq!(evidence, ["live", "unverifiable"]);
    station.ok("touch ~/go");
}

#[test]
fn a_broken_trajectory_fails_no_work_and_allows_no_decision() {
    let newer = r"printf '\0\0\0\2' | dd bs=1 seek=60 conv=notrunc of=$file";
    for (damage, words) in
        [(": >$file", "is damaged"), ("seq 9999 >$file", "is damaged"), (newer, "newer grid")]
    {
        let station = quick("touch x; test $GRID_BEAD_ID = app-1").bead("app-2");
        let before = station
            .ok(&format!("file=.git/grid/trajectory.sqlite; rm $file-*; {damage}; cksum $file"))
            .stdout;
        let pipeline = PIPELINE.replace("grid-ready", "grid-ready --limit 1");
        assert_eq!(
            station.ok(&pipeline).says("the trajectory dropped").says(words).job()["land"]["outcome"],
            "landed"
        );
        assert!(
            station.sh(&pipeline).exits(1).job()["standing"].is_null(),
            "no restart without its record"
        );
        for command in [
            "grid-dispatch --drain",
            "grid-traj log",
            "grid-traj note hello",
            "grid-traj tick",
            "grid-status",
        ] {
            station.sh(command).exits(1).says(words);
        }
        assert_eq!(station.ok("cksum .git/grid/trajectory.sqlite").stdout, before);

        station.ok("mkdir ~/away; mv .git/grid/trajectory.sqlite* ~/away; grid-traj tick; grid-traj verify");
        assert_eq!(
            station.told("attempt.terminal", "outcome").len(),
            2,
            "the sessions' files still tell"
        );
        assert!(station.ok("grid-traj stats").job()["dropped"].as_u64() > Some(0));
    }
}

#[test]
fn where_nothing_can_be_written_nothing_is_half_done_and_an_agent_can_still_be_stopped() {
    let station = quick(WAITS).bead("app-2");
    station.ok("grid-beadw claim app-1 | grid-spawn start");
    let (agent, ledger) = (station.await_line("app-1"), station.ok("grid-beadw export").stdout);
    let full = |command| station.sh(&format!("trap '' XFSZ; ulimit -f 0; {command}"));
    for command in ["grid-beadw claim app-2", "grid-dispatch --drain", "grid-traj note hello"] {
        full(command).exits(1);
    }
    full("grid-spawn stop app-1").exits(0);
    assert!(!is_alive(agent));
    assert_eq!(station.ok("grid-traj verify; grid-beadw export").stdout, ledger);
}
