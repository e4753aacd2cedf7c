//! Where a session stands in its bead's life, and what a person can do next.

use anyhow::Result;
use grid_model::BeadId;
use grid_model::report::{Exit, ExitOutcome};
use grid_runtime::{Attempt, Liveness, Roster};
use grid_station::Station;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Claim, Course, Hold};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Claimed,
    Working,
    /// Its agent has ended, and its job has steps to go.
    Landing,
    Restarting,
    InReview,
    Held,
    /// Its agent has ended, and nothing has been decided from that.
    Ended,
    Closed,
}

/// The job's `standing`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Standing {
    pub stage: Stage,
    /// Why it is held.
    pub cause: Option<Hold>,
    pub gate: Option<BeadId>,
    pub reason: Option<String>,
    /// When it restarts.
    #[schemars(with = "Option<grid_model::TimestampSchema>")]
    pub at: Option<Timestamp>,
    /// The command that takes it further.
    pub next: Option<String>,
}

impl Standing {
    pub(crate) fn at(stage: Stage, reason: Option<String>, next: Option<String>) -> Self {
        Self { stage, cause: None, gate: None, reason, at: None, next }
    }

    pub(crate) fn of_session(station: &Station, bead: &BeadId, session: &BeadId) -> Result<Self> {
        let claim = Claim::of(station, bead)?.filter(|claim| claim.session == *session);
        let latest = Attempt::latest(station, session)?;
        let is_over =
            latest.as_ref().map(Attempt::liveness).transpose()?.map(|now| now == Liveness::Ended);
        let exit = latest.map(|attempt| attempt.exit()).transpose()?.flatten();
        let closed = Roster(station).closure(session)?.map(|closure| closure.reason);
        Ok(Self::of(bead, claim.as_ref(), is_over, exit.as_ref(), closed))
    }

    /// `is_over` tells of the latest attempt, if there is one.
    pub(crate) fn of(
        bead: &BeadId,
        claim: Option<&Claim>,
        is_over: Option<bool>,
        exit: Option<&Exit>,
        closed: Option<String>,
    ) -> Self {
        let command = |words: &str| Some(words.replace("BEAD", bead.as_str()));
        let failure = exit
            .filter(|exit| exit.outcome != ExitOutcome::Succeeded)
            .and_then(|exit| exit.reason.clone());
        let Some(claim) = claim else {
            return match (is_over, closed) {
                (Some(false), closed) => Self::at(
                    Stage::Working,
                    closed.map(|why| format!("its session is closed: {why}")),
                    None,
                ),
                (_, Some(reason)) => Self::at(Stage::Closed, Some(reason), None),
                _ if failure.is_some() || exit.is_none() => {
                    Self::at(Stage::Ended, failure, command("grid-spawn logs BEAD"))
                }
                _ => Self::at(Stage::Ended, None, command("grid-land BEAD | grid-reap")),
            };
        };
        let error = claim.error.as_ref().map(|error| error.message.clone());
        match (&claim.course, is_over) {
            (_, None) => Self::at(Stage::Claimed, None, None),
            (_, Some(false)) => Self::at(Stage::Working, None, None),
            (Course::UnderWay, _) if exit.is_none() || failure.is_some() => {
                Self::at(Stage::Ended, failure, None)
            }
            (Course::UnderWay, _) => Self::at(Stage::Landing, error, None),
            (Course::Review | Course::Merged, _) => Self::at(Stage::InReview, error, None),
            (Course::Restart { at, reason }, _) => {
                Self { at: Some(*at), ..Self::at(Stage::Restarting, Some(reason.clone()), None) }
            }
            (Course::Hold { cause, reason, .. }, _) => {
                let next = if *cause == Hold::SessionClosed {
                    "grid-beadw release BEAD"
                } else {
                    "grid-beadw gate BEAD --retry"
                };
                Self {
                    cause: Some(*cause),
                    gate: claim.gate.clone(),
                    ..Self::at(Stage::Held, Some(reason.clone()), command(next))
                }
            }
        }
    }
}
