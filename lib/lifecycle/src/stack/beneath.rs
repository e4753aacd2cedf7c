//! What the beads beneath a stacked bead mean for it.
//!
//! Nothing tells a bead that one beneath it has changed. Each look compares the records, so a
//! restack that cannot run now is not forgotten.

use std::fmt;

use grid_model::BeadId;
use grid_model::pr::{Check, Pr};

use super::state::Layer;
use crate::record::BeadRecord;

/// The records of a bead's layers, of theirs, and so on down to those that are merged.
#[derive(Clone, Debug, Default)]
pub struct Beneath(Vec<BeadRecord>);

/// Why a branch is to be restacked. The first that applies counts.
#[derive(Clone, Debug, PartialEq)]
pub enum RestackCause {
    /// The branch holds commits of this bead that may never be merged.
    Detached(BeadId),
    /// Its pull request ended with no verdict.
    LostProposal,
    /// The work of this bead has changed, or is new beneath it.
    Changed(BeadId),
    /// It has yet to take in a newer base.
    Behind,
    /// All that was beneath it is merged.
    Turn,
    /// Somebody, or the forge, has pointed its pull request away from its stack base.
    Retargeted,
}

/// A bead beneath whose work may never be merged. No agent runs for the beads above it.
#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    Rejected(BeadId),
    /// It has been closed, given up or given back.
    Abandoned(BeadId),
}

impl Beneath {
    /// Gathers the records with `read`. Each comes after all that are beneath it.
    pub fn gather<E>(
        layers: &[Layer],
        read: &impl Fn(&BeadId) -> Result<BeadRecord, E>,
    ) -> Result<Self, E> {
        let mut beneath = Self::default();
        beneath.add(layers, &mut Vec::new(), read)?;
        Ok(beneath)
    }

    fn add<E>(
        &mut self,
        layers: &[Layer],
        seen: &mut Vec<BeadId>,
        read: &impl Fn(&BeadId) -> Result<BeadRecord, E>,
    ) -> Result<(), E> {
        for layer in layers {
            if seen.contains(&layer.bead) {
                continue;
            }
            seen.push(layer.bead.clone());
            let record = read(&layer.bead)?;
            if !record.is_merged() {
                self.add(&record.stack.layers, seen, read)?;
            }
            self.0.push(record);
        }
        Ok(())
    }

    pub fn get(&self, bead: &BeadId) -> Option<&BeadRecord> {
        self.0.iter().find(|record| record.id == *bead)
    }

    /// The records that `top` rests on, merged or not, without those that it has let go of. Each
    /// comes after all that are beneath it.
    pub fn supporting(&self, top: &BeadRecord) -> Vec<&BeadRecord> {
        let mut wanted = self.wanted_by(top);
        let mut found = Vec::new();
        for record in self.0.iter().rev() {
            if wanted.contains(&record.id) {
                if !record.is_merged() {
                    wanted.extend(self.wanted_by(record));
                }
                found.push(record);
            }
        }
        found.reverse();
        found
    }

    /// The same without those that are merged.
    pub fn unmerged(&self, top: &BeadRecord) -> Vec<&BeadRecord> {
        let mut records = self.supporting(top);
        records.retain(|record| !record.is_merged());
        records
    }

    /// A dependency lasts while the ledger has it, and a tie while the other bead is worked on.
    fn wanted_by(&self, top: &BeadRecord) -> Vec<BeadId> {
        let is_wanted = |layer: &&Layer| match self.get(&layer.bead) {
            Some(record) if record.is_merged() => true,
            Some(record) if layer.is_tie => record.claim.is_some(),
            _ => top.bead.prerequisites().any(|id| id == layer.bead.as_str()),
        };
        top.stack.layers.iter().filter(is_wanted).map(|layer| layer.bead.clone()).collect()
    }

    /// The layers of a stack base that is built for `top` now.
    pub fn current_layers(&self, top: &BeadRecord) -> Vec<Layer> {
        let unmerged = self.unmerged(top);
        let mut layers = Vec::new();
        for layer in &top.stack.layers {
            if let Some(record) = unmerged.iter().find(|record| record.id == layer.bead) {
                let head = record.published_head().map(String::from);
                layers.push(Layer { head, moves: record.stack.moves, ..layer.clone() });
            }
        }
        layers
    }

