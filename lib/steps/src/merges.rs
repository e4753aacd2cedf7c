//! The evidence for a merge: what the forge says, and the commits from which git proves it.
//!
//! A bead's commits are kept from just before their push until its record no longer needs them.

use anyhow::Result;
use grid_git::{Base, Repo};
use grid_lifecycle::{BeadEvent, BeadRecord};
use grid_model::BeadId;
use grid_model::report::{Pr, PrState};
use grid_station::Station;
use grid_sys::Lock;

/// Gives a function from a branch to the heads of its pull requests that were merged into the base.
/// A forge that cannot be asked proves no merge.
pub(crate) fn merged_heads(station: &Station) -> impl Fn(&Repo, &str) -> Vec<String> + Sync {
    move |repo, branch| ask(station, repo, branch).unwrap_or_default()
}

fn ask(station: &Station, repo: &Repo, branch: &str) -> Result<Vec<String>> {
    let Some(forge) = grid_forge::choose(station, &repo.urls()?)? else { return Ok(Vec::new()) };
    let mut proposed = forge.find(branch)?;
    let base = repo.base()?;
    proposed.retain(|found| found.pr.state == PrState::Merged && found.base == base.branch);
    Ok(proposed.into_iter().map(|found| found.head).collect())
}

/// Whether the record has the bead's pull request as merged into this base.
pub(crate) fn is_merged_into(record: &BeadRecord, base: &Base) -> bool {
    match &record.pr {
        Some(Pr { state: PrState::Merged, report: Some(report), .. }) => report.base == base.branch,
        _ => false,
    }
}

/// Stores all that is needed to see the merge of `head`, should the landing be killed after its push.
pub(crate) fn prepare_for_push(
    station: &Station,
    repo: &Repo,
    record: &BeadRecord,
    head: &str,
) -> Result<()> {
    repo.keep_commits(&[(&record.id, head)])?;
    if let Some(claim) = &record.claim {
        let begun = BeadEvent::PushBegun { session: claim.session.clone(), head: head.into() };
        grid_records::update(station, &record.id, &[begun])?;
    }
    Ok(())
}

/// Releases the commits of a bead that is no longer in review, unless its dependents need them.
pub(crate) fn release_unneeded_commits(station: &Station, bead: &BeadId) -> Result<()> {
    let record = grid_records::read(station, bead)?;
    let repo = Repo::open(station, &station.place(&record.bead)?.substation)?;
    match repo.kept_commits(Some(bead))?.get(bead) {
        Some(commits) => release_if_settled(station, &repo, &record, commits),
        None => Ok(()),
    }
}

/// Releases the commits of a bead that has been deleted, and so has no dependents.
pub(crate) fn release_all_commits(station: &Station, record: &BeadRecord) -> Result<()> {
    let repo = Repo::open(station, &station.place(&record.bead)?.substation)?;
    let commits = repo.kept_commits(Some(&record.id))?.remove(&record.id).unwrap_or_default();
    repo.release_commits(&record.id, &commits)
}

/// Releases the commits of the beads that were merged with no claim, or after their claim had ended.
/// Commits that stay do no harm, so whatever fails is left for the next time.
pub fn release_merged_commits(station: &Station) {
    for name in station.substation_names() {
        let kept = station
            .substation(&name)
            .and_then(|substation| Repo::open(station, &substation)?.kept_commits(None));
        for (bead, commits) in kept.unwrap_or_default() {
            let _ = release_if_unclaimed(station, &bead, &commits);
        }
    }
}

fn release_if_unclaimed(station: &Station, bead: &BeadId, commits: &[String]) -> Result<()> {
    let record = grid_records::read(station, bead)?;
    // Another station may share the repository.
    let is_this_stations = record.land.is_some() || record.claim_end.is_some();
    if !is_this_stations || record.claim.is_some() {
        return Ok(());
    }
    let place = station.place(&record.bead)?;
    let repo = Repo::open(station, &place.substation)?;
    repo.fetch(station.settings.worktree.fetch_age.0)?;
    // A landing may have kept a commit that `record` does not have.
    if Lock::is_held(&place.step_lock())? || grid_records::read(station, bead)? != record {
        return Ok(());
    }
    release_if_settled(station, &repo, &record, commits)
}

/// Releases the commits once the record says by itself that the change is in the base, or has no
/// landed change.
fn release_if_settled(
    station: &Station,
    repo: &Repo,
    record: &BeadRecord,
    commits: &[String],
) -> Result<()> {
    if let Some(head) = record.unproven_head() {
        let base = repo.base()?;
        if !is_merged_into(record, &base) {
            if repo.proves_merge(head, &base)? {
                let proven = BeadEvent::MergeProven(head.into());
                grid_records::update(station, &record.id, &[proven])?;
            } else if !record.is_merged_by_hand {
                return Ok(());
            }
        }
    }
    repo.release_commits(&record.id, commits)
}
