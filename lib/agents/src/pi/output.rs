//! The events that Pi prints with `--mode json` and `--mode rpc`.

use grid_model::report::{FailureClass, Usage};
use serde::Deserialize;
use serde_json::Value;

use crate::failure::{self, Failure};
use crate::json::{self, items, string};
use crate::output::{self, OutputReader, RunReport};
use crate::show;

pub(super) fn show_event(event: &Value) -> Vec<String> {
    let message = &event["message"];
    match string(&event["type"]) {
        "message_end" if message["role"] == "assistant" => {
            let mut parts: Vec<_> =
                items(&message["content"]).map(|block| show::message(&block["text"])).collect();
            if let Some(error) = message["errorMessage"].as_str() {
                parts.push(show::warning(error));
            }
            parts
        }
        "tool_execution_start" => vec![show::call(string(&event["toolName"]), &event["args"])],
        "tool_execution_end" => {
            vec![show::result(&event["result"]["content"], event["isError"] == true)]
        }
        "auto_retry_start" => vec![show::warning(&format!("retry {}", event["attempt"]))],
        _ => Vec::new(),
    }
}

#[derive(Deserialize)]
struct SessionEvent {
    id: String,
}

#[derive(Deserialize)]
struct MessageEndEvent<T> {
    message: T,
}

#[derive(Deserialize)]
struct CompactionEndEvent {
    result: Compaction,
}

#[derive(Deserialize)]
struct Compaction {
    /// What writing the summary used.
    usage: Tokens,
}

/// A message of which only the role is read.
#[derive(Deserialize)]
struct RoleOnly {
    role: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AssistantMessage {
    content: Vec<Block>,
    usage: Tokens,
    stop_reason: String,
    error_message: Option<String>,
}

#[derive(Deserialize)]
struct Block {
    text: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Tokens {
    input: u64,
    output: u64,
    cache_read: u64,
    cache_write: u64,
    cost: Cost,
}

#[derive(Default, Deserialize)]
struct Cost {
    total: Option<f64>,
}

impl Tokens {
    fn usage(&self) -> Usage {
        Usage {
            input_tokens: self.input.saturating_add(self.cache_write),
            cached_tokens: self.cache_read,
            output_tokens: self.output,
            cost_usd: self.cost.total.map(output::round_cost),
        }
    }
}

#[derive(Default)]
pub(super) struct PiReader {
    /// Whether `agent_end` has come, with no retry or new turn after it.
    has_ended: bool,
    is_compacting: bool,
    report: RunReport,
}

impl OutputReader for PiReader {
    fn line(&mut self, line: &str) {
        let Some(event_type) = json::event_type(line) else { return };
        match event_type.as_str() {
            "session" => {
                let event = json::parse::<SessionEvent>(line);
                self.report.session =
                    event.and_then(|event| output::safe_conversation_id(&event.id));
            }
            // A live run names its conversation in the response to `get_state`.
            "response" => {
                let response = json::parse::<Value>(line).unwrap_or_default();
                let id = string(&response["data"]["sessionId"]);
                if let Some(id) = output::safe_conversation_id(id) {
                    self.report.session = Some(id);
                }
            }
            "message_end" => {
                if let Some(message) = parse_assistant_message(line) {
                    self.on_assistant_message(message);
                }
            }
            "agent_start" => {
                self.has_ended = false;
                self.report.failure = None;
            }
            // This event follows `agent_end` at once, before the back-off.
            "auto_retry_start" => self.has_ended = false,
            "agent_end" => self.has_ended = true,
            "compaction_start" => self.is_compacting = true,
            "compaction_end" => {
                self.is_compacting = false;
                if let Some(event) = json::parse::<CompactionEndEvent>(line) {
                    self.add_usage(&event.result.usage);
                }
            }
            _ => {}
        }
    }

    fn is_finished(&self) -> bool {
        self.has_ended && !self.is_compacting
    }

    fn report(&self) -> RunReport {
        let mut report = self.report.clone();
        if !self.has_ended {
            report.cut_short = true;
            report.summary = None;
        }
        report
    }
}

impl PiReader {
    fn on_assistant_message(&mut self, message: AssistantMessage) {
        let report = &mut self.report;
        if matches!(message.stop_reason.as_str(), "error" | "aborted") {
            let error = message.error_message.as_ref().unwrap_or(&message.stop_reason);
            report.failure = Some(failure::classify(None, error));
            report.summary = None;
            report.has_begun |= !message.content.is_empty();
        } else if message.stop_reason == "length" {
            let reason = "its answer was cut off at the limit on tokens";
            report.failure = Some(Failure::new(FailureClass::Crash, reason));
            report.summary = None;
            report.has_begun = true;
        } else {
            let texts: Vec<_> =
                message.content.into_iter().filter_map(|block| block.text).collect();
            report.failure = None;
            report.summary = output::summary(&texts.join("\n"));
            report.has_begun = true;
        }
        if report.has_begun {
            self.add_usage(&message.usage);
        }
    }

    fn add_usage(&mut self, tokens: &Tokens) {
        let mut total = self.report.usage.unwrap_or_default() + tokens.usage();
        total.cost_usd = total.cost_usd.map(output::round_cost);
        self.report.usage = Some(total);
    }
}

/// Reads the role first, since prompts and the results of tools are messages too, and can be large.
fn parse_assistant_message(line: &str) -> Option<AssistantMessage> {
    let role = json::parse::<MessageEndEvent<RoleOnly>>(line)?.message.role;
    if role != "assistant" {
        return None;
    }
    Some(json::parse::<MessageEndEvent<AssistantMessage>>(line)?.message)
}
