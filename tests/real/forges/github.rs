use grid_model::Code;
use grid_model::pr::CheckState;
use grid_test_servers::{CheckRun, Limit, Overload};
use jiff::Timestamp;

use super::{ask, land, report, wait_range};
use crate::installed::with_github;
use crate::support::Station;

#[test]
fn thirty_pull_requests_take_two_requests() {
    let (station, github) = with_github(Station::new());
    let numbers: Vec<_> = (0..30).map(|n| github.open_from_fork(&format!("b{n}"))).collect();
    assert_eq!(ask(&station, &numbers).unwrap().len(), 30);
    assert_eq!(github.requests(), 2);
}

#[test]
fn a_log_is_fetched_once_and_one_that_is_gone_fails_nothing() {
    let (station, github) = with_github(Station::new());
    let (number, head) = land(&station, "app-1", "echo work >new");
    let log = format!("{}\x1b[31mthe reason", "noise\n".repeat(10_000));
    let summary = Some("It failed.");
    let failed =
        CheckRun { name: "test", conclusion: Some("FAILURE"), summary, ..CheckRun::default() };
    github.add_check_run(&head, CheckRun { workflow: Some("A"), log: Some(&log), ..failed });
    github.add_check_run(&head, CheckRun { workflow: Some("B"), ..failed });
    github.add_status(&head, "outside", "ERROR", "No agent.");

    for requests in [3, 1] {
        let before = github.requests();
        let checks = report(&station, number).checks;
        assert_eq!(github.requests() - before, requests);
        assert!(checks.iter().all(|check| check.state == CheckState::Failed));
        let with_tail = format!("It failed.\n{}", grid_model::log_excerpt::of(log.as_bytes()));
        assert!(with_tail.ends_with("the reason"));
        assert_eq!(
            checks.iter().map(|check| (&*check.name, &*check.detail)).collect::<Vec<_>>(),
            [("outside", "No agent."), ("A / test", &*with_tail), ("B / test", "It failed.")]
        );
    }
}

#[test]
fn a_review_that_is_not_submitted_does_not_count() {
    let (station, github) = with_github(Station::new());
    let (number, _) = land(&station, "app-1", "echo work >new");
    github.add_review(number, ("me", true), "APPROVED", "Fine.", &[]);
    github.add_review(number, ("me", true), "PENDING", "Hm.", &[("new", 1, "A draft.")]);
    let report = report(&station, number);
    assert_eq!((&*report.reviews[0].comment.body, report.threads), ("Fine.", vec![]));
}

#[test]
fn a_spent_quota_is_waited_out_until_its_reset() {
    let (station, github) = with_github(Station::new());
    github.set_limit(Some(Limit::Primary(1800)));
    let began = Timestamp::now();
    assert_eq!(ask(&station, &[1]).unwrap_err().code, Code::ForgeRateLimited);
    assert!(wait_range(&station, began).contains(&1800));
}

#[test]
fn a_missing_repository_or_login_is_not_an_empty_report() {
    let (station, _github) = with_github(Station::new());
    let station = station.set_text("land.repository", "github.localhost/o/gone");
    assert_eq!(ask(&station, &[1]).unwrap_err().code, Code::ForgeFailed);
    assert_eq!(ask(&station.env("GH_TOKEN", "expired"), &[1]).unwrap_err().code, Code::ForgeAuth);
}

#[test]
fn checks_that_the_token_may_not_read_are_pending_and_hide_nothing_else() {
    let (station, github) = with_github(Station::new());
    let (number, head) = land(&station, "app-1", "echo work >new");
    let passed = CheckRun { name: "test", conclusion: Some("SUCCESS"), ..CheckRun::default() };
    github.add_check_run(&head, passed);
    github.add_status(&head, "outside", "ERROR", "No agent.");
    github.hide_check_runs();
    let states = report(&station, number).checks.into_iter().map(|check| check.state);
    assert_eq!(Vec::from_iter(states), [CheckState::Pending, CheckState::Failed]);
}

#[test]
fn a_query_that_is_too_heavy_is_halved() {
    use Overload::{BadGateway, GatewayTimeout, NoData, PartialData};
    let (station, github) = with_github(Station::new());
    let numbers: Vec<_> = (0..12).map(|n| github.open_from_fork(&format!("b{n}"))).collect();
    let all = ask(&station, &numbers).unwrap();
    assert_eq!(all.len(), 12);
    for how in [BadGateway, GatewayTimeout, NoData, PartialData] {
        github.overload_beyond(4, how);
        let before = github.requests();
        assert_eq!(ask(&station, &numbers).unwrap(), all, "{how:?}");
        // Twelve and six are too many, and then it stays at three.
        assert_eq!(github.requests() - before, 2 + 4, "{how:?}");

        github.overload_beyond(0, how);
        let before = github.requests();
        assert_eq!(ask(&station, &numbers).unwrap_err().code, Code::ForgeFailed, "{how:?}");
        assert_eq!(github.requests() - before, [12, 6, 3, 2, 1].len(), "{how:?}");
    }
}

#[test]
fn doctor_checks_the_version_of_gh() {
    let (station, _github) = with_github(Station::new().agent("true"));
    assert!(station.ok("grid doctor").stdout.contains("through gh 2."));
    let station = station.script("../bin/gh", "echo 'gh version 2.4.0+dfsg1 (2022-03-23)'");
    assert!(station.sh("grid doctor").exits(1).stdout.contains("gh 2.4.0 is too old"));
}
