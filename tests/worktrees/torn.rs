//! What a power cut can leave torn, made by hand. `tests/real/power.rs` cuts the power for real.

use crate::support::Station;

const USERS_GIT: &str = "git fetch -q; git fsck --no-dangling; git status -s";
/// Makes all that grid has noted look as if from an earlier boot.
const REBOOT: &str = r#"find .git/grid-repo .git/worktrees "$TREES/.spares" -name '*.json' 2>/dev/null \
    -exec sed -i 's/"boot":"/&earlier/' {} + || true"#;

fn station() -> Station {
    let station = Station::new().agent("seq 10 >work").bead("app-1");
    station.ok("grid-worktree add app-9");
    station
}

#[test]
fn an_empty_branch_is_mended_and_holds_up_no_other_bead() {
    let station = station();
    let head = station.within("app-9", "git commit -q --allow-empty -m mine; git rev-parse HEAD");
    station.ok(": >.git/refs/heads/grid/app-9; : >.git/refs/remotes/origin/main");
    station.ok("grid-dispatch --drain");
    station.ok(r#"git -C "$REMOTE" show grid/app-1:work"#);
    assert_eq!(station.ok("git rev-parse grid/app-9").text(), head.text());
    station.ok(USERS_GIT);
}

#[test]
fn an_empty_branch_with_no_log_goes_back_to_where_its_worktree_began() {
    let station = station();
    station.within("app-9", "seq 5 >mine; git add mine; git commit -qm mine");
    station
        .ok(": >.git/refs/heads/grid/app-9; : >.git/logs/refs/heads/grid/app-9; grid-land app-9");
    assert_eq!(station.ok(r#"git -C "$REMOTE" diff --name-only main grid/app-9"#).text(), "mine");
}

#[test]
fn a_commit_with_an_empty_object_is_made_again_from_the_files() {
    let station = station();
    let commit = "seq 5 >mine; git add mine; git commit -qm mine; git rev-parse HEAD:mine";
    let blob = station.within("app-9", commit);
    let (folder, name) = blob.text().split_at(2);
    station.ok(&format!("rm -f .git/objects/{folder}/{name}; : >.git/objects/{folder}/{name}"));
    station.ok(REBOOT);
    station.ok("grid-land app-9");
    assert_eq!(station.ok(r#"git -C "$REMOTE" show grid/app-9:mine | wc -l"#).text(), "5");
    station.ok(USERS_GIT);
}

#[test]
fn an_empty_index_and_head_are_made_again_and_the_files_stay() {
    let station = station();
    station.within("app-9", "seq 5 >mine");
    station
        .ok(": >.git/worktrees/app-9/index; : >.git/worktrees/app-9/HEAD; grid-worktree add app-9");
    assert_eq!(station.within("app-9", "git status -sb").text(), "## grid/app-9\n?? mine");
    station.ok(USERS_GIT);
}

#[test]
fn a_torn_registration_goes_and_the_worktree_is_made_again() {
    let station = station();
    station.ok(r#"cd .git/worktrees/app-9; rm grid.json index; for file in HEAD commondir gitdir locked; do : >$file; done
        cd "$TREES/app/app-9"; rm f .gitignore; : >.git"#);
    station.ok(REBOOT);
    station.ok("grid-worktree add app-9");
    assert_eq!(station.ok("ls .git/worktrees").text(), "app-9");
    station.ok(USERS_GIT);
}

#[test]
fn a_registration_that_was_cut_off_at_any_point_goes() {
    let station = station();
    station.ok(r#"cd .git/worktrees; mkdir app-1 app-2 app-3 app-4; : >app-2/locked; : >app-3/locked; : >app-3/gitdir
        cp app-9/grid.json app-9/index app-4
        mkdir theirs app-5; echo mine >app-5/locked"#);
    station.ok(REBOOT);
    station.ok("grid-worktree add app-9");
    assert_eq!(station.ok("ls .git/worktrees").text(), "app-5\napp-9\ntheirs");
}

#[test]
fn a_spare_with_a_torn_record_is_deleted() {
    let station = station();
    station.ok(r#"grid-worktree warm; for record in "$TREES"/.spares/*/*/spare.json; do : >"$record"; done"#);
    station.ok("grid-worktree add app-1");
    assert_eq!(station.ok(r#"find "$TREES/.spares" -mindepth 2"#).text(), "");
}

#[test]
fn what_is_not_grids_own_is_left_as_it_is() {
    let station = station();
    station.within("app-9", ": >f; rm .gitignore");
    station.ok("git worktree add -q ~/theirs; git branch mine");
    let torn = ".git/refs/heads/mine .git/refs/remotes/origin/other .git/worktrees/theirs/index .git/worktrees/theirs/gitdir";
    station.ok(&format!("for file in {torn}; do : >$file; done"));
    station.ok(REBOOT);
    station.ok("grid-worktree add app-9");
    station.ok(&format!("for file in {torn}; do test -e $file; test ! -s $file; done"));
    assert_eq!(station.within("app-9", "git status -s").text(), " D .gitignore\n M f");
}
