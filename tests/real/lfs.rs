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
