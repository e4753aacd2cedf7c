//! Speaking with an agent that stays for more than one turn. Each protocol is JSON Lines on stdio.

pub(crate) mod claude;
pub(crate) mod codex;
pub(crate) mod pi;

use serde_json::Value;

use crate::{OutputReader, show};

/// What grid has to say. One prompt is under way at a time.
pub enum AgentCommand<'a> {
    Initialize,
    Prompt(&'a str),
    /// `id` comes back with [`AgentEvent::Steered`].
    Steer {
        id: &'a str,
        text: &'a str,
    },
    /// Only after [`AgentEvent::TurnBegan`].
    Interrupt,
    Reply {
        request: &'a Value,
        denial: Option<&'a str>,
    },
}

#[derive(Debug, PartialEq)]
pub enum AgentEvent {
    /// A line that is to be written to the agent.
    Write(Value),
    Ready,
    /// It will not get ready, for this reason.
    StartFailed(String),
    TurnBegan,
    /// Whether it failed is in the reader's report, unless it was refused outright.
    TurnEnded {
        text: Option<String>,
        refusal: Option<String>,
    },
    Steered {
        id: String,
        refusal: Option<String>,
    },
    ApprovalRequested {
        request: Value,
        call: ToolCall,
    },
    ApprovalWithdrawn(Value),
}

#[derive(Debug, Default, PartialEq)]
pub struct ToolCall {
    pub id: String,
    pub tool: String,
    pub subject: String,
    pub input: Value,
}

impl ToolCall {
    pub(crate) fn new(id: &Value, tool: &str, input: &Value) -> Self {
        Self {
            id: show::string(id).into(),
            tool: tool.into(),
            subject: show::subject(input),
            input: input.clone(),
        }
    }
}

pub trait Protocol: Send {
    fn send(&mut self, said: AgentCommand) -> Vec<AgentEvent>;

    /// `reader` has had the line already.
    fn receive(&mut self, event: &Value, reader: &dyn OutputReader) -> Vec<AgentEvent>;
}

impl dyn Protocol {
    pub fn line(&mut self, line: &str, reader: &dyn OutputReader) -> Vec<AgentEvent> {
        crate::stream::parse::<Value>(line)
            .map(|event| self.receive(&event, reader))
            .unwrap_or_default()
    }
}
