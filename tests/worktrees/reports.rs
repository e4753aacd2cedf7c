//! `check` and `list`.

use serde_json::json;

use super::{elsewhere, worked};
use crate::support::Station;

#[test]
fn check_tells_each_freshness_and_changes_nothing() {
    let station = Station::plain();
    let check = |status| {
        let state = "git for-each-ref; find . -path ./.git/objects -prune -o -path './.git/grid*' -prune -o -type f -exec cksum {} + | sort";
        let before = station.sh(state).stdout;
        let report = station.sh("grid-worktree check").exits(status).job();
        assert_eq!(station.sh(state).stdout, before);
        (report["freshness"].as_str().unwrap().to_owned(), report["behind"].as_u64())
    };
    assert_eq!(check(0), ("fresh".into(), Some(0)));
    elsewhere(
        &station,
        "git commit -q --allow-empty -m a; git commit -q --allow-empty -m b; git push -q",
    );
    assert_eq!(check(0), ("behind".into(), Some(2)));
    for (change, status, freshness) in [
        ("git switch -qc side", 0, "off_default_branch"),
        ("git switch -q --detach", 0, "detached"),
        (r#"mv "$REMOTE" ~/gone"#, 1, "remote_unreadable"),
        ("git switch -q main; echo '[' >>.git/config", 1, "unreadable"),
    ] {
        station.ok(change);
        assert_eq!(check(status).0, freshness);
    }
}

#[test]
fn list_binds_by_name_alone_and_shows_distance_gates_and_size() {
    let station = worked("echo a >>f; git commit -qam a; head -c 500000 /dev/urandom >big");
    elsewhere(
        &station,
        "git commit -q --allow-empty -m a; git commit -q --allow-empty -m b; git push -q",
    );
    station.ok("grid-worktree add web-2 -c worktree.fetch_age=0s; rm -rf .git/grid .git/grid-repo");
    let listed = station.ok("grid-worktree list");
    assert_eq!(listed.ids(), ["app-1", "web-2"]);
    let worktree = &listed.jobs()[0]["worktree"];
    assert_eq!(
        [&worktree["branch"], &worktree["ahead"], &worktree["behind"]],
        [&json!("grid/app-1"), &json!(1), &json!(2)]
    );
    assert_eq!(
        worktree["gates"],
        json!({"uncommitted": "present", "unpushed": "present", "stashed": "clear"})
    );
    assert!((500_000..600_000).contains(&worktree["bytes"].as_u64().unwrap()));
    station.sh("grid-worktree list | grid-reap").exits(3);
    assert_eq!(station.ok("grid-worktree list").ids(), ["app-1"]);
}
