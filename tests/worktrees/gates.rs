//! What blocks a reap, and what does not.

use serde_json::json;

use super::{elsewhere, message, refused, removed, worked};

#[test]
fn a_clean_worktree_is_removed_and_then_absent() {
    let station = worked("true");
    let reap = &removed(&station, "")["reap"];
    assert_eq!(
        *reap,
        json!({"outcome": "removed", "gates": {"uncommitted": "clear", "unpushed": "clear", "stashed": "clear"}})
    );
    assert_eq!(station.ok("grid-reap app-1").job()["reap"]["outcome"], "absent");
    assert_eq!(station.ok("find '../my répo.grid' -type f").text(), "");
}

#[test]
fn no_setting_or_index_flag_hides_work() {
    let cases = [
        ("echo x >new", "new"),
        ("rm f", "f"),
        ("echo x >>f; git add f; git show HEAD:f >f", "f"),
        ("git config status.showUntrackedFiles no; mkdir d; echo x >d/new", "d/new"),
        ("git update-index --assume-unchanged f; echo x >>f", "f"),
        ("git update-index --skip-worktree f; echo x >>f", "f"),
        ("git update-index --skip-worktree f; rm f", "f"),
        ("git update-index --index-version 4 --assume-unchanged f; echo x >>f", "f"),
        ("git update-index --assume-unchanged f; git update-index --split-index; echo x >>f", "f"),
        ("git config core.ignoreStat true; rm f; git checkout f; echo x >>f", "f"),
        ("git config core.ignoreCase true; echo x >F", "F"),
        ("git config core.fileMode false; chmod +x f", "f"),
        (r#"git config core.fsmonitor 'printf "t\0" #'; git status; git status; echo x >>f"#, "f"),
        ("git init -q inner; git -C inner commit -q --allow-empty -m x", "inner"),
    ];
    for (work, name) in cases {
        let job = refused(&worked(work), "", "gate_blocked");
        assert_eq!(job["reap"]["gates"]["uncommitted"], "present", "{work}");
        assert!(message(&job).contains(&format!("({name})")), "{work}: {job}");
    }
}

#[test]
fn a_sparse_checkout_is_no_work() {
    removed(&worked("git sparse-checkout set --no-cone /.gitignore; test ! -e f"), "");
}

#[test]
fn a_commit_that_the_remote_lacks_blocks_wherever_it_is() {
    let commit = "echo a >>f; git commit -qam 'only here'";
    for work in [
        "COMMIT",
        "git checkout -q --detach; COMMIT",
        "git switch -qc other; COMMIT",
        "COMMIT; git checkout -q --detach HEAD~",
    ] {
        let job = refused(&worked(&work.replace("COMMIT", commit)), "", "gate_blocked");
        assert_eq!(
            job["reap"]["gates"],
            json!({"uncommitted": "clear", "unpushed": "present", "stashed": "clear"})
        );
        assert!(message(&job).contains("only here"), "{job}");
    }
}

#[test]
fn a_stale_tracking_ref_proves_nothing() {
    let station = worked(
        r#"echo a >>f; git commit -qam a; git push -q origin HEAD; git -C "$REMOTE" branch -qD grid/app-1"#,
    );
    assert_eq!(refused(&station, "", "gate_blocked")["reap"]["gates"]["unpushed"], "present");
}

#[test]
fn a_commit_under_a_colleagues_newer_one_is_pushed() {
    let station = worked("echo a >>f; git commit -qam a; git push -qu origin HEAD");
    elsewhere(
        &station,
        "git checkout -q grid/app-1; git commit -q --allow-empty -m b; git push -q",
    );
    removed(&station, "");
    assert_eq!(station.ok("git config --list | grep grid/app-1 || true").text(), "");
}

#[test]
fn only_stashes_that_may_be_this_branchs_block() {
    let station = worked("true");
    station.ok("echo x >>f; git stash -q");
    removed(&station, "");
    for stash in [
        "git stash -q",
        "git stash push -qm 'On main: no'",
        "git checkout -q --detach; git stash -q; git checkout -q -",
    ] {
        let job = refused(&worked(&format!("echo x >>f; {stash}")), "", "gate_blocked");
        assert_eq!(job["reap"]["gates"]["stashed"], "present");
        assert!(message(&job).contains("stash@{0}"));
    }
}

#[test]
fn a_probe_that_fails_blocks_whatever_is_allowed() {
    let all = "--allow uncommitted,unpushed,stashed";
    let station = worked(r#"echo junk >"$(git rev-parse --git-dir)/index""#);
    assert_eq!(
        refused(&station, all, "probe_failed")["reap"]["gates"]["uncommitted"],
        "probe_error"
    );
    let station = worked(r#"mv "$REMOTE" ~/gone"#);
    assert_eq!(
        refused(&station, all, "probe_failed")["reap"]["gates"],
        json!({"uncommitted": "clear", "unpushed": "probe_error", "stashed": "clear"})
    );
    let station = worked(
        r#"echo x >>f; git stash -q; s=$(git rev-parse stash); rm -f "$ROOT/.git/objects/$(echo $s | sed 's,..,&/,')""#,
    );
    assert_eq!(refused(&station, all, "probe_failed")["reap"]["gates"]["stashed"], "probe_error");
}

#[test]
fn a_folder_that_git_cannot_read_is_a_probe_error() {
    let station = worked("mkdir shut; echo x >shut/work; chmod 0 shut");
    // root reads everything, unless it gives up the right to.
    let humble = r#"$(test "$(id -u)" != 0 || echo setpriv --bounding-set=-dac_override,-dac_read_search --inh-caps=-all)"#;
    let job = station
        .sh(&format!("{humble} grid-reap app-1 --allow uncommitted"))
        .fails(3, "probe_failed");
    assert!(message(&job).contains("shut"), "{job}");
    station.within("app-1", "chmod 700 shut");
}

#[test]
fn allow_overrides_only_the_gates_that_it_names() {
    let station = worked("echo a >>f; git commit -qam a; echo b >>f");
    let job = refused(&station, "--allow uncommitted", "gate_blocked");
    assert!(message(&job).contains("unpushed") && !message(&job).contains("uncommitted"));
    let gates = &removed(&station, "--allow uncommitted,unpushed")["reap"]["gates"];
    assert_eq!(
        *gates,
        json!({"uncommitted": "present", "unpushed": "present", "stashed": "clear"})
    );
    station.sh("grid-reap app-1 --allow everything").exits(2).says("the gates are");
}

#[test]
fn a_lock_or_an_unfinished_operation_blocks_with_clear_gates() {
    let all = "--allow uncommitted,unpushed,stashed";
    let job = refused(&worked("git worktree lock --reason 'on a stick' ."), all, "worktree_locked");
    assert!(message(&job).contains("on a stick"));
    let sides = "git switch -qc side; echo a >>f; git commit -qam a; git switch -q -; echo b >>f; git commit -qam b;";
    let operations = [
        "git bisect start",
        "git merge -q --no-commit -s ours side",
        "GIT_SEQUENCE_EDITOR='echo break >' git rebase -qi HEAD~",
        "! git cherry-pick side",
        "git revert -n HEAD",
        "! git merge --squash side",
    ];
    for operation in operations {
        refused(&worked(&format!("{sides} {operation}")), all, "operation_unfinished");
    }
}

#[test]
fn a_running_agent_blocks_though_it_has_written_nothing() {
    let station = worked("grid-spawn start app-1 -- sleep 300");
    refused(&station, "--allow uncommitted,unpushed,stashed", "agent_running");
    station.ok("grid-spawn stop app-1");
    removed(&station, "");
}

#[test]
fn the_tear_down_command_runs_first_and_can_stop_a_reap() {
    let station = worked("true").set_text(
        "worktree.teardown",
        "echo $GRID_BEAD_ID >>~/torn; echo x >litter; test -e ~/may",
    );
    assert_eq!(
        station.ok("grid-reap app-1 --dry-run; test ! -e ~/torn").job()["reap"]["outcome"],
        "would_remove"
    );
    station.sh("grid-reap app-1").fails(1, "teardown_failed");
    station
        .sh("grid-reap app-1 -c worktree.teardown='sleep 300' -c worktree.timeout=200ms")
        .says("did not finish")
        .fails(1, "teardown_failed");
    station.ok("touch ~/may");
    removed(&station, "");
    assert_eq!(station.await_line("torn"), "app-1\napp-1");
}

#[test]
fn what_is_written_while_the_remote_is_asked_is_not_lost() {
    // The remote answers only once the gates' own look at the files is over.
    let slow = r#"until test -e ~/looked; do sleep 0.02; done; echo x >"$TREES"/app/app-1/late; git-upload-pack"#;
    let station = worked("true");
    let git = station.ok("command -v git").text().to_owned();
    let station = station.script(
        "../bin/git",
        &format!(
            r#"{git} "$@"; was=$?; case "$*" in *" status "*) touch ~/looked; esac; exit $was"#
        ),
    );
    station
        .sh(&format!("git config remote.origin.uploadpack '{slow}'; grid-reap app-1"))
        .says("changed while")
        .fails(3, "busy");
    station.within("app-1", "test -e late");
}

#[test]
fn work_that_was_pushed_to_another_url_is_pushed() {
    for setting in
        ["remote.origin.pushurl ~/fork.git", r#"url.$HOME/fork.git.pushInsteadOf "$REMOTE""#]
    {
        let station = worked(&format!(
            "git init -q --bare ~/fork.git; git config {setting}; echo x >>f; grid-land app-1"
        ));
        removed(&station, "");
    }
}

#[test]
fn a_file_that_differs_from_the_start_is_no_work() {
    let station = crate::support::Station::plain();
    station.ok(r"printf 'a\r\n' >a.txt; git add .; git commit -qm crlf; echo '*.txt text' >.gitattributes; git add .gitattributes
        git commit -qm rule; git push -q origin main; grid-worktree add app-1");
    assert_eq!(station.ok("grid-land app-1").job()["land"]["outcome"], "no_change");
    removed(&station, "");
}
