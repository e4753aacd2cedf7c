//! What is published, and when a run has finished, with the real agents, husky, Node and Gitea.

use grid_test_servers::{Step, script};
use serde_json::json;

use crate::agents::station;
use crate::installed::{bin_with, run_and_say, with_gitea};
use crate::support::{Station, eventually};

const DRAIN: &str = "grid-dispatch --drain";
const COMMITS: &str = "git add -A; git commit -qm base; git push -q origin main";

#[test]
fn claude_gets_only_its_own_providers_key() {
    let (station, _model) = station("claude", &run_and_say("env >~/env", "Done."));
    let others = "AWS_ACCESS_KEY_ID=other AWS_SECRET_ACCESS_KEY=other OPENAI_API_KEY=other";
    station.ok(&format!("{others} grid-spawn run app-1"));
    let env = station.await_line("env");
    assert!(env.contains("GRID_BEAD_ID=app-1") && !env.contains("=other"), "{env}");
}

#[test]
fn claudes_background_command_is_waited_for() {
    let steps =
        [Step::Background("touch one; sleep 3; touch two".into()), Step::Say("Begun.".into())];
    let (station, _model) = station("claude", &script(&steps));
    station.ok("grid-dispatch --drain -c spawn.exit_grace=1s");
    let files = station.ok(r#"git -C "$REMOTE" diff --name-only main grid/app-1"#);
    assert_eq!(files.text(), "one\ntwo");
}

#[test]
fn an_answer_of_pis_that_is_cut_off_is_no_success() {
    let steps = [Step::Shell("touch half".into()), Step::CutOff("And now I will".into())];
    let (station, _model) = station("pi", &script(&steps));
    station.sh("grid-spawn run app-1 | grid-land").says("cut off").fails(1, "agent_failed");
}

#[test]
fn huskys_hooks_run_in_a_worktree_without_the_forges_token() {
    let station = Station::plain().path(&bin_with("husky")).env("GITEA_TOKEN", "made-up");
    station.ok("husky; echo 'env >~/env; test ! -e bad' >.husky/pre-commit");
    station.ok(&format!("{COMMITS}; rm ~/env"));
    station
        .sh("grid-spawn run app-1 -- touch bad | grid-land")
        .says("husky")
        .fails(1, "commit_failed");
    assert!(!station.await_line("env").contains("made-up"));
    station.within("app-1", "mv bad good; grid-land app-1");
    assert_eq!(station.ok(r#"git -C "$REMOTE" diff --name-only main grid/app-1"#).text(), "good");
}

#[test]
fn node_finds_neither_the_roots_packages_from_a_worktree_nor_a_worktrees_tests_from_the_root() {
    let station = Station::plain().path(&bin_with("node")).set_text("land.verify", "node --test");
    station.ok(r#"mkdir -p packages/a node_modules; ln -s ../packages/a node_modules/a
        echo 'exports.ok = true' >packages/a/index.js
        echo 'require("assert")(require("a").ok)' >a.test.js"#);
    station.ok(COMMITS);
    let breaks = "echo 'exports.ok = false' >packages/a/index.js";
    station.ok("grid-worktree add app-1");
    station.within("app-1", breaks);
    station.sh("grid-land app-1").fails(1, "verify_failed");
    station.within("app-1", "echo 'throw 1' >b.test.js");
    station.ok("node --test");

    // A worktree inside the root checkout does find them.
    station.ok(&format!("grid-worktree add app-2 -c worktree.dir=.grid/worktrees; cd .grid/*/app/app-2; {breaks}; node --test"));
    station.sh("grid-land app-2").says("root checkout's packages/a").fails(1, "verify_failed");
}

#[test]
fn on_gitea_only_the_template_closes_an_issue() {
    let agent = "touch a; git add a; git commit -qm 'Closes #2'; echo 'This does not fix #1. Added @Override.'";
    let (station, gitea) = with_gitea(Station::new().agent(agent));
    let station = station.set_text("land.body", "{{ summary }}\n\nCloses #4");
    for _ in 0..4 {
        gitea.ok("owner", "POST", "issues", json!({ "title": "Open" }));
    }
    station.ok("grid-beadw create --id app-1 --title 'Half of a fix #3'");
    station.ok(DRAIN);
    eventually("the merge", || {
        gitea.call("owner", "POST", "pulls/5/merge", json!({ "Do": "merge" })).0 == 200
    });
    let state = |number| {
        gitea.ok("owner", "GET", &format!("issues/{number}"), json!(null))["state"].clone()
    };
    eventually("the template's issue to close", || state(4) == "closed");
    assert_eq!([1, 2, 3].map(state), ["open"; 3]);
}

#[test]
fn python_imports_the_worktrees_copy_of_a_package_that_is_installed_as_editable() {
    let station = Station::plain().set_text("land.verify", "python3 -Bc 'import a; assert a.ok'");
    station.ok(&format!(
        r#"mkdir -p src/a; echo 'ok = True' >src/a/__init__.py; {COMMITS}
        python3 -m venv --without-pip ~/venv; cd ~/venv/lib/*/site-packages; echo "$ROOT/src" >a.pth"#
    ));
    let programs = station.home.join("venv/bin");
    let station = station.path(&programs);
    station.ok("python3 -Bc 'import a'; grid-worktree add app-1");
    station.within("app-1", "echo 'ok = False' >src/a/__init__.py");
    station.sh("grid-land app-1").says("AssertionError").fails(1, "verify_failed");
}
