//! Talking to a live agent, which stays for more than one turn. Each protocol is JSON Lines on stdio.
//!
//! A [`Protocol`] does no I/O. It returns the lines to send as [`AgentEvent::Write`].

use serde_json::Value;

use crate::output::OutputReader;
use crate::{json, show};

/// The error that answers an agent's request of a kind that grid does not handle.
pub(crate) const UNSUPPORTED_REQUEST: &str = "grid does not serve this";

/// What grid asks of a live agent.
pub enum AgentCommand<'a> {
    /// Begins the handshake, which ends in [`AgentEvent::Ready`] or [`AgentEvent::StartFailed`].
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
    /// The agent will never be ready, for this reason.
    StartFailed(String),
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
}

impl dyn Protocol {
    /// Interprets a line of the agent's output. A line that is no JSON object is ignored.
    pub fn line(&mut self, line: &str, reader: &dyn OutputReader) -> Vec<AgentEvent> {
        match json::parse::<Value>(line) {
            Some(message) => self.receive(&message, reader),
            None => Vec::new(),
        }
    }
}
