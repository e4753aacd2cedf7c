//! The repository's hooks run in a worktree, with verify's environment.

use super::{on_base, pushed_files, work};
use crate::support::Station;

#[test]
fn a_hook_gets_verifys_environment_and_git_keeps_its_own() {
    let mut station =
        Station::plain().env("GITEA_TOKEN", "made-up").set("agent.env", r#"{ MINE = "a 'b'" }"#);
    for hook in ["post-checkout", "pre-commit", "commit-msg", "pre-push"] {
        let script =
            format!(r#"! env | grep made-up && echo "{hook} $GRID_BEAD_ID $MINE $#" >>~/ran"#);
        station = station.hook(hook, &script);
    }
    station
        .ok(r#"git config remote.origin.receivepack 'test -n "$GITEA_TOKEN" && git-receive-pack'"#);
    work(&station, "touch work");
    station.ok("grid-land app-1");
    let expected = [("post-checkout", 3), ("pre-commit", 0), ("commit-msg", 1), ("pre-push", 2)];
    let expected = expected.map(|(hook, arguments)| format!("{hook} app-1 a 'b' {arguments}"));
    assert_eq!(station.await_line("ran"), expected.join("\n"));
}

#[test]
fn hooks_in_a_folder_that_git_ignores_run_too() {
    let station = Station::plain().script(".husky/_/pre-commit", "sh -e .husky/pre-commit");
    station.ok("echo '*' >.husky/_/.gitignore");
    on_base(&station, "echo 'test -e good' >.husky/pre-commit");
    station.ok("git config core.hooksPath .husky/_");
    work(&station, "touch bad; git add bad; ! git commit -qm own; git clean -qfdx");
    station.sh("grid-land app-1").fails(1, "commit_failed");
    station.within("app-1", "touch good; grid-land app-1");
    assert_eq!(pushed_files(&station), "bad good");
}

#[test]
fn what_a_hook_writes_does_not_land_even_if_the_hook_fails() {
    for hook in ["pre-commit", "pre-push"] {
        let station = Station::plain().hook(hook, "date +%N >report; ! mkdir ~/once");
        work(&station, "touch work");
        station.sh("grid-land app-1").exits(1);
        station.ok("grid-land app-1; grid-land app-1");
        assert_eq!(pushed_files(&station), "work");
    }
}
