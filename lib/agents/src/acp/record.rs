//! What grid keeps of an ACP agent's output: whole messages and calls, each once.

use grid_model::report::{FailureClass, Usage};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::failure::Failure;
use crate::output::{OutputReader, RunReport};
use crate::protocol::AgentEvent;
use crate::show;

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Record {
    Session {
        id: String,
    },
    /// With the start of the prompt.
    Turn {
        prompt: String,
    },
    Text {
        text: String,
    },
    Thought {
        text: String,
    },
    Call {
        tool: String,
        subject: String,
    },
    Output {
        text: String,
        failed: bool,
    },
    Denied {
        tool: String,
    },
    /// All that this run has used so far.
    Usage {
        usage: Usage,
    },
    /// A line that is no message of the protocol.
    Stray {
        text: String,
    },
    Done {
        summary: Option<String>,
    },
    Failed {
        class: FailureClass,
        reason: String,
        resets_at: Option<Timestamp>,
    },
}

impl From<Record> for AgentEvent {
    fn from(record: Record) -> Self {
        Self::Record(json!(record).to_string())
    }
}

impl From<Failure> for Record {
    fn from(Failure { class, reason, resets_at }: Failure) -> Self {
        Self::Failed { class, reason, resets_at }
    }
}

/// A line of stderr is shown as it is.
pub(super) fn show_line(line: &str) -> Option<String> {
    let Ok(record) = serde_json::from_str(line) else { return Some(line.into()) };
    show::join(vec![match record {
        Record::Turn { prompt } => format!("» {prompt}"),
        Record::Text { text } | Record::Stray { text } => text.trim_matches('\n').into(),
        Record::Call { tool, subject } => show::call(&tool, &json!({ "command": subject })),
        Record::Output { text, failed } => show::result(&Value::from(text), failed),
        Record::Denied { tool } => show::warning(&format!("the {tool} call was denied")),
        Record::Failed { reason, .. } => show::warning(&reason),
        Record::Session { .. }
        | Record::Thought { .. }
        | Record::Usage { .. }
        | Record::Done { .. } => {
            return None;
        }
    }])
}

#[derive(Default)]
pub(super) struct RecordReader {
    has_ended: bool,
    report: RunReport,
}

impl OutputReader for RecordReader {
    fn line(&mut self, line: &str) {
        let Ok(record) = serde_json::from_str(line) else { return };
        let report = &mut self.report;
        match record {
            Record::Session { id } => report.session = Some(id),
            Record::Turn { .. } => {
                self.has_ended = false;
                report.failure = None;
                report.summary = None;
            }
            Record::Text { .. } | Record::Thought { .. } | Record::Call { .. } => {
                report.has_begun = true;
            }
            Record::Denied { tool } => {
                if !report.denied_tools.contains(&tool) {
                    report.denied_tools.push(tool);
                }
            }
            Record::Usage { usage } => report.usage = Some(usage),
            Record::Output { .. } | Record::Stray { .. } => {}
            Record::Done { summary } => {
                self.has_ended = true;
                report.summary = summary;
            }
            Record::Failed { class, reason, resets_at } => {
                self.has_ended = true;
                report.failure = Some(Failure { class, reason, resets_at });
            }
        }
    }

    fn is_finished(&self) -> bool {
        self.has_ended
    }

    fn report(&self) -> RunReport {
        RunReport { cut_short: !self.has_ended, ..self.report.clone() }
    }
}
