//! The `session` key of a job. Field names here are the public contract.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

use crate::id::{AttemptId, BeadId};
use crate::settings::kinds::{AgentKind, ProviderKind};

/// A session and its latest attempt. It has only an `id` until an attempt starts.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Session {
    pub id: BeadId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempt_id: Option<AttemptId>,
    /// The attempt's number within the session, from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub epoch: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "ProviderKind")]
    pub provider: Option<ProviderKind>,
    /// Null until the agent has started, as `pgid` and `supervisor_pid` are.
    #[serde(default, skip_serializing_if = "Nullable::is_absent")]
    #[schemars(with = "Option<u32>")]
    pub pid: Nullable<u32>,
    #[serde(default, skip_serializing_if = "Nullable::is_absent")]
    #[schemars(with = "Option<u32>")]
    pub pgid: Nullable<u32>,
    #[serde(default, skip_serializing_if = "Nullable::is_absent")]
    #[schemars(with = "Option<u32>")]
    pub supervisor_pid: Nullable<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "AgentKind")]
    pub agent: Option<AgentKind>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Mode")]
    pub mode: Option<Mode>,
    #[serde(default, skip_serializing_if = "Nullable::is_absent")]
    #[schemars(with = "Option<u32>")]
    pub slot: Nullable<usize>,
    /// Whether the agent went on with an earlier conversation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "bool")]
    pub resumed: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none", serialize_with = "to_millisecond")]
    #[schemars(with = "crate::TimestampSchema")]
    pub started_at: Option<Timestamp>,
    /// The batch system's id for the job.
    #[serde(default, skip_serializing_if = "Nullable::is_absent")]
    #[schemars(with = "Option<u64>")]
    pub job_id: Nullable<u64>,
    /// The host on which a batch job runs.
    #[serde(default, skip_serializing_if = "Nullable::is_absent")]
    #[schemars(with = "Option<String>")]
    pub host: Nullable<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Parent")]
    pub parent: Option<Parent>,
    /// Why the agent runs without grid's hooks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub no_hooks: Option<String>,
    /// Whether the agent runs in grid's sandbox.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "bool")]
    pub sandboxed: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "SessionState")]
    pub state: Option<SessionState>,
    /// When the agent last wrote anything or used a tool, from `grid-spawn list`.
    #[serde(default, skip_serializing_if = "Option::is_none", serialize_with = "to_millisecond")]
    #[schemars(with = "crate::TimestampSchema")]
    pub last_activity: Option<Timestamp>,
    /// The fields that grid does not know, which it passes on.
    #[serde(flatten)]
    pub more: Map<String, Value>,
}

impl Session {
    /// A session that has had no attempt.
    pub fn named(id: BeadId) -> Self {
        Self {
            id,
            attempt_id: None,
            epoch: None,
            provider: None,
            pid: Nullable::Absent,
            pgid: Nullable::Absent,
            supervisor_pid: Nullable::Absent,
            agent: None,
            mode: None,
            slot: Nullable::Absent,
            resumed: None,
            started_at: None,
            job_id: Nullable::Absent,
            host: Nullable::Absent,
            parent: None,
            no_hooks: None,
            sandboxed: None,
            state: None,
            last_activity: None,
            more: Map::new(),
        }
    }

    /// Whether the session has an attempt whose agent has not started yet.
    pub fn is_queued(&self) -> bool {
        self.pid == Nullable::Null
    }

    /// Fills the fields that are absent here from an older record of the same session.
    pub(crate) fn or(mut self, older: Self) -> Self {
        for (key, value) in older.more {
            self.more.entry(key).or_insert(value);
        }
        Self {
            provider: self.provider.or(older.provider),
            pid: self.pid.or(older.pid),
            pgid: self.pgid.or(older.pgid),
            supervisor_pid: self.supervisor_pid.or(older.supervisor_pid),
            agent: self.agent.or(older.agent),
            mode: self.mode.or(older.mode),
            slot: self.slot.or(older.slot),
            resumed: self.resumed.or(older.resumed),
            started_at: self.started_at.or(older.started_at),
            job_id: self.job_id.or(older.job_id),
            host: self.host.or(older.host),
            parent: self.parent.or(older.parent),
            no_hooks: self.no_hooks.or(older.no_hooks),
            sandboxed: self.sandboxed.or(older.sandboxed),
            state: self.state.or(older.state),
            last_activity: self.last_activity.or(older.last_activity),
            ..self
        }
    }
}

/// Writes a time with exactly three decimals, so that such times sort as text.
fn to_millisecond<S: Serializer>(at: &Option<Timestamp>, to: S) -> Result<S::Ok, S::Error> {
    at.map(|at| format!("{at:.3}")).serialize(to)
}

/// A field for which null ("not known yet") differs from being absent ("does not apply").
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum Nullable<T> {
    #[default]
    Absent,
    Null,
    Value(T),
}

impl<T> Nullable<T> {
    pub fn value(self) -> Option<T> {
        match self {
            Self::Value(value) => Some(value),
            Self::Absent | Self::Null => None,
        }
    }

    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    fn or(self, other: Self) -> Self {
        if self.is_absent() { other } else { self }
    }
}

impl<T> From<Option<T>> for Nullable<T> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Self::Value)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Nullable<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Option::deserialize(from).map(Self::from)
    }
}

/// How an agent is run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    #[default]
    OneTurn,
    LongLived,
    Interactive,
    /// The agent was started by hand, and grid only answers its hooks.
    Guest,
}

/// The session that a child was forked from.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Parent {
    pub bead: BeadId,
    pub session: BeadId,
    pub label: String,
    /// 1 for a child, and 2 for a grandchild.
    pub depth: u32,
}

/// The `state` of a session, whose words depend on the tool that printed it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum SessionState {
    /// From `grid-spawn list`.
    Attempt(Liveness),
    /// From `grid-status`.
    Bead(SessionBeadState),
}

/// Whether an attempt's processes are running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Liveness {
    /// The attempt's batch job has not started the agent yet.
    Queued,
    /// The supervisor holds the attempt's lock, or Slurm lists its job.
    Running,
    /// The supervisor is gone, and some of the attempt's processes are not.
    Orphaned,
    /// The state of the attempt's batch job cannot be found out just now.
    Unverifiable,
    Ended,
}

impl Liveness {
    /// Whether a supervisor is there, may be, or is still to come.
    pub fn may_have_owner(self) -> bool {
        !matches!(self, Self::Orphaned | Self::Ended)
    }
}

/// The state that a session's bead has in the ledger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SessionBeadState {
    StartPending,
    Active,
    /// The agent has been told to stop, and still runs.
    Draining,
    Asleep,
    Quarantined,
    Closed,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn null_absent_and_unknown_fields_pass_through_as_they_are() {
        for json in [
            r#"{"id":"a-s1"}"#,
            r#"{"id":"a-s1","pid":null,"slot":0,"started_at":"2026-01-01T00:00:00.000Z","mine":1}"#,
            r#"{"id":"a-s1","pid":7,"job_id":3,"host":null,"state":"asleep"}"#,
        ] {
            let session: Session = serde_json::from_str(json).unwrap();
            assert_eq!(serde_json::to_string(&session).unwrap(), json);
            assert_eq!(session.is_queued(), json.contains(r#""pid":null"#));
        }
    }
}
