//! The names of the files in an attempt's folder, and the formats of the small ones.
//!
//! The folder is `sessions/SESSION/EPOCH`. It is made under a hidden name, and gets its number once
//! the attempt holds all of its locks.
//!
//! | File | Holds |
//! |---|---|
//! | `lock` | Locked by the session's supervisor. |
//! | `token` | A link to the latest attempt's token. |
//! | `requests/`, `operations/`, `results/`, `approvals/`, `events/` | The mailbox. |
//! | `context/` | What a child was given of its parent's conversation. |
//! | `closed.json` | That the session's bead is closed, when and why. |
//! | `.ULID/` | An attempt that is being started. `refused.json` in it says why it could not be. |
//! | `EPOCH/lock` | Locked with `flock` for as long as this attempt's supervisor lives. |
//! | `EPOCH/token` | The token, with mode 0600. |
//! | `EPOCH/plan.json` | Ids, command, mode, limits, and the names of the variables without their values. |
//! | `EPOCH/prompt.md` | The prompt, which `GRID_PROMPT_FILE` names. |
//! | `EPOCH/started.json` | The identities of the agent, the supervisor and its tmux server; the slot. |
//! | `EPOCH/output.OFFSET` | The log, from that byte on. |
//! | `EPOCH/progress.json` | Whether the agent is in a turn or waits, its conversation, its usage, and when it last took input. |
//! | `EPOCH/family/`, `EPOCH/loan` | What it and its children have used; the lock of the child that borrows its slot. |
//! | `EPOCH/halt.json` | That grid was asked to stop it, and why. |
//! | `EPOCH/exit.json` | The job's `exit`, written once no process is left. |
//! | `EPOCH/tmux.sock` | The socket of the attempt's tmux server. |
//! | `EPOCH/job.json`, `job.sh`, `submit.lock`, `slurm.log` | A batch job's number and slot, its script, the lock of its submission, and what Slurm wrote. |
//! | `EPOCH/taken.json`, `keeper.lock`, `orphaned.json`, `report.json` | From its node: the host, the keeper's lock, that the supervisor was killed, and the exit as it looked there. |

use std::path::PathBuf;

use grid_model::report::Usage;
use grid_model::{BeadId, Versioned};
use grid_station::Station;
use grid_sys::process::Identity;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub(crate) const PLAN: &str = "plan.json";
pub(crate) const PROMPT: &str = "prompt.md";
pub(crate) const STARTED: &str = "started.json";
/// Why the supervisor could not start the agent.
pub(crate) const REFUSED: &str = "refused.json";
pub(crate) const EXIT: &str = "exit.json";
pub(crate) const PROGRESS: &str = "progress.json";
pub(crate) const HALT: &str = "halt.json";
/// An empty file, for an attempt whose failure is put down to the surroundings.
pub(crate) const FAILED_ALIKE: &str = "failed-alike";
/// The folder in which the attempt and its descendants note what they use.
pub(crate) const FAMILY: &str = "family";
/// The supervisor holds this lock, and one of the same name in the session's folder.
pub(crate) const LOCK: &str = "lock";
/// The secret that requests and the attempt's processes carry. The session's folder has a link of
/// the same name to that of its latest attempt.
pub(crate) const TOKEN: &str = "token";

pub(crate) fn session_dir(station: &Station, session: &BeadId) -> PathBuf {
    station.home.join("sessions").join(session.as_str())
}

/// The processes that were started. Only the locks and the process table say whether they still run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Started {
    pub(crate) pid: u32,
    /// Absent if the agent had ended before it could be looked at.
    pub(crate) agent: Option<Identity>,
    pub(crate) supervisor: Identity,
    /// A process that exists only to hold the supervisor, such as its tmux server.
    pub(crate) host: Option<Identity>,
    pub(crate) slot: Option<usize>,
    pub(crate) is_resumed: bool,
}

impl Versioned for Started {
    const VERSION: u64 = 1;
}

/// How far the agent has come. The supervisor writes this whenever it changes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// Whether the agent has given its final result.
    pub is_finished: bool,
    /// When input was last accepted, after the prompt.
    pub input_at: Option<Timestamp>,
    pub usage: Option<Usage>,
    /// Whether a live agent has answered grid's first message.
    pub is_ready: bool,
    /// Whether a live agent has a prompt, or is still getting ready for one.
    pub is_in_turn: Option<bool>,
    /// Whether the agent does nothing but wait for its children.
    pub is_waiting: bool,
    /// The agent's own name for its conversation.
    pub agent_session: Option<String>,
    /// That conversation's file, if a hook has named it.
    pub transcript: Option<PathBuf>,
}

impl Versioned for Progress {
    const VERSION: u64 = 1;
}

/// Why grid was asked to end an attempt. It is noted first, so that nothing takes the end for a crash.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "cause", rename_all = "snake_case")]
pub enum Halt {
    /// A person or a script asked for the end.
    Stop,
    SessionClosed {
        basis: String,
    },
}

impl Versioned for Halt {
    const VERSION: u64 = 1;
}
