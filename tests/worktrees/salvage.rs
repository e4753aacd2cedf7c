//! What a reap saves, and getting it back.

use super::{refused, removed, worked};
use crate::support::{Station, eventually};

const STATE: &str = "git rev-parse HEAD; git symbolic-ref -q HEAD || true; git status --porcelain --ignored; git diff --cached
    find . -path ./.git -prune -o -type l -print -o -type f -exec cksum {} + | sort; find . -name .git -prune -o -type f -perm -100 -print";

#[test]
fn ignored_files_are_saved_and_caches_are_not() {
    let station = worked(
        "echo secret >.env; mkdir -p node_modules/x; echo y >node_modules/x/y; chmod 500 node_modules/x",
    );
    let reaped = station.ok("grid-reap app-1 --wait").says("grid-worktree restore app-1-");
    let salvage = &reaped.job()["reap"]["salvage"];
    assert_eq!(
        station
            .ok(&format!("cd '{}'; find . -type f; cat .env", salvage["files"].as_str().unwrap()))
            .text(),
        "./.env\nsecret"
    );
    assert_eq!(station.ok("find '../my répo.grid' -type f").text(), "");
    station.ok(salvage["restore"].as_str().unwrap());
    assert_eq!(station.within("app-1", "cat .env").text(), "secret");
}

#[test]
fn a_restore_gives_back_commits_index_and_files() {
    let works = [
        "echo a >>f; git commit -qam a; echo b >>f; git add f; echo c >>f; echo x >'-n é'; chmod +x ./-n*; ln -s f l; echo s >.env",
        "git checkout -q --detach; echo a >>f; git commit -qam a; rm f; mkdir f; echo x >f/x",
        "git sparse-checkout set --no-cone /f /.gitignore; mkdir d; echo x >d/x",
        "mkdir d e e/.git; echo x >d/x; git add d; git commit -qm d; git init -q d; echo data >e/.git/config",
        "git config filter.lossy.clean 'grep -v out'; echo 'f filter=lossy' >.gitattributes; echo out >>f; echo in >>f",
        "git rm -q --cached f; git init -q inner; echo x >inner/x",
    ];
    for work in works {
        let station = worked(work);
        let before = station.within("app-1", STATE).stdout;
        removed(&station, "--allow uncommitted,unpushed");
        station.ok("git reflog expire --expire=now --all; git gc -q --prune=now");
        assert_eq!(
            station.ok("grid-worktree restore app-1").job()["worktree"]["branch"],
            "grid/app-1"
        );
        assert_eq!(station.within("app-1", STATE).stdout, before, "{work}");
    }
}

#[test]
fn a_commit_that_only_the_reflog_knows_is_saved() {
    let station =
        worked("git checkout -q --detach; echo a >>f; git commit -qam stray; git checkout -q -");
    let reference = removed(&station, "")["reap"]["salvage"]["ref"].clone();
    assert!(station.ok(&format!("git log --format=%s {reference}")).stdout.contains("stray"));
    station.ok(r#"mv "$REMOTE" ~/gone; grid-worktree restore app-1 -c worktree.fetch_age=0s"#);
    station.within(
        "app-1",
        "git reflog --format=%s | grep stray; git symbolic-ref HEAD; git diff --quiet HEAD",
    );
}

#[test]
fn a_folder_that_was_deleted_by_hand_loses_no_commit() {
    for next in ["grid-reap --all", "grid-worktree add app-1"] {
        let station = worked(
            r#"echo a >>f; git commit -qam kept; git checkout -q --detach; git commit -q --allow-empty -m stray; rm -r "$PWD""#,
        );
        station.ok(next);
        station
            .ok("git worktree prune; git reflog expire --expire=now --all; git gc -q --prune=now");
        assert_eq!(
            station
                .ok("git log -1 --format=%s grid/app-1; git log --all --format=%s | grep stray")
                .text(),
            "kept\nstray"
        );
    }
}

#[test]
fn a_restore_overwrites_no_work() {
    let station = worked("echo old >work");
    removed(&station, "--allow uncommitted");
    station.ok("grid-worktree add app-1");
    station.within("app-1", "echo new >work");
    station.sh("grid-worktree restore app-1").fails(3, "path_occupied");
    assert_eq!(station.within("app-1", "cat work").text(), "new");
    station.sh("grid-worktree restore app-2").fails(1, "no_salvage");
}

#[test]
fn nothing_is_removed_if_it_cannot_be_saved() {
    let station = worked("echo x >work");
    station.ok("touch .git/refs/grid");
    station.sh("grid-reap app-1 --allow uncommitted").fails(1, "git_failed");
    refused(&station, "", "gate_blocked");
}

#[test]
fn salvage_expires_by_age_and_size_but_never_on_its_first_day() {
    let station = Station::plain();
    for (bead, days) in [("app-1", 40), ("app-2", 3), ("app-3", 2), ("app-4", 0)] {
        station.ok(&format!(
            r#"grid-worktree add {bead}; head -c 100000 /dev/zero >'../my répo.grid'/app/{bead}/.env; grid-reap {bead} --wait -c reap.salvage_age=1y
            sed -i 's/"saved_at":"[^"]*"/"saved_at":"'$(date -u -d '{days} days ago' +%FT%TZ)'"/' .git/grid-repo/salvage/{bead}-*/salvage.json"#
        ));
    }
    let kept = || {
        station
            .ok("git for-each-ref --format='%(subject)' refs/grid/salvage | cut -d' ' -f3 | xargs")
            .text()
            .to_owned()
    };
    assert_eq!(station.ok("grid-worktree restore --list").jobs().len(), 4);
    station.ok("grid-reap --all");
    eventually("the sweeper", || kept() == "app-2 app-3 app-4");
    station.ok("grid-reap --all --wait -c reap.salvage_size=250kB");
    assert_eq!(kept(), "app-3 app-4");
    station.ok("grid-reap --all --wait -c reap.salvage_size=1kB");
    assert_eq!(kept(), "app-4");
    assert_eq!(station.ok("ls .git/grid-repo/salvage | wc -l").text(), "1");
}
