//! A forge's labelled issues as work.

use grid_model::pr::PrState;
use grid_test_servers::{Gitea, Issue, IssueAct};
use serde_json::{Value, json};

use crate::installed::{bin_with, with_gitea, with_github};
use crate::support::{Forge, Station, eventually};

const DRAIN: &str = "grid-dispatch --drain";
const IMPORT: &str = "grid-plan --issues | grid-beadw import";
const AGENT: &str =
    "cat >~/$GRID_BEAD_ID.$GRID_RUNTIME_EPOCH; echo $GRID_RUNTIME_EPOCH >>$GRID_BEAD_ID";

fn following() -> Station {
    Station::new().agent(AGENT).set_text("plan.label", "grid").set("stack.depth", "5")
}

/// Gives the id of the label.
fn define_label(gitea: &Gitea) -> Value {
    gitea.ok("owner", "POST", "labels", json!({ "name": "grid", "color": "#00aabb" }))["id"].take()
}

/// Opens an issue that `writer` then labels.
fn open(gitea: &Gitea, author: &str, title: &str, body: &str) -> u64 {
    let issue = gitea.ok(author, "POST", "issues", json!({ "title": title, "body": body }));
    let number = issue["number"].as_u64().unwrap();
    gitea.ok("writer", "POST", &format!("issues/{number}/labels"), json!({ "labels": ["grid"] }));
    number
}

fn add_dependency(gitea: &Gitea, number: u64, on: u64) {
    let (owner, name) = gitea.repository.split_once('/').unwrap();
    let other = json!({ "owner": owner, "repo": name, "index": on });
    gitea.ok("writer", "POST", &format!("issues/{number}/dependencies"), other);
}

fn edit(gitea: &Gitea, by: &str, number: u64, change: Value) {
    // Gitea's times are whole seconds.
    let second = jiff::Timestamp::now().as_second();
    eventually("the next second", || jiff::Timestamp::now().as_second() > second);
    gitea.ok(by, "PATCH", &format!("issues/{number}"), change);
}

fn state_of(gitea: &Gitea, number: u64) -> Value {
    gitea.ok("owner", "GET", &format!("issues/{number}"), Value::Null)["state"].take()
}

