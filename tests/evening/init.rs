//! What `grid init` finds out, and what it says.

use super::assert_in_order;
use crate::support::Station;

const INIT: &str = r#"grid init --prefix app -c agent.kind=command -c 'agent.command=["true"]'"#;

#[test]
fn set_up_and_verify_come_from_the_projects_own_files() {
    let with_test = r#"echo '{"scripts": {"test": "vitest"}}' >package.json"#;
    let without = r#"echo '{"scripts": {"test": "echo no test specified"}}' >package.json"#;
    for (files, setup, verify) in [
        ("touch Cargo.toml".into(), None, Some("cargo test")),
        ("touch go.mod; echo 'check: all' >Makefile".into(), None, Some("make check")),
        ("touch uv.lock".into(), Some("uv sync"), Some("uv run pytest")),
        (format!("{with_test}; touch package-lock.json"), Some("npm ci"), Some("npm run test")),
        (format!("{without}; touch package-lock.json"), Some("npm ci"), None),
        ("touch pytest.ini".into(), None, Some("pytest")),
        ("echo '[tool.pytest.ini_options]' >pyproject.toml".into(), None, Some("pytest")),
        ("echo '[project]' >pyproject.toml".into(), None, None),
    ] {
        let station = Station::plain();
        station.sh(&format!("{files}; {INIT}")).says("wrote grid.toml");
        let settings = station.opened().settings;
        assert_eq!(settings.worktree.setup.as_deref(), setup, "{files}");
        assert_eq!(settings.land.verify.as_deref(), verify, "{files}");
    }
}

#[test]
fn it_lists_every_limit_and_says_that_nothing_is_verified() {
    let station = Station::plain();
    let said = station.ok(&format!("{INIT} --label night")).stderr;
    let limits = [
        "agent.timeout",
        "budget.bead_usd",
        "budget.day_tokens",
        "budget.rounds",
        "recovery.crashes",
        "budget.open_prs",
        "stack.depth",
        "budget.free_disk",
    ];
    assert_in_order(&said, &limits);
    assert!(said.contains("nothing is verified"), "{said}");
    assert!(station.sh("grid doctor").stdout.contains("nothing is verified"));
    assert_eq!(station.opened().settings.plan.label.as_deref(), Some("night"));
}
