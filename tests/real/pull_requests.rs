//! Opening and finding pull requests with gh.

use grid_test_servers::{GitHub, PullState};

use crate::installed::with_gh;
use crate::support::{PIPELINE, Station};

const WORK: &str = "grid-ready | grid-beadw claim | grid-worktree add | grid-spawn run";

fn on_github() -> (Station, GitHub) {
    let agent = "echo work >>new.txt; echo 'Added a file.'";
    with_gh(Station::new().set_text("land.forge", "github").agent(agent))
}

/// With the agent of `app-1` finished, and nothing landed.
fn ready_to_land() -> (Station, GitHub) {
    let (station, github) = on_github();
    let station = station.bead("app-1");
    station.ok(WORK);
    (station, github)
}

#[test]
fn landing_twice_gives_one_that_names_its_bead_and_carries_the_summary() {
    let (station, github) = ready_to_land();
    let first = station.ok("grid-land app-1").job();
    assert_eq!(first["pr"]["url"], "http://github.localhost/o/r/pull/1");
    assert_eq!(station.ok("grid-land app-1").job()["pr"], first["pr"]);
    station.within("app-1", "echo more >>new.txt");
    let third = station.ok("grid-land app-1").job();

    let [pull] = &github.pulls()[..] else { panic!("{:?}", github.pulls()) };
    assert_eq!(pull.title, "Do app-1 (app-1)");
    assert!(pull.body.contains("\nAdded a file.\n\nBead: app-1\n"), "{}", pull.body);
    assert_eq!((&*pull.head, &*pull.base, pull.draft), ("grid/app-1", "main", false));
    assert_ne!(first["land"]["head"], pull.head_oid);
    assert_eq!(third["land"]["head"], pull.head_oid);
}

