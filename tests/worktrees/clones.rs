//! The odd clones that CI makes, and those that lack something.

use std::io::{Read, Write};
use std::net::TcpListener;

use crate::support::Station;

const WHOLE_LINE: &str =
    "grid-worktree add app-1 | grid-spawn run -- sh -c 'echo x >>f' | grid-land | grid-reap --wait";

#[test]
fn shallow_single_branch_detached_and_other_clones_work() {
    let clones = [
        "git clone -q --depth 1 file://$REMOTE ci; cd ci",
        "git clone -q --single-branch -b side $REMOTE ci; cd ci",
        "git init -q ci; cd ci; git remote add origin $REMOTE; git fetch -q --depth 1 origin main; git checkout -q --detach FETCH_HEAD",
        "git -C $REMOTE config uploadpack.allowFilter true; git clone -q --filter=blob:none file://$REMOTE ci; cd ci",
        "git clone -q -o upstream $REMOTE ci; cd ci; git remote set-url upstream ../remote.git",
        "git clone -q --separate-git-dir ci.git $REMOTE ci; cd ci",
        "git clone -q --bare $REMOTE ci.git; git -C ci.git worktree add -q ../ci main; cd ci",
        "git clone -q $REMOTE ci; cd ci; git config core.splitIndex true; git config extensions.worktreeConfig true",
    ];
    for clone in clones {
        let station = Station::plain();
        station.ok("git commit -q --allow-empty -m second; git push -q origin main main:side");
        let job = station.ok(&format!("cd; {clone}; {WHOLE_LINE}")).job();
        assert_eq!(
            [&job["worktree"]["base"], &job["land"]["outcome"], &job["reap"]["outcome"]],
            ["main", "landed", "removed"],
            "{clone}"
        );
        assert_eq!(station.ok(r#"git -C "$REMOTE" show grid/app-1:f | tail -n 1"#).text(), "x");
    }
}

#[test]
fn other_hashes_and_ref_stores_work() {
    // A git that has no reftable takes the variable for nothing.
    for format in ["GIT_DEFAULT_HASH=sha256", "GIT_DEFAULT_REF_FORMAT=reftable"] {
        let station = Station::plain();
        station.ok(&format!(
            "cd; export {format}; git init -q --bare r.git; git init -q c; cd c; git remote add origin ~/r.git
            echo 1 >f; git add f; git commit -qm first; git push -q origin main; {WHOLE_LINE}; grid-worktree add app-2
            cd ../c.grid/app/app-2; git checkout -q --detach; git commit -q --allow-empty -m stray; git checkout -q -
            git update-index --assume-unchanged f; echo x >>f"
        ));
        station.sh("cd ~/c; grid-reap app-2").fails(3, "gate_blocked");
        station.ok("cd ~/c; grid-reap app-2 --allow uncommitted --wait; git log --glob=refs/grid --format=%s | grep stray");
    }
}

#[test]
fn what_is_missing_is_named_with_a_hint() {
    let cases = [
        ("git remote remove origin", "no_remote", "no remote"),
        ("git remote rename origin a; git remote add b $REMOTE", "no_remote", "none is origin"),
        ("cd; git init -q --bare e.git; git clone -q e.git e; cd e", "no_base", "no commits yet"),
        (
            "git init -q --bare ~/e.git; git remote set-url origin ~/e.git",
            "no_base",
            "has no branch main",
        ),
    ];
    for (lack, code, words) in cases {
        Station::plain()
            .sh(&format!("{lack}; grid-worktree add app-1"))
            .says(words)
            .says("hint:")
            .fails(1, code);
    }
    Station::plain()
        .sh("cd; grid-worktree add app-1")
        .exits(2)
        .says("is not in a git repository")
        .says("hint:");
}

#[test]
fn a_remote_that_asks_for_a_password_is_not_waited_for() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let _ = stream.read(&mut [0; 4096]);
            let _ = stream.write_all(b"HTTP/1.1 401 No\r\nWWW-Authenticate: Basic\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
        }
    });
    let station = Station::plain();
    for user in ["", "me:hunter2-token@"] {
        let ran = station
            .sh(&format!(
                "git remote set-url origin http://{user}{address}/r.git; grid-worktree add app-1"
            ))
            .says("cannot type a password");
        assert!(!ran.to_string().split_once("status").unwrap().1.contains("hunter2"));
        ran.fails(1, "remote_failed");
    }
    let hang =
        "git config core.sshCommand 'sleep 300 #'; git remote set-url origin nowhere.invalid:r.git";
    station.sh(&format!("{hang}; grid-worktree add app-1 -c git.timeout=1s")).fails(1, "timed_out");
}
