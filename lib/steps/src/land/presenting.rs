//! What a landing has to say on the pull request: the description, the flags, and the agent's answers.

use anyhow::Result;
use grid_git::Repo;
use grid_lifecycle::{
    BeadRecord, ClosingMessage, Description, Presentation, Reply, Round, RoundCause, TalkEvent,
    Verified,
};
use grid_model::critique::CriticVerdict;
use grid_model::report::{Exit, ExitOutcome};
use grid_model::signature::{OF_AGENT, OF_GRID};
use grid_model::{Job, derived_name, text};
use grid_runtime::Attempt;
use grid_station::{Place, Station};

use super::texts;
use crate::talk::flags::flags;
use crate::talk::public_text::PublicText;

const MESSAGE_BYTES: usize = 24_000;
const REPLY_BYTES: usize = 5000;
const FINDING_BYTES: usize = 500;
const MOST_FINDINGS: usize = 12;

pub(super) struct Presenter<'a> {
    pub(super) station: &'a Station,
    pub(super) repo: &'a Repo<'a>,
    pub(super) place: &'a Place,
    pub(super) record: &'a BeadRecord,
    pub(super) job: &'a Job,
    pub(super) public: PublicText<'a>,
}

/// What an agent said at the end of an attempt that succeeded.
struct Message {
    text: String,
    /// What it ran for. A first attempt has none.
    causes: Vec<RoundCause>,
}

impl Presenter<'_> {
    /// The events that present the commit `head`. They are stored with the landing.
    pub(super) fn present(&self, base_tip: &str, head: &str) -> Result<Vec<TalkEvent>> {
        let Self { station, record, public, .. } = self;
        let mut description = self.description_so_far();
        let messages = self.messages_after(description.epoch)?;
        let has_changed_files = self.has_changed_files(head)?;
        for message in &messages {
            description.add(&message.text, &message.causes, has_changed_files);
        }
        let is_new_attempt = record.epoch > description.epoch;
        description.epoch = record.epoch;

        let verify = station.settings.land.verify.as_deref();
        let repository = &self.place.substation.repository;
        let flags = flags(self.repo, record, verify.unwrap_or(""), base_tip, head)?;
        let presentation = Box::new(Presentation {
            text: texts::body(station, repository, self.job, &description.to_markdown(), public)?,
            description,
            flags: flags.iter().map(|flag| public.masked(flag)).collect(),
            critique: self.critique(base_tip, head)?,
        });
        let replies = match self.round() {
            Some(round) if is_new_attempt => {
                self.replies(round, &messages, head, has_changed_files)
            }
            _ => Vec::new(),
        };
        let mut events = vec![TalkEvent::Presented { presentation, replies }];
        if let Some(command) = verify {
            let verified = Verified { command: public.masked(command), head: head.into() };
            events.push(TalkEvent::Verified(verified));
        }
        Ok(events)
    }

    fn round(&self) -> Option<&Round> {
        self.record.claim.as_ref()?.decisions.round.as_ref()
    }

    fn description_so_far(&self) -> Description {
        let afresh_at = self.record.claim.as_ref().map_or(0, |it| it.decisions.afresh_at_epoch);
        match &self.record.talk.presentation {
            Some(earlier) if afresh_at == 0 || earlier.description.epoch > afresh_at => {
                earlier.description.clone()
            }
            _ => Description::after(afresh_at),
        }
    }

    fn has_changed_files(&self, head: &str) -> Result<bool> {
        match self.record.published_head() {
            // A commit that a person pushed may not have been fetched.
            Some(before) => Ok(self.repo.tree_of(before).ok() != Some(self.repo.tree_of(head)?)),
            None => Ok(true),
        }
    }

    fn messages_after(&self, epoch: u32) -> Result<Vec<Message>> {
        let record = self.record;
        let mut exits = Vec::new();
        if let Some(session) = &record.session {
            for attempt in Attempt::all(self.station, session)? {
                if (epoch + 1..record.epoch).contains(&attempt.epoch()) {
                    let exit = attempt.exit()?.filter(|it| it.outcome == ExitOutcome::Succeeded);
                    exits.push((attempt.epoch(), exit));
                }
            }
        }
        // A script may have changed the latest one in the job, or have had no attempt at all.
        if record.epoch > epoch || record.epoch == 0 {
            exits.push((record.epoch, self.job.get::<Exit>()?));
        }
        let mut messages = Vec::new();
        for (epoch, exit) in exits {
            let Some(summary) = exit.and_then(|exit| exit.summary) else { continue };
            let mut runs = record.claim.iter().flat_map(|claim| &claim.round_runs);
            let causes = runs.find(|run| run.epoch == epoch).map(|run| run.causes.clone());
            let text = self.public.prose(&summary, MESSAGE_BYTES);
            messages.push(Message { text, causes: causes.unwrap_or_default() });
        }
        Ok(messages)
    }

    /// A request to which the agent gave no reply of its own gets what it said of the whole round.
    fn replies(
        &self,
        round: &Round,
        messages: &[Message],
        head: &str,
        has_changed_files: bool,
    ) -> Vec<Reply> {
        let mut said = ClosingMessage::default();
        for message in messages {
            let parsed = ClosingMessage::parse(&message.text);
            said.replies.extend(parsed.replies);
            if said.news.is_empty() || message.causes.contains(&RoundCause::Review) {
                said.news = if parsed.news.is_empty() { parsed.whole_change } else { parsed.news };
            }
        }
        let commit = if has_changed_files {
            format!("The round's changes are in {}.", text::short(head))
        } else {
            format!("The round changed no file, and the branch is at {}.", text::short(head))
        };
        let session = self.record.session.as_ref().map_or("", |session| session.as_str());
        let mut replies = Vec::new();
        for (number, ask) in (1..).zip(&round.asks) {
            let words =
                self.public.prose(said.replies.get(&number).unwrap_or(&said.news), REPLY_BYTES);
            let text = if words.is_empty() {
                format!("{OF_GRID} The agent gave no answer. {commit}")
            } else {
                format!("{OF_AGENT}\n{words}\n\n{commit}")
            };
            let mut ask = ask.clone();
            ask.quote = self.public.prose(&ask.quote, REPLY_BYTES);
            let key = derived_name(&[session, &ask.comment, &ask.wording], 16);
            replies.push(Reply { key, ask, text });
        }
        replies
    }

    fn critique(&self, base_tip: &str, head: &str) -> Result<Option<String>> {
        let not_judged = Some("it has not judged this change.".into());
        let Some(judgement) = &self.record.criticism.latest else {
            return Ok(if self.station.settings.critic.is_on() { not_judged } else { None });
        };
        let fork = self.repo.merge_base(head, base_tip)?.unwrap_or(base_tip.into());
        if self.repo.change_id(&fork, head)? != judgement.change {
            return Ok(not_judged);
        }
        let critique = &judgement.critique;
        let one_line = |words: &str| self.public.prose(&text::one_line(words), FINDING_BYTES);
        Ok(Some(match critique.verdict {
            CriticVerdict::Approved => "it approved this change.".into(),
            CriticVerdict::CouldNotJudge => {
                format!(
                    "it could not judge: {}",
                    one_line(critique.reason.as_deref().unwrap_or(""))
                )
            }
            CriticVerdict::ChangesRequested => {
                let count = text::counted(critique.findings.len(), "finding");
                let mut words = format!("it asked for changes, with {count} left open.");
                for finding in critique.findings.iter().take(MOST_FINDINGS) {
                    words += &format!("\n  - {}", one_line(&finding.to_string()));
                }
                words
            }
        }))
    }
}
