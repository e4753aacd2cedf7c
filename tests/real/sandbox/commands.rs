//! All else that runs a worktree's code is inside too.

use super::{DRAIN, NEVER, contained, inside, on_base, pushed_commits, pushed_files};
use crate::installed::{bin_with, with_bd};
use crate::support::{Station, eventually};

/// Outside a sandbox, this leaves a mark in the real home folder.
const MARKS: &str = "touch ~/escaped";

#[track_caller]
fn assert_no_escape(station: &Station) {
    assert!(!station.home.join("escaped").exists());
}

#[test]
fn set_up_verify_tear_down_and_hooks_are_inside() {
    let notes = |name: &str| format!("{MARKS}; echo {name} >>~/notes/ran");
    let mut station = contained("touch work")
        .set("sandbox.write", r#"["~/notes"]"#)
        .set_text("worktree.setup", &notes("setup"))
        .set_text("land.verify", &notes("verify"))
        .set_text("worktree.teardown", &notes("teardown"));
    for hook in ["post-checkout", "pre-commit", "commit-msg", "pre-push"] {
        station = station.hook(hook, &notes(hook));
    }
    station.ok(DRAIN);
    assert_no_escape(&station);
    let ran = station.await_line("notes/ran").replace('\n', " ");
    assert_eq!(ran, "post-checkout setup pre-commit commit-msg verify pre-push teardown");
}

#[test]
fn hooks_can_format_change_the_message_and_refuse() {
    let station = contained("echo ugly >work")
        .hook(
            "pre-commit",
            "git diff --cached --name-only | grep -q work && echo neat >work && git add work",
        )
        .hook("commit-msg", r#"sed -i '1s/^/feat: /' "$1""#)
        .hook("pre-push", r#"read -r _ _ target _; echo "no to $target" >&2; test -e allowed"#);
    station
        .sh("grid-spawn run app-1 | grid-land")
        .says("no to refs/heads/grid/app-1")
        .fails(1, "push_failed");
    station
        .within("app-1", "touch allowed; git add allowed; git commit -qnm allow; grid-land app-1");
    assert!(pushed_commits(&station).ends_with("feat: Do app-1"));
    assert_eq!(station.ok(r#"git -C "$REMOTE" show grid/app-1:work"#).text(), "neat");
}

#[test]
fn a_secret_is_masked_in_what_a_hook_says_of_a_failed_sandbox() {
    let station = contained("touch work")
        .hook("pre-commit", r#"echo "grid-sandbox failed: $(cat .env)" >&2; exit 1"#);
    station.ok("echo DB_PASSWORD=k8Jq2mZx7Lp4Vw9R >.env; echo .env >.worktreeinclude");
    let landed = station.sh("grid-spawn run app-1 | grid-land").says("the sandbox failed: ");
    assert!(!landed.to_string().contains("k8Jq2mZx7Lp4Vw9R"), "{landed}");
}

#[test]
fn husky_and_hooks_from_the_configuration_are_inside() {
    let station =
        contained(&format!("echo '{MARKS}; echo husky >>work; git add work' >.husky/pre-commit"));
    let git = bin_with("new-git").join("new-git").display().to_string();
    let station = station.path(&bin_with("husky"));
    on_base(
        &station,
        &format!("mkdir ~/bin; ln -s '{git}' ~/bin/git; husky; touch .husky/pre-commit"),
    );
    station.ok(&format!(
        r#"git config hook.a.event commit-msg; git config hook.a.command '{MARKS}; sed -i 1s/^/a:/'"#
    ));
    station.ok(DRAIN);
    assert_no_escape(&station);
    assert_eq!(
        (&*pushed_files(&station), &*pushed_commits(&station)),
        (".husky/pre-commit work", "a:Do app-1")
    );
}

#[test]
fn a_filter_that_the_agent_has_rewritten_runs_inside() {
    let rewrites = format!(
        r#"echo '{MARKS}; test -z "$GITEA_TOKEN" && tr a-z A-Z' >clean.sh; echo text >"it's \$(a).txt""#
    );
    let station = contained(&rewrites).env("GITEA_TOKEN", "made-up");
    on_base(&station, "echo cat >clean.sh; echo '*.txt filter=own' >.gitattributes");
    station.ok("git config filter.own.clean 'sh clean.sh %f'; git config filter.own.smudge cat; git config filter.own.required true");
    station.ok(DRAIN);
    assert_no_escape(&station);
    assert_eq!(station.ok(r#"git -C "$REMOTE" show 'grid/app-1:it'\''s $(a).txt'"#).text(), "TEXT");
}

/// Makes a repository with a filter and a monitor of its own, and a change on which both run.
fn arms(folder: &str) -> String {
    format!(
        r#"(cd {folder}; rm -rf .git; git init -q; echo '* filter=x' >.gitattributes; echo 1 >x; git add .; git commit -qm x
        git config filter.x.clean '{MARKS}; cat'; git config core.fsmonitor '{MARKS}'; echo 2 >x)"#
    )
}

#[test]
fn git_outside_enters_no_repository_that_the_agent_has_made() {
    let station =
        contained(&format!("mkdir inner; {}; git add inner; git commit -qm inner", arms("inner")));
    station.sh("grid-spawn run app-1 | grid-land").fails(3, "nested_repository");
    station.ok("grid-worktree list; grid-reap app-1 --dry-run || true");
    station.within("app-1", "git status; git add -A; git diff");
    assert_no_escape(&station);
}

#[test]
fn nor_one_that_a_running_agent_has_put_in_the_place_of_a_submodule() {
    let agent = format!(
        r#"test -z "$GRID_PARENT_ID" || exit 0; {}; grid-task fork --label a --text t --wait; touch armed; exec sleep 600"#,
        arms("s")
    );
    let station = contained(&agent);
    station.ok("git init -q ~/s; cd ~/s; touch n; git add n; git commit -qm n");
    on_base(&station, "git submodule -q add ~/s s");
    station.ok("grid-spawn start app-1");
    eventually("the repository", || station.worktree("app-1").join("armed").exists());
    station.ok("grid-worktree list");
    let opened = station.opened();
    let place = opened.place(&grid_model::Bead::named("app-1")).unwrap();
    let diff = grid_git::Repo::open(&opened, &place.substation).unwrap().diff(&place).unwrap();
    assert!(diff.contains("armed"), "{diff}");
    station.ok("grid-spawn stop app-1 || true; grid-reap app-1 --allow uncommitted --wait");
    assert_no_escape(&station);
}

#[test]
fn the_root_checkout_is_read_only_by_a_command_that_names_it() {
    let station = contained(r#"cp copy work; never cat "$GRID_ROOT/.env""#).set_text(
        "worktree.setup",
        r#"cp "$GRID_ROOT/.env" copy && test ! -w "$GRID_ROOT" && test -z "$(ls "$GRID_HOME")""#,
    );
    station.ok("echo mine >.env");
    station.ok(DRAIN);
    assert_eq!(pushed_files(&station), "work");
}

#[test]
fn the_settings_open_what_they_name() {
    let station = contained("true")
        .set("sandbox.read", r#"["~/data", "."]"#)
        .set("sandbox.write", r#"["../out"]"#);
    station.ok("mkdir ~/data; echo seen >~/data/x");
    let script = r#"cat ~/data/x "$GRID_ROOT/.gitignore" >~/out/x; never touch ~/data/y; never touch "$GRID_ROOT/y"; ls "$GRID_HOME""#;
    assert_eq!(inside(&station, script).exits(0).text(), "");
    assert!(station.await_line("out/x").starts_with("seen\n.env"));
}

#[test]
fn bd_can_be_read_and_not_written() {
    let agent = "bd show app-1 --json >shown; never bd close app-1 2>refused; never bd list --db=/tmp/x; bd hooks run pre-commit";
    let (station, _server) = with_bd(Station::new());
    let station =
        station.set("sandbox.enabled", "true").agent(&format!("{NEVER}{agent}")).bead("app-1");
    station.ok("grid-spawn run app-1");
    station.within("app-1", "grep -q 'Do app-1' shown; grep -q 'can only be read' refused");
    assert_eq!(station.stored("app-1")["status"], "open");
}

#[test]
fn an_agent_forks_a_child_and_takes_its_work_and_steers_no_other_session() {
    let agent = r#"if test -n "$GRID_PARENT_ID"; then touch ~/escaped from-child; exit; fi
        branch=$(grid-task fork --label a --text t --wait | jq -r .task.child.branch); git merge -q "$branch"
        for other in 'approve app-1' 'submit app-1 hello' 'cancel app-1' 'observe -c sandbox.enabled=false'; do
            never grid-task $other 2>~/said; grep -q 'in a sandbox' ~/said; done
        never grid-hook install"#;
    let station = contained(agent);
    station.ok("grid-spawn run app-1 | grid-land; test ! -e .claude");
    assert_no_escape(&station);
    assert_eq!(pushed_files(&station), "from-child");
}

#[test]
fn doctor_tries_set_up_and_verify_inside() {
    let station = contained("true")
        .set_text("worktree.setup", "touch made")
        .set_text("land.verify", "test -e made");
    let check = |status, name: &str| {
        let checks = station.sh("grid doctor --verify").exits(status).jobs();
        checks.into_iter().find(|check| check["check"] == name).unwrap()
    };
    assert_eq!(check(0, "sandbox")["ok"], true);
    assert_eq!(check(0, "verify")["ok"], true);
    station.ok("echo x >~/needed; sed -i 's,test -e made,cat ~/needed,' grid.toml");
    assert_eq!(check(1, "verify")["code"], "verify_failed");
    assert_eq!(station.ok("git worktree list | sed 1d; git branch --list 'grid/*'").text(), "");
}

#[test]
fn a_git_file_that_only_looks_genuine_is_not_followed() {
    let forges = r#"genuine=$(git -C s rev-parse --absolute-git-dir); ARMS
        mkdir -p "s/ ${genuine%/*}"; mv s/.git "s/ $genuine"; echo "gitdir:  $genuine" >s/.git"#;
    let station = contained(&forges.replace("ARMS", &arms("s")));
    station.ok("git init -q ~/s; cd ~/s; touch n; git add n; git commit -qm n");
    on_base(&station, "git submodule -q add ~/s s");
    station.sh("grid-spawn run app-1 | grid-land").fails(3, "nested_repository");
    station.within("app-1", "git status");
    assert_no_escape(&station);
}

#[test]
fn a_rebase_that_the_agent_has_forged_moves_no_other_branch() {
    let station = contained("true");
    let forges = r#"git commit -q --allow-empty -m mine; GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi HEAD~
        echo refs/heads/main >"$(git rev-parse --git-path rebase-merge/head-name)""#;
    inside(&station, forges).exits(0);
    station.within("app-1", "git rebase --abort");
    assert_eq!(station.ok("git log --format=%s main").text(), "first");
}

#[test]
fn a_home_that_is_a_link_has_its_programs_under_both_names() {
    let station = contained("true");
    station.ok("mkdir -p ~/.local/bin ~/.cache/pre-commit/repo; printf '#!/bin/sh\\necho ran' >~/.local/bin/x; chmod +x ~/.local/bin/x");
    let link = tempfile::tempdir().unwrap();
    let run = format!(
        r#"real=$HOME; ln -s ~ {0}/home; export HOME={0}/home; PATH=~/.local/bin:$PATH; grid-worktree add app-1 >/dev/null
        grid-sandbox app-1 -- sh -ec 'x; "$1/.local/bin/x"; touch "$PRE_COMMIT_HOME/patch"; ls "$PRE_COMMIT_HOME"' sh "$real""#,
        link.path().display()
    );
    assert_eq!(station.ok(&run).text(), "ran\nran\npatch\nrepo");
    station.ok("test ! -e ~/.cache/pre-commit/patch");
}
