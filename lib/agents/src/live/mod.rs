//! Speaking with an agent that stays for more than one turn. Each protocol is JSON Lines on stdio.

pub(crate) mod claude;
pub(crate) mod codex;
pub(crate) mod pi;

use serde_json::Value;

use crate::{Reader, show};

/// What grid has to say. One prompt is under way at a time.
pub enum Said<'a> {
    Hello,
    Prompt(&'a str),
    /// `id` comes back with [`Heard::Steered`].
    Steer {
        id: &'a str,
        text: &'a str,
    },
    /// Only after [`Heard::TurnBegan`].
    Interrupt,
    Reply {
        request: &'a Value,
        denial: Option<&'a str>,
    },
}

#[derive(Debug, PartialEq)]
pub enum Heard {
    /// A line that is to be written to the agent.
    Write(Value),
    Ready,
    /// It will not get ready, for this reason.
    Unready(String),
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
    Asks {
        request: Value,
        call: ToolCall,
    },
    Withdraws(Value),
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
    fn say(&mut self, said: Said) -> Vec<Heard>;

    /// `reader` has had the line already.
    fn hear(&mut self, event: &Value, reader: &dyn Reader) -> Vec<Heard>;
}

impl dyn Protocol {
    pub fn line(&mut self, line: &str, reader: &dyn Reader) -> Vec<Heard> {
        crate::stream::parse::<Value>(line)
            .map(|event| self.hear(&event, reader))
            .unwrap_or_default()
    }
}
