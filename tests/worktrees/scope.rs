//! Nothing but a bead's own worktree is ever acted on.

use super::{refused, worked};
use crate::support::Station;

const ALL: &str = "--allow uncommitted,unpushed,stashed";

#[test]
fn a_job_cannot_aim_a_tool_at_another_folder() {
    let station = worked("true");
    for tool in ["grid-reap", "grid-land", "grid-worktree add", "grid-spawn run -- true"] {
        let job = serde_json::json!({"bead": {"id": "app-1"}, "worktree": {"path": station.root}});
        station.feed(tool, job.to_string()).fails(3, "out_of_scope");
    }
    station.ok("test -e f; test -e '../my répo.grid'/app/app-1/f");
}

#[test]
fn a_link_or_another_worktree_in_its_place_is_refused() {
    let swaps = [
        r#"git worktree remove $W; ln -s "$ROOT" $W"#,
        "git worktree move $W ~/moved; ln -s ~/moved $W",
        "mv '../my répo.grid'/app ~/moved; ln -s ~/moved '../my répo.grid'/app",
        "git worktree remove $W; git worktree add -q ~/mine; mv ~/mine $W",
        "git worktree remove $W; git worktree add -q ~/mine; git worktree move ~/mine $W",
        "git worktree remove $W; grid-worktree add app-2; git worktree move '../my répo.grid'/app/app-2 $W",
        r#"git worktree remove $W; git clone -q "$REMOTE" $W"#,
    ];
    for swap in swaps {
        let station = worked("true").env("W", "../trees/app/app-1");
        station.ok(r#"ln -s "$TREES" ../trees"#);
        station.ok(swap);
        refused(&station, ALL, "out_of_scope");
        station.sh("grid-worktree add app-1").fails(3, "out_of_scope");
        station.ok("test -e $W/f");
    }
}

#[test]
fn without_its_git_file_a_worktree_cannot_reach_the_root_checkout() {
    let station = worked("true");
    station.ok("echo mine >>f; grid-worktree add app-2");
    station
        .sh("grid-spawn run app-1 -- sh -c 'rm .git; git reset --hard'")
        .fails(1, "agent_failed");
    station.sh("grid-land app-1").fails(3, "out_of_scope");
    let jobs = station.sh("grid-reap --all").exits(3).jobs();
    assert_eq!([&jobs[0]["reap"]["outcome"], &jobs[1]["reap"]["outcome"]], ["refused", "removed"]);
    assert_eq!(station.ok("tail -n 1 f; git log --format=%s").text(), "mine\nfirst");
}

#[test]
fn another_worktree_inside_an_ignored_folder_blocks() {
    let station = worked("git worktree add -q node_modules/inner; echo x >node_modules/inner/work");
    refused(&station, ALL, "nested_repository");
}

#[test]
fn the_repository_that_git_dir_names_is_untouched() {
    let station = Station::plain();
    let state = "cd ~/other; find . -type f | sort | xargs cksum";
    let before = station.ok(&format!(r#"git clone -q "$REMOTE" ~/other; {state}"#)).stdout;
    let job = station
        .ok("export GIT_DIR=~/other/.git GIT_WORK_TREE=~/other GIT_INDEX_FILE=~/other/.git/index
            grid-worktree add app-1 | grid-spawn run -- sh -c 'echo x >>f; git commit -qam x; echo y >g' | grid-land | grid-reap")
        .job();
    assert_eq!([&job["land"]["outcome"], &job["reap"]["outcome"]], ["landed", "removed"]);
    assert_eq!(station.ok(state).stdout, before);
}

#[test]
fn a_stale_git_file_above_the_worktrees_stops_an_add() {
    let station = Station::plain();
    let station = station.set_text("worktree.dir", ".grid/worktrees");
    station.ok("mkdir .grid; echo 'gitdir: ../gone' >.grid/.git");
    station.sh("grid-worktree add app-1").fails(3, "stale_ancestor");
    assert_eq!(station.ok("git branch --list 'grid/*'; ls -A .grid").text(), ".git");
}

#[test]
fn a_hook_can_reap_all_without_a_deadlock() {
    let station = Station::new()
        .agent("true")
        .bead("app-1")
        .hook("post-checkout", "grid-reap --all >>~/reaped");
    station.ok("grid-worktree warm --count 2; grid-beadw claim app-1 | grid-worktree add; grid-worktree add app-2");
    station.within("app-2", "echo x >work");
    station.ok("grid-worktree warm --count 1; grid-worktree add app-3; grid-worktree warm --count 1; git checkout -q --detach || true");
    assert_eq!(station.ok("grid-worktree list").ids(), ["app-1", "app-2"]);
    assert_eq!(station.ok("ls -d '../my répo.grid'/.spares/*/*/tree | wc -l").text(), "1");
}

#[test]
fn all_leaves_the_worktree_that_it_runs_in() {
    let station = worked("grid-worktree add app-2; grid-reap --all");
    assert_eq!(station.ok("grid-worktree list").ids(), ["app-1"]);
}

#[test]
fn a_worktree_that_git_would_take_for_another_folder_is_refused() {
    let station = worked(
        r#"git config extensions.worktreeConfig true; git config --worktree core.worktree "$ROOT""#,
    );
    station.sh("grid-spawn run app-1 -- true").fails(3, "out_of_scope");
    station.sh("grid-land app-1").fails(3, "out_of_scope");
    refused(&station, ALL, "out_of_scope");
}
