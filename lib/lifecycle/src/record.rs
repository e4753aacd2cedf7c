//! The one record of a bead. It exists without a claim, and outlives the close.

use std::collections::BTreeMap;

use grid_model::report::{Land, LandOutcome, Pr, PrState, Reap};
use grid_model::{Bead, BeadId, BranchPrefix, Versioned};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::checks::Rerun;
use crate::critic::Criticism;
use crate::edits::ScriptEdits;
use crate::failure::{Failure, Step};
use crate::round::RoundRun;
use crate::stack::Stack;
use crate::state::{BeadState, Decisions, SessionView};
use crate::talk::Talk;
use crate::told::Told;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BeadRecord {
    pub id: BeadId,
    /// The bead as the ledger last had it or, without a claim, as a step was last given it.
    pub bead: Bead,
    /// The session that the bead's id stands for.
    pub session: Option<BeadId>,
    /// The number of that session's latest attempt. `land`, `reap` and `failures` came after it.
    pub epoch: u32,
    pub land: Option<Land>,
    /// The pull request as it was last seen.
    pub pr: Option<Pr>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reruns: Vec<Rerun>,
    pub reap: Option<Reap>,
    /// The steps whose last run failed.
    pub failures: BTreeMap<Step, Failure>,
    /// Whether a person has said that the change is in the base, where git cannot prove it.
    pub is_merged_by_hand: bool,
    /// The landed commit that git has proven to be in the base. git may have pruned it since.
    pub proven_head: Option<String>,
    /// Whether `land.verify` was set at some step. If it has vanished since, nothing is pushed.
    #[serde(default)]
    pub needs_verify: bool,
    #[serde(default, skip_serializing_if = "Stack::is_blank")]
    pub stack: Stack,
    #[serde(default, skip_serializing_if = "Talk::is_blank")]
    pub talk: Talk,
    #[serde(default, skip_serializing_if = "Criticism::is_blank")]
    pub criticism: Criticism,
    /// What the names of its branches start with. It outlives a claim, as they do.
    #[serde(default, skip_serializing_if = "BranchPrefix::is_default")]
    pub prefix: BranchPrefix,
    pub claim: Option<Claim>,
    /// How the last claim ended, until there is another.
    pub claim_end: Option<ClaimEnd>,
}

impl Versioned for BeadRecord {
    const VERSION: u64 = 1;
}

/// This station's hold on a bead. It is stored before the ledger is written, so that a claim whose
/// maker was killed can be found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub session: BeadId,
    pub claimed_at: Timestamp,
    pub by: Claimant,
    /// Whether the ledger has been seen to hold the claim. No agent is started before that.
    pub is_confirmed: bool,
    pub edits: ScriptEdits,
    /// The latest attempt that has been waited for, which leaves its worktree fit for the next step.
    pub awaited_epoch: u32,
    /// The commit that a landing last set out to push. Once it is merged, git alone cannot tell it
    /// from a branch that never had a change.
    pub offered_head: Option<String>,
    pub decisions: Decisions,
    /// The state that the latest attempt cut short. It comes back if that start is withdrawn.
    #[serde(default)]
    pub state_before_attempt: Option<BeadState>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub round_runs: Vec<RoundRun>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub told: Vec<Told>,
    /// The news that the latest attempt was given. If that fails, the next is given it again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub heard: Vec<Told>,
    /// The digest of the task that the latest attempt was given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task_given: Option<String>,
    pub gate: Option<Gate>,
    /// What the session bead was last told.
    pub published: Option<SessionView>,
}

/// Who made a claim.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Claimant {
    /// A person or a script. The lock with this number is held while their pipeline runs.
    Script { pipeline: Option<u32> },
    /// The dispatcher that describes itself with these words.
    Dispatcher { name: String },
}

