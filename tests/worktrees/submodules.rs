//! Submodules, as the user has them.

use super::{message, refused, removed};
use crate::support::Station;

fn with_submodule(work: &str) -> Station {
    let station = Station::plain();
    station.ok(r#"git clone -q --bare "$REMOTE" ~/lib.git; git submodule -q add ~/lib.git lib; git submodule -q add ~/lib.git unused
        git commit -qm modules; git push -q origin main; git submodule -q deinit unused; grid-worktree add app-1"#);
    station.within("app-1", work);
    station
}

#[test]
fn those_that_the_user_has_are_checked_out_and_do_not_block() {
    let station = with_submodule("test -e lib/f; test ! -e unused/f");
    assert!(removed(&station, "")["reap"]["salvage"].is_null());
    station.ok("test -e lib/f; git -C lib status");
}

#[test]
fn work_in_a_submodule_blocks_though_the_parent_is_clean() {
    let cases = [
        (
            "git -C lib switch -qc side; git -C lib commit -q --allow-empty -m x; git submodule -q update",
            "unpushed",
        ),
        (
            "git -C lib commit -q --allow-empty -m x; git commit -qam bump; git push -q origin HEAD",
            "unpushed",
        ),
        (
            "git -C lib switch -qc side; git -C lib commit -q --allow-empty -m x; git submodule -q update; rm -r lib; mkdir lib",
            "unpushed",
        ),
        ("git config submodule.lib.ignore all; echo x >lib/new", "uncommitted"),
        ("git -C lib update-index --assume-unchanged f; echo x >>lib/f", "uncommitted"),
        ("echo x >unused/new", "uncommitted"),
        ("echo x >>lib/f; git -C lib stash -q", "stashed"),
    ];
    for (work, gate) in cases {
        let job = refused(&with_submodule(work), "", "gate_blocked");
        assert_eq!(job["reap"]["gates"][gate], "present", "{work}");
        assert!(message(&job).contains("lib") || message(&job).contains("unused"), "{job}");
    }
}

#[test]
fn a_submodules_work_is_saved_and_restored() {
    for record in ["true", "git commit -qam bump"] {
        let station = with_submodule(&format!(
            "git -C lib commit -q --allow-empty -m inner; {record}; echo x >lib/new"
        ));
        removed(&station, "--allow uncommitted,unpushed");
        station.ok("grid-worktree restore app-1");
        assert_eq!(
            station
                .within("app-1", "git -C lib log -1 --format=%s; git -C lib status --porcelain")
                .text(),
            "inner\n?? new"
        );
    }
}

#[test]
fn landing_never_publishes_half_of_a_submodules_change() {
    let station = with_submodule("echo x >>lib/f");
    station.sh("grid-land app-1").fails(3, "nested_repository");
    station.within("app-1", "git -C lib commit -qam x");
    station.sh("grid-land app-1").fails(1, "push_failed");
    station.within("app-1", "git -C lib push -q origin HEAD:refs/heads/x");
    assert_eq!(station.ok("grid-land app-1 | grid-reap").job()["reap"]["outcome"], "removed");
}

#[test]
fn a_submodule_that_a_merge_left_behind_is_not_rewound() {
    let station = with_submodule(
        "git -C lib commit -q --allow-empty -m x; git commit -qam bump; git -C lib checkout -q HEAD~",
    );
    station.sh("grid-land app-1").says("git submodule update").fails(3, "nested_repository");
}
