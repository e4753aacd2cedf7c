//! Effects on the outside world: an intent before each, and an acknowledgement after it.
//!
//! An intent that stands alone marks an effect that may or may not have happened. Whoever next
//! looks at the outside world acknowledges it with what they found.

use anyhow::Result;
use grid_model::Problem;
use serde_json::{Value, json};

use crate::{About, Entry, Kind, Record, Topic, Trajectory};

/// One try at an effect.
pub struct Effect {
    name: &'static str,
    about: About,
    /// What tells this try from others.
    subject: String,
}

fn slot(name: &str, about: &About) -> String {
    format!("{} {name}", about.bead.as_ref().map_or("", |bead| bead.as_str()))
}

fn ack(name: &str, subject: &str, about: &About, outcome: &str, more: Value) -> Entry {
    let payload =
        json!({ "effect": name, "intent": Kind::Intent.key(subject), "outcome": outcome });
    Entry::new(Kind::Ack, subject, about, merged(payload, more))
}

fn merged(mut payload: Value, more: Value) -> Value {
    if let (Some(payload), Value::Object(more)) = (payload.as_object_mut(), more) {
        payload.extend(more);
    }
    payload
}

impl Effect {
    pub fn new(name: &'static str, about: &About) -> Self {
        Self::keyed(name, about, ulid::Ulid::generate())
    }

    /// An effect that is tried only once for its key, so that any process can acknowledge it.
    pub fn keyed(name: &'static str, about: &About, key: impl std::fmt::Display) -> Self {
        Self { name, about: about.clone(), subject: format!("{name}:{key}") }
    }

    pub fn intent(&self, detail: Value) -> Entry {
        let payload = merged(json!({ "effect": self.name }), detail);
        Entry::new(Kind::Intent, &self.subject, &self.about, payload)
            .opens(Topic::Effect, self.slot())
    }

    pub fn done(&self, detail: Value) -> Entry {
        ack(self.name, &self.subject, &self.about, "done", detail)
            .closes(Topic::Effect, self.slot())
    }

    pub fn failed(&self, problem: &Problem) -> Entry {
        let detail = json!({ "code": problem.code.name(), "reason": problem.message });
        ack(self.name, &self.subject, &self.about, "failed", detail)
            .closes(Topic::Effect, self.slot())
    }

    fn slot(&self) -> String {
        format!("{} {}", slot(self.name, &self.about), self.subject)
    }
}

impl Record {
    /// The acknowledgement of this intent by someone who did not make it. `None` for `is_done` says
    /// that they could not tell.
    pub fn found(&self, is_done: Option<bool>, basis: &str) -> Entry {
        let subject = self.idem_key.strip_prefix(&Kind::Intent.key("")).unwrap_or(&self.idem_key);
        let (name, about) = (self.text("effect"), self.about());
        let outcome =
            is_done.map_or("unknown", |is_done| if is_done { "done" } else { "not_done" });
        ack(name, subject, &about, outcome, json!({ "reason": basis }))
            .inferred(basis)
            .closes(Topic::Effect, format!("{} {subject}", slot(name, &about)))
    }
}

impl Trajectory<'_> {
    /// Does `act` between its intent and its acknowledgement, which holds what `describe` gives.
    pub fn effect<T>(
        &self,
        effect: &Effect,
        detail: Value,
        act: impl FnOnce() -> Result<T>,
        describe: impl FnOnce(&T) -> Value,
    ) -> Result<T> {
        self.tell([effect.intent(detail)]);
        let result = act();
        self.tell([match &result {
            Ok(value) => effect.done(describe(value)),
            Err(error) => effect.failed(&Problem::of(error)),
        }]);
        result
    }

    /// A bead's intents that have no acknowledgement: those of one effect, or with no name all.
    pub fn unacknowledged(&self, name: &str, about: &About) -> Result<Vec<Record>> {
        let end = if name.is_empty() { "" } else { " " };
        self.open_under(Topic::Effect, &format!("{}{end}", slot(name, about)))
    }

    /// Acknowledges what a killed step left of an effect, now that the outside world has been asked.
    pub fn confirm(&self, name: &str, about: &About, is_done: Option<bool>, basis: &str) {
        let intents = self.unacknowledged(name, about).unwrap_or_default();
        self.tell(intents.iter().map(|intent| intent.found(is_done, basis)));
    }
}
