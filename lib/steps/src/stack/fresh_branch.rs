//! Moving a bead's own change off work that may never be merged.
//!
//! Undoing that work on the same branch would not do. Its commits would reach the base with the
//! branch, and git would then take them for merged although their content is not there.

use anyhow::{Result, bail};
use grid_git::{Merged, OwnChange};
use grid_ledger::Ledger;
use grid_lifecycle::{LostProposal, StackEvent};
use grid_model::{BeadId, Code, text};
use grid_station::Station;
use jiff::Timestamp;

use super::restack::Restack;
use super::{base, store};

/// Gives the bead a worktree on a fresh branch, and closes its pull request. A landing does the rest.
pub(super) fn move_change(run: &Restack, off: &BeadId) -> Result<String> {
    let Restack { station, repo, base, beneath, record, head, step, .. } = run;
    let id = &record.id;
    // A place that has the new branch already is what a killed move has left.
    if run.place.branch == record.branch() && run.place.path.exists() {
        let message = format!("{id} cannot move to a fresh branch while it has a worktree");
        bail!(Code::PathOccupied.error(message).hint(format!("run `grid-reap {id}`")));
    }
    let new_base = base::build(repo, base, beneath, record, None)?;
    let stack_base = record.stack.base.as_deref();
    let change = OwnChange { head, stack_base };
    let mut start = new_base.clone();
    let mut unapplied = None;
    match repo.apply_change(&repo.tree_of(&new_base)?, base, change)? {
        Merged::Tree(tree) => {
            // The landing's guard judges this commit and its message like any other.
            let message = format!("{}\n\nBead: {id}\n", text::one_line(record.bead.text("title")));
            start = repo.commit_as_user(&tree, &[&new_base], &message)?;
        }
        Merged::Conflict(_) => {
            let from = repo.merge_base(head, stack_base.unwrap_or(&base.tip))?;
            unapplied = Some((from.unwrap_or(base.tip.clone()), head.clone()));
        }
    }

    let place = run.place.substation.move_place(id, record.stack.moves + 1)?;
    repo.discard_unused(&place, step)?;
    repo.begin_branch(&place, &start, step)?;
    close_pull_request(run, off, &place.branch)?;
    base::delete_if_present(repo, base, record)?;
    grid_git::add(station, &place, step)?;
    let layers = beneath.current_layers(record);
    let base = if layers.is_empty() { None } else { Some(new_base) };
    store_unproposed(
        station,
        id,
        StackEvent::Moved { base, layers, unapplied, at: Timestamp::now() },
    )?;
    Ok(format!("its change moves to {}, without the work of {off}", place.branch))
}

fn close_pull_request(run: &Restack, off: &BeadId, new_branch: &str) -> Result<()> {
    let (Some(forge), Some(number)) = (&run.forge, run.open.as_ref().and_then(|it| it.pr.number))
    else {
        return Ok(());
    };
    let reason = format!("held commits of {off} that it is no longer built on");
    let comment =
        format!("This {reason}. Its own change moves to `{new_branch}`, with a new pull request.");
    // This is stored first, so that the close is never taken for a rejection.
    store(
        run.station,
        &run.record.id,
        [StackEvent::ProposalLost(LostProposal { number, reason })],
    )?;
    forge.comment_once(number, &comment)?;
    forge.close(number)
}

/// Stores an event that changes the bead's state. That needs the lock under which it is decided.
pub(super) fn store_unproposed(station: &Station, bead: &BeadId, event: StackEvent) -> Result<()> {
    let _ledger = Ledger::holding(station, &[bead])?;
    store(station, bead, [event])?;
    Ok(())
}
