//! Talking to an agent that takes turns by a protocol, for one turn or for many.
//!
//! Each protocol is JSON Lines on stdio.
//!
//! A [`Protocol`] does no I/O. It returns the lines to send as [`AgentEvent::Write`].

use std::path::Path;

use grid_model::report::Usage;
use serde_json::Value;

use crate::output::OutputReader;
use crate::{json, show};

/// The error that answers an agent's request of a kind that grid does not handle.
pub(crate) const UNSUPPORTED_REQUEST: &str = "grid does not serve this";

/// What a protocol has to tell the agent, where its command line does not.
pub struct ProtocolSetup<'a> {
    pub command: &'a [String],
    pub dir: &'a Path,
    pub model: Option<&'a str>,
    /// The conversation to continue.
    pub resume: Option<&'a str>,
    /// What that has used so far.
    pub earlier: Usage,
}

/// What grid asks of a live agent.
pub enum AgentCommand<'a> {
    /// Begins the handshake, which ends in [`AgentEvent::Ready`] or [`AgentEvent::Broken`].
    Initialize,
    /// Starts a turn. Only one prompt may be under way at a time.
    Prompt(&'a str),
    /// Adds input to the current turn. `id` comes back in [`AgentEvent::Steered`].
    Steer { id: &'a str, text: &'a str },
    /// Ends the current turn. Send this only after [`AgentEvent::TurnBegan`].
    Interrupt,
    /// Answers an [`AgentEvent::ApprovalRequested`]. Without a `denial`, the call is allowed.
    Reply { request: &'a Value, denial: Option<&'a str> },
}

/// What follows from a command, or from a line of the agent's output.
#[derive(Debug, PartialEq)]
pub enum AgentEvent {
    /// The caller must write this line to the agent.
    Write(Value),
    /// The agent can take a prompt.
    Ready,
    /// The exchange cannot go on, for this reason.
    Broken(String),
    /// The caller must give this line to the log and to the reader.
    Record(String),
    TurnBegan,
    /// `refusal` is set if the agent rejected the prompt. Any other failure is in the reader's report.
    TurnEnded {
        text: Option<String>,
        refusal: Option<String>,
    },
    /// The agent has taken or refused an [`AgentCommand::Steer`].
    Steered {
        id: String,
        refusal: Option<String>,
    },
    /// The agent asks whether it may make a call. `request` is its own id for the question.
    ApprovalRequested {
        request: Value,
        call: ToolCall,
    },
    /// The agent no longer needs an answer to the request with this id.
    ApprovalWithdrawn(Value),
}

/// An agent's call of a tool.
#[derive(Debug, Default, PartialEq)]
pub struct ToolCall {
    pub id: String,
    pub tool: String,
    /// The command, path or address that approval rules are matched against.
    pub subject: String,
    pub input: Value,
}

impl ToolCall {
    pub(crate) fn new(id: &Value, tool: &str, input: &Value) -> Self {
        Self {
            id: json::string(id).into(),
            tool: tool.into(),
            subject: show::subject(input),
            input: input.clone(),
        }
    }
}

/// The state of the exchange with one live agent.
pub trait Protocol: Send {
    /// Translates a command into the agent's own messages.
    fn send(&mut self, command: AgentCommand) -> Vec<AgentEvent>;

    /// Interprets a message from the agent. `reader` must have been given the same line already.
    fn receive(&mut self, message: &Value, reader: &dyn OutputReader) -> Vec<AgentEvent>;

    /// Interprets a line of the agent's output. A line that is no JSON object is ignored.
    fn line(&mut self, line: &str, reader: &dyn OutputReader) -> Vec<AgentEvent> {
        match json::parse::<Value>(line) {
            Some(message) => self.receive(&message, reader),
            None => Vec::new(),
        }
    }
}
