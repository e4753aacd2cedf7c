//! The beads that can start: ready in the ledger, and with their prerequisites' changes in the base
//! or, where beads are stacked, in review.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::time::Instant;

use anyhow::Result;
use grid_git::Repo;
use grid_ledger::{Blocker, Ledger};
use grid_lifecycle::{BeadRecord, StackReport};
use grid_model::{Bead, BeadId, Job, Problem};
use grid_station::Station;

use crate::merges::{is_merged_into, merged_heads};
use crate::stack::beginning::{Beginning, Beginnings, chain_lengths};

/// A bead that the ledger has ready.
pub struct ReadyBead {
    pub bead: Bead,
    pub readiness: Readiness,
    /// Its prerequisites that are still in review.
    pub stacked_on: Vec<BeadId>,
}

#[derive(Clone)]
pub enum Readiness {
    Ready,
    /// A prerequisite is not in the ledger, or is closed though its change is not in the base; or a
    /// field of the bead cannot be understood. This says which.
    Waits(String),
    Unknown(Problem),
}

/// The beads that the ledger has ready, and those that can be stacked. The most urgent come first.
/// Each is judged when it is asked for.
pub fn ready(station: &Station) -> Result<impl Iterator<Item = ReadyBead>> {
    let began = Instant::now();
    let ledger = Ledger::of(station);
    let mut beads = ledger.ready()?;
    let unblocked: HashSet<String> = beads.iter().map(|bead| bead.text("id").into()).collect();
    let is_stacking = station.settings.stack.is_on();
    if is_stacking {
        beads = ledger.open()?;
        let lengths = chain_lengths(&beads);
        beads.sort_by_key(|bead| (bead.priority(), Reverse(lengths.get(bead.text("id")).copied())));
    }
    let prerequisites = ledger.prerequisites(&beads)?;
    let parents = if beads.is_empty() { HashSet::new() } else { ledger.unfinished_parents()? };
    let mut judged = HashMap::new();
    let mut beginnings = Beginnings::new(station);
    Ok(beads.into_iter().filter_map(move |bead| {
        let unfinished = prerequisites.only_unfinished(&bead).filter(|_| is_stacking);
        if unfinished.is_none() && !unblocked.contains(bead.text("id")) {
            return None;
        }
        let mut stacked_on = Vec::new();
        let mut readiness = match (bead.flaw(), &unfinished, prerequisites.blocker_of(&bead)) {
            (Some(flaw), ..) => Readiness::Waits(flaw.into()),
            (None, Some(unfinished), _) => match beginnings.judge(&bead, unfinished) {
                Ok(Beginning::On(beads)) => {
                    stacked_on = beads;
                    Readiness::Ready
                }
                Ok(Beginning::Waits(reason)) => Readiness::Waits(reason),
                Ok(Beginning::TooEarly) => return None,
                Err(error) => Readiness::Unknown(Problem::of(&error)),
            },
            (None, None, Some(Blocker::Unfinished(_))) => return None,
            (None, None, Some(Blocker::Missing(id))) => {
                Readiness::Waits(format!("it comes after {id}, which is not in the ledger"))
            }
            (None, None, None) => Readiness::Ready,
        };
        if parents.contains(bead.text("id")) {
            readiness =
                Readiness::Waits("its children are worked on, and it closes after them".into());
        }
        if matches!(readiness, Readiness::Ready) {
            let closed =
                prerequisites.of(&bead).filter(|id| !unfinished.iter().any(|it| it.contains(id)));
            readiness = readiness_after_all(station, closed, began, &mut judged);
        }
        Some(ReadyBead { bead, readiness, stacked_on })
    }))
}

impl ReadyBead {
    /// The bead as a job, with `stack` if it is to be stacked.
    pub fn job(&self, station: &Station) -> Job {
        let mut job = Job::new(&self.bead);
        if let (Ok(id), false) = (self.bead.id(), self.stacked_on.is_empty()) {
            let stack = StackReport {
                on: self.stacked_on.clone(),
                base: station.settings.worktree.branch_prefix.stack_base(&id),
            };
            job.set_key("stack", &stack);
        }
        job
    }
}

/// What a bead's closed prerequisites mean for it. `judged` has those that were looked at before.
fn readiness_after_all<'a>(
    station: &Station,
    prerequisites: impl Iterator<Item = &'a str>,
    began: Instant,
    judged: &mut HashMap<BeadId, Readiness>,
) -> Readiness {
    for id in prerequisites.filter_map(|id| id.parse().ok()) {
        let readiness = judged.entry(id).or_insert_with_key(|id| {
            readiness_after(station, id, began)
                .unwrap_or_else(|error| Readiness::Unknown(Problem::of(&error)))
        });
        if !matches!(readiness, Readiness::Ready) {
            return readiness.clone();
        }
    }
    Readiness::Ready
}

/// What a closed prerequisite means for the beads that come after it.
fn readiness_after(station: &Station, id: &BeadId, began: Instant) -> Result<Readiness> {
    let record = grid_records::read(station, id)?;
    if !is_still_worked_on(station, &record)? && !has_unmerged_work(station, &record, began)? {
        return Ok(Readiness::Ready);
    }
    let mut reason = format!("the change of {id} is not in the base");
    if record.claim.is_none() {
        reason +=
            &format!("; if it is there in another form, run `grid-beadw close {id} --merged`");
    }
    Ok(Readiness::Waits(reason))
}

/// An agent may close its own bead long before its work is on any branch.
fn is_still_worked_on(station: &Station, record: &BeadRecord) -> Result<bool> {
    let Some(claim) = &record.claim else { return Ok(false) };
    if claim.is_settled() || !claim.has_attempt() {
        return Ok(false);
    }
    // A script may have landed the work and left it at that.
    Ok(!claim.is_by_script()
        || record.land.is_none()
        || grid_records::observe_record(station, record.clone())?.is_worktree_busy()?)
}

/// Only what was fetched after `began` counts, so that no dependent starts from an older base.
fn has_unmerged_work(station: &Station, record: &BeadRecord, began: Instant) -> Result<bool> {
    let place = station.place(&record.bead)?;
    let repo = Repo::open(station, &place.substation)?;
    if record.is_merged_by_hand {
        repo.fetch(began.elapsed())?;
        return Ok(false);
    }
    // What a person merged may have replaced the commit that landed.
    if record.is_pull_request_merged() && is_merged_into(record, &repo.fetch(began.elapsed())?) {
        return Ok(false);
    }
    repo.has_unmerged_work(&place, record.unproven_head(), began.elapsed(), &merged_heads(station))
}
