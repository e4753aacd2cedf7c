//! Where a worktree starts, and what it adopts.

use serde_json::json;

use super::{elsewhere, worked};
use crate::support::Station;

#[test]
fn it_starts_at_the_remotes_tip_and_leaves_the_root_checkout_alone() {
    let station = Station::plain();
    station.ok("git commit -q --allow-empty -m local");
    elsewhere(&station, "git commit -q --allow-empty -m theirs; git push -q");
    let tip = station.ok(r#"git -C "$REMOTE" rev-parse main"#);
    let worktree = &station.ok("grid-worktree add app-1").job()["worktree"];
    crate::support::assert_has(
        worktree,
        json!({"path": station.worktree("app-1"), "branch": "grid/app-1", "base": "main", "base_sha": tip.text()}),
    );
    assert_eq!(
        station.within("app-1", "git log --format=%s; git status -sb").text(),
        "theirs\nfirst\n## grid/app-1"
    );
    assert_eq!(station.ok("git status --porcelain; git log -1 --format=%s").text(), "local");
}

#[test]
fn a_fetch_is_reused_only_while_it_is_young() {
    let station = worked("true");
    elsewhere(&station, "git commit -q --allow-empty -m theirs; git push -q");
    station.ok("grid-worktree add app-2 -c worktree.fetch_age=1h; grid-worktree add app-3 -c worktree.fetch_age=0s");
    assert_eq!(
        station.ok("git log -1 --format=%s grid/app-2; git log -1 --format=%s grid/app-3").text(),
        "first\ntheirs"
    );
    station
        .sh(r#"mv "$REMOTE" ~/gone; grid-worktree add app-4 -c worktree.fetch_age=0s"#)
        .fails(1, "remote_failed");
    assert!(!station.worktree("app-4").exists());
}

#[test]
fn a_second_add_adopts_the_first_with_its_work() {
    let station = worked("echo a >>f; git commit -qam a; echo b >>f");
    station.within("app-1", "grid-worktree add app-1");
    assert_eq!(station.within("app-1", "tail -n 2 f").text(), "a\nb");
}

#[test]
fn a_branch_that_outlived_its_worktree_is_adopted() {
    let endings = [
        "true",
        "git push -q origin grid/app-1; git branch -qD grid/app-1; git update-ref -d refs/remotes/origin/grid/app-1",
        "git push -q origin grid/app-1; git branch -qf grid/app-1 main",
    ];
    for ending in endings {
        let station = worked("echo a >>f; git commit -qam a");
        station.ok(&format!("git worktree remove '../my répo.grid'/app/app-1; {ending}"));
        let job = station.ok("grid-worktree add app-1 -c worktree.fetch_age=0s").job();
        assert_eq!(job["worktree"]["base_sha"], station.ok("git rev-parse main").text());
        assert_eq!(
            station.within("app-1", "git log -1 --format=%s; git status -sb").text(),
            "a\n## grid/app-1"
        );
    }
}

#[test]
fn a_worktree_made_by_hand_is_adopted_and_other_files_are_not() {
    let station = Station::plain();
    station.ok("git worktree add -qb grid/app-1 '../my répo.grid'/app/app-1; echo x >'../my répo.grid'/app/app-1/work");
    station.sh("grid-land app-1").fails(3, "not_provisioned");
    assert_eq!(
        station.ok("grid-worktree add app-1 | grid-land").job()["land"]["outcome"],
        "landed"
    );
    station.sh("mkdir '../my répo.grid'/app/app-2; touch '../my répo.grid'/app/app-2/mine; grid-worktree add app-2").fails(3, "out_of_scope");
    station.sh("git worktree add -q --no-checkout -b grid/app-4 '../my répo.grid'/app/app-4; grid-worktree add app-4").fails(3, "not_provisioned");
    station.sh("git switch -qc grid/app-3; grid-worktree add app-3").fails(3, "branch_in_use");
}

#[test]
fn the_base_is_whatever_the_remote_calls_its_default() {
    let station = worked("true");
    for (bead, old, new) in [("app-2", "main", "trunk"), ("app-3", "trunk", "release/2")] {
        station.ok(&format!(r#"git -C "$REMOTE" branch -m {old} {new}"#));
        let job = station.ok(&format!("grid-worktree add {bead} -c worktree.fetch_age=0s | grid-spawn run -- touch x | grid-land | grid-reap")).job();
        assert_eq!([&job["worktree"]["base"], &job["reap"]["outcome"]], [new, "removed"]);
    }
}

#[test]
fn ordinary_ids_work_and_dangerous_ones_make_nothing() {
    let station = Station::plain();
    for id in
        ["../x", "a/b", "-rf", "app-1.lock", "a..b", "app 1", ".", "", "app-1\n", "a@{1}", "app-1."]
    {
        station.feed("grid-worktree add", json!({"id": id}).to_string()).fails(3, "invalid_id");
    }
    station.ok("test ! -e '../my répo.grid'; test ! -e .git/grid");
    station.ok("grid-worktree add app-a3f.1 my-app-12; test -e '../my répo.grid'/app/app-a3f.1/f; test -e '../my répo.grid'/my-app/my-app-12/f");
}

#[test]
fn substations_have_their_own_roots_and_bases() {
    let station = Station::new();
    station.ok(r#"printf '[[substation]]\nname = "app"\n' >grid.toml
        git clone -q --bare "$REMOTE" ~/web.git; git -C ~/web.git branch next; git clone -q ~/web.git ~/web"#);
    let register = "grid-worktree register web --root ../web --base next";
    assert_eq!(station.ok(register).job(), station.ok(register).job());
    station
        .ok("grid-beadw create --prefix web --title W; grid-beadw create --prefix app --title A");
    let jobs = station.ok("grid-dispatch --drain -c 'agent.command=[\"touch\", \"x\"]'").jobs();
    let web = jobs.iter().find(|job| job["bead"]["title"] == "W").unwrap();
    assert_eq!(web["worktree"]["base"], "next");
    assert!(
        web["worktree"]["path"]
            .as_str()
            .unwrap()
            .starts_with(station.home.join("web.grid/web").to_str().unwrap())
    );
    assert_eq!(station.ok(r#"git -C ~/web.git branch --list 'grid/*' | cut -c3-10; git -C "$REMOTE" branch --list 'grid/*' | cut -c3-10"#).text(), "grid/web\ngrid/app");
    assert_eq!(
        station.ok("cd ~/web; grid-worktree check").jobs().len(),
        2,
        "the station is found from its other checkout"
    );
}

#[test]
fn the_worktrees_folder_can_lie_anywhere() {
    let station = Station::plain().set_text("worktree.dir", "../trees [x]");
    let job = station
        .ok("grid-worktree add app-1 | grid-spawn run -- touch x | grid-land | grid-reap --wait")
        .job();
    assert_eq!(job["worktree"]["path"], station.home.join("trees [x]/app/app-1").to_str().unwrap());
    assert_eq!(
        station
            .ok(
                "grid-worktree add app-2 -c 'worktree.dir=t [x]' >/dev/null; git status --porcelain"
            )
            .text(),
        ""
    );
    station.sh("grid-worktree add app-3 -c worktree.dir=..").exits(2);
}
