//! Commit, verify, push.

use serde_json::json;

use super::{elsewhere, removed, worked};
use crate::support::Station;

const PUSHED: &str = r#"git -C "$REMOTE" log --format=%s --branches='grid/*' --not main"#;

#[test]
fn landing_twice_gives_one_commit() {
    let station = worked("echo x >>f; echo y >'new é'; rm .gitignore");
    let (first, second) =
        (station.ok("grid-land app-1").job(), station.ok("grid-land app-1").job());
    let head = station.ok(r#"git -C "$REMOTE" rev-parse grid/app-1"#);
    assert_eq!(
        first["land"],
        json!({"outcome": "landed", "head": head.text(), "committed": true, "pushed": true})
    );
    assert_eq!(
        second["land"],
        json!({"outcome": "landed", "head": head.text(), "committed": false, "pushed": true})
    );
    assert_eq!(
        station.within("app-1", &format!("git status --porcelain; {PUSHED}")).text(),
        "Work on app-1"
    );
}

#[test]
fn no_change_pushes_nothing() {
    for work in [
        "true",
        "echo s >.env",
        "echo x >>f; git commit -qam x; git revert --no-edit HEAD",
        "echo x >>f; git add f; git show HEAD:f >f",
    ] {
        let station = worked(work);
        assert_eq!(station.ok("grid-land app-1").job()["land"]["outcome"], "no_change", "{work}");
        assert_eq!(station.ok(r#"git -C "$REMOTE" branch --list 'grid/*'"#).text(), "");
        removed(&station, "");
    }
}

#[test]
fn the_work_of_a_crashed_attempt_lands_after_the_next() {
    let station = Station::plain();
    station.sh("grid-spawn run app-1 -- sh -c 'echo a >>f; git commit -qam a; echo b >>f; kill -9 $$' | grid-land").exits(1);
    station.ok("grid-worktree add app-1 | grid-spawn run -- grep -x b f | grid-land");
    assert_eq!(station.ok(r#"git -C "$REMOTE" show grid/app-1:f | tail -n 2"#).text(), "a\nb");
}

#[test]
fn all_kinds_of_change_are_committed() {
    let cases = [
        ("git update-index --assume-unchanged f; echo x >>f", "M\tf"),
        ("rm f; mkdir f; echo x >f/x", "D\tf\nA\tf/x"),
        ("git mv f g; rm g; echo x >':(x) *'", "A\t:(x) *\nD\tf"),
        ("git rm -q --cached f; echo f >>.gitignore", "M\t.gitignore\nD\tf"),
        ("echo x >new; git add -N new", "A\tnew"),
        ("git checkout -q --detach; echo x >>f; git commit -qam x; echo y >y", "M\tf\nA\ty"),
    ];
    for (work, change) in cases {
        let station = worked(work);
        station.ok("grid-land app-1");
        assert_eq!(
            station
                .ok(r#"git -C "$REMOTE" diff --name-status --no-renames main grid/app-1"#)
                .text(),
            change,
            "{work}"
        );
        removed(&station, "");
    }
}

#[test]
fn what_cannot_be_committed_truly_is_refused() {
    let cases = [
        (
            "git switch -qc side; echo a >>f; git commit -qam a; git switch -q -; echo b >>f; git commit -qam b; ! git merge side",
            "operation_unfinished",
        ),
        (
            "echo a >>f; git stash -q; echo b >>f; git commit -qam b; ! git stash pop",
            "operation_unfinished",
        ),
        ("echo a >>f; git commit -qam a; git checkout -q --detach HEAD~; echo b >>f", "off_branch"),
        (
            "echo a >>f; git stash -q; echo b >>f; git commit -qam b; ! git stash pop; git add f",
            "operation_unfinished",
        ),
        ("git init -q inner; git -C inner commit -q --allow-empty -m x", "nested_repository"),
        (
            "git init -q inner; git -C inner commit -q --allow-empty -m x; git add inner 2>/dev/null",
            "nested_repository",
        ),
        ("grid-spawn start app-1 -- sleep 300; echo x >>f", "agent_running"),
    ];
    for (work, code) in cases {
        let station = worked(work);
        assert_eq!(station.sh("grid-land app-1").fails(3, code)["land"]["outcome"], "failed");
        assert_eq!(station.ok(PUSHED).text(), "");
    }
    Station::plain().sh("grid-land app-1").fails(1, "no_worktree");
}

#[test]
fn no_push_setting_moves_anything_but_the_beads_branch() {
    let station = worked("git config push.default upstream; git config push.followTags true; git config remote.origin.push +refs/heads/*:refs/heads/*
        git branch -qu origin/main; echo x >>f; git commit -qam x; git tag -am v v1");
    station.ok("git commit -q --allow-empty -m local; grid-land app-1");
    assert_eq!(
        station
            .ok(r#"git -C "$REMOTE" for-each-ref --format='%(refname:short) %(subject)'"#)
            .text(),
        "grid/app-1 x\nmain first"
    );
}

#[test]
fn a_colleagues_commits_are_never_overwritten() {
    let station = worked("echo x >>f; grid-land app-1");
    elsewhere(
        &station,
        "git checkout -q grid/app-1; echo t >t; git add t; git commit -qm theirs; git push -q",
    );
    assert_eq!(station.ok("grid-land app-1").job()["land"]["outcome"], "landed");
    station.within("app-1", "echo y >>f");
    station.sh("grid-land app-1").says("git merge origin/grid/app-1").fails(3, "remote_diverged");
    assert_eq!(station.ok(PUSHED).text(), "theirs\nWork on app-1");
    station.within("app-1", "git merge -q --no-edit origin/grid/app-1; grid-land app-1");
    assert!(station.ok(PUSHED).stdout.contains("theirs"));
}

#[test]
fn verify_must_pass_and_its_output_is_kept() {
    let station = worked("echo x >>f");
    for (command, limit, words) in [
        ("echo 2 tests failed; exit 1", "5m", "2 tests failed"),
        ("no-such-program", "5m", "not found"),
        ("sleep 300", "4s", "did not finish"),
    ] {
        let job = station
            .sh(&format!(
                "grid-land app-1 -c land.verify='echo begun; {command}' -c land.verify_timeout={limit}"
            ))
            .says(words)
            .fails(1, "verify_failed");
        assert_eq!(
            (&job["land"]["outcome"], &job["land"]["pushed"]),
            (&json!("failed"), &json!(false))
        );
        assert!(
            std::fs::read_to_string(job["land"]["verify_log"].as_str().unwrap())
                .unwrap()
                .starts_with("begun")
        );
    }
    assert_eq!(station.ok(PUSHED).text(), "");
}

#[test]
fn what_verify_leaves_neither_lands_nor_blocks() {
    let station = worked("echo x >>f")
        .set_text("land.verify", "echo run >>~/runs; date +%N >report; echo formatted >>f");
    station.ok("grid-land app-1; grid-land app-1");
    assert_eq!((station.ok(PUSHED).text(), &*station.await_line("runs")), ("Work on app-1", "run"));
    assert!(removed(&station, "")["reap"]["salvage"]["ref"].is_string());
}

#[test]
fn hooks_and_signing_are_never_skipped() {
    for (hook, code) in [
        ("pre-commit", "commit_failed"),
        ("commit-msg", "commit_failed"),
        ("pre-push", "push_failed"),
    ] {
        let station = worked("echo x >>f")
            .hook(hook, r#"echo "no, in $(basename "$PWD"), nested $GRID_NESTED" >&2; exit 1"#);
        station.sh("grid-land app-1").says("no, in app-1, nested 1").fails(1, code);
        assert_eq!(station.ok(PUSHED).text(), "");
    }
    for signer in ["read phrase </dev/tty", "sleep 300"] {
        let station =
            worked("echo x >>f; git config commit.gpgSign true").script("../bin/gpg", signer);
        station.sh("grid-land app-1 -c git.timeout=5s").says("signing").fails(1, "commit_failed");
        assert_eq!(station.ok(PUSHED).text(), "");
    }
}

#[test]
fn a_hook_that_turns_the_repository_bare_is_reported() {
    let station = worked("echo x >>f")
        .hook("pre-push", "mkdir -p ~/elsewhere; cd ~/elsewhere; git init -q --bare");
    station.sh("grid-land app-1").says("core.bare").says("pre-push").fails(1, "repository_bare");
    station.sh("grid-worktree add app-2").fails(1, "repository_bare");
    station.sh("grid-spawn run app-1 -- true").fails(1, "repository_bare");
}

#[test]
fn the_commit_message_holds_the_title_as_text() {
    let title = "#1 -m `id` $(touch ~/pwned) {{ 1 + 1 }} \"é\"";
    let job = json!({"id": "app-1", "title": title}).to_string();
    let station = worked("echo x >>f; git config commit.cleanup strip");
    station.feed("grid-land", &*job).exits(0);
    assert_eq!(
        station.within("app-1", "git log -1 --format=%B; test ! -e ~/pwned; echo y >>f").text(),
        format!("{title}\n\nBead: app-1")
    );
    station
        .feed("grid-land -c 'land.commit_message=fix({{ bead.id }}): {{ bead.title }}'", job)
        .exits(0);
    assert_eq!(
        station.within("app-1", "git log -1 --format=%B").text(),
        format!("fix(app-1): {title}")
    );
}

#[test]
fn no_identity_is_named() {
    let station = worked(
        "echo x >>f; git config --global --remove-section user; git config user.useConfigOnly true",
    );
    station.sh("grid-land app-1").says("user.email").fails(1, "no_identity");
}

#[test]
fn what_verify_left_does_not_decide_the_next_verify() {
    let station =
        worked("echo x >>f").set_text("land.verify", "test -e made || { touch made; exit 1; }");
    for _ in 0..2 {
        let job = station.sh("grid-land app-1").says("changed made").fails(1, "verify_failed");
        assert_eq!(job["land"]["left_out"], json!(["made"]));
    }
    station.within("app-1", "touch made; grid-land app-1; git cat-file -e HEAD:made");
}

#[test]
fn what_a_commit_hook_leaves_makes_no_second_commit() {
    let station = worked("echo x >>f").hook("pre-commit", "echo more >>f");
    station.ok("grid-land app-1; grid-land app-1").says("changed f");
    assert_eq!(station.ok(PUSHED).text(), "Work on app-1");
    removed(&station, "");
    assert_eq!(
        station.ok("grid-worktree restore app-1 | grid-land").job()["land"]["committed"],
        false
    );
}

#[test]
fn taking_back_all_that_was_pushed_is_pushed_too() {
    let station = worked("echo x >new; grid-land app-1; rm new; grid-land app-1");
    station.ok(r#"git -C "$REMOTE" diff --quiet main grid/app-1"#);
}

#[test]
fn work_is_measured_against_the_base_that_it_forked_from() {
    let station = Station::plain();
    station.ok(r#"git push -q origin main:other; echo x >>f; git commit -qam x; git push -q origin main; grid-worktree add app-1
        git -C "$REMOTE" symbolic-ref HEAD refs/heads/other; grid-worktree register"#);
    assert_eq!(station.ok("grid-land app-1").job()["land"]["outcome"], "no_change");
}
