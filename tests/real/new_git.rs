//! Hooks that git's configuration defines, which `core.hooksPath` does not turn off.

use crate::installed::bin_with;
use crate::support::Station;

fn station() -> Station {
    let git = format!(r#"exec '{}/new-git' "$@""#, bin_with("new-git").display());
    Station::new().script("../bin/git", &git).env("GITEA_TOKEN", "made-up")
}

#[test]
fn no_configured_hook_runs_under_the_repositorys_lock() {
    let hook = r#"flock -n "$HOME/my répo/.git/grid/locks/repository" true && echo free >>~/runs || echo held >>~/runs"#;
    let station = station().script("../bin/hook", hook);
    station.ok("git config hook.a.command hook; git config hook.a.event reference-transaction");
    station.elsewhere("main", "git commit -q --allow-empty -m moved; git push -q");
    station.ok("grid-spawn run app-1 -- touch new | grid-land | grid-reap --wait");
    let runs = station.await_line("runs");
    assert!(runs.contains("free") && !runs.contains("held"), "{runs}");
}

#[test]
fn a_configured_hook_runs_at_the_commit_without_the_forges_token() {
    let station = station();
    station.ok("git config hook.a.command 'env >~/env; false'; git config hook.a.event pre-commit");
    station.sh("grid-spawn run app-1 -- touch new | grid-land").fails(1, "commit_failed");
    assert!(!station.await_line("env").contains("made-up"));
}
