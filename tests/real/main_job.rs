//! Beads in bd become pull requests, through Claude Code and gh.

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::installed::{run_and_say, with_bare_bd, with_bd, with_gh, with_github, with_model};
use crate::recipes::recipe;
use crate::support::{Forge, PIPELINE, Station, eventually, text_part};

const CHECKOUT: &str =
    "git status --porcelain; git rev-parse HEAD; git branch; git worktree list; git stash list";

fn three_beads_become_three_pull_requests(command: &str) {
    let (station, _bd) = with_bare_bd(Station::plain());
    let (station, github) = with_gh(station);
    let (station, model, variables) = with_model(station, "claude");
    // The settings are to be those that `grid init` writes, and no others.
    station.ok("rm grid.toml");
    let before = station.ok(CHECKOUT).stdout;

    station.ok("bd config set types.custom design,errand; grid init").says("wrote grid.toml");
    let types = station.ok("bd config get types.custom");
    assert_eq!(types.text(), "design,errand,session,gate");
    station.ok(&format!(
        r#"sed -i -e 's/^# forge = "none"/forge = "github"/' -e '/^\[agent]/a pass_env = {}' grid.toml"#,
        Value::from(variables)
    ));
    let doctor = station.ok("grid doctor").jobs();
    for (check, detail) in [("ledger", "bd "), ("agent", "claude "), ("forge", "github.localhost")]
    {
        let found = doctor.iter().find(|found| found["check"] == check).unwrap();
        assert!(found["detail"].as_str().unwrap().starts_with(detail), "{found}");
    }

    let ids = ["one", "two", "three"].map(|name| {
        let task = run_and_say(&format!("echo {name} >{name}.txt"), &format!("Wrote {name}."));
        let made = station.feed(&format!("bd create 'Add {name}' --body-file - --silent"), task);
        (name, made.exits(0).text().to_owned())
    });
    let jobs = station.ok(command).jobs();

    let pulls = github.pulls();
    assert_eq!((jobs.len(), pulls.len()), (3, 3));
    for (name, id) in &ids {
        let pull = pulls.iter().find(|pull| pull.head == format!("grid/{id}")).unwrap();
        assert_eq!((&pull.title, &*pull.base), (&format!("Add {name} ({id})"), "main"));
        let text = text_part(&pull.body);
        assert!(text.starts_with(&format!("Wrote {name}.\n\n## What was asked\n")), "{text}");
        assert!(text.ends_with(&format!("\n\nBead: {id}")), "{text}");
        let change = station.ok(&format!(r#"git -C "$REMOTE" diff --name-only main grid/{id}"#));
        assert_eq!(change.text(), format!("{name}.txt"));

        let job = jobs.iter().find(|job| job["bead"]["id"] == *id).unwrap();
        assert_eq!(job["pr"]["number"], pull.number);
        assert_eq!(station.stored(id)["status"], "in_progress");
        let [session] = &station.sessions(id)[..] else { panic!("{id} has not one session") };
        for (key, value) in [
            ("state", "asleep"),
            ("rig", "app"),
            ("branch", &pull.head),
            ("attempt_id", job["session"]["attempt_id"].as_str().unwrap()),
            ("exit_outcome", "succeeded"),
            ("land_outcome", "landed"),
            ("head", &pull.head_oid),
            ("pr_number", &pull.number.to_string()),
            ("pr_url", job["pr"]["url"].as_str().unwrap()),
            ("reap_outcome", "removed"),
        ] {
            assert_eq!(session["metadata"][key], value, "{key} in {session}");
        }
        assert!(!station.worktree(id).exists());
    }
    assert_eq!(station.ok(CHECKOUT).stdout, before);
    assert_eq!(station.ok("bd ready --json").text(), "[]");

    let (ledger, requests) = (station.ok("bd export").stdout, model.requests().len());
    assert_eq!(station.ok(command).stdout, "");
    assert_eq!(station.ok("bd export").stdout, ledger);
    assert_eq!((model.requests().len(), github.pulls()), (requests, pulls));
}

#[test]
fn by_the_dispatcher() {
    three_beads_become_three_pull_requests("grid-dispatch --drain");
}

#[test]
fn by_the_pipeline() {
    three_beads_become_three_pull_requests(PIPELINE);
}

/// `follow` runs in the background, while a person merges each pull request as it comes.
fn three_beads_are_merged(follow: &str, ends_by_itself: bool) {
    let (station, _bd) = with_bd(Station::new());
    let (station, github) = with_github(station);
    let (station, _model, variables) = with_model(station, "claude");
    let station = station
        .set_text("agent.kind", "claude")
        .set("agent.pass_env", &Value::from(variables).to_string())
        .set_text("review.poll", "500ms");
    let ids = ["one", "two", "three"].map(|name| {
        let task = run_and_say(&format!("echo {name} >{name}.txt"), &format!("Wrote {name}."));
        let made = station.feed(&format!("bd create 'Add {name}' --body-file - --silent"), task);
        made.exits(0).text().to_owned()
    });

    let follower = station.background(follow);
    for number in 1..=3 {
        eventually("a pull request", || github.pulls().len() >= number);
        Forge::merge(&github, number as u64);
    }
    for id in &ids {
        eventually("the bead to close", || station.stored(id)["status"] == "closed");
    }
    eventually("the sessions to close", || station.ok("grid-status").jobs().is_empty());
    if ends_by_itself {
        follower.wait().exits(0);
    } else {
        eventually("the claims to end", || station.ok("grid-dispatch --dry-run").jobs().is_empty());
        follower.signal(Signal::SIGTERM).says("3 merged, 0 landed, 0 with no change, 0 failed");
    }

    let merged = station.ok(r#"git -C "$REMOTE" show main:one.txt main:two.txt main:three.txt"#);
    assert_eq!(merged.text(), "one\ntwo\nthree");
    assert_eq!(github.pulls().len(), 3);
    for id in &ids {
        let [session] = &station.sessions(id)[..] else { panic!("{id} has not one session") };
        assert_eq!(session["metadata"]["pr_state"], "merged", "{session}");
        assert!(!station.worktree(id).exists());
    }
    assert_eq!(station.records("attempt.process.started").len(), 3);
    station.ok("grid-traj verify");
}

#[test]
fn to_the_merge_by_the_dispatcher() {
    three_beads_are_merged("exec grid-dispatch", false);
}

#[test]
fn to_the_merge_by_the_shell_loop() {
    let claim = "grid-ready | grid-beadw claim --no-wait";
    three_beads_are_merged(&format!("{claim}; PAUSE=0.2\n{}", recipe("A dispatcher")), true);
}
