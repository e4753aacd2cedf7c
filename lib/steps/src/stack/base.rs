//! A bead's stack base: building it, keeping its branch on the remote, and deleting that.

use std::time::Duration;

use anyhow::Result;
use grid_git::{FetchedBase, Repo};
use grid_lifecycle::{BeadRecord, Beneath, RestackCause, StackEvent};
use grid_model::{BeadId, Code, Problem};
use grid_station::{Place, Station};
use grid_sys::Lock;

use super::fold::{ensure_base_holds, fold_cleanly, own_change};
use super::{endings, store, trial};

/// A commit with the base and the changes of all unmerged beads beneath `record`. It goes on from
/// the stack base `earlier`, so that it can be pushed with no force.
pub(super) fn build(
    repo: &Repo,
    base: &FetchedBase,
    beneath: &Beneath,
    record: &BeadRecord,
    earlier: Option<&str>,
) -> Result<String> {
    ensure_base_holds(repo, base, &beneath.supporting(record))?;
    let unmerged = beneath.unmerged(record);
    let tree = fold_cleanly(repo, base, &unmerged)?;
    let mut commits = Vec::from_iter(earlier);
    for below in unmerged {
        commits.push(own_change(below)?.head);
    }
    commits.push(&base.tip);
    repo.join(&tree, &commits, &format!("Join the work that {} is built on\n", record.id))
}

/// Sees to it that a stacked bead has its stack base on the remote, and a branch that begins there.
/// `step` is the place's step lock.
pub(crate) fn prepare(station: &Station, place: &Place, step: &Lock) -> Result<()> {
    let record = grid_records::read(station, &place.bead)?;
    if record.claim.is_none() || !record.stack.is_stacked() {
        return Ok(());
    }
    let repo = Repo::open(station, &place.substation)?;
    // A stack base is built only where there is no worktree yet, and only from a new fetch.
    let is_built = record.stack.base.is_some() && place.path.exists();
    let age = if is_built { station.settings.worktree.fetch_age.0 } else { Duration::ZERO };
    let base = repo.fetch_branches(age)?;
    let beneath = grid_records::beneath(station, &record)?;
    trial::contain_with(station, place, &beneath.unmerged(&record))?;
    let has_branch = base.tip_of(&place.branch).is_some() || repo.local_tip(place)?.is_some();
    if has_branch && record.stack.base.is_some() {
        return restore(station, &repo, &base, &record);
    }
    // An earlier stack base has nothing built on it.
    delete_if_present(&repo, &base, &record)?;
    let commit = build(&repo, &base, &beneath, &record, None)?;
    let layers = beneath.current_layers(&record);
    if layers.is_empty() {
        let built = StackEvent::BaseBuilt { base: commit, layers, is_behind: false };
        store(station, &record.id, [built, StackEvent::Unstacked])?;
        return Ok(());
    }
    repo.keep_commits(&[(&record.id, &commit)])?;
    let built = StackEvent::BaseBuilt { base: commit.clone(), layers, is_behind: has_branch };
    store(station, &record.id, [built])?;
    repo.push_merges(&[(&record.stack_base_branch(), &commit)])?;
    if has_branch { Ok(()) } else { repo.begin_branch(place, &commit, step) }
}

/// Builds the stack base anew if the base has moved, for a bead whose landing fails verify. No restack
/// does that before the bead is in review. What only a restack can sort out is left as it is.
pub(crate) fn follow_base(station: &Station, repo: &Repo, bead: &BeadId) -> Result<()> {
    let record = grid_records::read(station, bead)?;
    let Some(earlier) = record.stack.base.as_deref() else { return Ok(()) };
    let base = repo.fetch_branches(Duration::ZERO)?;
    let beneath = grid_records::beneath(station, &record)?;
    if repo.is_ancestor(&base.tip, earlier)?
        || base.tip_of(&record.stack_base_branch()) != Some(earlier)
        || beneath.first_unsettled(&record).is_some()
        || matches!(beneath.restack_cause(&record), Some(RestackCause::Detached(_)))
    {
        return Ok(());
    }
    let commit = match build(repo, &base, &beneath, &record, Some(earlier)) {
        Ok(commit) => commit,
        Err(error) => match Problem::of(&error).code {
            Code::StackConflict | Code::MergeUnproven => return Ok(()),
            _ => return Err(error),
        },
    };
    repo.keep_commits(&[(bead, &commit)])?;
    let layers = beneath.current_layers(&record);
    let built = StackEvent::BaseBuilt { base: commit, layers, is_behind: true };
    restore(station, repo, &base, &store(station, bead, [built])?)
}

/// Pushes the record's stack base, if the remote lacks that branch or has it at an earlier commit.
pub(crate) fn restore(
    station: &Station,
    repo: &Repo,
    base: &FetchedBase,
    record: &BeadRecord,
) -> Result<()> {
    let Some(commit) = &record.stack.base else { return Ok(()) };
    let branch = record.stack_base_branch();
    match base.tip_of(&branch) {
        Some(tip) if tip == commit || !repo.is_ancestor(tip, commit)? => return Ok(()),
        Some(_) => {}
        None => endings::note_if_closed_with_base(station, repo, record)?,
    }
    repo.push_merges(&[(&branch, commit)])
}

pub(super) fn delete_if_present(
    repo: &Repo,
    base: &FetchedBase,
    record: &BeadRecord,
) -> Result<()> {
    if base.tip_of(&record.stack_base_branch()).is_some() {
        repo.delete_stack_base(&record.id)?;
    }
    Ok(())
}

/// Deletes the stack base's branch of a bead that is merged or closed, if it still has one.
pub(crate) fn release(station: &Station, record: &BeadRecord) -> Result<()> {
    if record.stack.base.is_none() {
        return Ok(());
    }
    let repo = Repo::open(station, &station.place(&record.bead)?.substation)?;
    delete_if_present(&repo, &repo.fetch_branches(Duration::ZERO)?, record)
}
