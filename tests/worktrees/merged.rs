//! Work that reached the base under other commits is safe only when that is proven.

use super::{elsewhere, refused, removed, worked};
use crate::support::Station;

const SQUASH: &str = "git merge -q --squash origin/grid/app-1; git commit -qm squashed";
const REBASE: &str = "git cherry-pick main..origin/grid/app-1";
const EDIT_SAME_LINES: &str = "sed -i s/^two/later/ f; git commit -qam later";

fn merged(how: &str) -> Station {
    let station = worked(
        "sed -i s/^2$/two/ f; git commit -qam one; echo new >g; git add g; git commit -qm two; git push -q origin HEAD",
    );
    elsewhere(
        &station,
        &format!("echo 21 >>f; git commit -qam before; {how}; git push -q origin main :grid/app-1"),
    );
    station
}

#[test]
fn a_squash_a_rebase_and_a_merge_are_proven_even_after_later_edits() {
    for how in [SQUASH, REBASE, "git merge -q --no-edit origin/grid/app-1"] {
        for later in ["true", EDIT_SAME_LINES] {
            removed(&merged(&format!("{how}; {later}")), "");
        }
    }
}

#[test]
fn a_squash_is_proven_where_the_base_has_a_copy_of_a_file_that_it_deletes() {
    let station = worked("git rm -q f; git commit -qm gone; git push -q origin HEAD");
    let copy = "cp f copy; git add copy; git commit -qm copied";
    elsewhere(&station, &format!("{copy}; {SQUASH}; git push -q origin main :grid/app-1"));
    removed(&station, "");
}

#[test]
fn a_commit_after_the_merge_blocks() {
    let station = merged(SQUASH);
    station.within("app-1", "echo more >>g; git commit -qam more");
    refused(&station, "", "gate_blocked");
}

#[test]
fn a_change_that_is_nearly_the_same_is_no_proof() {
    let nearly = [
        "git cherry-pick origin/grid/app-1~",
        "git merge -q --squash origin/grid/app-1; echo ' new' >g; git commit -qam spaced",
        "git merge -q --squash origin/grid/app-1; chmod +x g; git commit -qam mode",
    ];
    for how in nearly {
        refused(&merged(how), "", "gate_blocked");
    }
}

#[test]
fn a_merge_driver_cannot_fake_the_proof() {
    let station = merged("sed -i s/^2$/other/ f; echo new >g; git add .; git commit -qm other");
    station.ok("git config merge.mine.driver true; echo '* merge=mine' >.git/info/attributes");
    refused(&station, "", "gate_blocked");
}

#[test]
fn landing_again_does_not_bring_a_merged_branch_back() {
    let station = merged(SQUASH);
    assert_eq!(station.ok("grid-land app-1").job()["land"]["outcome"], "no_change");
    assert_eq!(station.ok(r#"git -C "$REMOTE" branch --list 'grid/*'"#).text(), "");
}

#[test]
fn a_commit_that_takes_back_part_of_what_was_merged_is_new_work() {
    for undo in ["git rm -q g", "git checkout main f; git rm -q g"] {
        let station = merged(SQUASH);
        station.within("app-1", &format!("{undo}; git commit -qm undo"));
        refused(&station, "", "gate_blocked");
        assert_eq!(station.ok("grid-land app-1").job()["land"]["outcome"], "landed");
    }
}

#[test]
fn a_change_that_was_reverted_can_land_again() {
    let station = merged(&format!("{SQUASH}; git revert --no-edit HEAD"));
    assert_eq!(station.ok("grid-land app-1").job()["land"]["outcome"], "landed");
}
