//! Scripts, and which step a conversation has reached, whatever the wire format.

use serde_json::{Value, json};

const MARKER: &str = "MODEL-SCRIPT ";

/// One answer of the model. Only the calls of tools lead on to the next step.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Have the agent run a shell command.
    Shell(String),
    /// Have Claude Code start a shell command in the background.
    Background(String),
    /// Stop at the limit on tokens, after this text.
    CutOff(String),
    /// Have it give this prompt to a subagent. Pi has none.
    Delegate(String),
    /// Have Claude Code call the tool of this name, with this JSON.
    Tool(String, String),
    /// End the turn with this text.
    Say(String),
    /// Fail with this HTTP status.
    Status(u16),
}

/// Write the steps as one line, to be put anywhere in a prompt.
pub fn script(steps: &[Step]) -> String {
    let steps: Value = steps.iter().map(Step::to_json).collect();
    format!("{MARKER}{steps}")
}

/// The parts of a conversation that decide the next step.
pub enum Event<'a> {
    Prompt(&'a str),
    /// It carries no text, so that a tool which prints the script does not start it again.
    ToolResult,
}

pub fn next_step(conversation: &[Event]) -> Step {
    let mut finished = 0;
    for event in conversation.iter().rev() {
        match event {
            Event::ToolResult => finished += 1,
            Event::Prompt(text) => {
                if let Some(steps) = last_script(text) {
                    let step = steps.into_iter().nth(finished);
                    return step.unwrap_or_else(|| Step::Say("Done.".into()));
                }
            }
        }
    }
    Step::Say("The prompt holds no script.".into())
}

/// How many of the prompts hold a script.
pub fn prompts(conversation: &[Event]) -> usize {
    let mut count = 0;
    for event in conversation {
        if let Event::Prompt(text) = event {
            // goose joins prompts that have no answer between them, and ends each with this tag.
            let parts = text.split("</turn-context>");
            count += parts.filter(|part| last_script(part).is_some()).count();
        }
    }
    count
}

fn last_script(text: &str) -> Option<Vec<Step>> {
    text.rmatch_indices(MARKER).find_map(|(start, _)| {
        let rest = serde_json::Deserializer::from_str(&text[start + MARKER.len()..]);
        let steps: Vec<Value> = rest.into_iter().next()?.ok()?;
        steps.iter().map(Step::from_json).collect()
    })
}

impl Step {
    fn to_json(&self) -> Value {
        match self {
            Self::Shell(command) => json!({ "shell": command }),
            Self::Delegate(prompt) => json!({ "delegate": prompt }),
            Self::Background(command) => json!({ "background": command }),
            Self::CutOff(text) => json!({ "cut_off": text }),
            Self::Tool(name, input) => json!({ "tool": [name, input] }),
            Self::Say(text) => json!({ "say": text }),
            Self::Status(status) => json!({ "status": status }),
        }
    }

    fn from_json(step: &Value) -> Option<Self> {
        let (kind, value) = step.as_object()?.iter().next()?;
        match kind.as_str() {
            "shell" => Some(Self::Shell(value.as_str()?.into())),
            "delegate" => Some(Self::Delegate(value.as_str()?.into())),
            "background" => Some(Self::Background(value.as_str()?.into())),
            "cut_off" => Some(Self::CutOff(value.as_str()?.into())),
            "tool" => Some(Self::Tool(value[0].as_str()?.into(), value[1].as_str()?.into())),
            "say" => Some(Self::Say(value.as_str()?.into())),
            "status" => Some(Self::Status(value.as_u64()?.try_into().ok()?)),
            _ => None,
        }
    }
}
