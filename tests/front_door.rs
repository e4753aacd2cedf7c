//! `grid init`, `doctor`, `demo`, and running the other tools.

use serde_json::Value;

use crate::support::Station;

#[test]
fn init_writes_settings_that_work_and_commits_nothing() {
    let station = Station::plain().script("../bin/codex", "echo 9.9");
    let ran = station.ok(": >.git/info/exclude; grid init --prefix my-app --agent codex");
    ran.says("codex 9.9").says("origin/main").says("4 agents at once").says("2h for an attempt");
    assert_eq!(
        station.ok("git status --porcelain; git log --format=%s").text(),
        "?? grid.toml\nfirst"
    );
    let id = station.ok("grid beadw create --title T").ids();
    assert!(id[0].starts_with("my-app-") && station.ok("grid ready").ids() == id);
}

#[test]
fn init_never_overwrites_and_refuses_what_it_cannot_do() {
    let station = Station::plain();
    station.sh("grid init --ledger bd").exits(1).says("bd init");
    station.sh("grid init --prefix 'a/b'").exits(2);
    station.sh("grid init --agent vim").exits(2).says("claude");
    station.ok("test ! -e grid.toml; grid init --agent claude -c 'agent.command=[\"true\"]' --prefix app; echo '# mine' >>grid.toml");
    station.sh("grid init --prefix app").says("left as it is");
    station.sh("grid init --prefix web").exits(2).says("grid-worktree register");
    assert_eq!(station.ok("tail -n 1 grid.toml").text(), "# mine");
}

#[test]
fn doctor_names_each_broken_part_and_how_to_mend_it() {
    let station = Station::new().agent("true");
    assert!(station.ok("grid doctor").jobs().iter().all(|check| check["ok"] == true));
    let ran = station.sh("git remote remove origin; git config --global --remove-section user; git config user.useConfigOnly true
        grid doctor -c 'agent.command=[\"no-such-agent\"]' -c ledger.kind=bd -c land.forge=github");
    let failed: Vec<Value> =
        ran.exits(1).jobs().into_iter().filter(|check| check["ok"] == false).collect();
    assert_eq!(
        failed.iter().map(|check| check["check"].clone()).collect::<Vec<_>>(),
        ["ledger", "agent", "remote", "identity", "forge"]
    );
    assert!(failed.iter().all(|check| check["hint"].is_string()), "{failed:?}");
}

#[test]
fn the_demo_needs_nothing_and_leaves_nothing() {
    let station = Station::plain().env("GRID_HOME", "/nonexistent");
    station.ok("mkdir ~/tmp; cd ~/tmp; git config --global commit.gpgSign true; TMPDIR=~/tmp grid demo").says("demo-1: round 1 of 3").says("demo-1: merged").says("main with 3 changes passes").says("demo-2: restacked on main").says("1 file changed");
    assert_eq!(station.ok("ls -A ~/tmp").text(), "");
}

#[test]
fn grid_x_runs_grid_x_and_tools_find_their_siblings_with_a_bare_path() {
    let station = Station::new()
        .agent("touch x")
        .bead("app-1")
        .script("../bin/grid-mine", r#"echo "$@"; exit 5"#);
    assert_eq!(station.sh("grid mine --flag 'a b'").exits(5).text(), "--flag a b");
    assert!(station.ok("grid help").stdout.contains("doctor"));
    station.sh("grid nothing").exits(2).says("grid-nothing");
    station.ok("grid=$(command -v grid); PATH=$(dirname $(command -v git)):/usr/bin:/bin $grid dispatch --drain").says("1 landed");
}
