//! Secrets, local files, large files and protected paths.

use serde_json::json;

use super::{
    DRAIN, assert_never_sent, assert_nothing_pushed, attempts, gate, on_base, prompt, proposal,
    pushed_files, work,
};
use crate::support::{Station, text_part, with_command_forge};

const KEY: &str = "made-up-key-0123456789";
const KEY_LINE: &str = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7Made5Up9Line";

fn token() -> String {
    format!("ghp_{}", "Zq7Wx4".repeat(6))
}

fn private_key() -> String {
    let name = "PRIVATE KEY";
    format!("printf '%s\\n' '-----BEGIN {name}-----' {KEY_LINE} '-----END {name}-----'")
}

#[test]
fn a_secret_starts_a_round_that_names_the_file_and_its_commits_never_go_out() {
    let deleted = format!("echo {} >leak; git add .; git commit -qm a; git rm -q leak", token());
    let key_file = format!("{} >leak", private_key());
    for (leaks, value) in [("env >leak", KEY), (&key_file, KEY_LINE), (&deleted, &token())] {
        let station = attempts(&[&format!("{leaks}; echo x >work"), "rm -f leak"]);
        let station = station.env("ANTHROPIC_API_KEY", KEY);
        let ran = station.ok(DRAIN);
        let told = prompt(&station, 2);
        assert!(told.contains("leak holds a"), "{told}");
        assert!(
            !told.contains(value) && !ran.stdout.contains(value) && !ran.stderr.contains(value)
        );
        assert_eq!(station.told("attempt.round.retired", "causes"), [json!(["withheld"])]);
        assert_eq!(pushed_files(&station), "work");
        assert_never_sent(&station, value);
    }
}

#[test]
fn a_key_is_known_to_a_landing_whose_own_environment_lacks_it() {
    let station = attempts(&["echo $ANTHROPIC_API_KEY >leak"]);
    station.ok(&format!("ANTHROPIC_API_KEY={KEY} grid-spawn run app-1"));
    station.sh("grid-land app-1").says("leak holds a secret").fails(3, "withheld");
    station.sh(&format!("grep -rl {KEY} .git/worktrees/app-1/grid.json .git/grid")).exits(1);
}

#[test]
fn a_password_from_a_copied_file_reaches_neither_the_remote_nor_the_pull_request() {
    let (station, _forge) = with_command_forge(attempts(&[
        "cp .env .env.example",
        "echo DB_PASSWORD= >.env.example; git commit -qam 'Was tr0ub4dor'; echo It was tr0ub4dor.",
    ]));
    station.ok("printf 'PORT=3000\\nDB_PASSWORD=tr0ub4dor\\n' >.env; echo .env >.worktreeinclude");
    station.ok(DRAIN);
    assert!(prompt(&station, 2).contains(".env.example holds a secret from .env"));
    assert_eq!(pushed_files(&station), ".env.example");
    assert_never_sent(&station, "tr0ub4dor");
    assert_eq!(
        text_part(proposal(&station)["body"].as_str().unwrap()),
        "It was [redacted].\n\nBead: app-1"
    );
    assert!(!proposal(&station).to_string().contains("tr0ub4dor"));
}

