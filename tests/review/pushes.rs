//! What people do to the branch, and to its pull request, around a round.

use serde_json::json;

use super::{DRAIN, act, ask_for_changes, gate, prompts, proposed, pushed, station, tip};
use crate::support::{Forge, Station};

const ADDS_A_SECRET: &str = "echo 1 >app-1; git add .; git commit -qm work
    echo key >secret; git add .; git commit -qm secret";
/// Ways to take the latest commit's file off the branch.
const REWRITES: [&str; 2] = [
    "git reset -q --hard HEAD~; git push -qf",
    "git rm -q secret; touch clean; git add .; git commit -q --amend -m clean; git push -qf",
];
const PERSON_PUSHES: &str = "echo theirs >theirs; git add .; git commit -qm theirs; git push -q";

fn with_a_secret() -> (Station, crate::support::CommandForge) {
    let (station, forge) = crate::support::with_command_forge(station());
    act(&station, ADDS_A_SECRET);
    station.ok(DRAIN);
    act(&station, "echo more >>app-1");
    (station, forge)
}

#[track_caller]
fn assert_no_secret(station: &Station) {
    let commits = station.ok(r#"git -C "$REMOTE" log --full-history grid/app-1 -- secret"#);
    assert_eq!(commits.text(), "");
}

#[test]
fn commits_that_were_forced_off_the_branch_stay_off_and_are_salvaged() {
    for rewrite in REWRITES {
        let (station, forge) = with_a_secret();
        station.ok("grid-worktree add app-1");
        let old = tip(&station);
        station.elsewhere("grid/app-1", rewrite);
        ask_for_changes(&forge);
        station.ok(DRAIN);
        assert_eq!(pushed(&station, "app-1"), "1\nmore");
        assert_no_secret(&station);
        let saved = station.ok(&format!("git for-each-ref --contains {old} refs/grid/salvage"));
        assert_ne!(saved.text(), "");
    }
}

#[test]
fn work_on_top_of_such_commits_waits_for_a_person_and_the_round_then_runs() {
    let (station, forge) = with_a_secret();
    station.ok("grid-worktree add app-1");
    station.within("app-1", "echo mine >mine; git add .; git commit -qm mine");
    let old = tip(&station);
    station.elsewhere("grid/app-1", REWRITES[1]);
    ask_for_changes(&forge);
    station.sh(DRAIN).fails(3, "branch_rewritten");
    let mend = format!("git rebase --onto origin/grid/app-1 {}", &old[..12]);
    assert!(gate(&station)["reason"].as_str().unwrap().contains(&mend));
    assert_eq!(prompts(&station).len(), 1);

    station.within("app-1", &mend);
    station.ok("grid-beadw gate app-1 --retry; grid-dispatch --drain");
    assert_eq!(["mine", "app-1"].map(|path| pushed(&station, path)), ["mine", "1\nmore"]);
    assert_no_secret(&station);
}

#[test]
fn commits_that_are_forced_off_during_a_round_are_not_pushed_again() {
    for rewrite in REWRITES {
        let (station, forge) = with_a_secret();
        station.elsewhere("grid/app-1", ":");
        act(&station, &format!("echo more >>app-1; cd ~/other; {rewrite}"));
        ask_for_changes(&forge);
        station.sh(DRAIN).fails(3, "branch_rewritten");
        assert_no_secret(&station);
        assert_eq!(gate(&station)["cause"], "failed");
        assert_eq!(station.within("app-1", "cat app-1").text(), "1\nmore");
    }
}

#[test]
fn an_agents_reset_undoes_no_persons_commit_however_old() {
    for rounds_between in [0, 1] {
        let (station, forge) = proposed();
        let first = tip(&station);
        station.elsewhere("grid/app-1", PERSON_PUSHES);
        for _ in 0..rounds_between {
            ask_for_changes(&forge);
            station.ok(DRAIN);
        }
        act(&station, &format!("if mkdir ~/once; then git reset --hard {first}; touch new; fi"));
        ask_for_changes(&forge);
        station.ok(DRAIN);
        assert_eq!(["theirs", "new"].map(|path| pushed(&station, path)), ["theirs", ""]);
        let causes = station.told("attempt.round.retired", "causes");
        assert_eq!(causes.last(), Some(&json!(["diverged", "review"])));
    }
}

#[test]
fn an_agent_may_rewrite_its_own_commits_if_it_keeps_what_people_changed() {
    for rewrite in [
        "git reset --soft origin/main; echo anew >app-1",
        "git reset --hard origin/main; git cherry-pick origin/grid/app-1; echo anew | tee app-1 >theirs",
    ] {
        let (station, forge) = proposed();
        station.elsewhere("grid/app-1", PERSON_PUSHES);
        act(&station, rewrite);
        ask_for_changes(&forge);
        station.ok(DRAIN);
        assert_eq!((&*pushed(&station, "app-1"), prompts(&station).len()), ("anew", 2));
    }
}

#[test]
fn a_branch_that_is_rolled_back_still_gets_rounds() {
    let (station, forge) = proposed();
    ask_for_changes(&forge);
    station.ok(DRAIN);
    station.elsewhere("grid/app-1", "git reset -q --hard HEAD~; git push -qf");
    ask_for_changes(&forge);
    station.ok(DRAIN);
    assert_eq!(pushed(&station, "app-1"), "1\n3");
}

/// Runs a round's agent, and leaves its work to be landed.
fn work_a_round(station: &Station) {
    station.ok("grid-pr app-1 | grid-beadw session; grid-spawn run app-1");
}

#[test]
fn a_pull_request_that_is_closed_during_a_round_is_rejected_and_may_be_reopened() {
    let (station, forge) = proposed();
    ask_for_changes(&forge);
    work_a_round(&station);
    forge.close(1);
    station.sh(DRAIN).says("closed without a merge").exits(1);
    assert_eq!((forge.pulls().len(), &gate(&station)["cause"]), (1, &json!("rejected")));
    assert_eq!(pushed(&station, "app-1"), "1");

    station.ok("rm ~/forge/1/ended; grid-dispatch --drain").says("1 landed");
    assert_eq!((&*pushed(&station, "app-1"), prompts(&station).len()), ("1\n2", 2));
}

#[test]
fn a_pull_request_that_is_closed_during_verify_is_not_pushed_to() {
    let (station, forge) = proposed();
    let closes = format!("echo closed {} >~/forge/1/ended", tip(&station));
    let station = station.set_text("land.verify", &closes);
    ask_for_changes(&forge);
    station.sh(DRAIN).fails(1, "pull_request_ended");
    assert_eq!((forge.pulls().len(), &*pushed(&station, "app-1")), (1, "1"));
}

#[test]
fn a_merge_during_a_round_closes_the_bead_and_keeps_the_later_work() {
    for has_forge in [true, false] {
        let (station, forge) = proposed();
        station.ok("grid-beadw create --id app-2 --title Next --after app-1");
        ask_for_changes(&forge);
        work_a_round(&station);
        forge.merge(1);
        let station = if has_forge { station } else { station.set_text("land.forge", "none") };
        station.sh(DRAIN).says("1 merged, 1 landed").says("pull_request_ended").exits(3);
        assert_eq!(station.stored("app-1")["status"], "closed");
        assert_eq!(pushed(&station, "app-1"), "1");
        assert_eq!(station.within("app-1", "cat app-1").text(), "1\n2");
        assert!(station.on_terminal("grid-status").contains("Worktrees kept (1)"));
    }
}
