//! What a client can ask.

use std::fmt;
use std::str::FromStr;

use grid_model::{Code, Problem, count_json_values, derived_name, text};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use ulid::Ulid;

const ID_BYTES: usize = 128;
pub(crate) const MOST_VALUES: usize = 10_000;

/// The name of an operation, or of a request. It is safe as a file's name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct OperationId(String);

impl OperationId {
    /// A new id. Later ids sort after earlier ones, to the millisecond.
    pub fn generate() -> Self {
        Self(Ulid::generate().to_string())
    }

    /// The id of the fork that makes the child with this label.
    pub fn of_fork(label: &str) -> Result<Self, Problem> {
        label.parse::<Self>().and_then(|label| format!("fork-{label}").parse())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for OperationId {
    type Error = Problem;

    fn try_from(id: String) -> Result<Self, Problem> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.:".contains(c);
        if id.len() <= ID_BYTES
            && id.starts_with(|c: char| c.is_ascii_alphanumeric())
            && id.chars().all(is_plain)
        {
            return Ok(Self(id));
        }
        Err(Code::BadUsage.error(format!(
            "{:?} is no name: use up to {ID_BYTES} ASCII letters and digits, with - _ . or : after the first",
            text::head(&id, ID_BYTES)
        )))
    }
}

grid_model::schema!(OperationId, {
    "type": "string", "pattern": "^[A-Za-z0-9][-_.:A-Za-z0-9]*$", "maxLength": ID_BYTES
});

impl FromStr for OperationId {
    type Err = Problem;

    fn from_str(id: &str) -> Result<Self, Problem> {
        id.to_owned().try_into()
    }
}

impl fmt::Display for OperationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A request's body.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum Operation {
    /// Give the agent this text, once it has finished with earlier texts.
    Submit {
        text: String,
    },
    /// Give the agent text within the turn that is under way.
    Steer {
        text: String,
    },
    /// Cancel the present turn or, where there are no turns, do what Ctrl-C would.
    Interrupt,
    /// Cancel another operation.
    Cancel {
        target: OperationId,
        agent_session: Option<String>,
    },
    /// Close the agent's input once it has done what is queued.
    Close,
    /// End the agent and all that it started.
    Stop,
    /// Allow or deny a tool call that waits for a person.
    Answer {
        approval: String,
        generation: u64,
        decision: Decision,
        reason: Option<String>,
    },
    Hook(Hook),
    Fork(Fork),
    /// Say that the agent does nothing but wait for another operation.
    Await {
        target: OperationId,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Allow,
    Deny,
}

/// What an agent's hook reports.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Hook {
    pub stage: HookStage,
    #[serde(flatten)]
    pub call: Call,
    /// The start of the tool's output.
    #[serde(default)]
    pub output: String,
    pub agent_session: Option<String>,
    pub transcript: Option<std::path::PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum HookStage {
    /// The tool runs only if the answer lets it.
    Before,
    After,
    Failed,
    /// The hook is about no tool.
    Other,
}

/// One use of a tool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Call {
    /// The agent's own id for the call.
    pub call: String,
    pub tool: String,
    /// The command, path or address that rules are matched with.
    pub subject: String,
    pub input: Value,
}

impl Call {
    /// An input that would not fit into a request is left out. Rules see only the subject.
    pub fn new(call: String, tool: String, subject: String, input: Value) -> Self {
        let fits = count_json_values(&input.to_string()) <= MOST_VALUES / 2;
        Self { call, tool, subject, input: if fits { input } else { Value::Null } }
    }
}

/// A request for a child task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fork {
    pub label: String,
    pub text: String,
    #[serde(default)]
    pub context: ContextSize,
    /// The parent's conversation.
    pub agent_session: Option<String>,
}

/// How many of its parent's latest exchanges a child begins with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ContextSize(pub u32);

/// The `op` of an [`Operation`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OperationKind {
    Submit,
    Steer,
    Interrupt,
    Cancel,
    Close,
    Stop,
    Answer,
    Hook,
    Fork,
    Await,
}

impl OperationKind {
    /// Whether the operation means nothing once its client has gone, and so need not outlast a
    /// power cut.
    pub(crate) fn is_transient(self) -> bool {
        matches!(self, Self::Hook | Self::Await)
    }
}

impl Operation {
    pub fn kind(&self) -> OperationKind {
        match self {
            Self::Submit { .. } => OperationKind::Submit,
            Self::Steer { .. } => OperationKind::Steer,
            Self::Interrupt => OperationKind::Interrupt,
            Self::Cancel { .. } => OperationKind::Cancel,
            Self::Close => OperationKind::Close,
            Self::Stop => OperationKind::Stop,
            Self::Answer { .. } => OperationKind::Answer,
            Self::Hook(_) => OperationKind::Hook,
            Self::Fork(_) => OperationKind::Fork,
            Self::Await { .. } => OperationKind::Await,
        }
    }

    /// A hash that is the same for equal bodies, however their files were spaced or ordered.
    pub fn digest(&self) -> String {
        let mut body = serde_json::json!(self);
        body.sort_all_objects();
        if let Some(fields) = body.as_object_mut() {
            // So a field that a later version adds changes no digest while it is unset.
            fields.retain(|_, value| !value.is_null());
        }
        derived_name(&[&body.to_string()], 32)
    }
}

/// A file in `requests/`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Request {
    #[schemars(extend("const" = 1))]
    pub(crate) v: u8,
    pub(crate) token: String,
    /// The operation's id. By default it is the file's name.
    pub(crate) operation: Option<OperationId>,
    /// Whether the client keeps the file locked for as long as it wants an answer.
    #[serde(default)]
    pub(crate) held: bool,
    #[serde(flatten)]
    pub(crate) body: Operation,
}
