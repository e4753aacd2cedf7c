//! Following what happens beneath a bead.

use grid_model::pr::Verdict;

use super::fixture::{DRAIN, act, fetched, lines_in, plan, shown, stack_bases, stacking};
use super::{prompt, proposed};
use crate::support::{Forge, Method, Reviewer, eventually};

const PUSH: &str = "git add -A; git commit -qm mine; git push -q origin HEAD";

#[test]
fn a_round_and_a_persons_commits_reach_all_above_with_no_agent() {
    let (station, forge) = proposed("1 2:1 3:2", &[]);
    station.elsewhere("grid/app-2", &format!("touch reviewed; {PUSH}"));
    forge.review(1, Reviewer::Writer, Some(Verdict::ChangesRequested), "More", &[]);
    station.ok(DRAIN);
    assert_eq!(fetched(&station, "show origin/grid/app-3:app-1 origin/grid/app-3:reviewed"), "1 2");
    assert_eq!([2, 3].map(|number| shown(&station, &forge, number)), ["app-2 reviewed", "app-3"]);
    assert_eq!(lines_in(&station, "runs"), 4);
}

#[test]
fn a_file_that_an_amendment_drops_is_dropped_above_too() {
    let (station, forge) = proposed("1 2:1", &[("app-1.1", "touch app-1 dropped")]);
    station.ok(r#"git -C "$REMOTE" config receive.denyNonFastForwards false"#);
    station.elsewhere(
        "grid/app-1",
        "git rm -q dropped; git commit -q --amend -m Less; git push -qf origin HEAD",
    );
    station.ok(r#"git -C "$REMOTE" config receive.denyNonFastForwards true"#);
    station.ok(DRAIN);
    assert_eq!(fetched(&station, "diff --name-only origin/main origin/grid/app-2"), "app-1 app-2");

    // A merge by rebase replays the commit that added it.
    forge.merge(1);
    station.ok(DRAIN);
    assert!(forge.try_merge_by(2, Method::Rebase));
    station.ok(DRAIN).says("but the base did not get dropped as proposed");
}

#[test]
fn a_merge_restacks_only_the_bead_whose_turn_it_is() {
    let (station, forge) = proposed("1 2:1 3:2 4:3", &[]);
    let before = forge.pulls();
    station.elsewhere("main", &format!("touch unrelated; {PUSH}"));
    forge.merge(1);
    station.ok(DRAIN);
    assert_ne!(forge.pulls()[1], before[1]);
    assert_eq!(forge.pulls()[2..], before[2..]);
    assert_eq!((stack_bases(&station), lines_in(&station, "verifies")), ("app-3 app-4".into(), 5));
}

#[test]
fn only_a_real_conflict_starts_a_round_and_a_plain_merge_shows_only_that() {
    let mend =
        "git merge origin/grid/base/app-2 || git diff --name-only --diff-filter=U >~/conflicts
        echo both >f; git commit -qam Mend";
    let acts = [
        ("app-1.1", "touch app-1 gone"),
        ("app-2.1", "rm gone; echo 2 >app-1; echo mine >f"),
        ("app-2.2", mend),
    ];
    let (station, forge) = proposed("1 2:1", &acts);
    forge.merge(1);
    station.elsewhere("main", &format!("echo theirs >f; {PUSH}"));
    station.ok(DRAIN).says("round 1 of 3: it conflicts with grid/base/app-2 in f");
    assert!(prompt(&station, "app-2.2").contains("The remote's grid/base/app-2 has that work"));
    assert_eq!(station.ok("cat ~/conflicts").text(), "f");
    assert_eq!(
        (forge.target(2), shown(&station, &forge, 2)),
        (("main".into(), false), "app-1 f gone".into())
    );
}

#[test]
fn a_base_that_lacks_a_merged_prerequisite_is_not_taken_in() {
    let (station, forge) = proposed("1 2:1", &[]);
    let before = forge.pulls().remove(1);
    forge.merge(1);
    station.ok(
        r#"git -C "$REMOTE" branch later main; git -C "$REMOTE" update-ref refs/heads/main main~"#,
    );
    station.sh("grid-stack restack app-2").fails(1, "merge_unproven");
    assert_eq!(forge.pulls()[1], before);
    station.ok(r#"git -C "$REMOTE" update-ref refs/heads/main later; grid-stack restack app-2"#);
    assert_eq!(fetched(&station, "show origin/grid/app-2:app-1"), "1");
}

#[test]
fn a_base_that_fails_by_itself_starts_no_round() {
    let (station, forge) = proposed("1 2:1", &[]);
    forge.merge(1);
    station.elsewhere("main", &format!("touch a b; {PUSH}"));
    station.sh("grid-stack restack app-2").fails(1, "base_fails");
    station.elsewhere("main", &format!("rm a; {PUSH}"));
    station.ok(DRAIN).says("restacked on main");
    assert_eq!(lines_in(&station, "runs"), 2);
}

#[test]
fn a_merge_while_the_agent_runs_is_followed_afterwards() {
    let (station, forge) = proposed("1", &[]);
    plan(&station, "2:1");
    act(&station, "app-2.1", "mkfifo ~/go; echo >~/started; cat ~/go; touch app-2");
    let mut dispatcher = station.background(&format!("exec {DRAIN} -c review.poll=50ms"));
    station.await_line("started");
    forge.merge(1);
    eventually("the close", || station.stored("app-1")["status"] == "closed");
    station.ok("echo >~/go");
    eventually("the drain's end", || !dispatcher.is_running());
    assert_eq!(
        (forge.target(2), shown(&station, &forge, 2)),
        (("main".into(), false), "app-2".into())
    );
}

#[test]
fn a_restack_that_is_killed_after_its_push_is_finished_by_the_next() {
    let (station, forge) = proposed("1 2:1 3:2", &[]);
    forge.merge(1);
    let kills = r#"rm "$0"; kill -9 "$(cat "$HOME/pid")""#;
    let station = station.script("../remote.git/hooks/post-receive", kills);
    station.sh("echo $$ >~/pid; exec grid-stack restack app-2").exits(137);
    let pushed = forge.pulls();
    station.ok(DRAIN);
    assert_eq!(forge.pulls()[1..], pushed[1..], "nothing more is pushed");
    assert_eq!((forge.target(2), stack_bases(&station)), (("main".into(), false), "app-3".into()));
}

#[test]
fn a_merge_is_proven_although_git_takes_a_deleted_file_for_a_moved_one() {
    let (station, forge) = proposed("1 2:1", &[("app-1.1", "rm f; touch app-1")]);
    station.elsewhere("main", &format!("cp f copy; {PUSH}"));
    forge.merge(1);
    station.ok(DRAIN).says("app-2: restacked on main");
    assert_eq!(shown(&station, &forge, 2), "app-2");
}

#[test]
fn a_bead_that_was_begun_on_a_red_base_lands_once_that_is_mended() {
    let station =
        stacking().set_text("land.verify", "! test -e bad").set_text("budget.pause", "10ms");
    plan(&station, "1");
    station.ok(DRAIN);
    station
        .elsewhere("main", "touch bad; git add bad; git commit -qm bad; git push -q origin main");
    plan(&station, "2:1");
    station.sh(DRAIN).says("fails on the base itself");
    let runs = lines_in(&station, "runs");
    station.elsewhere("main", "git rm -q bad; git commit -qm mend; git push -q origin main");
    station.ok(DRAIN).says("1 landed");
    assert_eq!(lines_in(&station, "runs"), runs);
    assert_eq!(
        fetched(&station, "diff --name-only origin/grid/base/app-2...origin/grid/app-2"),
        "app-2"
    );
    assert_eq!(fetched(&station, "diff --name-only origin/main origin/grid/app-2"), "app-1 app-2");
}

#[test]
fn a_commit_on_a_stack_base_is_not_taken_out_in_silence() {
    let station = stacking();
    plan(&station, "1 2:1");
    station.ok(DRAIN);
    let push = "touch mine; git add mine; git commit -qm mine; git push -q origin HEAD; git rev-parse HEAD";
    let mine = station.elsewhere("grid/base/app-2", push).stdout;
    station.elsewhere("main", "git merge -q origin/grid/app-1; git push -q origin main");
    station.ok(DRAIN).says(&format!("What was put on grid/base/app-2 up to {}", &mine[..7]));
}

#[test]
fn a_red_base_that_the_bead_beneath_has_mended_is_not_blamed() {
    let station = stacking().set_text("land.verify", "! test -e bad");
    station.ok("touch bad; git add bad; git commit -qm bad; git push -q origin main");
    plan(&station, "1 2:1");
    act(&station, "app-1.1", "rm bad");
    act(&station, "app-2.1", "touch bad app-2");
    act(&station, "app-2.2", "rm bad");
    station.ok(DRAIN).says("2 landed");
    assert!(!prompt(&station, "app-2.2").contains("fails on the base too"));
}
