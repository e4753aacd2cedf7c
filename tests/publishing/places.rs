//! Worktrees lie outside the root checkout, and nothing in them leads back into it.

use super::{assert_nothing_pushed, on_base, pushed_files, work};
use crate::support::Station;

#[test]
fn cleaning_the_root_checkout_leaves_worktrees_alone() {
    let station = Station::plain();
    work(&station, "touch work");
    assert_eq!(station.ok("git status --porcelain --ignored; git clean -ffdx").text(), "");
    station.ok("grid-land app-1");
    assert_eq!(pushed_files(&station), "work");
}

#[test]
fn they_go_to_the_users_state_folder_where_the_one_beside_will_not_do() {
    for obstacle in [r#"touch "$TREES""#, "git init -q .."] {
        let station = Station::plain();
        let job = station.ok(&format!("{obstacle}; grid-worktree add app-1")).job();
        let path = job["worktree"]["path"].as_str().unwrap();
        assert!(
            path.starts_with(station.home.join(".local/state/grid").to_str().unwrap()),
            "{path}"
        );
        assert_eq!(station.ok("grid-reap app-1 --wait").job()["reap"]["outcome"], "removed");
    }
}

#[test]
fn a_worktree_inside_the_root_checkout_stays_there_and_goes_on_working() {
    let station = Station::plain();
    let inside = "-c worktree.dir=.grid/worktrees";
    station.ok(&format!(
        "grid-worktree add app-1 app-2 {inside}; grid-worktree warm --count 1 {inside}"
    ));
    station.ok("rm -r .grid/worktrees/app/app-2; grid-worktree warm --count 0");
    assert_eq!(station.ok("grid-worktree list").ids(), ["app-1"]);
    station.ok("grid-spawn run app-1 -- touch work | grid-land; grid-reap --all --wait");
    assert_eq!(pushed_files(&station), "work");
    assert_eq!(station.ok("find .grid -type f; git worktree list | sed 1d").text(), "");
}

#[test]
fn worktrees_may_be_on_another_filesystem() {
    let other = tempfile::tempdir_in("/dev/shm").unwrap();
    let station = Station::plain()
        .set_text("worktree.dir", other.path().to_str().unwrap())
        .set_text("land.verify", "touch made");
    station.ok("grid-worktree warm --count 1; grid-spawn run app-1 -- sh -c 'touch work; echo s >.env' | grid-land | grid-reap --wait");
    assert_eq!(pushed_files(&station), "work");
    station.ok(&format!(
        "grid-worktree restore app-1; grep -q s {}/app/app-1/.env",
        other.path().display()
    ));
}

#[test]
fn no_search_path_leads_into_the_root_checkout() {
    let station = Station::plain().script(".venv/bin/my-agent", "env >~/agent; touch work");
    let root = station.root.display().to_string();
    let station = station
        .path(format!("{root}/.venv/bin").as_ref())
        .env("VIRTUAL_ENV", &format!("{root}/.venv"))
        .env("PYTHONPATH", &format!("{root}/src:/elsewhere"))
        .set("agent.pass_env", r#"["VIRTUAL_ENV", "PYTHONPATH"]"#)
        .set("agent.command", r#"["my-agent"]"#)
        .set_text("land.verify", "env >~/verify");
    station.ok("grid-spawn run app-1 | grid-land");
    for name in ["agent", "verify"] {
        let env = station.await_line(name);
        let mut others = env.lines().filter(|line| !line.starts_with("GRID_"));
        assert!(!others.any(|line| line.contains(&format!("{root}/"))), "{env}");
        assert!(env.contains("PYTHONPATH=/elsewhere"), "{env}");
    }
}

/// The root checkout has a package, and a link to it among those that are installed.
fn with_workspace(link: &str) -> Station {
    let station = Station::plain().set_text("land.verify", "sh node_modules/@my/a/test.sh");
    on_base(&station, "mkdir -p packages/a; echo true >packages/a/test.sh");
    station.ok(&format!("mkdir -p node_modules/@my; ln -s {link} node_modules/@my/a"));
    station
}

#[test]
fn verify_never_passes_through_a_link_to_the_root_checkouts_code() {
    let breaks = "echo false >packages/a/test.sh";
    for borrows in [r#"ln -s "$ROOT/node_modules" ."#, r#"cp -a "$ROOT/node_modules" ."#] {
        let station = with_workspace(r#""$ROOT/packages/a""#);
        work(&station, &format!("{breaks}; {borrows}"));
        station
            .sh("grid-land app-1")
            .says("the root checkout's packages/a")
            .fails(1, "verify_failed");
        assert_nothing_pushed(&station);
    }
}

#[test]
fn copied_packages_lead_to_the_worktrees_own_code() {
    for link in [r#""$ROOT/packages/a""#, "../../packages/a"] {
        let station = with_workspace(link);
        station.ok(r#"echo "$ROOT/src" >node_modules/paths; echo node_modules/ >.worktreeinclude"#);
        work(
            &station,
            r#"test "$(cat node_modules/paths)" = "$PWD/src"; echo false >packages/a/test.sh"#,
        );
        station.sh("grid-land app-1").says("exit status: 1").fails(1, "verify_failed");
        station.within("app-1", "echo : >packages/a/test.sh; grid-land app-1");
    }
}
