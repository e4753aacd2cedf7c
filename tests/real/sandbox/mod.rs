//! The sandbox, with the real bubblewrap. Each secret is made up, and each server is the test's own.

mod agents;
mod commands;
mod git;
mod logins;
mod network;
mod processes;
mod stacks;
mod toolchains;

use crate::support::Station;

const DRAIN: &str = "grid-dispatch --drain";

/// Defines `never`, which fails a script if its command succeeds. `sh -e` ignores a failure after `!`.
const NEVER: &str = r#"never() { if "$@"; then echo "this worked: $*" >&2; exit 99; fi; }; "#;

/// A station with the bead `app-1`, whose agent is this script in a sandbox.
fn contained(script: &str) -> Station {
    let station = Station::new().set("sandbox.enabled", "true").agent(&format!("{NEVER}{script}"));
    station.set_text("recovery.backoff", "10ms").bead("app-1")
}

/// Runs a script in the sandbox of `app-1`, which gets a worktree first.
#[track_caller]
fn inside(station: &Station, script: &str) -> crate::support::Ran {
    let run = r#"script=$(cat); grid-worktree add app-1 >/dev/null; grid-sandbox app-1 -- sh -ec "$script""#;
    station.feed(run, format!("{NEVER}{script}"))
}

/// Commits and pushes what a script does in the root checkout.
fn on_base(station: &Station, script: &str) {
    station.ok(&format!("{script}; git add -A; git commit -qm base; git push -q origin main"));
}

/// The files that the remote's branch of `app-1` changes, separated by blanks.
fn pushed_files(station: &Station) -> String {
    let files = station.ok(r#"git -C "$REMOTE" diff --name-only main...grid/app-1"#);
    files.text().replace('\n', " ")
}

/// The subjects of that branch's commits, newest first and separated by commas.
fn pushed_commits(station: &Station) -> String {
    let log = station.ok(r#"git -C "$REMOTE" log --topo-order --format=%s main..grid/app-1"#);
    log.text().replace('\n', ",")
}
