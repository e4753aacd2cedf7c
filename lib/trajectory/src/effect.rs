//! Effects on the outside world, with an intent before each and an acknowledgement after it.
//!
//! An intent with no acknowledgement marks an effect that may or may not have happened. The next
//! tool that looks at the outside world acknowledges it with what it finds there.

use anyhow::Result;
use grid_model::Problem;
use serde_json::{Value, json};

use crate::entry::{About, Entry, Kind, Record, Topic};
use crate::store::Trajectory;

/// One try at an effect.
pub struct Effect {
    name: &'static str,
    about: About,
    /// Tells this try from other tries at the same effect.
    subject: String,
}

/// What a later look at the outside world found of an effect whose step was cut short.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EffectOutcome {
    Done,
    NotDone,
    Unknown,
}

impl EffectOutcome {
    fn name(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::NotDone => "not_done",
            Self::Unknown => "unknown",
        }
    }
}

impl From<bool> for EffectOutcome {
    fn from(is_done: bool) -> Self {
        if is_done { Self::Done } else { Self::NotDone }
    }
}

impl Effect {
    pub fn new(name: &'static str, about: &About) -> Self {
        Self::keyed(name, about, ulid::Ulid::generate())
    }

    /// An effect that is tried only once for its key, so that any process can acknowledge it.
    pub fn keyed(name: &'static str, about: &About, key: impl std::fmt::Display) -> Self {
        Self { name, about: about.clone(), subject: format!("{name}:{key}") }
    }

    /// The entry to append before the effect is tried.
    pub fn intent(&self, detail: Value) -> Entry {
        let payload = merge_objects(json!({ "effect": self.name }), detail);
        Entry::new(Kind::Intent, &self.subject, &self.about, payload)
            .opens(Topic::Effect, open_name(&self.about, self.name, &self.subject))
    }

    /// The acknowledgement that the effect has happened.
    pub fn done(&self, detail: Value) -> Entry {
        ack(self.name, &self.subject, &self.about, "done", detail)
    }

    /// The acknowledgement that the effect was tried and failed.
    pub fn failed(&self, problem: &Problem) -> Entry {
        let detail = json!({ "code": problem.code.name(), "reason": problem.message });
        ack(self.name, &self.subject, &self.about, "failed", detail)
    }
}

impl Record {
    /// The acknowledgement of this intent by a tool that did not write it.
    pub fn acknowledgement(&self, outcome: EffectOutcome, basis: &str) -> Entry {
        let key_prefix = Kind::Intent.key("");
        let subject = self.idem_key.strip_prefix(&key_prefix).unwrap_or(&self.idem_key);
        let detail = json!({ "reason": basis });
        ack(self.text("effect"), subject, &self.about(), outcome.name(), detail).inferred(basis)
    }
}

impl Trajectory<'_> {
    /// Runs `act` between its intent and its acknowledgement, which holds what `describe` returns.
    pub fn effect<T>(
        &self,
        effect: &Effect,
        detail: Value,
        act: impl FnOnce() -> Result<T>,
        describe: impl FnOnce(&T) -> Value,
    ) -> Result<T> {
        self.append_best_effort([effect.intent(detail)]);
        let result = act();
        let acknowledgement = match &result {
            Ok(value) => effect.done(describe(value)),
            Err(error) => effect.failed(&Problem::of(error)),
        };
        self.append_best_effort([acknowledgement]);
        result
    }

    /// All of a bead's intents that have no acknowledgement.
    pub fn unacknowledged(&self, about: &About) -> Result<Vec<Record>> {
        self.open_with_prefix(Topic::Effect, &bead_prefix(about))
    }

    /// Acknowledges the intents that killed steps left for the effect `name`, after a look at the
    /// outside world.
    pub fn acknowledge(&self, name: &str, about: &About, outcome: EffectOutcome, basis: &str) {
        let prefix = effect_prefix(about, name);
        let intents = self.open_with_prefix(Topic::Effect, &prefix).unwrap_or_default();
        self.append_best_effort(
            intents.iter().map(|intent| intent.acknowledgement(outcome, basis)),
        );
    }
}

/// The name under which an intent stays open: `<bead> <effect> <subject>`. The order lets a query
/// by prefix find the intents of one bead, or of one of its effects.
fn open_name(about: &About, effect: &str, subject: &str) -> String {
    format!("{}{subject}", effect_prefix(about, effect))
}

fn effect_prefix(about: &About, effect: &str) -> String {
    format!("{}{effect} ", bead_prefix(about))
}

fn bead_prefix(about: &About) -> String {
    format!("{} ", about.bead.as_ref().map_or("", |bead| bead.as_str()))
}

/// An acknowledgement, which closes its intent.
fn ack(effect: &str, subject: &str, about: &About, outcome: &str, detail: Value) -> Entry {
    let payload =
        json!({ "effect": effect, "intent": Kind::Intent.key(subject), "outcome": outcome });
    Entry::new(Kind::Ack, subject, about, merge_objects(payload, detail))
        .closes(Topic::Effect, open_name(about, effect, subject))
}

fn merge_objects(mut payload: Value, detail: Value) -> Value {
    if let Some(payload) = payload.as_object_mut()
        && let Value::Object(detail) = detail
    {
        payload.extend(detail);
    }
    payload
}
