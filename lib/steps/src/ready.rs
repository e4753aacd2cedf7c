//! The beads that can start: ready in the ledger, and with their prerequisites' changes in the base
//! or, where beads are stacked, in review.

use std::cmp::Reverse;
use std::collections::HashSet;

use anyhow::Result;
use grid_ledger::{Blocker, Ledger};
use grid_lifecycle::StackReport;
use grid_model::{Bead, BeadId, Job, Problem};
use grid_station::Station;

use crate::closed_prerequisites::ClosedPrerequisites;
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
    let mut closed_prerequisites = ClosedPrerequisites::new(station);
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
    let mut beginnings = Beginnings::new(station);
    Ok(beads.into_iter().filter_map(move |bead| {
        if parents.contains(bead.text("id")) {
            if !unblocked.contains(bead.text("id")) {
                return None;
            }
            let reason =
                bead.flaw().unwrap_or("its children are worked on, and it closes after them");
            let readiness = Readiness::Waits(reason.into());
            return Some(ReadyBead { bead, readiness, stacked_on: Vec::new() });
        }
        let unfinished = if is_stacking { prerequisites.only_unfinished(&bead) } else { None };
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
        if matches!(readiness, Readiness::Ready) {
            let closed =
                prerequisites.of(&bead).filter(|id| !unfinished.iter().any(|it| it.contains(id)));
            readiness = closed_prerequisites.judge(closed);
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
