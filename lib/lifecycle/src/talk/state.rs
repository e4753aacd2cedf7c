//! What a bead's record keeps for its pull request. All texts here are fit to be published.

use grid_model::BeadId;
use serde::{Deserialize, Serialize};

use super::description::Description;
use crate::round::Ask;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Talk {
    pub presentation: Option<Presentation>,
    pub verified: Option<Verified>,
    pub rehearsed: Option<RehearsalNote>,
    /// The answers that have yet to be posted.
    pub replies: Vec<Reply>,
    /// Whether the forge took no comment when it was last asked to.
    pub is_mute: bool,
    /// The digest of the body that the pull request was last given.
    pub shown: Option<String>,
    pub told_gate: Option<BeadId>,
    /// The pull request for which `land.reviewers` have been asked.
    pub reviewers_asked_on: Option<u64>,
}

/// How the latest landing presents the change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Presentation {
    pub description: Description,
    /// What was asked and what was done, from `land.body`.
    pub text: String,
    /// One sentence for each change to a test or a check that a reviewer must not miss.
    pub flags: Vec<String>,
    /// What the critic made of it, if there is one.
    pub critique: Option<String>,
}

/// The latest commit that has passed `land.verify`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verified {
    pub command: String,
    pub head: String,
}

/// What the latest rehearsal found, and with which commit of the bead.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RehearsalNote {
    pub head: String,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// What it is signed with.
    pub key: String,
    pub ask: Ask,
    pub text: String,
}

#[derive(Clone, Debug)]
pub enum TalkEvent {
    Presented {
        presentation: Box<Presentation>,
        replies: Vec<Reply>,
    },
    Verified(Verified),
    Rehearsed(RehearsalNote),
    BodyShown(String),
    /// The replies with these keys are posted or, if the forge is mute, given up.
    Replied {
        keys: Vec<String>,
        is_mute: bool,
    },
    GateTold(BeadId),
    ReviewersAsked(u64),
}

impl Talk {
    pub fn is_blank(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn apply(&mut self, event: TalkEvent) {
        match event {
            TalkEvent::Presented { presentation, mut replies } => {
                self.presentation = Some(*presentation);
                replies.retain(|new| self.replies.iter().all(|known| known.key != new.key));
                self.replies.extend(replies);
            }
            TalkEvent::Verified(verified) => self.verified = Some(verified),
            TalkEvent::Rehearsed(note) => self.rehearsed = Some(note),
            TalkEvent::BodyShown(digest) => self.shown = Some(digest),
            TalkEvent::Replied { keys, is_mute } => {
                self.replies.retain(|reply| !keys.contains(&reply.key));
                self.is_mute = is_mute;
            }
            TalkEvent::GateTold(gate) => self.told_gate = Some(gate),
            TalkEvent::ReviewersAsked(number) => self.reviewers_asked_on = Some(number),
        }
    }
}
