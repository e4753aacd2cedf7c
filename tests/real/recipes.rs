//! The recipes, run from the text of the guides.

use std::collections::HashMap;

use nix::sys::signal::Signal;

use crate::installed::with_github;
use crate::support::{Station, eventually, is_alive};

/// The first block of code under a heading.
pub(crate) fn recipe(heading: &str) -> &'static str {
    let page = concat!(
        include_str!("../../docs/scripting.md"),
        include_str!("../../docs/ci-and-hooks.md")
    );
    let section = page.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
    section.split("```").nth(1).unwrap().split_once('\n').unwrap().1
}

/// Puts the tools where the recipes expect them.
fn installed(station: Station) -> Station {
    station
        .ok(r#"mkdir -p ~/.local/bin; ln -s "$(dirname "$(command -v grid)")"/grid* ~/.local/bin"#);
    station
}

#[test]
fn a_post_merge_hook_reaps_what_is_safe() {
    let station = installed(Station::plain());
    station.feed("cd .git/hooks; cat >post-merge; chmod +x post-merge", recipe("Reap")).exits(0);
    station.ok("grid-spawn run app-1 app-2 -- touch work; grid-land app-1");
    station.elsewhere(
        "main",
        "git merge -q --squash origin/grid/app-1; git commit -qm Merge; git push -q origin main",
    );
    station.ok(r#"git=$(command -v git); env -i HOME="$HOME" PATH="${git%/*}:/usr/bin:/bin" git pull -q origin main"#).says("app-2");
    assert!(!station.worktree("app-1").exists() && station.worktree("app-2").join("work").exists());
    station.ok(".git/hooks/post-merge 0");
}

#[test]
fn a_ci_step_takes_one_bead_to_a_pull_request_in_a_shallow_clone() {
    let station = Station::plain().agent(
        "test $GRID_BEAD_ID != app-3 || { echo I could not do it; exit; }; cat >prompt; test $GRID_BEAD_ID = app-1",
    );
    let (station, github) = with_github(station);
    let task = "Say \"$(touch pwned)\"\non two lines";
    let station = station.env("TITLE", "It's a title").env("TASK", task);
    station.ok(r#"git add -f grid.toml; git commit -qm Settings; git push -q origin main
        git clone -q --depth 1 "file://$REMOTE" ~/ci
        git -C ~/ci remote set-url origin "$(git config remote.origin.url)"
        git config --global --remove-section user; git config --global user.useConfigOnly true"#);
    assert_eq!(station.ok("git -C ~/ci rev-parse --is-shallow-repository").text(), "true");

    let step =
        |bead: &str| station.sh(&format!("cd ~/ci; export BEAD={bead}\n{}", recipe("One bead")));
    assert!(step("app-1").exits(0).text().ends_with("/pull/1"));
    step("app-2").exits(1).says("agent_failed");
    step("app-3").exits(5).says("I could not do it");
    let [pull] = &github.pulls()[..] else { panic!("there is not one pull request") };
    assert_eq!((&*pull.head, &*pull.title), ("grid/app-1", "It's a title (app-1)"));
    assert!(station.ok(r#"git -C "$REMOTE" show grid/app-1:prompt"#).stdout.contains(task));
}

#[test]
fn jq_chooses_beads_changes_their_prompts_and_reports() {
    let station = Station::new().agent("cat >prompt; test $GRID_BEAD_ID = app-1").bead("app-3");
    station.ok(
        "jq --version; for n in 1 2; do grid-beadw create --id app-$n --title T --priority 1; done",
    );
    let ran = station.sh(recipe("Choose")).exits(5);
    let mut rows: Vec<_> = ran.stdout.lines().collect();
    rows.sort_unstable();
    assert_eq!(rows, ["app-1\tlanded", "app-2\tagent_failed"], "{ran}");
    assert_eq!(station.stored("app-3")["status"], "open");
    assert!(station.ok(r#"git -C "$REMOTE" show grid/app-1:prompt"#).stdout.contains("as little"));
    station.sh(&format!("echo 'jobz = 1' >>grid.toml\n{}", recipe("Choose"))).exits(5);
    station.sh(recipe("A dispatcher")).exits(5);
    station.ok("sed -i /jobz/d grid.toml");
}

#[test]
fn the_shell_loop_takes_claimed_beads_through_a_crash_a_round_and_a_failed_push_to_their_merge() {
    let agent = r#"cat >~/"$GRID_BEAD_ID.$GRID_RUNTIME_EPOCH"; echo "$GRID_RUNTIME_EPOCH" >"$GRID_BEAD_ID"
        test "$GRID_BEAD_ID.$GRID_RUNTIME_EPOCH" != app-1.1"#;
    let station = Station::new()
        .agent(agent)
        .set("dispatch.jobs", "1")
        .set_text("recovery.backoff", "10ms")
        .set_text("land.verify", "echo the test failed; ! grep -sx 1 app-2")
        .hook(
            "pre-push",
            "grep -q app-1 || exit 0
            test -e ~/refused || { touch ~/refused; echo the hook said no; exit 1; }",
        )
        .bead("app-1")
        .bead("app-2");
    station.ok("grid-beadw claim app-1 app-2");
    let shell_loop = station.background(&format!("PAUSE=0.1\n{}", recipe("A dispatcher")));
    for bead in ["app-1", "app-2"] {
        eventually("its review", || station.standing(bead)["stage"] == "in_review");
        let merge = format!(
            "git merge -q --squash origin/grid/{bead}; git commit -qm Merge; git push -q origin main"
        );
        station.elsewhere("main", &merge);
    }
    shell_loop.wait().exits(0).says("push_failed");

    assert_eq!(station.ok(r#"git -C "$REMOTE" show main:app-1 main:app-2"#).text(), "3\n2");
    assert!(station.ok("cat ~/app-1.3").stdout.contains("the hook said no"));
    assert!(station.ok("cat ~/app-2.2").stdout.contains("the test failed"));
    for bead in ["app-1", "app-2"] {
        assert_eq!(station.stored(bead)["status"], "closed");
        assert!(!station.worktree(bead).exists());
    }
    station.ok("grid-traj verify");
}

#[test]
fn the_melos_scripts_plan_work_show_and_clean() {
    let scripts = recipe("melos").lines().filter_map(|line| line.trim().strip_prefix("run: "));
    let [plan, work, status, clean] = scripts.collect::<Vec<_>>()[..] else { panic!("not four") };
    let station = Station::new().agent("touch work").bead("app-1");
    assert_eq!(station.ok(plan).job()["plan"]["action"], "begin");
    station.ok(work).says("1 landed");
    assert_eq!(station.ok(status).job()["standing"]["stage"], "in_review");
    station.ok("grid-worktree add app-1");
    assert_eq!(station.ok(clean).job()["reap"]["outcome"], "removed");
}

#[test]
fn restarting_the_systemd_unit_leaves_its_agent_running() {
    let agent = "echo $$ >>~/agent; until test -e ~/go; do sleep 0.05; done; touch work";
    let station = installed(Station::new().agent(agent).bead("app-1"));
    let verify = r#"mkdir ~/src; ln -s "$ROOT" ~/src/app; cd; cat >grid.service; mkdir -m 700 run
        XDG_RUNTIME_DIR=~/run systemd-analyze --user --man=no verify ./grid.service"#;
    // It only warns of a line that it does not understand.
    let verified = station.feed(verify, recipe("A systemd")).exits(0);
    assert!(!verified.stderr.contains("grid.service"), "{verified}");

    let unit = recipe("A systemd").replace("%h", station.home.to_str().unwrap());
    let unit: HashMap<_, _> = unit.lines().filter_map(|line| line.split_once('=')).collect();
    let start = || {
        let [dir, env, command] =
            ["WorkingDirectory", "Environment", "ExecStart"].map(|key| unit[key]);
        station.background(&format!(r#"cd {dir}; exec env -i HOME="$HOME" {env} {command}"#))
    };
    let first = start();
    let agent = station.await_line("agent");
    // In any other mode, systemd would signal the supervisor and the agent as well.
    assert_eq!(unit["KillMode"], "process");
    station.ok(&format!("kill -TERM {}", first.pid()));
    first.wait().exits(unit["SuccessExitStatus"].parse().unwrap());

    let second = start();
    assert!(is_alive(&agent));
    station.ok("touch ~/go");
    eventually("its review", || station.standing("app-1")["stage"] == "in_review");
    assert_eq!(station.await_line("agent"), agent, "the agent was started again");
    second.signal(Signal::SIGTERM).says("0 failed");
}
