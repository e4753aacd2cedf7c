//! Checks, forks and aliases, through the real gh and on the real Gitea.

use grid_model::pr::CheckState;
use grid_test_servers::{CheckRun, GitHub};
use serde_json::json;

use super::DRAIN;
use crate::installed::{with_gitea, with_github};
use crate::support::{Forge, Station, eventually};

fn station() -> Station {
    Station::new().agent("echo >>~/ran; cat >~/prompt; date +%N >$GRID_BEAD_ID").bead("app-1")
}

fn runs(station: &Station) -> String {
    station.ok("wc -l <~/ran").text().into()
}

fn on_github() -> (Station, GitHub, String) {
    let (station, github) = with_github(station());
    station.ok(DRAIN);
    let head = github.pulls()[0].head_oid.clone();
    (station, github, head)
}

fn job<'a>(name: &'a str, conclusion: &'a str) -> CheckRun<'a> {
    CheckRun { workflow: Some("CI"), name, conclusion: Some(conclusion), ..CheckRun::default() }
}

#[test]
fn a_job_that_timed_out_is_run_again_and_then_the_agent_gets_the_failure_from_its_long_log() {
    let (station, github, head) = on_github();
    let annotation = Some("The job has exceeded the maximum execution time of 10m0s");
    github.add_check_run(&head, job("lint", "SUCCESS"));
    github.add_check_run(&head, CheckRun { annotation, ..job("test", "CANCELLED") });
    station.ok(DRAIN).says("CI / test failed, and is run once more");
    assert_eq!(station.told("verify.ci.concluded", "outcome"), ["failed"]);
    assert_eq!(runs(&station), "1");

    let log = format!("FAILED test_sum: 4 is not 5\n{}", "Uploading coverage\n".repeat(5000));
    github.add_check_run(&head, CheckRun { log: Some(&log), ..job("test", "FAILURE") });
    station.ok(DRAIN).says("round 1 of 3");
    station.ok("grep -q '4 is not 5' ~/prompt");
    assert_eq!(github.reruns(), 1);
}

#[test]
fn github_tells_which_checks_are_required_and_which_fail_on_the_base() {
    let (station, github, head) = on_github();
    github.require_check("test");
    github.add_status(&head, "preview", "FAILURE", "no quota");
    station.ok(DRAIN);
    assert_eq!(runs(&station), "1");
    for commit in [&head, station.ok("git rev-parse main").text()] {
        github.add_check_run(commit, job("test", "FAILURE"));
    }
    station.ok(DRAIN).says("fails on the base too");
    assert_eq!(github.reruns(), 0);
}

#[test]
fn gitea_tells_which_checks_are_required_and_which_fail_on_the_base() {
    let (station, gitea) = with_gitea(station());
    station.ok(DRAIN);
    let rule = json!({ "rule_name": "main", "enable_status_check": true, "status_check_contexts": ["ci / *"] });
    gitea.ok("owner", "POST", "branch_protections", rule);
    let head = gitea.pulls().remove(0).head;
    gitea.set_check(&head, "preview", CheckState::Failed, "");
    station.ok(DRAIN);
    assert_eq!(runs(&station), "1");
    gitea.set_check(&head, "ci / test (pull_request)", CheckState::Failed, "");
    gitea.set_check(
        station.ok("git rev-parse main").text(),
        "ci / test (push)",
        CheckState::Failed,
        "",
    );
    station.ok(DRAIN).says("fails on the base too");
}

#[test]
fn a_token_that_may_not_read_checks_still_sees_the_merge() {
    let (station, github, _) = on_github();
    github.hide_checks();
    let check = &station.ok("grid-pr app-1").job()["pr"]["checks"][0];
    assert!(check["detail"].as_str().unwrap().contains("Checks and Commit statuses"), "{check}");
    Forge::merge(&github, 1);
    station.ok(DRAIN).says("1 merged");
}

#[test]
fn a_fork_on_gitea_proposes_to_the_upstream_that_is_named_and_follows_its_base() {
    let (station, gitea) = with_gitea(station());
    eventually("the first push", || {
        gitea.call("grid", "GET", "branches/main", json!(null)).0 == 200
    });
    gitea.ok("grid", "POST", "forks", json!({}));
    station.ok(&format!(
        "git remote set-url origin {}",
        gitea.remote_url().replace("/owner/", "/grid/")
    ));
    let doctor = station.ok("grid doctor").stdout;
    assert!(doctor.contains("a fork") && doctor.contains("land.repository"), "{doctor}");

    let station = station.set_text("land.repository", &gitea.repository);
    station.ok("grid-beadw create --id app-2 --title Two --after app-1");
    station.ok(DRAIN).says("1 landed");
    station.ok("grid-worktree add app-1 | grid-land | grid-reap");
    assert_eq!(gitea.pulls().len(), 1);
    assert_eq!(gitea.call("owner", "GET", "branches/grid/app-1", json!(null)).0, 404);
    gitea.merge(1);
    station.ok(DRAIN).says("1 merged, 1 landed");
    station.ok("git fetch -q; git show origin/grid/app-2:app-1");
}

#[test]
fn a_fork_on_github_opens_its_pull_request_with_its_owners_name() {
    let (station, github) = with_github(station());
    github.set_permission("READ");
    let fork = github.remote_url().replace("/o/", "/me/");
    station.ok(&format!(r#"git config --global --add "url.$REMOTE.insteadOf" {fork}; git remote set-url origin {fork}"#));
    station.sh(DRAIN).exits(1).says("forge_failed");
    let station = station.set_text("land.repository", "github.localhost/o/r");
    station.ok("grid-dispatch --drain; grid-worktree add app-1 | grid-land");
    assert_eq!(runs(&station), "1");
    assert_eq!(
        Vec::from_iter(github.pulls().iter().map(|pull| pull.fork_owner.as_deref())),
        [Some("me")]
    );
}

#[test]
fn an_alias_of_ssh_for_the_forges_host_is_resolved() {
    let (station, github) = with_github(station());
    // The real ssh reads the alias. Only the connection is played.
    let ssh = r#"test "$1" = -G && exec ssh -F ~/ssh_config "$@"; shift $(($# - 1)); exec ${1%% *} "$REMOTE""#;
    let station = station.script("../bin/ssh-here", ssh);
    station.ok("printf 'Host work\\n HostName github.localhost\\n' >~/ssh_config
        git config core.sshCommand ssh-here; git remote set-url origin git@work:o/r.git");
    station.ok(DRAIN).says("1 landed");
    assert_eq!(github.pulls().len(), 1);
}
