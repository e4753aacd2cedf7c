//! What the end of a pull request means where there are stacks.
//!
//! A merge into another branch than the base is no merge, and a close that came with the deletion of
//! the stack base is no rejection. A bead is also merged with a combined pull request that holds it.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use grid_git::{FetchedBase, ProposedBranch, Repo};
use grid_lifecycle::{BeadEvent, BeadRecord, Combined, LostProposal, StackEvent};
use grid_model::pr::{Pr, PrState, Report};
use grid_model::{forge_text, text};
use grid_station::{Station, Substation};

use super::fold::own_change;
use super::store;

const CLOSED_WITH_BASE: &str = "was closed when its stack base was deleted";

/// Reads the pull requests of one substation's beads.
pub(crate) struct Endings<'a> {
    station: &'a Station,
    substation: &'a Substation,
    /// How each combined branch stands. Many beads share one.
    combined: HashMap<String, Option<Pr>>,
}

impl<'a> Endings<'a> {
    pub(crate) fn new(station: &'a Station, substation: &'a Substation) -> Self {
        Self { station, substation, combined: HashMap::new() }
    }

    /// The pull request as it counts for the bead, or nothing if it has ended with no verdict.
    pub(crate) fn judge(&mut self, record: &BeadRecord, pr: &Pr) -> Result<Option<Pr>> {
        let station = self.station;
        if record.claim.is_none() || (record.stack.is_blank() && !station.settings.stack.is_on()) {
            return Ok(Some(pr.clone()));
        }
        if record.is_pull_request_merged() {
            return Ok(record.pr.clone());
        }
        if pr.state == PrState::Open && record.stack.combined.is_none() {
            return Ok(Some(pr.clone()));
        }
        let repo = Repo::open(station, self.substation)?;
        if let Some(combined) = &record.stack.combined
            && let Some(merged) = self.merge_by(&repo, combined, record, pr)?
        {
            return Ok(Some(merged));
        }
        if pr.state != PrState::Open && record.stack.has_lost(pr.number) {
            return Ok(None);
        }
        if let (Some(number), Some(reason)) = (pr.number, why_no_verdict(&repo, record, pr)?) {
            store(
                station,
                &record.id,
                [StackEvent::ProposalLost(LostProposal { number, reason })],
            )?;
            return Ok(None);
        }
        if pr.state == PrState::Merged && pr.number.is_none() && record.stack.base.is_some() {
            let base = repo.fetch_branches(Duration::ZERO)?;
            if only_seems_merged(station, &repo, &base, record)? {
                let has_branch = base.tip_of(&record.branch()).is_some();
                let state = if has_branch { PrState::Open } else { PrState::Closed };
                return Ok(Some(Pr { state, ..pr.clone() }));
            }
        }
        if pr.state == PrState::Merged {
            // A warning that cannot be worked out must not keep the bead open.
            let _ = note_if_merged_otherwise(station, &repo, record, pr);
        }
        Ok(Some(pr.clone()))
    }

    /// The combined pull request, if it is merged and holds the bead's change as that is now.
    fn merge_by(
        &mut self,
        repo: &Repo,
        combined: &Combined,
        record: &BeadRecord,
        own: &Pr,
    ) -> Result<Option<Pr>> {
        if !self.combined.contains_key(&combined.branch) {
            let state = state_of_combined(self.station, repo, combined)?;
            self.combined.insert(combined.branch.clone(), state);
        }
        let Some(Some(whole)) = self.combined.get(&combined.branch) else { return Ok(None) };
        let head = own.report.as_ref().map_or("", |report| &report.head);
        if whole.state == PrState::Closed {
            store(self.station, &record.id, [StackEvent::Combined(None)])?;
        }
        if whole.state != PrState::Merged || !record.stack.are_equal(head, &combined.head) {
            return Ok(None);
        }
        if let (PrState::Open, Some(number), Some(whole_number)) =
            (own.state, own.number, whole.number)
            && let Some(forge) = grid_forge::choose(self.station, &repo.urls()?)?
        {
            // A forge command may lack these, and the bead is merged all the same.
            let _ = forge
                .comment_once(number, &format!("This was merged as a part of #{whole_number}."));
            let _ = forge.close(number);
        }
        let proven = BeadEvent::MergeProven(record.pushed_head().unwrap_or(head).into());
        let base = repo.base()?.branch;
        let report = Some(Report { head: head.into(), base, ..Report::default() });
        let merged = Pr { report, ..whole.clone() };
        let pushed_head = record.pushed_head().map(String::from);
        let read = BeadEvent::PullRequestRead { pushed_head, pr: merged.clone() };
        grid_records::update(self.station, &record.id, &[proven, read])?;
        Ok(Some(merged))
    }
}

