//! What a rehearsal found. Field names here are the public contract.

use serde::{Deserialize, Serialize};

use crate::id::BeadId;
use crate::text;
use crate::versioned::Versioned;

/// All open branches of one substation, folded onto its base and verified together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rehearsal {
    pub substation: String,
    pub base: String,
    pub base_sha: String,
    /// The beads that merge with no conflict, in the order for that.
    pub order: Vec<Rehearsed>,
    /// The tree that the base has once they are all merged.
    pub tree: String,
    pub outcome: RehearsalOutcome,
    /// Each tree that was verified. Nothing is known of any other part of the order.
    pub tested: Vec<Tested>,
    pub clashes: Vec<Clash>,
    pub left_out: Vec<LeftOut>,
}

impl Versioned for Rehearsal {
    const VERSION: u64 = 1;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rehearsed {
    pub bead: BeadId,
    pub head: String,
    /// Its pull request's URL or number, or else its branch.
    pub proposal: String,
    /// Whether the forge has reported any check on it.
    pub has_checks: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RehearsalOutcome {
    Green,
    Red,
    /// The base fails by itself, so no bead is to blame.
    BaseRed,
    /// There is no `land.verify`, or no bead to try it on.
    Unverified,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tested {
    /// The beads whose changes were on the base.
    pub beads: Vec<BeadId>,
    pub tree: String,
    pub passed: bool,
    /// False if this tree had passed the same command before.
    pub ran: bool,
}

/// A bead that does not go with an earlier one, or with the base.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Clash {
    pub bead: BeadId,
    /// Absent where it is the base.
    pub with: Option<BeadId>,
    /// Where they conflict. With none, they fail `land.verify` together.
    pub conflicts: Vec<String>,
    /// Whether the bead is being restacked to mend that.
    pub mended: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LeftOut {
    pub bead: BeadId,
    pub reason: String,
}

impl Rehearsal {
    /// Whether nothing is known to stand in the way of merging all of it.
    pub fn is_clean(&self) -> bool {
        self.clashes.is_empty()
            && matches!(self.outcome, RehearsalOutcome::Green | RehearsalOutcome::Unverified)
    }

    /// The outcome in one sentence.
    pub fn verdict(&self) -> String {
        let base = &self.base;
        let changes = format!("{base} with {}", text::counted(self.order.len(), "change"));
        match self.outcome {
            _ if self.order.is_empty() => format!("nothing is ready to be merged into {base}"),
            RehearsalOutcome::Green => format!("{changes} passes land.verify"),
            RehearsalOutcome::Red => format!("{changes} fails land.verify"),
            RehearsalOutcome::BaseRed => format!("{base} fails land.verify by itself"),
            RehearsalOutcome::Unverified => {
                format!("{changes} has no conflict, and was not tested, as land.verify is not set")
            }
        }
    }
}

impl Clash {
    /// What is wrong, in one sentence. `base` is the base's name.
    pub fn describe(&self, base: &str) -> String {
        let other = self.with.as_ref().map_or(base, BeadId::as_str);
        if self.conflicts.is_empty() {
            format!("{} fails land.verify together with {other}", self.bead)
        } else {
            format!("{} conflicts with {other} in {}", self.bead, text::some_of(&self.conflicts))
        }
    }
}
