//! Stacks on the real Gitea, through the real gh, and with the real bd.

#[path = "../stacks/fixture.rs"]
mod fixture;
#[path = "../stacks/night.rs"]
mod night;

use grid_model::pr::PrState;
use serde_json::json;

use self::fixture::{DRAIN, act, lines_in, number, plan, shown, stacking};
use self::night::twenty_beads;
use crate::installed::{with_bd, with_gitea, with_github};
use crate::support::{Forge, Killer, Method, Station};

fn verifying() -> Station {
    stacking().set_text("land.verify", "test -e f").set("dispatch.jobs", "2")
}

fn on_gitea(method: Method) {
    let (station, gitea) = with_gitea(verifying());
    // A protected branch refuses forced pushes. It cannot be deleted either, so this leaves out the
    // stack bases.
    let rule = json!({ "rule_name": "grid/app-*", "enable_push": true });
    gitea.ok("owner", "POST", "branch_protections", rule);
    twenty_beads(&station, &gitea, method, &mut || drop(station.ok(DRAIN)));
}

fn on_github(method: Method) {
    let (station, github) = with_github(verifying());
    twenty_beads(&station, &github, method, &mut || drop(station.ok(DRAIN)));
}

#[test]
fn twenty_beads_are_squashed_on_gitea() {
    on_gitea(Method::Squash);
}

#[test]
fn a_draft_on_github_is_retargeted_and_marked_ready() {
    let (station, github) = with_github(stacking());
    plan(&station, "1 2:1");
    station.ok(DRAIN);
    assert_eq!(github.target(2), ("grid/base/app-2".into(), true));
    github.merge(1);
    station.ok(DRAIN);
    assert_eq!(github.target(2), ("main".into(), false));
}

/// Takes minutes; `make chaos` runs these.
mod chaos {
    use super::*;

    #[test]
    #[ignore = "`make chaos` runs it"]
    fn twenty_beads_get_merge_commits_on_github() {
        on_github(Method::MergeCommit);
    }

    #[test]
    #[ignore = "`make chaos` runs it"]
    fn twenty_beads_get_merge_commits_on_gitea() {
        on_gitea(Method::MergeCommit);
    }

    #[test]
    #[ignore = "`make chaos` runs it"]
    fn twenty_beads_are_squashed_on_github_under_kills() {
        let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().expect("SEED is a number"));
        let (station, github) = with_github(verifying());
        let mut killer = Killer::new(seed);
        let mut kills_per_drain = [100].into_iter().chain(std::iter::repeat(10));
        let mut drain = || killer.drain(&station, kills_per_drain.next().unwrap());
        twenty_beads(&station, &github, Method::Squash, &mut drain);
        station
            .ok("grid-reap --all --wait; grid-traj tick; grid-traj verify; git fsck --no-dangling");
        println!("seed {seed}: {} kills", killer.kills);
    }
}

/// Uses each operation that stacks need of a forge: a tie, and then a combined pull request.
fn tie_and_combine(station: &Station, forge: &dyn Forge) {
    plan(station, "1 2");
    act(station, "app-1.1", "echo one >f");
    act(station, "app-2.1", "echo two >f");
    act(
        station,
        "app-2.2",
        "git merge origin/grid/base/app-2 || true; echo both >f; git commit -qam Mend",
    );
    station.ok(&format!("{DRAIN} --jobs 1"));
    assert_eq!(forge.target(number(forge, "app-2")), ("grid/base/app-2".into(), true));
    forge.merge(station.ok("grid-stack combine").job()["pr"]["number"].as_u64().unwrap());
    station.ok(DRAIN).says("2 merged");
    assert!(forge.pulls().iter().all(|pull| pull.state != PrState::Open));
}

#[test]
fn github_ties_and_combines_and_stacks_nothing_where_it_only_rebases() {
    let (station, github) = with_github(stacking());
    tie_and_combine(&station, &github);
    assert!(github.pulls()[0].comments[0].contains("they are now tied"));
    github.allow_only_rebase();
    plan(&station, "3 4:3");
    station.ok(DRAIN).says("allows merges only by rebase").says("1 landed");
}

#[test]
fn gitea_ties_and_combines_and_stacks_nothing_where_it_only_rebases() {
    let (station, gitea) = with_gitea(stacking());
    tie_and_combine(&station, &gitea);
    let methods = json!({
        "has_pull_requests": true, "allow_merge_commits": false, "allow_squash_merge": false,
        "default_merge_style": "rebase",
    });
    gitea.ok("owner", "PATCH", &format!("/repos/{}", gitea.repository), methods);
    plan(&station, "3 4:3");
    station.ok(DRAIN).says("allows merges only by rebase").says("1 landed");
}

#[test]
fn a_draft_whose_stack_base_is_deleted_on_gitea_shows_its_own_change_again() {
    let (station, gitea) = with_gitea(stacking());
    plan(&station, "1 2:1");
    station.ok(DRAIN);
    station.ok("git push -q origin :grid/base/app-2");
    crate::support::eventually("Gitea to act on the deletion", || {
        gitea.pulls()[1].state == PrState::Closed || gitea.target(2).0 == "main"
    });
    station.ok(DRAIN);
    let number = number(&gitea, "app-2");
    assert_eq!((shown(&station, &gitea, number), lines_in(&station, "runs")), ("app-2".into(), 2));
}

#[test]
fn a_bead_that_bd_has_blocked_is_stacked() {
    let (station, _server) = with_bd(stacking());
    plan(&station, "1 2:1");
    station.ok(DRAIN).says("2 landed");
}
