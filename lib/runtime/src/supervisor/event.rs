//! What the supervisor's other threads tell the one that decides.

use std::io;

use grid_agents::{AgentEvent, Failure};
use grid_mailbox::OperationId;
use grid_sys::custody::Change;

use crate::launch::child::RunnerMessage;

pub(super) enum SupervisorEvent {
    Custody(Change),
    /// The agent has written events, so its report may have changed.
    NewOutput,
    /// A live agent has sent a message of its protocol.
    Agent {
        event: Box<AgentEvent>,
        /// The failure that the agent's output told of at that moment.
        failure: Option<Failure>,
    },
    /// The text of an operation has been written to the agent, or could not be.
    Delivered(OperationId, io::Result<()>),
    /// The runner of this fork has said something.
    Runner(OperationId, RunnerMessage),
    /// The runner of this fork has ended.
    RunnerEnded(OperationId),
    /// Requests wait in the mailbox.
    Requests,
    Signal(i32),
}
