//! Git LFS, as the user has it.

use crate::support::Station;

#[test]
fn large_files_are_checked_out_landed_and_saved_through_the_filter() {
    let station = Station::plain().path(&crate::installed::bin_with("git-lfs"));
    station.ok(
        r#"git remote set-url origin "file://$REMOTE"; git lfs install; git lfs track '*.bin'
        echo first >a.bin; git add .; git commit -qm large; git push -q origin main
        grid-worktree warm --count 1; grid-worktree add app-1 app-2"#,
    );
    for bead in ["app-1", "app-2"] {
        assert_eq!(
            station.within(bead, "cat a.bin; git status --porcelain; echo $PWD >b.bin").text(),
            "first"
        );
    }

    station.ok("grid-land app-1 | grid-reap --wait");
    assert!(
        station
            .ok(r#"git -C "$REMOTE" show grid/app-1:b.bin"#)
            .text()
            .starts_with("version https://git-lfs")
    );
    assert!(
        station
            .ok(r#"git clone -qb grid/app-1 "file://$REMOTE" ~/other; cat ~/other/b.bin"#)
            .text()
            .ends_with("app-1")
    );

    station.ok("grid-reap app-2 --allow uncommitted --wait; git lfs prune --force; grid-worktree restore app-2");
    assert!(station.within("app-2", "cat b.bin").text().ends_with("app-2"));
}

#[test]
fn a_secret_in_a_large_file_is_not_uploaded_wherever_the_store_is() {
    for configure in ["true", "git config lfs.storage ~/store"] {
        let station = with_lfs(configure);
        let token = format!("ghp_{}", "Zq7Wx4".repeat(6));
        station.within("app-1", &format!("echo {token} >b.bin"));
        station.sh("grid-land app-1").says("b.bin holds a GitHub token").fails(3, "withheld");
        station.within("app-1", "echo harmless >b.bin; grid-land app-1");
        station.ok(r#"grep -r harmless "$REMOTE/lfs""#);
        station.sh(&format!(r#"grep -r {token} "$REMOTE/lfs""#)).exits(1);
    }
}

#[test]
fn the_large_files_of_a_salvaged_commit_outlast_a_prune() {
    let station = with_lfs("true");
    station.within("app-1", "echo mine >b.bin; git add b.bin; git commit -qm large");
    station.ok("grid-reap app-1 --allow unpushed --wait; git lfs prune --force");
    station.sh("grep -r mine .git/lfs/objects").exits(1);
    station.ok("grid-worktree restore app-1");
    assert_eq!(station.within("app-1", "cat b.bin").text(), "mine");
}

/// A station that keeps `*.bin` in LFS, with a worktree for `app-1`.
fn with_lfs(configure: &str) -> Station {
    let station = Station::plain().path(&crate::installed::bin_with("git-lfs"));
    station.ok(&format!(
        r#"git remote set-url origin "file://$REMOTE"; {configure}; git lfs install
        git lfs track '*.bin'; git add .; git commit -qm large; git push -q origin main
        grid-worktree add app-1"#
    ));
    station
}
