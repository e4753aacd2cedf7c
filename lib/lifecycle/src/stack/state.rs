//! What a bead's record keeps of its place in a stack.

use grid_model::report::PrState;
use grid_model::{BeadId, text};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::record::{BeadRecord, EndCause};
use crate::round::Answered;
use crate::state::BeadState;

/// It describes the bead's branch, and so outlives a claim as the branch does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stack {
    /// The beads that this one is built directly on.
    pub layers: Vec<Layer>,
    /// The stack base. It is stored before it is pushed, and forgotten once its branch is deleted.
    pub base: Option<String>,
    /// Whether the branch has yet to take in a newer base.
    pub is_behind: bool,
    /// Commits of the branch that differ only in which merges into the base they have taken in.
    /// The beads above need not follow from one of these to another.
    pub equal_heads: Vec<String>,
    /// The latest thing that a restack could not do without the agent.
    pub setback: Option<Setback>,
    /// The pull requests that ended with no verdict on the change.
    pub lost_proposals: Vec<LostProposal>,
    /// Whether the change has to be proposed again, since the last of those.
    pub needs_proposal: bool,
    /// How often the change has moved to a fresh branch.
    pub moves: u32,
    pub combined: Option<Combined>,
    /// The paths in which the base got something other than what was proposed.
    pub merged_otherwise: Vec<String>,
}

/// A bead that another is built directly on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layer {
    pub bead: BeadId,
    /// Its commit that the stack base holds. It is absent until the base has been built with it.
    pub head: Option<String>,
    /// How often it had moved to a fresh branch by then.
    pub moves: u32,
    /// Whether a rehearsal put it here, and no dependency in the ledger.
    pub is_tie: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setback {
    /// Setbacks are counted, and each starts one round.
    pub number: u32,
    pub head: String,
    /// The remote's branch that the agent is to merge.
    pub base_branch: String,
    pub kind: SetbackKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SetbackKind {
    Conflict { paths: Vec<String> },
    VerifyFailed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LostProposal {
    pub number: u64,
    /// What became of it, as the rest of a sentence about it.
    pub reason: String,
}

/// A branch that offers the bead's change together with others.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Combined {
    pub branch: String,
    pub commit: String,
    /// The bead's own commit that it holds.
    pub head: String,
}

/// The job's `stack`: what the bead is built on while that is not merged.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct StackReport {
    /// The beads directly beneath it.
    pub on: Vec<BeadId>,
    /// The branch that holds their work, and that its pull request targets.
    pub base: String,
}

impl Layer {
    pub fn dependency(bead: BeadId) -> Self {
        Self { bead, head: None, moves: 0, is_tie: false }
    }
}

impl Stack {
    pub fn is_stacked(&self) -> bool {
        self.base.is_some() || !self.layers.is_empty()
    }

    pub fn is_blank(&self) -> bool {
        *self == Self::default()
    }

    pub fn has_lost(&self, number: Option<u64>) -> bool {
        self.lost_proposals.iter().any(|lost| Some(lost.number) == number)
    }

    /// Says so if the merge gave the base something that was not proposed.
    pub fn merge_warning(&self) -> Option<String> {
        if self.merged_otherwise.is_empty() {
            return None;
        }
        Some(format!("the base did not get {} as proposed", text::some_of(&self.merged_otherwise)))
    }

    /// Whether two commits of the branch propose the same change on the same work.
    pub fn are_equal(&self, one: &str, other: &str) -> bool {
        let is_listed = |head: &str| self.equal_heads.iter().any(|equal| equal == head);
        one == other || (is_listed(one) && is_listed(other))
    }
}

impl BeadRecord {
    /// The name of the branch that holds the bead's work.
    pub fn branch(&self) -> String {
        self.prefix.branch(&self.id, self.stack.moves)
    }

    /// The bead's id, with the number of its pull request if it has one.
    pub fn mention(&self) -> String {
        match self.pr.as_ref().and_then(|pr| pr.number) {
            Some(number) => format!("{} (#{number})", self.id),
            None => self.id.to_string(),
        }
    }

    pub fn stack_base_branch(&self) -> String {
        self.prefix.stack_base(&self.id)
    }

    /// The commit that the branch is known to be at, with what people have pushed to it.
    pub fn published_head(&self) -> Option<&str> {
        let Some(report) = self.pr.as_ref().and_then(|pr| pr.report.as_ref()) else {
            return self.pushed_head();
        };
        let is_outdated = self.claim.as_ref().is_some_and(|claim| {
            let decisions = &claim.decisions;
            let is_undecided = decisions.proposed_head.as_deref() != self.pushed_head();
            let is_earlier = decisions.answered.contains(&Answered::Head(report.head.clone()));
            is_undecided || (is_earlier && decisions.forge_lags_until.is_some())
        });
        if is_outdated || report.head.is_empty() { self.pushed_head() } else { Some(&report.head) }
    }

    /// Whether the forge, git or a person has said that the change is in the base.
    pub fn is_merged(&self) -> bool {
        self.is_merged_by_hand
            || self.is_pull_request_merged()
            || self.claim_end.as_ref().is_some_and(|end| end.cause == EndCause::Merged)
    }

    /// Whether the work waits for its merge, and no agent is at work on it or about to be.
    pub fn is_in_review(&self) -> bool {
        self.claim.as_ref().is_some_and(|claim| *claim.state() == BeadState::InReview)
            && self.pr.as_ref().is_none_or(|pr| pr.state == PrState::Open)
            && self.pushed_head().is_some()
    }

    pub fn stack_report(&self) -> Option<StackReport> {
        if !self.stack.is_stacked() || self.claim.is_none() {
            return None;
        }
        let on = self.stack.layers.iter().map(|layer| layer.bead.clone()).collect();
        Some(StackReport { on, base: self.stack_base_branch() })
    }
}