/// It counts as merged only once git shows that the base has all of it.
fn state_of_combined(station: &Station, repo: &Repo, combined: &Combined) -> Result<Option<Pr>> {
    let Some(forge) = grid_forge::choose(station, &repo.urls()?)? else {
        let branch = ProposedBranch { name: &combined.branch, last_seen: Some(&combined.commit) };
        return Ok(repo.proposals(&repo.remote_now()?, &[branch])?.pop().flatten());
    };
    let Some(found) = forge.find(&combined.branch)?.into_iter().next() else { return Ok(None) };
    if found.pr.state == PrState::Merged {
        let base = repo.fetch_branches(Duration::ZERO)?;
        if !repo.is_part_of_proposal(&combined.commit, &found.head)
            || !repo.holds_merged(&base, &found.head)?
        {
            return Ok(None);
        }
    }
    Ok(Some(found.pr))
}

/// With no forge, git judges a branch as a whole. That of a bead which undoes the one beneath it adds
/// nothing to the base, although the base has the change of neither.
fn only_seems_merged(
    station: &Station,
    repo: &Repo,
    base: &FetchedBase,
    record: &BeadRecord,
) -> Result<bool> {
    if repo.is_ancestor(own_change(record)?.head, &base.tip)? {
        return Ok(false);
    }
    let beneath = grid_records::beneath(station, record)?;
    let changes = beneath.unmerged(record).into_iter().chain([record]).map(own_change);
    repo.shows_no_merge_of(base, &changes.collect::<Result<Vec<_>>>()?)
}

fn why_no_verdict(repo: &Repo, record: &BeadRecord, pr: &Pr) -> Result<Option<String>> {
    let Some(Report { base: target, .. }) = &pr.report else { return Ok(None) };
    if pr.state == PrState::Merged && !target.is_empty() {
        let base = repo.base()?.branch;
        if *target != base {
            let target = forge_text::defused(&text::one_line(target));
            return Ok(Some(format!("was merged into {target}, and so never reached {base}")));
        }
    }
    let was_open = record.pr.as_ref().is_some_and(|known| known.state == PrState::Open);
    if pr.state == PrState::Closed
        && was_open
        && record.prefix.is_stack_base(target)
        && repo.fetch_branches(Duration::ZERO)?.tip_of(target).is_none()
    {
        return Ok(Some(CLOSED_WITH_BASE.into()));
    }
    Ok(None)
}

/// The stack base is gone, and is about to be pushed again. Afterwards nothing would show why the
/// forge has closed the pull request.
pub(super) fn note_if_closed_with_base(
    station: &Station,
    repo: &Repo,
    record: &BeadRecord,
) -> Result<()> {
    let Some(Pr { number: Some(number), state: PrState::Open, .. }) = record.pr else {
        return Ok(());
    };
    let Some(forge) = grid_forge::choose(station, &repo.urls()?)? else { return Ok(()) };
    if forge.report(&[number])?.iter().any(|pr| pr.state == PrState::Closed) {
        let lost = LostProposal { number, reason: CLOSED_WITH_BASE.into() };
        store(station, &record.id, [StackEvent::ProposalLost(lost)])?;
    }
    Ok(())
}

fn note_if_merged_otherwise(
    station: &Station,
    repo: &Repo,
    record: &BeadRecord,
    pr: &Pr,
) -> Result<()> {
    let Some(Report { head, .. }) = &pr.report else { return Ok(()) };
    let base = repo.fetch_branches(Duration::ZERO)?;
    let paths = repo.files_merged_otherwise(&base, head)?;
    if !paths.is_empty() && repo.holds_merged(&base, head)? {
        store(station, &record.id, [StackEvent::MergedOtherwise(paths)])?;
    }
    Ok(())
}