    /// Why the branch of `top` is not as it should be, if it is not.
    pub fn restack_cause(&self, top: &BeadRecord) -> Option<RestackCause> {
        let stack = &top.stack;
        if stack.is_blank() {
            return None;
        }
        let supporting = self.supporting(top);
        let mut changed = None;
        for layer in &stack.layers {
            let record = supporting.iter().find(|record| record.id == layer.bead);
            match (record, &layer.head) {
                (Some(record), Some(held)) if record.stack.moves == layer.moves => {
                    if record.published_head().is_some_and(|now| !record.stack.are_equal(held, now))
                    {
                        changed = Some(layer.bead.clone());
                    }
                }
                (_, Some(_)) => return Some(RestackCause::Detached(layer.bead.clone())),
                (_, None) => changed = Some(layer.bead.clone()),
            }
        }
        if stack.needs_proposal {
            Some(RestackCause::LostProposal)
        } else if let Some(bead) = changed {
            Some(RestackCause::Changed(bead))
        } else if stack.is_behind {
            Some(RestackCause::Behind)
        } else if stack.is_stacked() && supporting.iter().all(|record| record.is_merged()) {
            Some(RestackCause::Turn)
        } else if is_retargeted(top) {
            Some(RestackCause::Retargeted)
        } else {
            None
        }
    }

    /// The cause of a restack that can run now. A stack is restacked from the bottom up.
    pub fn due_restack(&self, top: &BeadRecord) -> Option<RestackCause> {
        let cause = self.restack_cause(top)?;
        let can_run = cause == RestackCause::LostProposal || self.first_unsettled(top).is_none();
        if can_run && top.is_in_review() { Some(cause) } else { None }
    }

    /// The lowest bead beneath `top` whose branch is about to change, or is not in review.
    pub fn first_unsettled(&self, top: &BeadRecord) -> Option<&BeadRecord> {
        let is_unsettled =
            |record: &&BeadRecord| !record.is_in_review() || self.restack_cause(record).is_some();
        self.unmerged(top).into_iter().find(is_unsettled)
    }

    pub fn obstacle(&self, top: &BeadRecord) -> Option<Obstacle> {
        self.unmerged(top).into_iter().find_map(|record| match &record.claim {
            None => Some(Obstacle::Abandoned(record.id.clone())),
            Some(claim) if claim.decisions.is_rejected() => {
                Some(Obstacle::Rejected(record.id.clone()))
            }
            Some(_) => None,
        })
    }

    /// Why `top` cannot be begun on these beads now, if it cannot. `depth` is `stack.depth`.
    pub fn why_not_to_begin(&self, top: &BeadRecord, depth: u32) -> Option<String> {
        if let Some(record) = self.first_unsettled(top) {
            let is_restacked = record.is_in_review();
            let what = if is_restacked { "is being restacked" } else { "is not in review" };
            return Some(format!("it comes after {}, which {what}", record.id));
        }
        let unmerged = self.unmerged(top);
        if let Some(record) = unmerged.iter().find(|record| has_failed_check(record)) {
            return Some(format!("it comes after {}, which has a failed check", record.id));
        }
        if unmerged.len() > depth as usize {
            let count = unmerged.len();
            return Some(format!(
                "{count} unmerged beads lie beneath it, and stack.depth is {depth}"
            ));
        }
        None
    }
}

fn is_retargeted(record: &BeadRecord) -> bool {
    let Some(Pr { number: Some(_), report: Some(report), .. }) = &record.pr else { return false };
    record.stack.base.is_some() && !["", &record.stack_base_branch()].contains(&&*report.base)
}

fn has_failed_check(record: &BeadRecord) -> bool {
    let report = record.pr.as_ref().and_then(|pr| pr.report.as_ref());
    report.is_some_and(|report| report.checks.iter().any(Check::is_red))
}

impl fmt::Display for RestackCause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Detached(bead) => write!(f, "its branch holds work of {bead} that it is to lose"),
            Self::LostProposal => f.write_str("its pull request ended with no verdict"),
            Self::Changed(bead) => write!(f, "its branch lacks the latest work of {bead}"),
            Self::Behind => f.write_str("its branch has yet to take in its base"),
            Self::Retargeted => f.write_str("its pull request no longer targets its stack base"),
            Self::Turn => f.write_str("all that it was stacked on is merged"),
        }
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Rejected(bead) => write!(f, "it is stacked on {bead}, which was turned down"),
            Self::Abandoned(bead) => {
                write!(f, "it is stacked on {bead}, which is neither merged nor worked on")
            }
        }
    }
}
