//! The end of a bead: merged, or turned down.

use serde_json::json;

use super::{DRAIN, act, gate, prompts, proposed, station};
use crate::support::{Forge, Station, assert_has};

const DEPENDENT: &str = "grid-beadw create --id app-2 --title Next --after app-1";

#[track_caller]
fn assert_done_and_built_on(station: &Station) {
    assert_eq!(station.stored("app-1")["status"], "closed");
    assert_has(
        &station.sessions("app-1")[0]["metadata"],
        json!({ "state": "closed", "disposition": "done" }),
    );
    assert!(!station.worktree("app-1").exists());
    station.ok(r#"git -C "$REMOTE" cat-file -e grid/app-2~:app-1; grid-traj verify"#);
}

#[test]
fn a_merge_closes_the_bead_and_its_dependent_starts_from_that_change() {
    let (station, forge) = proposed();
    station.ok(DEPENDENT);
    assert_eq!(station.ok(DRAIN).stdout, "");
    station.ok("grid-worktree add app-1");
    forge.merge(1);
    station.ok(DRAIN).says("1 merged, 1 landed");
    assert_done_and_built_on(&station);
}

#[test]
fn with_no_forge_git_alone_proves_each_kind_of_merge() {
    for merge in [
        "git merge -q --no-ff --no-edit origin/grid/app-1",
        "git merge -q --squash origin/grid/app-1; git commit -qm squashed",
        "git cherry-pick ..origin/grid/app-1",
        "git merge -q --squash origin/grid/app-1; git commit -qm squashed; git push -q origin :grid/app-1
        echo later >app-1; git commit -qam later",
    ] {
        let station = station();
        act(&station, "for n in 1 2; do echo $n >>$GRID_BEAD_ID; git add .; git commit -qm $n; done");
        station.ok(&format!("{DEPENDENT}; {DRAIN}"));
        station.elsewhere("main", "touch other; git add .; git commit -qm other; git push -q");
        assert_eq!(station.ok(DRAIN).stdout, "");
        station.elsewhere("main", &format!("{merge}; git push -q"));
        station.ok(DRAIN).says("1 merged, 1 landed");
        assert_done_and_built_on(&station);
    }
}

#[test]
fn a_close_that_fails_is_tried_again_and_starts_no_agent() {
    let (station, forge) = proposed();
    forge.merge(1);
    station.elsewhere("main", "echo later >app-1; git commit -qam later; git push -q");
    let ledger = rusqlite::Connection::open(station.root.join(".git/grid/ledger.sqlite")).unwrap();
    for write in ["INSERT", "UPDATE"] {
        ledger.execute_batch(&format!("CREATE TRIGGER no_{write} BEFORE {write} ON beads BEGIN SELECT RAISE(FAIL, 'not now'); END")).unwrap();
    }
    let dispatcher =
        station.background("exec grid-dispatch --drain -c recovery.tries=100 2>~/said");
    crate::support::eventually("a failure", || {
        station.sh("grep 'not now.*trying again' ~/said").status == 0
    });
    ledger.execute_batch("DROP TRIGGER no_INSERT; DROP TRIGGER no_UPDATE").unwrap();
    dispatcher.wait().exits(0);
    assert_eq!(
        (&station.stored("app-1")["status"], prompts(&station).len()),
        (&json!("closed"), 1)
    );
}

#[test]
fn a_rejected_pull_request_holds_the_bead_and_keeps_its_dependent_waiting() {
    let (station, forge) = proposed();
    forge.close(1);
    station.ok(DEPENDENT);
    station.sh(DRAIN).says("closed without a merge").says("1 failed").exits(1);
    station.ok(DRAIN);
    assert_eq!((&gate(&station)["cause"], prompts(&station).len()), (&json!("rejected"), 1));
    assert_eq!(station.ok("grid-ready").stdout, "");

    station.ok("grid-beadw gate app-1 --retry; grid-dispatch --drain");
    assert!(prompts(&station)[1].contains("closed without a merge"));
    forge.merge(2);
    station.ok(DRAIN);
    assert_done_and_built_on(&station);
}

#[test]
fn a_merge_ends_a_bead_that_is_held_or_due_for_a_round() {
    for is_held in [true, false] {
        let (station, forge) = proposed();
        forge.set_check(&forge.pulls()[0].head, "tests", grid_model::pr::CheckState::Failed, "");
        station.ok(&format!(
            "grid-pr app-1 | grid-beadw session -c budget.rounds={}",
            u8::from(!is_held)
        ));
        forge.merge(1);
        station.ok(DRAIN).says("1 merged");
        assert_eq!((prompts(&station).len(), &*station.ok("grid-beadw gate").stdout), (1, ""));
        assert_eq!(
            station.told("gate.closed", "cause"),
            if is_held { vec!["work-bead-closed"] } else { vec![] }
        );
    }
}

#[test]
fn work_that_came_after_the_merged_commit_is_not_thrown_away() {
    let (station, forge) = proposed();
    station.ok("grid-worktree add app-1");
    station.within("app-1", "echo mine >later");
    forge.merge(1);
    station.sh(DRAIN).says("uncommitted");
    assert_eq!(station.stored("app-1")["status"], "closed");
    assert_eq!(station.within("app-1", "cat later").text(), "mine");
    assert!(station.on_terminal("grid-status").contains("Worktrees kept (1)"));
}

#[test]
fn a_round_that_leaves_no_change_is_no_merge() {
    for mend in ["git merge -X theirs origin/main", "git reset --hard origin/main"] {
        let station = station();
        station.ok(&format!("{DEPENDENT}; {DRAIN}"));
        station.elsewhere("main", "echo theirs >app-1; git add .; git commit -qm a; git push -q");
        act(&station, mend);
        station.ok(DRAIN).says("1 with no change");
        station.elsewhere("main", "touch other; git add .; git commit -qm b; git push -q");
        station.ok(DRAIN);
        assert_eq!(gate(&station)["cause"], "no_change", "{mend}");
        assert_eq!(station.stored("app-1")["status"], "in_progress");
    }
}

#[test]
fn a_person_vouches_for_a_merge_that_git_cannot_prove() {
    const VOUCH: &str = "grid-beadw close app-1 --merged";
    for is_closed_first in [true, false] {
        let station = station();
        station.ok(&format!("{DEPENDENT}; {DRAIN}"));
        station.elsewhere(
            "main",
            "git merge -q --squash origin/grid/app-1; echo better >app-1; git commit -qam squashed
            git push -q origin main :grid/app-1",
        );
        station.sh(DRAIN).exits(1);
        assert_eq!(gate(&station)["choices"][2], VOUCH);
        if is_closed_first {
            station.ok("grid-beadw close app-1; grid-dispatch --drain").says(VOUCH);
        }
        station.ok(&format!("{VOUCH}; {DRAIN}")).says("1 landed");
        assert_done_and_built_on(&station);
    }
}
