//! What a person has said to a bead's agent, or changed in its task, that the agent has yet to hear.

use grid_model::{Bead, BeadId, derived_name};
use serde::{Deserialize, Serialize};

use crate::findings::{Finding, quoted};
use crate::record::{BeadRecord, Claim};
use crate::round::RoundCause;

/// The fields that say what is to be done. Agents write in a bead's notes themselves.
const TASK_FIELDS: [&str; 4] = ["title", "description", "design", "acceptance_criteria"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Told {
    Message(String),
    /// The task is now the one with this digest.
    TaskChanged(String),
}

pub fn digest_of_task(bead: &Bead) -> String {
    derived_name(&TASK_FIELDS.map(|field| bead.text(field)), 16)
}

impl BeadRecord {
    pub(crate) fn note_told(&mut self, session: &BeadId, told: Told) {
        if let Some(claim) = self.claim_mut(session)
            && !claim.told.contains(&told)
        {
            claim.told.push(told);
        }
    }

    pub(crate) fn note_briefing(&mut self, session: &BeadId, task: Option<String>, heard: &[Told]) {
        if let Some(claim) = self.claim_mut(session) {
            claim.task_given = task;
            claim.told.retain(|told| !heard.contains(told));
            claim.heard = heard.to_vec();
        }
    }
}

impl Claim {
    /// Takes the news of an attempt that has failed for unheard, since the agent may not have kept it.
    pub fn repeat_news(&mut self) {
        let mut news = std::mem::take(&mut self.heard);
        news.retain(|told| !self.told.contains(told));
        self.told.splice(..0, news);
    }

    /// What is added to the prompt of the next attempt.
    pub fn news_for_agent(&self) -> Option<String> {
        let parts = self.told.iter().map(|told| match told {
            Told::Message(text) => format!("## A message from the person\n\n{}", quoted(text)),
            Told::TaskChanged(_) => {
                "## The task has changed\n\nIt was edited while you worked. Read it again, above, and \
                 make your work fit it.\n"
                    .into()
            }
        });
        if self.told.is_empty() { None } else { Some(Vec::from_iter(parts).join("\n")) }
    }

    /// An agent may have edited its own task, so only a message lifts the limit on rounds.
    pub(crate) fn finding_of_news(&self) -> Option<Finding> {
        let is_by_person = self.told.iter().any(|told| matches!(told, Told::Message(_)));
        let reason =
            if is_by_person { "a person has a message for it" } else { "its task has changed" };
        let finding =
            Finding::new(RoundCause::Person, "", reason.into(), "There is news for you below.");
        if self.told.is_empty() { None } else { Some(Finding { is_by_person, ..finding }) }
    }
}
