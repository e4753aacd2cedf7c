//! Stations that released versions wrote, by `scripts/make-old-station.sh`. Each must open whole.

use std::fs;

use serde_json::json;

use crate::support::{Station, assert_has};

fn each(story: impl Fn(&Station)) {
    let folder = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/old_stations")).unwrap();
    let paths = folder.map(|entry| entry.unwrap().path());
    let archives: Vec<_> = paths.filter(|path| path.extension().unwrap() == "gz").collect();
    assert!(!archives.is_empty());
    for archive in archives {
        println!("{}", archive.display());
        let station = Station::plain();
        station.ok(&format!(
            r#"cd; rm -rf "$ROOT" "$REMOTE"; tar --no-same-owner -xzf '{}'; mv repo "$ROOT""#,
            archive.display()
        ));
        story(&station);
    }
}

#[test]
fn its_ledger_trajectory_sessions_and_mailbox_are_read() {
    each(|station| {
        for (bead, status) in [("app-1", "closed"), ("app-2", "in_progress"), ("app-4", "open")] {
            assert_eq!(station.stored(bead)["status"], status);
        }
        assert_eq!(station.ok("grid-ready").ids(), ["app-4"]);

        let mut jobs = station.ok("grid-status --all").jobs();
        jobs.sort_by_key(|job| job["bead"]["id"].to_string());
        let stages: Vec<_> = jobs.iter().map(|job| &job["standing"]["stage"]).collect();
        assert_eq!(stages, ["closed", "in_review", "held", "closed"]);
        assert!(jobs.iter().all(|job| job["exit"]["outcome"] == "succeeded"));
        assert_eq!(station.ok("grid-beadw gate").job()["gate"]["cause"], "no_change");

        station.ok("grid-traj verify").says("keep the rules");
        assert_eq!(station.records("attempt.terminal").len(), 3);
        // Nobody has waited for app-9, so its end is still only in its session's files.
        station.ok("grid-traj tick; grid-traj verify");
        assert_eq!(station.records("attempt.terminal").len(), 4);
        assert!(station.ok("grid-traj log").stdout.contains("Written for later versions"));

        assert_eq!(station.ok("grid-spawn logs app-2").text(), "working on app-2");
        let snapshot = station.ok("grid-task observe app-9 --operation first").job();
        assert_has(&snapshot["operations"][0], json!({ "op": "submit", "outcome": "done" }));
        let events = station.ok("grid-task observe app-9 --after 0").jobs();
        assert!(events.iter().any(|event| event["result"]["operation"] == "first"));
    });
}

#[test]
fn its_salvage_is_restored() {
    each(|station| {
        station.ok("grid-worktree restore app-9");
        let files = station.within("app-9", "tail -qn 1 draft .env");
        assert_eq!(files.text(), "Keep this\nLOCAL=1");
    });
}

#[test]
fn its_claims_are_carried_on() {
    each(|station| {
        station.ok("git merge -q --squash origin/grid/app-2; git commit -qm Merge; git push -q origin main
            grid-beadw gate app-3 --retry; grid-dispatch --drain -c 'agent.command=[\"touch\", \"new\"]'");
        assert_eq!(station.stored("app-2")["status"], "closed");
        for bead in ["app-3", "app-4"] {
            assert_eq!(station.standing(bead)["stage"], "in_review");
        }
        assert_eq!(station.sessions("app-3").len(), 1);
        station.ok("grid-traj verify");
    });
}