#[test]
fn a_secret_in_a_commits_message_is_masked_and_the_commits_are_otherwise_kept() {
    let station = Station::plain();
    let first =
        format!("echo a >a; git add a; git commit -qm 'Use {}' --author 'Ann <a@b>'", token());
    work(&station, &format!("{first}; echo b >b; git add b; git commit -qm Second"));
    station.ok("grid-land app-1");
    let log = station.ok(r#"git -C "$REMOTE" log --format='%an: %s' main..grid/app-1"#);
    assert_eq!(log.text(), "Tester: Second\nAnn: Use [redacted]");
    assert_never_sent(&station, &token());
}

#[test]
fn what_the_base_has_is_no_finding() {
    let station = Station::plain();
    on_base(
        &station,
        &format!("echo {} >sample; mkdir node_modules.d dist; touch dist/a", token()),
    );
    on_base(&station, "echo dist/ >>.gitignore");
    work(&station, "echo more >>sample; cp sample other; touch dist/b; git add -f dist/b");
    station.ok("grid-land app-1");
    assert_eq!(pushed_files(&station), "dist/b other sample");
}

#[test]
fn a_secret_that_a_merge_brings_in_is_found() {
    let station = Station::plain();
    work(&station, "echo a >a; git add a; git commit -qm a");
    on_base(&station, "echo b >b");
    let merge = "git merge -q --no-commit origin/main 2>/dev/null";
    station.within("app-1", &format!("{merge}; echo {} >>b; git commit -qam m", token()));
    station.sh("grid-land app-1").says("b holds a GitHub token").fails(3, "withheld");
}

#[test]
fn a_false_alarm_that_the_agent_leaves_is_waved_through_at_the_gate() {
    let station = attempts(&[&format!("{} >test.pem", private_key())]);
    station.sh(DRAIN).fails(3, "withheld");
    assert!(!prompt(&station, 2).is_empty() && prompt(&station, 3).is_empty());
    assert_nothing_pushed(&station);
    station.ok(gate(&station)["choices"][2].as_str().unwrap());
    assert_eq!(pushed_files(&station), "test.pem");
    assert_eq!(station.standing("app-1")["stage"], "in_review");
    assert_eq!(station.ok("grid-beadw gate").text(), "");
}

#[test]
fn env_files_and_dependency_folders_are_left_out_and_named() {
    let station = Station::plain();
    on_base(&station, ": >.gitignore");
    work(
        &station,
        "echo x >>f; git commit -qam work; echo A=1 >.env.local; touch .env.example
        mkdir -p node_modules/a py/bin; touch node_modules/a/index.js py/pyvenv.cfg py/bin/python",
    );
    let job = station.ok("grid-land app-1").says(".env.local is an env file").job();
    let withheld = job["land"]["withheld"].as_array().unwrap();
    let names: Vec<_> = withheld.iter().map(|one| &one["name"]).collect();
    assert_eq!(names, [".env.local", "node_modules", "py"]);
    assert_eq!(pushed_files(&station), ".env.example f");
    station.ok("grid-reap app-1 --wait; grid-worktree restore app-1");
    assert_eq!(station.within("app-1", "cat .env.local").text(), "A=1");
}

#[test]
fn local_files_that_were_committed_are_refused() {
    for (commits, words) in [
        ("touch .env.local", ".env.local is an env file"),
        ("mkdir -p a/__pycache__; touch a/__pycache__/b", "a/__pycache__ is a dependency folder"),
        ("ln -s / node_modules", "node_modules is a dependency folder"),
        (
            "mkdir -p a/logs; touch a/logs/x; echo other >.gitignore",
            "a/logs is ignored by the base",
        ),
    ] {
        let station = Station::plain();
        on_base(&station, "echo logs/ >>.gitignore");
        work(&station, &format!("{commits}; git add .; git commit -qm all"));
        station.sh("grid-land app-1").says(words).fails(3, "withheld");
        assert_nothing_pushed(&station);
    }
}

#[test]
fn a_tracked_file_may_be_moved_though_it_looks_like_a_local_one() {
    let station = Station::plain();
    on_base(&station, "mkdir -p old/node_modules; echo a >old/node_modules/a.js; git add -f old");
    work(&station, "git mv old new; echo b >new/node_modules/b.js; git add -f new");
    station.sh("grid-land app-1").says("is a dependency folder").fails(3, "withheld");
    station.within("app-1", "git rm -q new/node_modules/b.js; git commit -q --amend --no-edit");
    station.ok("grid-land app-1");
    assert_eq!(pushed_files(&station), "new/node_modules/a.js");
}

#[test]
fn a_file_that_is_too_large_starts_a_round() {
    let station = attempts(&["head -c 120000000 /dev/zero >big; echo x >work", "rm big"]);
    station.ok(DRAIN);
    assert!(prompt(&station, 2).contains("big has 114 MiB"));
    let sizes = r#"git -C "$REMOTE" cat-file --batch-all-objects --batch-check | grep 120000000"#;
    station.sh(sizes).exits(1);
    assert_eq!(pushed_files(&station), "work");
}

#[test]
fn a_workflow_waits_at_a_gate_until_a_person_waves_it_through() {
    let station = attempts(&["mkdir -p .github/workflows; echo on >.github/workflows/ci.yml"]);
    station.sh(DRAIN).fails(3, "protected_path");
    assert_eq!(prompt(&station, 2), "");
    assert_nothing_pushed(&station);
    station.ok(gate(&station)["choices"][2].as_str().unwrap());
    assert_eq!(pushed_files(&station), ".github/workflows/ci.yml");

    work(&station, "echo x >>f; grid-land app-1; echo more >>.github/workflows/ci.yml");
    station.sh("grid-land app-1").fails(3, "protected_path");
}

#[test]
fn the_settings_and_the_files_that_they_name_are_protected_unless_the_list_is_changed() {
    let station = Station::plain().set_text("agent.prompt", "task.md");
    on_base(&station, "echo Work >task.md");
    work(&station, "git rm -q task.md");
    station.sh("grid-land app-1").says("task.md").fails(3, "protected_path");
    station
        .within("app-1", "git reset -q --hard origin/main; touch grid.toml; git add -f grid.toml");
    station.sh("grid-land app-1").says("grid.toml").fails(3, "protected_path");
    station.sh("grid-land app-1 -c \"land.protect=['*.toml']\"").fails(3, "protected_path");
    station.ok("grid-land app-1 -c 'land.protect=[]'");
}

#[test]
fn a_workflow_that_comes_with_a_merge_of_the_base_is_no_change() {
    let station = Station::plain();
    work(&station, "echo a >a; grid-land app-1");
    on_base(&station, "mkdir -p .github/workflows; echo on >.github/workflows/ci.yml");
    station.within("app-1", "git merge -q --no-edit origin/main; grid-land app-1");
    assert_eq!(pushed_files(&station), "a");
}

#[test]
fn an_ignored_source_file_starts_a_round_and_a_builds_output_does_not() {
    let writes =
        "mkdir -p web/lib lib dist; echo true >web/lib/util.sh; touch app.ts lib/app.js dist/x.js";
    let station = attempts(&[writes, "git add -f web/lib/util.sh"]);
    let station = station.set_text("land.verify", "sh web/lib/util.sh; touch lib/made.sh");
    on_base(&station, "printf 'lib/\\ndist/\\n' >>.gitignore");
    station.ok(DRAIN);
    let told = prompt(&station, 2);
    assert!(told.contains("web/lib/util.sh is ignored") && !told.contains(".js"), "{told}");
    assert_eq!(pushed_files(&station), "app.ts web/lib/util.sh");
}

#[test]
fn a_dry_run_shows_what_would_be_published_and_held_back_and_changes_nothing() {
    let station =
        Station::plain().set_text("land.verify", "touch ~/ran").hook("pre-commit", "touch ~/ran");
    work(&station, "echo x >>f; echo A=1 >.env.local");
    let state =
        "git status --porcelain; git for-each-ref; cat \"$(git rev-parse --git-dir)/grid.json\"";
    let before = station.within("app-1", state).stdout;
    let job = station.ok("grid-land app-1 --dry-run").says("would push 1 commit, with f").job();
    assert_eq!(job["preview"]["commits"], json!(["Work on app-1\n\nBead: app-1\n"]));
    assert_eq!(job["preview"]["withheld"][0]["name"], ".env.local");
    assert_eq!(station.within("app-1", state).stdout, before);

    station.within("app-1", &format!("echo {} >leak", token()));
    let job = station.sh("grid-land app-1 --dry-run").fails(3, "withheld");
    assert_eq!(job["preview"]["files"], json!(["f", "leak"]));
    station.ok("grid-land app-1 --dry-run --allow secret; test ! -e ~/ran");
    station.sh("grid-land app-1").fails(3, "withheld");
    assert_nothing_pushed(&station);
}

#[test]
fn waving_a_finding_through_publishes_no_secret_that_was_removed() {
    let station = Station::plain();
    let token = token();
    work(&station, &format!("echo {token} >leak; {} >test.pem", private_key()));
    station.sh("grid-land app-1").fails(3, "withheld");
    station.within("app-1", "rm leak; grid-land app-1 --allow secret");
    assert_eq!(pushed_files(&station), "test.pem");
    assert_never_sent(&station, &token);
}

#[test]
fn a_short_password_that_the_settings_pass_on_is_a_secret_and_an_address_is_none() {
    let station = Station::plain()
        .set("agent.pass_env", r#"["DB_PASS", "KEYCLOAK_URL"]"#)
        .env("DB_PASS", "hunter2")
        .env("KEYCLOAK_URL", "http://localhost:8080");
    station.ok("grid-spawn run app-1 -- sh -c 'echo $KEYCLOAK_URL >address' | grid-land");
    let leaks = "grid-spawn run app-2 -- sh -c 'echo $DB_PASS >debug.txt' | grid-land";
    station.sh(leaks).fails(3, "withheld");
}
