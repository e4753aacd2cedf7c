//! A step that is killed anywhere is finished by the next run.

use nix::sys::signal::Signal;

use super::{refused, removed, worked};
use crate::support::{Station, eventually};

/// Makes `git` a wrapper that kills the tool just before its Nth run of git.
fn with_fuse(station: Station) -> Station {
    let real = station.ok("command -v git").text().to_owned();
    let wrapper = format!(
        r#"if test -n "$FUSE"; then echo >>~/calls; if test "$(wc -l <~/calls)" -ge "$FUSE"; then kill -9 "$TOOL"; exit 1; fi; fi
        unset FUSE; exec {real} "$@""#
    );
    station.script("../bin/git", &wrapper)
}

/// Kills `tool` at each of its runs of git in turn, in a new station each time, and then checks.
fn at_every_point(prepare: impl Fn() -> Station, tool: &str, check: impl Fn(&Station)) {
    for fuse in 1.. {
        let station = with_fuse(prepare());
        if station.sh(&format!("FUSE={fuse} TOOL=$$ exec {tool}")).status == 0 {
            return assert!(fuse > 3, "{tool} was hardly ever killed");
        }
        eventually("the killed tool's children", || station.processes().is_empty());
        station.ok(tool);
        check(&station);
    }
}

#[test]
fn an_add_is_finished() {
    let prepare = || {
        let station = Station::plain().set_text("worktree.setup", "touch node_modules");
        station.ok("echo s >.env; echo .env >.worktreeinclude");
        station
    };
    at_every_point(prepare, "grid-worktree add app-1", |station| {
        station.within("app-1", "git diff --quiet HEAD; test -e .env; test -e node_modules");
        assert_eq!(
            station.ok("git worktree list --porcelain | grep -c -e ^worktree -e ^locked").text(),
            "2"
        );
        assert_eq!(station.ok("grid-land app-1").job()["land"]["outcome"], "no_change");
    });
}

#[test]
fn a_landing_gives_one_commit() {
    let prepare = || worked("echo x >>f").set_text("land.verify", "date +%N >litter");
    at_every_point(prepare, "grid-land app-1", |station| {
        assert_eq!(
            station.ok(r#"git -C "$REMOTE" log --format=%s --name-only main..grid/app-1"#).text(),
            "Work on app-1\n\nf"
        );
    });
}

#[test]
fn a_reap_loses_nothing_and_leaves_nothing() {
    at_every_point(
        || worked("echo x >work; echo s >.env"),
        "grid-reap --all --wait --allow uncommitted",
        |station| {
            assert_eq!(
                station
                    .ok(
                        "git branch --list 'grid/*'; git worktree list | sed 1d; find '../my répo.grid' -type f"
                    )
                    .text(),
                ""
            );
            assert_eq!(station.ok("grid-worktree restore app-1 >/dev/null; cd '../my répo.grid'/app/app-1; cat work .env").text(), "x\ns");
        },
    );
}

#[test]
fn half_a_checkout_is_never_used_and_is_made_again() {
    let station = Station::plain();
    // The tool dies first. One that saw its git die would clear up after it.
    station.ok("echo 'f filter=slow' >.gitattributes; git add .; git commit -qm filter; git push -q origin main
        git config filter.slow.smudge 'test -e ~/fast || kill -9 $(cat ~/tool) $PPID; cat'");
    station.sh("echo $$ >~/tool; exec grid-worktree add app-1").exits(137);
    station.sh("grid-land app-1").fails(3, "not_provisioned");
    station.within("app-1", "echo mine >notes");
    station.ok("touch ~/fast; grid-spawn run app-1 -- git diff --quiet HEAD");
    assert_eq!(station.ok("cat .git/grid-repo/salvage/*/files/notes").text(), "mine");
    removed(&station, "");
}

#[test]
fn a_killed_set_up_runs_again_and_spares_what_was_written_since() {
    let station = Station::plain()
        .set_text("worktree.setup", "echo begun >~/setup; test -e ~/fast || sleep 300");
    let add = station.background("exec grid-worktree add app-1");
    station.await_line("setup");
    add.signal(Signal::SIGKILL);
    eventually("the set-up command to end", || station.processes().is_empty());
    station.sh("grid-land app-1").fails(3, "not_provisioned");
    station.within("app-1", "echo mine >work");
    station.ok("touch ~/fast; grid-worktree add app-1");
    refused(&station, "", "gate_blocked");
}

#[test]
fn locks_that_a_killed_git_left_are_mended() {
    let station = worked("echo x >>f");
    station.ok("cd .git; mkdir -p refs/remotes/origin/grid; git push -q origin $(git commit-tree -p main -m next main^{tree}):main
        git update-ref refs/remotes/origin/main main
        touch -d '1 hour ago' worktrees/app-1/index.lock worktrees/app-1/HEAD.lock refs/heads/grid/app-1.lock refs/heads/grid/app-2.lock refs/remotes/origin/main.lock packed-refs.lock");
    station.ok("grid-land app-1 | grid-reap --wait; grid-worktree add app-2");
    assert_eq!(station.ok("git branch --list 'grid/*' --format='%(refname:short)'; find .git -name '*.lock' -not -path '.git/grid*'").text(), "grid/app-2");
}

#[test]
fn a_lock_that_a_live_git_holds_is_left() {
    let station = worked("echo x >>f");
    let editor = "GIT_EDITOR='echo open >~/editor; sleep 300 #'";
    let commit =
        station.background(&format!("cd '../my répo.grid'/app/app-1; {editor} exec git commit -a"));
    station.await_line("editor");
    station.sh("grid-land app-1").fails(3, "busy");
    station.ok("test -e .git/worktrees/app-1/index.lock");
    commit.signal(Signal::SIGKILL);
    station.ok("grid-land app-1");
}

#[test]
fn a_torn_registration_stops_no_bead() {
    for tear in ["printf %040d 0 >HEAD", ": >commondir", r#"rm -r "$PWD""#] {
        let station = Station::plain().set_text("worktree.fetch_age", "0s");
        station.ok("git worktree add -q --no-checkout --lock --reason 'grid is making this worktree' -b grid/app-1 '../my répo.grid'/app/app-1");
        super::elsewhere(&station, "git commit -q --allow-empty -m next; git push -q");
        station.ok(&format!(
            "(cd .git/worktrees/app-1; {tear}); grid-worktree add app-2 app-1; git fsck"
        ));
    }
}
