//! Copied files, hooks, filters and the set-up command.

use super::{refused, removed};
use crate::support::Station;

fn with_copy() -> Station {
    let station = Station::plain();
    station.ok(r"echo secret >.env; echo no >untracked; mkdir -p node_modules/a; echo m >node_modules/a/m
        printf '\357\273\277.env\r\nuntracked\r\nnode_modules/a/\r\n' >.worktreeinclude; grid-worktree add app-1");
    station
}

#[test]
fn ignored_files_that_are_named_are_copied_and_not_saved_again() {
    let station = with_copy();
    assert_eq!(
        station.within("app-1", "cat .env node_modules/a/m; test ! -e untracked").text(),
        "secret\nm"
    );
    assert!(removed(&station, "")["reap"]["salvage"].is_null());
    station.ok("grid-worktree add app-1; echo changed >'../my répo.grid'/app/app-1/.env");
    assert!(removed(&station, "")["reap"]["salvage"]["files"].is_string());
    assert_eq!(station.ok("cat .env").text(), "secret");
}

#[test]
fn copies_never_land() {
    for work in ["rm .gitignore", "git add -f .env", "rm .gitignore; echo more >>.env; git add ."] {
        let station = with_copy();
        station.within("app-1", &format!("{work}; echo x >work"));
        station.ok("grid-land app-1");
        assert_eq!(
            station
                .ok(r#"git -C "$REMOTE" ls-tree -r --name-only grid/app-1 | grep -v gitignore"#)
                .text(),
            "f\nwork",
            "{work}"
        );
    }
    let station = with_copy();
    station.within(
        "app-1",
        "git add -f .env; git commit -qm oops; git rm -q .env; git commit -qm undo; echo x >work",
    );
    station.sh("grid-land app-1").says(".env").fails(3, "copy_committed");
    station.within("app-1", "git checkout HEAD~2 .env; git commit -qm again");
    station
        .sh("rm -r '../my répo.grid'/app/app-1; grid-worktree add app-1 | grid-land")
        .fails(3, "copy_committed");
    assert_eq!(station.ok(r#"git -C "$REMOTE" branch --list 'grid/*'"#).text(), "");
}

#[test]
fn set_up_runs_until_it_has_succeeded_and_then_never_again() {
    let station = Station::plain().set_text("worktree.setup", "echo $GRID_BEAD_ID >>~/runs; echo made >generated; test -e ~/may || { echo broken >&2; exit 1; }");
    station.sh("grid-worktree add app-1").says("broken").fails(1, "setup_failed");
    assert_eq!(
        station
            .ok("git branch --list 'grid/*'; git worktree list | sed 1d; find '../my répo.grid' -type f")
            .text(),
        ""
    );
    station.ok("touch ~/may; grid-worktree add app-1; grid-worktree add app-1");
    assert_eq!(station.await_line("runs"), "app-1\napp-1");
    assert_eq!(
        station.ok("grid-land app-1").job()["land"]["outcome"],
        "no_change",
        "what set-up made is no work"
    );
    station.within("app-1", "echo edited >generated");
    refused(&station, "", "gate_blocked");
}

#[test]
fn set_up_has_a_deadline_no_credentials_and_no_survivors() {
    let station = Station::plain().env("ANTHROPIC_API_KEY", "made-up").env("GH_TOKEN", "made-up");
    station.sh("grid-worktree add app-1 -c worktree.timeout=300ms -c 'worktree.setup=setsid sleep 300 & sleep 300'").says("did not finish").fails(1, "setup_failed");
    station
        .ok("grid-worktree add app-1 -c 'worktree.setup=setsid sleep 300 & ! env | grep made-up'");
    assert_eq!(station.processes(), [0; 0]);
}

#[test]
fn a_missing_filter_leaves_nothing_half_made() {
    let station = Station::plain();
    station.ok("echo 'f filter=big' >.gitattributes; git add .; git commit -qm filter; git push -q origin main
        git config filter.big.process 'git-big filter-process'; git config filter.big.required true");
    station
        .sh("grid-worktree add app-1")
        .says("git-big")
        .says("install the filter")
        .fails(1, "checkout_failed");
    assert_eq!(
        station
            .ok("git branch --list 'grid/*'; git worktree list | sed 1d; find '../my répo.grid' -type f")
            .text(),
        ""
    );
}

#[test]
fn the_post_checkout_hook_sees_what_git_would_show_it() {
    let station = Station::plain().hook(
        "post-checkout",
        r#"echo "$* $(basename "$PWD") $(ls) $(git symbolic-ref HEAD)" >>~/seen"#,
    );
    station.ok(
        "grid-worktree add app-1; grid-reap app-1 --wait; git worktree add -qb grid/app-1 ~/app-1",
    );
    let seen = station.await_line("seen");
    let (ours, gits) = seen.split_once('\n').unwrap();
    assert_eq!(ours, gits);
    station
        .hook("post-checkout", "echo unhappy; exit 1")
        .sh("grid-worktree add app-2")
        .says("unhappy")
        .fails(1, "checkout_failed");
}

#[test]
fn a_repository_that_set_up_cloned_is_no_work_until_it_changes() {
    let station = Station::plain().set_text("worktree.setup", "git clone -q ~/remote.git dep");
    assert_eq!(
        station.ok("grid-worktree add app-1 | grid-land | grid-reap --dry-run").job()["land"]["outcome"],
        "no_change"
    );
    station.within("app-1", "git -C dep commit -q --allow-empty -m mine");
    refused(&station, "", "gate_blocked");
}
