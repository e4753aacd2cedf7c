//! Only the agent's work is published, and only after it was checked.

mod checks;
mod finishing;
mod guard;
mod hooks;
mod places;
mod settings;
mod texts;
mod whole_work;
mod whose_work;

use serde_json::Value;

use crate::support::Station;

const DRAIN: &str = "grid-dispatch --drain";

/// Keeps its prompt, and runs the script for its attempt: `~/1`, `~/2` and so on.
const AGENT: &str = r#"cat >~/prompt.$GRID_RUNTIME_EPOCH
    if test -e ~/$GRID_RUNTIME_EPOCH; then . ~/$GRID_RUNTIME_EPOCH; fi"#;

/// A station whose agent for `app-1` runs these scripts, one in each attempt.
fn attempts(scripts: &[&str]) -> Station {
    let station = Station::new().set_text("recovery.backoff", "10ms").agent(AGENT).bead("app-1");
    for (index, script) in scripts.iter().enumerate() {
        std::fs::write(station.home.join((index + 1).to_string()), script).unwrap();
    }
    station
}

fn prompt(station: &Station, attempt: u32) -> String {
    std::fs::read_to_string(station.home.join(format!("prompt.{attempt}"))).unwrap_or_default()
}

/// Commits and pushes what a script does in the root checkout.
fn on_base(station: &Station, script: &str) {
    station.ok(&format!("{script}; git add -A; git commit -qm base; git push -q origin main"));
}

/// Gives `app-1` a worktree, in which a script does the agent's work.
fn work(station: &Station, script: &str) {
    station.ok("grid-worktree add app-1");
    station.within("app-1", script);
}

/// The files that the remote's branch of `app-1` changes, separated by blanks.
fn pushed_files(station: &Station) -> String {
    let files = station.ok(r#"git -C "$REMOTE" diff --name-only main...grid/app-1"#);
    files.text().replace('\n', " ")
}

#[track_caller]
fn assert_nothing_pushed(station: &Station) {
    assert_eq!(station.ok(r#"git -C "$REMOTE" branch --list 'grid/*'"#).text(), "");
}

/// Expects that no object of the remote, reachable or not, holds the text.
#[track_caller]
fn assert_never_sent(station: &Station, text: &str) {
    let objects = station.ok(r#"git -C "$REMOTE" cat-file --batch-all-objects --batch"#);
    assert!(!objects.stdout.contains(text), "the remote has {text}");
}

/// The request with which the command forge was asked to open its pull request.
fn proposal(station: &Station) -> Value {
    station.ok(r#"jq -c 'select(.op == "open")' ~/forge/requests"#).job()
}

#[track_caller]
fn gate(station: &Station) -> Value {
    station.ok("grid-beadw gate").job()["gate"].clone()
}
