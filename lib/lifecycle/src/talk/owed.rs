//! What a pull request has yet to be told.

use grid_model::BeadId;
use grid_model::pr::{Pr, PrState};
use grid_model::settings::Settings;

use super::body::Body;
use super::state::Reply;
use crate::facts::Facts;
use crate::record::{BeadRecord, Gate};
use crate::state::BeadState;

#[derive(Debug)]
pub struct Owed<'a> {
    pub number: u64,
    pub replies: &'a [Reply],
    pub body: Option<Body>,
    /// A gate's id, and its reason.
    pub gate: Option<(&'a BeadId, &'a str)>,
    pub needs_reviewers: bool,
}

impl<'a> Owed<'a> {
    /// Absent if nothing is owed.
    pub fn of(record: &'a BeadRecord, facts: &Facts, settings: &Settings) -> Option<Self> {
        let Some(Pr { number: Some(number), state, .. }) = record.pr else { return None };
        if state == PrState::Merged {
            return None;
        }
        let talk = &record.talk;
        let mut owed =
            Self { number, replies: &talk.replies, body: None, gate: None, needs_reviewers: false };
        if let Some(claim) = &record.claim
            && let Some(Gate { id, is_made: true }) = &claim.gate
            && let BeadState::Held { reason, .. } = claim.state()
            && talk.told_gate.as_ref() != Some(id)
        {
            owed.gate = Some((id, reason));
        }
        if state == PrState::Open {
            let body = Body::of(record, facts, settings);
            owed.body = body.filter(|body| talk.shown.as_ref() != Some(&body.digest()));
            // A stacked draft is not to be reviewed yet.
            owed.needs_reviewers = !settings.land.reviewers.is_empty()
                && !record.stack.is_stacked()
                && talk.reviewers_asked_on != Some(number);
        }
        let is_nothing = owed.replies.is_empty()
            && owed.body.is_none()
            && owed.gate.is_none()
            && !owed.needs_reviewers;
        if is_nothing { None } else { Some(owed) }
    }

    /// The most pressing part, as a sentence about the bead.
    pub(crate) fn reason(&self) -> &'static str {
        if !self.replies.is_empty() {
            "its agent's answers are to be posted"
        } else if self.gate.is_some() {
            "its pull request is to be told of its gate"
        } else if self.body.is_some() {
            "its pull request's description is to be updated"
        } else {
            "land.reviewers are to be asked"
        }
    }
}
