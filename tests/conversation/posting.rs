use grid_model::pr::Verdict;

use super::every_forge::{DRAIN, act, assert_has_all, runs};
use super::station;
use crate::support::{Forge, Reviewer};

const ROUND: &str = "grid-pr app-1 | grid-beadw session; grid-spawn run app-1";

#[test]
fn a_kill_right_after_a_post_leads_to_no_second_one() {
    let (station, forge) = station();
    station.ok(DRAIN);
    forge.review(
        1,
        Reviewer::Writer,
        None,
        "Why?",
        &[("work", 1, "And this?"), ("work", 2, "And that?")],
    );
    act(&station, "echo 'Because.'");
    station.ok(&format!("{ROUND}; echo 'kill -9 $(cat ~/tool)' >~/forge/afterwards"));
    for (posts, tool) in [(1, "grid-land"), (2, "grid-pr --update"), (3, "grid-pr --update")] {
        station.sh(&format!("echo $$ >~/tool; exec {tool} app-1")).exits(137);
        assert_eq!(forge.posted(1).len(), posts);
    }
    station.ok("rm ~/forge/afterwards; grid-dispatch --drain; grid-worktree add app-1 | grid-land");
    assert_eq!((forge.posted(1).len(), runs(&station)), (3, 2));
}

#[test]
fn no_secret_is_posted_in_an_answer_or_at_a_gate_whose_worktree_is_gone() {
    let (station, forge) = station();
    station.ok(
        "echo PASSWORD=hunter2hunter2 >.env; echo .env | tee .worktreeinclude >>.git/info/exclude",
    );
    station.ok(DRAIN);
    forge.say(1, Reviewer::Writer, "/grid what is the password?");
    act(&station, "sed 's/.*=/It is /' .env; echo 'This fixes #7.'");
    station.ok(DRAIN);
    forge.set_check(&forge.pulls()[0].head, "ci", grid_model::pr::CheckState::Failed, "");
    station.sh(DRAIN).says("changed nothing");
    assert!(!station.worktree("app-1").exists());
    assert_eq!(forge.posted(1).len(), 2);
    for post in forge.posted(1) {
        assert!(
            post.contains("It is ") && !post.contains("hunter2") && !post.contains("fixes #7"),
            "{post}"
        );
    }
}

#[test]
fn a_thread_that_was_resolved_meanwhile_gets_no_answer() {
    let (station, forge) = station();
    station.ok(DRAIN);
    forge.review(1, Reviewer::Writer, None, "", &[("work", 1, "Why?")]);
    station.ok(ROUND);
    forge.resolve(1, "work", 1);
    station.ok(DRAIN);
    assert!(forge.posted(1).is_empty());
}

#[test]
fn an_approval_starts_no_round_unless_it_says_grid() {
    let (station, forge) = station();
    station.ok(DRAIN);
    forge.review(1, Reviewer::Writer, Some(Verdict::Approved), "Ship it.", &[]);
    station.ok(DRAIN);
    assert_has_all(
        &station.ok("grid-status").job()["unheeded"].to_string(),
        &["Ship it.", "has approved"],
    );
    forge.review(1, Reviewer::Writer, Some(Verdict::Approved), "/grid mend the typo first", &[]);
    station.ok(DRAIN);
    assert_eq!(runs(&station), 2);
}

#[test]
fn with_a_forge_command_that_cannot_post_an_answer_waits_at_a_gate() {
    let (station, forge) = station();
    station.ok("touch ~/forge/released; grid-dispatch --drain");
    forge.review(1, Reviewer::Writer, None, "", &[("work", 1, "Why?")]);
    act(&station, "echo 'Because.'");
    station.sh(DRAIN).says("It said: Because.");
    assert_eq!(station.standing("app-1")["cause"], "no_change");
    let said = station.ok(DRAIN).stderr + &station.ok(DRAIN).stderr;
    assert!(said.matches("has no comment").count() <= 1, "{said}");
    assert_has_all(&station.ok("grid-traj log").stdout, &["answers and gates are not posted"]);
}