#[test]
fn templates_draft_and_labels_are_applied() {
    let (station, github) = ready_to_land();
    let labels = ["from grid", r#"a, "b""#];
    for label in labels {
        github.define_label(label);
    }
    let station = station
        .set_text("land.title", "[{{ bead.id }}] {{ bead.title }}")
        .set_text("land.body", "On {{ worktree.branch }}: {{ summary }}")
        .set_text("land.commit_message", "feat: {{ bead.title | lower }}")
        .set("land.draft", "true")
        .set("land.labels", &serde_json::json!(labels).to_string());
    station.ok("grid-land app-1");

    let pull = &github.pulls()[0];
    assert_eq!(pull.title, "[app-1] Do app-1");
    assert!(pull.body.contains("\nOn grid/app-1: Added a file.\n"), "{}", pull.body);
    assert!(pull.draft);
    assert_eq!(pull.labels, labels);
    let message = station.ok(r#"git -C "$REMOTE" log -1 --format=%B grid/app-1"#);
    assert_eq!(message.text(), "feat: do app-1");
}

#[test]
fn a_label_that_the_repository_lacks_fails_the_step_and_a_rerun_finishes_it() {
    let (station, github) = ready_to_land();
    let station = station.set("land.labels", r#"["grid"]"#);
    station.sh("grid-land app-1").says("'grid' not found").fails(1, "forge_failed");
    github.define_label("grid");
    station.ok("grid-land app-1");
    assert_eq!(github.pulls().iter().map(|pull| &pull.labels).collect::<Vec<_>>(), [&["grid"]]);
}

#[test]
fn one_that_the_agent_opened_is_adopted_and_labelled() {
    let (station, github) = on_github();
    github.define_label("grid");
    let station = station
        .agent(
            "echo work >new.txt; git add .; git commit -qm work; git push -q origin HEAD
             gh pr create -R github.localhost/o/r --head grid/app-1 --title Mine --body Words",
        )
        .set("agent.pass_env", r#"["GH_*"]"#)
        .set("land.labels", r#"["grid"]"#)
        .bead("app-1");
    let job = station.ok("grid-dispatch --drain").job();
    assert_eq!((&job["pr"]["number"], &job["reap"]["outcome"]), (&1.into(), &"removed".into()));
    let [pull] = &github.pulls()[..] else { panic!("{:?}", github.pulls()) };
    assert_eq!((&*pull.title, &pull.labels), ("Mine", &vec!["grid".into()]));
}

#[test]
fn a_server_error_after_creation_gives_one() {
    let (station, github) = ready_to_land();
    github.fail_after_next_create();
    assert_eq!(station.ok("grid-land app-1").job()["pr"]["number"], 1);
    assert_eq!(github.pulls().len(), 1);
}

#[test]
fn one_from_a_fork_with_the_same_branch_name_is_not_adopted() {
    let (station, github) = ready_to_land();
    let strangers = github.open_from_fork("grid/app-1");
    assert_eq!(station.ok("grid-land app-1").job()["pr"]["number"], strangers + 1);
    assert_eq!(github.pulls().len(), 2);
}

#[test]
fn one_that_has_ended_is_opened_again_only_for_a_new_commit() {
    for state in ["merged", "closed"] {
        let (station, github) = ready_to_land();
        station.ok("grid-land app-1");
        if state == "merged" {
            github.mark_merged(1);
        } else {
            github.close(1);
        }
        assert_eq!(station.ok("grid-land app-1").job()["pr"]["state"], state);
        assert_eq!(github.pulls().len(), 1);

        station.within("app-1", "echo more >>new.txt");
        assert_eq!(station.ok("grid-land app-1").job()["pr"]["number"], 2);
        assert_eq!(github.pulls()[1].state, PullState::Open);
    }
}

/// The base gets another text than the branch has, and the branch is deleted, so git proves nothing.
fn squash_with_an_edit(station: &Station) {
    station.ok("grid-land app-1; echo edited >new.txt; git add new.txt; git commit -qm squashed
         git push -q origin main :grid/app-1");
}

#[test]
fn a_merge_that_only_the_forge_can_prove_lets_the_worktree_go() {
    let (station, github) = ready_to_land();
    squash_with_an_edit(&station);
    assert_eq!(
        station.sh("grid-reap app-1").exits(3).job()["reap"]["gates"]["unpushed"],
        "present"
    );
    github.mark_merged(1);
    assert_eq!(station.ok("grid-reap app-1").job()["reap"]["outcome"], "removed");
}

#[test]
fn a_commit_made_after_the_merge_keeps_the_worktree() {
    let (station, github) = ready_to_land();
    squash_with_an_edit(&station);
    github.mark_merged(1);
    station.within("app-1", "git commit -q --allow-empty -m nothing; echo late >late; git add late; git commit -qm late");
    assert_eq!(
        station.sh("grid-reap app-1").exits(3).job()["reap"]["gates"]["unpushed"],
        "present"
    );
    assert!(station.worktree("app-1").join("late").exists());
}

#[test]
fn a_merge_that_only_the_forge_can_prove_lets_dependents_start() {
    let (station, github) = ready_to_land();
    squash_with_an_edit(&station);
    station.ok("grid-beadw create --id app-2 --title Next --after app-1; grid-beadw close app-1");
    assert_eq!(station.ok("grid-ready").says("app-2 waits").stdout, "");
    github.mark_merged(1);
    assert_eq!(station.ok("grid-ready").ids(), ["app-2"]);
}

#[test]
fn a_missing_login_is_found_before_the_agent_starts_and_leaves_nothing_claimed() {
    let (station, github) = on_github();
    let station = station.agent(r#"touch "$HOME/started""#).bead("app-1");
    for token in ["unset GH_TOKEN", "export GH_TOKEN=expired"] {
        for command in ["grid-dispatch --drain", PIPELINE] {
            let ran = station.sh(&format!("{token}; {command}")).exits(1);
            let ran = ran.says("gh is not logged in").says("gh auth login");
            assert_eq!(ran.stderr.matches("not logged in").count(), 1, "{ran}");
            assert_eq!(station.ok("grid-ready").ids(), ["app-1"]);
        }
    }
    github.set_permission("READ");
    station.sh("grid-dispatch --drain").exits(1).says("may not write");
    assert!(!station.home.join("started").exists());
}

#[test]
fn hostile_text_stays_text() {
    let (station, github) = on_github();
    let title = r#"--web $(touch "$HOME/hit") `touch "$HOME/hit"` '"; {{ 7*7 }} @file é"#;
    let station =
        station.env("TITLE", title).agent("echo work >new.txt; echo '--body-file=f {{ 7*7 }}'");
    station.ok(r#"grid-beadw create --id app-1 --title "$TITLE"
        grid-beadw create --id app-2 --title "$(printf 'two\nlines \033[2J')"
        grid-beadw create --id app-3 --title "$(printf 'é%.0s' $(seq 250))"
        grid-dispatch --drain --jobs 1"#);
    let mut pulls = github.pulls();
    pulls.sort_by_key(|pull| pull.head.clone());
    let title = title.replace('@', "@\u{200b}");
    assert_eq!(pulls[0].title, format!("{title} (app-1)"));
    assert!(pulls[0].body.contains("\n--body-file=f {{ 7*7 }}\n\nBead: app-1\n"));
    assert_eq!(pulls[1].title, r"two lines \u{1b}[2J (app-2)");
    assert!(pulls[2].title.starts_with("éé") && pulls[2].body.contains("app-3"));
    assert_eq!(station.ok(r#"git -C "$REMOTE" log -1 --format=%s grid/app-1"#).text(), title);
    assert!(!station.home.join("hit").exists());
}
