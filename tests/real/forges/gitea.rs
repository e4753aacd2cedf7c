use std::net::TcpListener;

use grid_model::Code;
use grid_model::pr::{CheckState, Mergeable, PrState, Verdict};
use grid_test_servers::Gitea;
use serde_json::{Value, json};

use super::{ask, land, report, with_forge};
use crate::installed::{bin_with, on_gitea, with_gitea};
use crate::support::{Forge, Reviewer, Station, eventually};

#[test]
fn drafts_and_labels_are_applied_and_an_unknown_label_fails_the_step() {
    let (station, gitea) = with_gitea(Station::new());
    let define =
        |name| gitea.ok("owner", "POST", "labels", json!({ "name": name, "color": "#00aabb" }));
    define("a&b #1");
    let station = station.set("land.draft", "true").set("land.labels", r#"["A&B #1"]"#);
    let (number, _) = land(&station, "app-1", "echo work >new");
    assert_eq!(report(&station, number).mergeable, Mergeable::Unknown);

    let station = station.set("land.labels", r#"["A&B #1", "grid"]"#);
    station.sh("grid-land app-1").says("'grid' not found").fails(1, "forge_failed");
    define("grid");
    station.ok("grid-land app-1");
    let pull = gitea.ok("owner", "GET", "pulls/1", Value::Null);
    assert_eq!((&pull["draft"], &pull["title"]), (&json!(true), &json!("WIP: Do it (app-1)")));
    let labels: Vec<_> = pull["labels"].as_array().unwrap().iter().map(|it| &it["name"]).collect();
    assert_eq!(labels, ["a&b #1", "grid"]);
}

#[test]
fn a_long_body_beyond_ascii_arrives_whole() {
    let body = "é語🙂 ".repeat(3000) + "end";
    let (station, gitea) = with_gitea(Station::new().set_text("land.body", &body));
    land(&station, "app-1", "echo work >new");
    assert!(
        gitea.ok("owner", "GET", "pulls/1", Value::Null)["body"].as_str().unwrap().contains(&body)
    );
}

#[test]
fn an_ssh_remote_works_with_the_address_and_the_token() {
    let (station, gitea) = with_gitea(Station::new());
    let (number, head) = land(&station, "app-1", "echo work >new");
    station.ok(&format!("git remote set-url origin git@gitea.invalid:{}.git", gitea.repository));
    let station = station.set_text("land.forge_url", &gitea.url());
    assert_eq!(ask(&station, &[number]).unwrap_err().code, Code::ForgeAuth);

    let station = station.env("GITEA_TOKEN", gitea.token());
    assert_eq!(report(&station, number).head, head);
    let station = station.set_text("land.repository", "owner/gone");
    assert_eq!(ask(&station, &[number]).unwrap_err().code, Code::ForgeFailed);
}

#[test]
fn no_token_is_printed_or_kept() {
    let (station, gitea) = with_gitea(Station::new());
    land(&station, "app-1", "echo work >new");
    let wrong = "0123456789abcdef0123456789abcdef01234567";
    station.sh(&format!("GITEA_TOKEN={wrong} grid-land app-1")).fails(1, "forge_auth");
    station.ok(&format!(
        r#"{{ GITEA_TOKEN={wrong} grid-land app-1 || grid-land app-1; grid doctor || :; }} >"$HOME/said" 2>&1
        grep -q '{}/{}' "$HOME/said""#,
        gitea.url(),
        gitea.repository,
    ));
    let token = gitea.token();
    station.sh(&format!(r#"grep -r -e {token} -e {wrong} "$HOME/said" .git/grid*"#)).exits(1);
}

#[test]
fn a_redirect_is_not_followed_and_silence_meets_the_deadline() {
    let (station, gitea) = with_gitea(Station::new());
    gitea.refuse(Some((307, vec![("location", format!("{}/api/v1/user", gitea.url()))])));
    assert!(ask(&station, &[1]).unwrap_err().message.contains("redirects"));
    assert_eq!(gitea.requests(), 1);

    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let station = station
        .env("GITEA_TOKEN", "made-up")
        .set_text("land.forge_url", &format!("http://{}", silent.local_addr().unwrap()))
        .set_text("land.forge_timeout", "200ms");
    assert_eq!(ask(&station, &[1]).unwrap_err().code, Code::TimedOut);
}

#[test]
fn an_account_that_may_only_read_fails_the_check() {
    let (station, gitea) = with_gitea(Station::new());
    gitea.ok("owner", "PUT", "collaborators/grid", json!({ "permission": "read" }));
    let problem = with_forge(&station, |forge| forge.check()).unwrap_err();
    assert!(problem.code == Code::ForgeAuth && problem.message.contains("may not write"));
}

#[test]
fn a_team_that_may_only_read_has_no_writers() {
    let gitea = Gitea::start_in_organisation(&bin_with("gitea"));
    let station = on_gitea(Station::new(), &gitea);
    let (number, _) = land(&station, "app-1", "echo work >new");
    for by in [Reviewer::Stranger, Reviewer::Writer] {
        gitea.review(number, by, Some(Verdict::ChangesRequested), "No.", &[]);
    }
    let rights = |station: &Station| -> Vec<_> {
        report(station, number).reviews.iter().map(|review| review.comment.can_write).collect()
    };
    assert_eq!(rights(&station), [false, true]);

    // Under a rule, "official" proves nothing, and only the members of its own teams are shown.
    gitea.ok("owner", "POST", "branch_protections", json!({ "rule_name": "main" }));
    assert_eq!(rights(&station), [false, false]);
    let teams = gitea.ok("owner", "GET", "teams", Value::Null);
    let team = teams.as_array().unwrap().iter().find(|team| team["name"] == "writer").unwrap();
    gitea.ok("owner", "PUT", &format!("/teams/{}/members/grid", team["id"]), Value::Null);
    assert_eq!(rights(&station), [false, true]);
    assert_eq!(rights(&station.env("GITEA_TOKEN", gitea.admin_token())), [false, true]);
}

#[test]
fn an_unsubmitted_review_does_not_count_and_a_log_out_of_reach_fails_nothing() {
    let (station, gitea) = with_gitea(Station::new());
    let (number, head) = land(&station, "app-1", "echo work >new");
    let comments = [json!({ "path": "new", "new_position": 1, "body": "A draft." })];
    let draft = json!({ "event": "PENDING", "body": "Hm.", "comments": comments });
    gitea.ok("grid", "POST", "pulls/1/reviews", draft);
    let link = format!("/{}/actions/runs/1/jobs/0", gitea.repository);
    let status = json!({ "context": "ci", "state": "failure", "description": "Failing", "target_url": link });
    gitea.ok("writer", "POST", &format!("statuses/{head}"), status);

    let report = report(&station, number);
    assert_eq!((report.reviews, report.threads), (vec![], vec![]));
    assert_eq!(
        (report.checks[0].state, &*report.checks[0].detail),
        (CheckState::Failed, "Failing")
    );
}

#[test]
fn those_that_have_ended_cost_only_the_pages_of_a_list() {
    let (station, gitea) = with_gitea(Station::new());
    let (_, head) = land(&station, "app-1", "echo work >new");
    gitea.close(1);
    for number in 2..=12 {
        let pull = json!({ "head": "grid/app-1", "base": "main", "title": "Again" });
        gitea.ok("writer", "POST", "pulls", pull);
        gitea.close(number);
    }
    station.ok("git push -q origin :grid/app-1");
    eventually("the branch to go", || {
        gitea.call("owner", "GET", "branches/grid/app-1", Value::Null).0 == 404
    });

    // What was said on each is read once.
    ask(&station, &Vec::from_iter(1..=12)).unwrap();
    let before = gitea.requests();
    assert_eq!(ask(&station, &Vec::from_iter(1..=12)).unwrap().len(), 12);
    assert!(gitea.requests() - before <= 5, "{} requests", gitea.requests() - before);
    let found = with_forge(&station, |forge| forge.find("grid/app-1")).unwrap();
    assert_eq!((found.len(), found[0].pr.number, &found[0].head), (12, Some(12), &head));
}

/// Changes each pull request in each list of them.
fn edit_listed_pulls(gitea: &Gitea, edit: impl Fn(&mut Value) + Send + Sync + 'static) {
    gitea.edit_answers(move |path, answer| {
        if path.ends_with("/pulls") {
            for pull in answer.as_array_mut().into_iter().flatten() {
                edit(pull);
            }
        }
    });
}

#[test]
fn a_commit_after_the_merge_is_not_merged_though_the_list_has_it_as_the_head() {
    let (station, gitea) = with_gitea(Station::new());
    let (number, merged) = land(&station, "app-1", "echo work >new");
    gitea.merge(number);
    let late = station.within("app-1", "echo late >new; git commit -qam late; git rev-parse HEAD");
    station.within("app-1", "git push -q origin HEAD");
    // Forgejo, and Gitea before 1.25, list the branch's present tip.
    let tip = late.text().to_owned();
    edit_listed_pulls(&gitea, move |pull| pull["head"]["sha"] = tip.as_str().into());

    let found = with_forge(&station, |forge| forge.find("grid/app-1")).unwrap();
    assert_eq!((found[0].pr.state, &found[0].head), (PrState::Merged, &merged));
    // Several numbers are looked for in the list.
    let reported = ask(&station, &[number, 98, 99]).unwrap().remove(0);
    assert_eq!(reported.report.unwrap().head, merged);
    let pr = &station.ok("grid-land app-1").job()["pr"];
    assert_eq!((&pr["number"], &pr["state"]), (&json!(number + 1), &json!("open")));
}

#[test]
fn a_pull_request_that_is_listed_as_null_holds_up_no_other() {
    let (station, gitea) = with_gitea(Station::new());
    let (broken, _) = land(&station, "app-1", "echo work >new");
    edit_listed_pulls(&gitea, move |pull| {
        if pull["number"] == broken {
            pull.take();
        }
    });
    let (number, _) = land(&station, "app-2", "echo work >other");
    assert_eq!(station.ok("grid-land app-2").job()["pr"]["number"], number);
    assert_eq!(ask(&station, &[broken, number]).unwrap().len(), 2);
}

#[test]
fn doctor_checks_the_version_of_gitea_and_of_forgejo() {
    let (station, gitea) = with_gitea(Station::new().agent("true"));
    assert!(station.ok("grid doctor").stdout.contains("through Gitea 1.2"));
    for (version, status, words) in [
        ("11.0.1+gitea-1.22.0", 0, "through Forgejo 11.0.1"),
        ("6.0.0+gitea-1.21.0", 1, "Forgejo 6.0.0 is too old"),
        ("1.21.11", 1, "Gitea 1.21.11 is too old"),
        ("development", 0, "Gitea of an unknown version"),
    ] {
        gitea.edit_answers(move |path, answer| {
            if path == "/version" {
                answer["version"] = version.into();
            }
        });
        let ran = station.sh("grid doctor").exits(status);
        assert!(ran.stdout.contains(words), "{ran}");
    }
}