/// The gate bead of a held bead.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    pub id: BeadId,
    /// A gate's id is stored before its bead is made, so that a kill leads to no second gate.
    pub is_made: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClaimEnd {
    pub cause: EndCause,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EndCause {
    /// The change was merged, and the bead closed.
    Merged,
    /// Someone closed the bead.
    Closed,
    /// The bead was given back, and can be claimed again.
    Released,
    /// A person gave the bead up at its gate.
    GivenUp,
    /// The bead was deleted, blocked or deferred, or is someone else's now.
    Lost,
}

/// Names the attempt after which a step ran, so that an outcome that arrives late can be dropped.
#[derive(Clone, Debug, PartialEq)]
pub struct AttemptStamp {
    pub session: Option<BeadId>,
    pub epoch: u32,
}

impl Claim {
    pub fn new(session: BeadId, by: Claimant, claimed_at: Timestamp) -> Self {
        Self {
            session,
            claimed_at,
            by,
            is_confirmed: false,
            edits: ScriptEdits::default(),
            awaited_epoch: 0,
            offered_head: None,
            decisions: Decisions::default(),
            state_before_attempt: None,
            round_runs: Vec::new(),
            told: Vec::new(),
            heard: Vec::new(),
            task_given: None,
            gate: None,
            published: None,
        }
    }

    pub fn state(&self) -> &BeadState {
        &self.decisions.state
    }

    pub fn has_attempt(&self) -> bool {
        self.decisions.epoch > 0
    }

    pub fn is_by_script(&self) -> bool {
        matches!(self.by, Claimant::Script { .. })
    }

    /// Whether the session bead has been told how the latest attempt's job ended.
    pub fn is_settled(&self) -> bool {
        let has_told_a_failure = self
            .published
            .as_ref()
            .is_some_and(|view| view.epoch == self.decisions.epoch && view.error_code.is_some());
        *self.state() != BeadState::UnderWay || has_told_a_failure
    }
}

impl BeadRecord {
    /// The record of a bead that no step has worked on.
    pub fn new(id: BeadId) -> Self {
        Self {
            bead: Bead::named(id.as_str()),
            id,
            session: None,
            epoch: 0,
            land: None,
            pr: None,
            reruns: Vec::new(),
            reap: None,
            failures: BTreeMap::new(),
            is_merged_by_hand: false,
            proven_head: None,
            needs_verify: false,
            stack: Stack::default(),
            talk: Talk::default(),
            criticism: Criticism::default(),
            prefix: BranchPrefix::default(),
            claim: None,
            claim_end: None,
        }
    }

    pub fn stamp(&self) -> AttemptStamp {
        AttemptStamp { session: self.session.clone(), epoch: self.epoch }
    }

    /// The bead as its agent is to get it, with what a script has changed in its job.
    pub fn bead_for_agent(&self) -> Bead {
        match &self.claim {
            Some(claim) => claim.edits.applied_to(&self.bead),
            None => self.bead.clone(),
        }
    }

    /// The claim, if it is this session's.
    pub fn claim_of(&self, session: &BeadId) -> Option<&Claim> {
        self.claim.as_ref().filter(|claim| claim.session == *session)
    }

    /// How a step failed in the current session, unless it has worked since.
    pub fn failure(&self, step: Step) -> Option<&Failure> {
        self.failures.get(&step).filter(|failure| failure.session == self.session)
    }

    /// How getting the agent started failed in the current session.
    pub fn start_failure(&self) -> Option<&Failure> {
        self.failure(Step::Start).or(self.failure(Step::AddWorktree))
    }

    /// Why the bead could not be claimed, or was given back before its agent had started.
    pub fn failure_to_begin(&self) -> Option<&Failure> {
        let was_given_back = self.claim.is_none() && self.session.is_none();
        let steps: &[Step] = if was_given_back { &Step::BEGINNING } else { &[Step::Claim] };
        steps.iter().filter_map(|step| self.failures.get(step)).max_by_key(|failure| failure.at)
    }

    /// Whether a dispatcher or a person has anything to do with the bead. Only such records are
    /// listed, so that a long history costs nothing.
    pub fn is_active(&self) -> bool {
        self.claim.is_some() || self.failure_to_begin().is_some()
    }

    pub fn land_outcome(&self) -> Option<LandOutcome> {
        self.land.as_ref().map(|land| land.outcome)
    }

    /// Whether the latest attempt's work has been landed, or was found to be no change.
    pub fn is_landing_done(&self) -> bool {
        matches!(self.land_outcome(), Some(LandOutcome::Landed | LandOutcome::NoChange))
    }

    /// The commit that grid last left on the remote's branch.
    pub fn pushed_head(&self) -> Option<&str> {
        match &self.land {
            Some(Land { pushed: true, head: Some(head), .. }) => Some(head),
            _ => self.claim.as_ref()?.decisions.proposed_head.as_deref(),
        }
    }

    /// The commit that was landed, unless git has proven its merge.
    pub fn unproven_head(&self) -> Option<&str> {
        let land = self.land.as_ref().filter(|land| land.outcome == LandOutcome::Landed)?;
        if land.head == self.proven_head { None } else { land.head.as_deref() }
    }

    pub fn is_pull_request_merged(&self) -> bool {
        self.pr.as_ref().is_some_and(|pr| pr.state == PrState::Merged)
    }

    /// Whether the bead was closed for its merge, which grid has seen or a person has vouched for.
    pub fn has_ended_as_merged(&self) -> bool {
        self.is_merged_by_hand
            || self.claim_end.as_ref().is_some_and(|end| end.cause == EndCause::Merged)
    }

    /// Whether the bead is claimed, and news of its pull request could change what happens to it.
    pub fn awaits_merge(&self) -> bool {
        let Some(claim) = &self.claim else { return false };
        let is_between_attempts =
            claim.decisions.proposed_head.is_some() && *claim.state() != BeadState::UnderWay;
        is_between_attempts || self.land_outcome() == Some(LandOutcome::Landed)
    }

    /// Whether the bead has an open pull request, or is on its way to one. A stacked draft asks for
    /// no review yet, and does not count.
    pub fn counts_as_open_pr(&self) -> bool {
        let Some(claim) = &self.claim else { return false };
        if self.stack.is_stacked() {
            return false;
        }
        let is_open =
            self.pr.as_ref().is_some_and(|pr| pr.number.is_some() && pr.state == PrState::Open);
        is_open || matches!(claim.state(), BeadState::UnderWay | BeadState::Restart { .. })
    }
}