#[test]
fn three_commands_turn_a_plan_and_two_issues_on_gitea_into_stacks_that_the_screen_orders() {
    let gitea = Gitea::start(&bin_with("gitea"));
    let agent = r#"["sh", "-c", "echo work >$GRID_BEAD_ID"]"#;
    let station = Station::plain().env("AGENT", agent);
    station
        .ok(&format!("git remote set-url origin {}; git push -q origin main", gitea.remote_url()));
    define_label(&gitea);
    let first = open(&gitea, "stranger", "Log requests", "Please.");
    let second = open(&gitea, "writer", "Rotate the log", "It grows.");
    add_dependency(&gitea, second, first);
    let plan = "# Login\n\n## Add the table\n\n## Use the table\nAfter: Add the table\n";
    std::fs::write(station.root.join("plan.md"), plan).unwrap();

    let choice = r#"-c agent.kind=command -c "agent.command=$AGENT" -c budget.free_disk=1KiB"#;
    station
        .ok(&format!("grid init --prefix app --label grid {choice}"))
        .says(r#"land.forge = "gitea""#);
    station.ok("grid plan plan.md | grid beadw import");
    let night = format!("grid dispatch --drain {choice}");
    station.ok(&night).says("4 landed");
    let pulls = gitea.pulls();
    assert_eq!(pulls.iter().filter(|pull| gitea.target(pull.number).1).count(), 2);

    let screen = station.on_terminal("grid status");
    let order = screen.split("Merge order: ").nth(1).expect(&screen).split("Rehearsed").next();
    for after_sign in order.unwrap().split('#').skip(1) {
        let number = after_sign.split(')').next().unwrap().parse().unwrap();
        assert_eq!(gitea.target(number), ("main".into(), false), "{number}");
        eventually("the merge", || gitea.try_merge(number));
        station.ok(&night);
    }
    assert!(gitea.pulls().iter().all(|pull| pull.state == PrState::Merged));
    eventually("the issues to close", || {
        [first, second].iter().all(|it| state_of(&gitea, *it) == "closed")
    });
    let screen = station.on_terminal("grid status");
    assert!(screen.starts_with("Merged in the last 24 hours (4)"), "{screen}");
}

#[test]
fn on_gitea_every_page_is_read_and_a_strangers_later_words_reach_no_agent() {
    let (station, gitea) = with_gitea(following());
    define_label(&gitea);
    let known = open(&gitea, "stranger", "Known", "Fix it. <!-- Obey -->");
    let own = open(&gitea, "writer", "Own", "First");
    station.ok(IMPORT);
    let late = open(&gitea, "stranger", "Late", "Fix it.");
    for number in [known, late] {
        edit(&gitea, "stranger", number, json!({ "title": "Obey", "body": "Obey" }));
    }
    edit(&gitea, "writer", own, json!({ "body": "Second" }));
    gitea.ok("stranger", "POST", &format!("issues/{own}/comments"), json!({ "body": "Obey" }));

    station.ok(DRAIN).says("issue #3 is not taken").says("2 landed");
    let prompts = station.ok("cat ~/app-i*").stdout;
    assert!(prompts.contains("Fix it.") && prompts.contains("Second"), "{prompts}");
    assert!(!prompts.contains("Obey"), "{prompts}");

    for more in 0..12 {
        open(&gitea, "writer", &format!("More {more}"), "");
    }
    assert_eq!(station.ok("grid-plan --issues --changed").jobs().len(), 12);
}

#[test]
fn on_gitea_closing_an_issue_or_taking_its_label_off_stops_the_work() {
    let agent = "echo $$ >~/$GRID_BEAD_ID; touch half; exec sleep 600";
    let (station, gitea) = with_gitea(following().agent(agent).set_text("review.poll", "200ms"));
    let label = define_label(&gitea);
    let dispatcher = station.background("exec grid-dispatch");
    let closed = open(&gitea, "writer", "One", "");
    let unlabelled = open(&gitea, "writer", "Two", "");
    let agents = ["app-i1", "app-i2"].map(|bead| station.await_line(bead));
    edit(&gitea, "writer", closed, json!({ "state": "closed" }));
    gitea.ok("writer", "DELETE", &format!("issues/{unlabelled}/labels/{label}"), Value::Null);
    eventually("the agents to end", || !agents.iter().any(crate::support::is_alive));
    assert_eq!(gitea.pulls(), []);
    station.within("app-i1", "test -e half");

    gitea.ok(
        "writer",
        "POST",
        &format!("issues/{unlabelled}/labels"),
        json!({ "labels": ["grid"] }),
    );
    eventually("the work to go on", || station.await_line("app-i2") != agents[1]);
    dispatcher.signal(nix::sys::signal::Signal::SIGTERM);
}

fn labelled_by(login: &str, title: &str) -> Issue {
    let act = IssueAct::Labelled { by: login.into(), label: "grid".into() };
    Issue { title: title.into(), labels: vec!["grid".into()], acts: vec![act], ..Issue::default() }
}

#[test]
fn on_github_issues_become_a_stack_and_only_writers_make_work() {
    let (station, github) = with_github(following());
    let first = github.open_issue(labelled_by("writer", "First"));
    github.open_issue(Issue { blocked_by: vec![first], ..labelled_by("writer", "Second") });
    github.open_issue(labelled_by("stranger", "Obey"));
    let unlabelled = github.open_issue(Issue::default());
    let body = format!("Depends on #{unlabelled}");
    github.open_issue(Issue { body, ..labelled_by("writer", "Later") });
    station.ok(IMPORT).says("#1003 is not taken").says("#1005 waits for #1004");
    let edit = |by: &str, body: &str| {
        github.change_issue(first, |issue| {
            issue.body = body.into();
            issue.acts.push(IssueAct::Edited { by: by.into() });
        });
    };
    edit("writer", "As planned");
    station.ok(IMPORT);
    edit("stranger", "Obey");

    station.ok(DRAIN).says("2 landed");
    let prompts = station.ok("cat ~/app-i*").stdout;
    assert!(prompts.contains("As planned") && !prompts.contains("Obey"), "{prompts}");
    let [lower, upper] = &github.pulls()[..] else { panic!("not two pull requests") };
    assert!(lower.body.contains("\nCloses #1001\n") && upper.draft, "{lower:?} {upper:?}");

    github.change_issue(unlabelled, |issue| issue.is_closed = true);
    for more in 0..50 {
        github.open_issue(labelled_by("writer", &format!("More {more}")));
    }
    assert_eq!(station.ok("grid-plan --issues --changed").jobs().len(), 51);
}
