//! An [`Entry`] is about to be appended, and a [`Record`] has been read back.

use grid_model::report::Session;
use grid_model::{AttemptId, BeadId, Job};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

macro_rules! kinds {
    ($($variant:ident $name:literal,)*) => {
        /// A record's type. `docs/reference/trajectory.md` gives the payload of each.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Kind { $($variant),* }

        impl Kind {
            pub const ALL: &[Kind] = &[$(Kind::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Kind::$variant => $name),* }
            }
        }
    };
}

kinds! {
    SessionStarted "attempt.session.started",
    ProcessStarted "attempt.process.started",
    ProcessExited "attempt.process.exited",
    LivenessLost "attempt.liveness.lost",
    LivenessRegained "attempt.liveness.regained",
    AdoptProved "attempt.adopt.proved",
    Terminal "attempt.terminal",
    Settled "attempt.settled",
    Decided "attempt.decided",
    RoundRetired "attempt.round.retired",
    Note "attempt.note",
    ChangedOutside "attempt.outside.changed",
    ApprovalAsked "attempt.approval.asked",
    WorktreeProvisioned "worktree.provisioned",
    WorktreeReaped "worktree.reaped",
    WorktreeHeld "worktree.held",
    Verdict "verify.verdict.recorded",
    Usage "verify.usage.telemetry",
    CiConcluded "verify.ci.concluded",
    GateOpened "gate.opened",
    GateClosed "gate.closed",
    Paused "station.paused",
    Intent "effect.intent",
    Ack "effect.ack",
    EpochAdvanced "authority.epoch.advanced",
}

/// A kind of thing that one record opens and a later one closes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    /// An intent with no acknowledgement.
    Effect,
    /// An attempt that has ended with an unknown outcome.
    Unknown,
    /// A worktree that has been made and not reaped.
    Worktree,
    /// A worktree that is kept, and why.
    Held,
    /// An attempt that has fallen silent.
    Stall,
    /// An obligation that keeps failing.
    Stuck,
}

/// How a record's writer knew what it says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Provenance {
    /// The writer saw the event happen.
    Observed,
    /// The event follows from what the writer saw.
    Inferred,
    /// The record was put together afterwards, from other stores.
    Reconstructed,
}

/// Whom a record is about. The default is the station itself.
#[derive(Clone, Debug, Default)]
pub struct About {
    pub bead: Option<BeadId>,
    pub session: Option<BeadId>,
    pub attempt: Option<AttemptId>,
}

impl About {
    pub fn bead(bead: &BeadId) -> Self {
        Self { bead: Some(bead.clone()), ..Self::default() }
    }

    pub fn session(bead: &BeadId, session: &BeadId) -> Self {
        Self { session: Some(session.clone()), ..Self::bead(bead) }
    }

    /// The job's bead, and its session and attempt if it names them.
    pub fn job(job: &Job) -> Self {
        let session = job.get::<Session>().ok().flatten();
        let attempt = session.as_ref().and_then(|session| session.attempt_id);
        Self { bead: job.id().ok(), session: session.map(|session| session.id), attempt }
    }
}

/// A record that is about to be appended. Unless it was observed, it has a basis.
#[derive(Clone, Debug)]
pub struct Entry {
    pub(crate) kind: Kind,
    /// The kind and the subject. No two records have the same key.
    pub(crate) key: String,
    pub(crate) about: About,
    pub(crate) at: Timestamp,
    pub(crate) provenance: Provenance,
    /// The evidence for an event that was not observed.
    pub(crate) basis: Option<String>,
    pub(crate) payload: Value,
    pub(crate) opens: Option<OpenName>,
    pub(crate) closes: Vec<OpenName>,
}

/// The name under which a record is kept in the index of open records.
#[derive(Clone, Debug)]
pub(crate) struct OpenName {
    pub(crate) topic: Topic,
    pub(crate) name: String,
}

impl Entry {
    /// Of entries with the same kind and `subject`, only the first is stored, so a step may repeat one.
    pub fn new(kind: Kind, subject: impl std::fmt::Display, about: &About, payload: Value) -> Self {
        Self {
            kind,
            key: kind.key(subject),
            about: about.clone(),
            at: Timestamp::now(),
            provenance: Provenance::Observed,
            basis: None,
            payload,
            opens: None,
            closes: Vec::new(),
        }
    }

    /// An entry for something that may happen any number of times.
    pub fn unique(kind: Kind, about: &About, payload: Value) -> Self {
        Self::new(kind, ulid::Ulid::generate(), about, payload)
    }

    /// Says when the event happened, if that was not just now.
    pub fn at(self, at: Timestamp) -> Self {
        Self { at, ..self }
    }

    pub fn inferred(self, basis: impl Into<String>) -> Self {
        Self { provenance: Provenance::Inferred, basis: Some(basis.into()), ..self }
    }

    pub fn reconstructed(self, basis: impl Into<String>) -> Self {
        Self { provenance: Provenance::Reconstructed, ..self.inferred(basis) }
    }

    /// Makes this the open record of that name, in place of any earlier one.
    pub fn opens(self, topic: Topic, name: impl ToString) -> Self {
        Self { opens: Some(OpenName { topic, name: name.to_string() }), ..self }
    }

    /// Closes the open record of that name, if there is one.
    pub fn closes(mut self, topic: Topic, name: impl ToString) -> Self {
        self.closes.push(OpenName { topic, name: name.to_string() });
        self
    }
}

impl Kind {
    pub(crate) fn key(self, subject: impl std::fmt::Display) -> String {
        format!("{}:{subject}", self.name())
    }
}

/// A stored record. Its type is text, since a later grid may have written more of them.
#[derive(Clone, Debug, Serialize)]
pub struct Record {
    pub v: u8,
    pub seq: i64,
    pub record_id: String,
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(serialize_with = "to_the_microsecond")]
    pub at: Timestamp,
    pub station: String,
    pub boot_epoch: i64,
    pub substation: String,
    pub bead_id: Option<String>,
    pub session_id: Option<String>,
    pub attempt_id: Option<String>,
    pub idem_key: String,
    pub provenance: String,
    pub basis: Option<String>,
    pub payload: Value,
}

/// Writes a time with exactly six decimals, so that times can be compared as text.
fn to_the_microsecond<S: serde::Serializer>(at: &Timestamp, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(&format_args!("{at:.6}"))
}

impl Record {
    /// A text field of the payload. A field that is absent, or is not text, reads as empty.
    pub fn text(&self, field: &str) -> &str {
        self.payload[field].as_str().unwrap_or("")
    }

    pub fn about(&self) -> About {
        About {
            bead: self.bead_id.as_ref().and_then(|id| id.parse().ok()),
            session: self.session_id.as_ref().and_then(|id| id.parse().ok()),
            attempt: self.attempt_id.as_ref().and_then(|id| id.parse().ok()),
        }
    }
}
