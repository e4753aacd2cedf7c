//! A branch holds the bead's own commits, and what is published already.

use grid_model::pr::Verdict;

use super::{
    DRAIN, assert_never_sent, assert_nothing_pushed, attempts, gate, on_base, prompt, pushed_files,
    work,
};
use crate::support::{CommandForge, Forge, Reviewer, Station, with_command_forge};

#[test]
fn a_stash_that_the_agent_pops_is_not_pushed_and_comes_back() {
    let station = attempts(&["git stash -q; git stash pop -q; echo agent >>f; touch work"]);
    station.ok("echo my-secret-plan >>f; echo my-notes >notes; git stash -qu");
    station.sh(DRAIN).says("the stash, which has lost").fails(3, "foreign_work");
    assert_nothing_pushed(&station);
    assert_eq!(
        station.ok("git stash list | wc -l; git stash show -p | tail -n 1").text(),
        "1\n+my-secret-plan"
    );

    station.within("app-1", "sed -i /my-secret-plan/d f; rm notes");
    station.ok("grid-beadw gate app-1 --retry; grid-dispatch --drain");
    assert_eq!(pushed_files(&station), "f work");
    assert_never_sent(&station, "my-secret-plan");
    assert_never_sent(&station, "my-notes");
}

#[test]
fn a_stash_that_only_deletes_is_not_pushed_either() {
    for (deletes, takes) in [("sed -i /^7/d f", "pop; echo x >>f"), ("rm f; touch new", "apply")] {
        let station = Station::plain();
        station.ok(&format!("{deletes}; git stash -qu"));
        work(&station, &format!("touch work; git stash {takes}"));
        station.sh("grid-land app-1").fails(3, "foreign_work");
        assert_eq!(station.ok("git stash list | wc -l").text(), "1");
        station.within("app-1", "git checkout origin/main f; rm -f new; grid-land app-1");
        assert_eq!(pushed_files(&station), "work");
    }
}

#[test]
fn the_agents_own_stash_and_one_that_a_person_pops_hold_nothing_up() {
    let station = Station::plain();
    station.ok("echo mine >>f; git stash -q");
    work(&station, "echo agent >>f; git stash -q; git stash pop -q");
    station.ok("git stash pop -q; grid-land app-1");
    assert_eq!(station.ok("git stash list").text(), "");
}

/// `app-1` is in review, and a reviewer has asked for a round.
fn round_is_due() -> (Station, CommandForge) {
    let (station, forge) = with_command_forge(attempts(&["touch first", "touch second"]));
    station.ok(DRAIN);
    forge.review(1, Reviewer::Writer, Some(Verdict::ChangesRequested), "More", &[]);
    (station, forge)
}

#[test]
fn a_persons_unpushed_commit_on_the_branch_stays_theirs() {
    let (station, _forge) = round_is_due();
    station.ok("git switch -q grid/app-1; echo my-draft >mine; git add mine; git commit -qm mine; git switch -q main");
    for _ in 0..2 {
        station.sh(DRAIN).fails(3, "foreign_work");
        assert_eq!(prompt(&station, 2), "");
        station.ok("grid-beadw gate >~/gate; grid-beadw gate app-1 --retry");
    }
    let gate = std::fs::read_to_string(station.home.join("gate")).unwrap();
    station.within("app-1", gate.split('`').find(|part| part.starts_with("git branch")).unwrap());
    station.ok(DRAIN);
    assert_eq!(pushed_files(&station), "first second");
    assert_never_sent(&station, "my-draft");
    assert_eq!(station.ok("git show mine-app-1:mine").text(), "my-draft");
}

#[test]
fn a_persons_scratch_file_makes_the_round_wait() {
    let (station, _forge) = round_is_due();
    work(&station, "echo my-notes >scratch.txt");
    station.sh(DRAIN).fails(3, "foreign_work");
    assert!(gate(&station)["reason"].as_str().unwrap().contains("scratch.txt"));
    assert_eq!(prompt(&station, 2), "");
    station.within("app-1", "mv scratch.txt ~");
    station.ok("grid-beadw gate app-1 --retry; grid-dispatch --drain");
    assert_eq!(pushed_files(&station), "first second");
}

const FORCES_OFF: &str = r#"git -C "$GRID_ROOT" push -qf origin HEAD~:main"#;

#[test]
fn a_commit_that_is_forced_off_the_base_never_returns() {
    let while_verifying = format!("mkdir ~/once || exit 0; {FORCES_OFF}");
    let rebases = format!("{FORCES_OFF}; git fetch -q; git rebase -qf origin/main");
    for (agent, verify) in
        [(FORCES_OFF, "test ! -e leak"), (":", &while_verifying), (&rebases, "test ! -e leak")]
    {
        let station =
            attempts(&[&format!("touch a; git add a; git commit -qm a; touch b; {agent}")]);
        let station = station.set_text("land.verify", verify);
        on_base(&station, "echo leaked >leak");
        station.ok(DRAIN).says("was forced off");
        assert_eq!(pushed_files(&station), "a b");
        assert_eq!(station.ok(r#"git -C "$REMOTE" log --all --oneline -- leak"#).text(), "");
    }
}

#[test]
fn work_that_needs_such_a_commit_waits_for_a_person() {
    let station = attempts(&[&format!("echo more >>leak; {FORCES_OFF}")]);
    on_base(&station, "echo leaked >leak");
    station.sh(DRAIN).says("git rebase --onto").fails(3, "foreign_work");
    assert_nothing_pushed(&station);
}

#[test]
fn a_persons_unpushed_commit_that_the_agent_merges_is_taken_out() {
    for takes in ["git merge -q --no-edit main", "git rebase -q main", "git cherry-pick main"] {
        let station = Station::plain();
        station.ok("echo my-draft >mine; git add mine; git commit -qm mine");
        work(
            &station,
            &format!("touch a; git add a; git commit -qm a; git branch backup; {takes}"),
        );
        station.ok("grid-land app-1").says("never pushed");
        assert_eq!(pushed_files(&station), "a");
        assert_never_sent(&station, "my-draft");
    }
}

#[test]
fn what_changes_outside_the_worktree_during_a_run_is_told_and_holds_nothing_up() {
    let station = attempts(&[
        r#"touch work; echo x >>"$GRID_ROOT/f"; git config user.name Other; git tag v1"#,
    ]);
    station.ok("echo earlier >mine");
    let told = "app-1: while its agent ran, this changed outside its worktree: f, .git/config, .git/refs/tags/v1\n";
    station.ok(DRAIN).says(told);
    assert_eq!(station.records("attempt.outside.changed").len(), 1);
    assert_eq!(pushed_files(&station), "work");
}
