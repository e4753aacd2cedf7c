//! The events that Claude Code prints with `--output-format=stream-json`.

use std::collections::{BTreeMap, BTreeSet};

use grid_model::report::{FailureClass, Usage};
use grid_sys::Env;
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::transcript;
use crate::failure::{self, Failure};
use crate::json::{self, items, string};
use crate::output::{self, OutputReader, RunReport};
use crate::show;

/// The tools without which no bead can be done.
const ESSENTIAL_TOOLS: [&str; 5] = ["Bash", "Edit", "MultiEdit", "NotebookEdit", "Write"];

/// The model named in messages that Claude Code makes up itself, such as an API error.
pub(super) const SYNTHETIC_MODEL: &str = "<synthetic>";

pub(super) fn show_event(event: &Value) -> Vec<String> {
    let blocks = items(&event["message"]["content"]);
    match string(&event["type"]) {
        // An API error is shown only once, from the result that repeats it.
        "assistant" if event["error"].is_string() => Vec::new(),
        "assistant" => blocks
            .map(|block| match string(&block["type"]) {
                "tool_use" => show::call(string(&block["name"]), &block["input"]),
                _ => show::message(&block["text"]),
            })
            .collect(),
        "user" => blocks
            .filter(|block| block["type"] == "tool_result")
            .map(|block| show::result(&block["content"], block["is_error"] == true))
            .collect(),
        "system" if event["subtype"] == "api_retry" => vec![show_retry(event)],
        "result" => match ResultEvent::deserialize(event).ok().and_then(|result| result.error()) {
            Some(failure) => vec![show::warning(&failure.reason)],
            None => Vec::new(),
        },
        _ => Vec::new(),
    }
}

fn show_retry(event: &Value) -> String {
    let reason = if event["error_status"].is_null() && event["error"] == "unknown" {
        "no answer from the model's provider"
    } else {
        string(&event["error"])
    };
    show::warning(&format!("retry {} of {}: {reason}", event["attempt"], event["max_retries"]))
}

#[derive(Deserialize)]
struct SystemEvent {
    subtype: String,
    session_id: String,
    /// The background tasks that are still running.
    #[serde(default)]
    tasks: Vec<IgnoredAny>,
}

#[derive(Deserialize)]
struct AssistantEvent {
    message: Message,
    uuid: Option<String>,
    /// Set for a subagent, which has a transcript of its own.
    parent_tool_use_id: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    id: String,
    model: String,
    content: Vec<Block>,
    usage: Tokens,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Block {
    r#type: String,
    id: String,
    name: String,
}

/// The event that ends a turn.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ResultEvent {
    subtype: String,
    is_error: bool,
    result: Option<String>,
    errors: Vec<String>,
    api_error_status: Option<u16>,
    permission_denials: Vec<Denial>,
    /// The tokens of this turn, without those of subagents.
    usage: Tokens,
    /// The tokens of this turn, for each model. Older versions lack this field.
    model_usage_since_last_result: BTreeMap<String, Tokens>,
    /// The cost of the whole conversation.
    total_cost_usd: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Denial {
    tool_name: String,
    tool_use_id: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tokens {
    #[serde(alias = "inputTokens")]
    input_tokens: Option<u64>,
    #[serde(alias = "cacheCreationInputTokens")]
    cache_creation_input_tokens: Option<u64>,
    #[serde(alias = "cacheReadInputTokens")]
    cache_read_input_tokens: Option<u64>,
    #[serde(alias = "outputTokens")]
    output_tokens: Option<u64>,
}

impl Tokens {
    fn usage(&self) -> Usage {
        let cache_writes = self.cache_creation_input_tokens.unwrap_or(0);
        Usage {
            input_tokens: self.input_tokens.unwrap_or(0).saturating_add(cache_writes),
            cached_tokens: self.cache_read_input_tokens.unwrap_or(0),
            output_tokens: self.output_tokens.unwrap_or(0),
            cost_usd: None,
        }
    }
}

impl ResultEvent {
    fn turn_usage(&self) -> Usage {
        let by_model = self.model_usage_since_last_result.values().map(Tokens::usage);
        by_model.reduce(|sum, usage| sum + usage).unwrap_or(self.usage.usage())
    }

    /// Whether the run reached a limit from its command line, such as `--max-budget-usd`.
    fn is_capped(&self) -> bool {
        self.subtype.starts_with("error_max_")
    }

    fn error(&self) -> Option<Failure> {
        if !self.is_error && !self.subtype.starts_with("error") {
            return None;
        }
        let message = self.result.as_ref().or(self.errors.first()).unwrap_or(&self.subtype);
        let mut failure = failure::classify(self.api_error_status, message);
        if self.is_capped() {
            failure.class = FailureClass::Budget;
        }
        Some(failure)
    }
}

#[derive(Default)]
pub(super) struct ClaudeReader {
    /// What the conversation had used before this run.
    earlier: Usage,
    session: Option<String>,
    has_begun: bool,
    is_finished: bool,
    /// Claude Code waits for these after its result, and takes another turn when one ends.
    has_background_tasks: bool,
    is_capped: bool,
    failure: Option<Failure>,
    summary: Option<String>,
    /// The id of the latest call of an essential tool.
    last_call: Option<String>,
    denied_tools: BTreeSet<String>,
    /// When the limit ends that has turned the agent away.
    resets_at: Option<Timestamp>,
    last_message_id: String,
    last_row: Option<String>,
    /// The tokens that the messages since the last result reported as they began. This estimate is
    /// used if no result follows.
    open_turn_usage: Usage,
    finished_turns_usage: Usage,
    cost_usd: Option<f64>,
}

impl OutputReader for ClaudeReader {
    fn line(&mut self, line: &str) {
        match json::event_type(line).as_deref() {
            Some("system") => {
                if let Some(event) = json::parse(line) {
                    self.on_system(event);
                }
            }
            Some("assistant") => {
                if let Some(event) = json::parse(line) {
                    self.on_assistant(event);
                }
            }
            Some("result") => {
                if let Some(event) = json::parse(line) {
                    self.on_result(event);
                }
            }
            Some("rate_limit_event") => {
                let event: Value = json::parse(line).unwrap_or_default();
                let limit = &event["rate_limit_info"];
                self.resets_at = match limit["resetsAt"].as_i64() {
                    Some(second) if limit["status"] == "rejected" => {
                        Timestamp::from_second(second).ok()
                    }
                    _ => None,
                };
            }
            Some(_) => {}
            // A result has its type near the end of its line, so a line that was cut off has none.
            None => {
                if let Some(event) = json::parse::<ResultEvent>(line)
                    && event.total_cost_usd.is_some()
                {
                    self.on_result(event);
                }
            }
        }
    }

    // A Claude Code that is stopped prints no result, but still writes its cost into the transcript,
    // and counts on from there when it is resumed.
    fn read_final_usage(&mut self, env: &Env) {
        if !self.is_finished
            && let Some(conversation) = &self.session
            && let Some(total) = transcript::final_cost(env, conversation)
        {
            self.cost_usd = Some(output::cost_since(total, self.earlier));
        }
    }

    fn is_finished(&self) -> bool {
        self.is_finished && (!self.has_background_tasks || self.failure.is_some())
    }

    fn report(&self) -> RunReport {
        let tokens = self.finished_turns_usage + self.open_turn_usage;
        RunReport {
            failure: self.failure.clone(),
            is_capped: self.is_capped && self.failure.is_some(),
            cut_short: !self.is_finished,
            has_begun: self.has_begun,
            denied_tools: self.denied_tools.iter().cloned().collect(),
            summary: self.summary.clone(),
            session: self.session.clone(),
            last_row: self.last_row.clone(),
            usage: self.has_begun.then_some(Usage { cost_usd: self.cost_usd, ..tokens }),
        }
    }
}

impl ClaudeReader {
    pub(super) fn new(earlier: Usage) -> Self {
        Self { earlier, ..Self::default() }
    }

    /// Forgets the last result. A background task that ends can wake the agent for another turn.
    fn clear_result(&mut self) {
        self.is_finished = false;
        self.failure = None;
        self.summary = None;
    }

    fn on_system(&mut self, event: SystemEvent) {
        if event.subtype == "init" {
            self.session = output::safe_conversation_id(&event.session_id);
            self.clear_result();
        } else if event.subtype == "background_tasks_changed" {
            self.has_background_tasks = !event.tasks.is_empty();
        }
    }

    fn on_assistant(&mut self, event: AssistantEvent) {
        self.clear_result();
        if event.parent_tool_use_id.is_none() {
            self.last_row = event.uuid;
        }
        let message = event.message;
        if message.model != SYNTHETIC_MODEL {
            self.has_begun = true;
        }
        // Each block of a message has a line of its own, and each line repeats the usage.
        if message.id != self.last_message_id {
            self.open_turn_usage = self.open_turn_usage + message.usage.usage();
            self.last_message_id = message.id;
        }
        for block in message.content {
            if block.r#type == "tool_use" && ESSENTIAL_TOOLS.contains(&block.name.as_str()) {
                self.last_call = Some(block.id);
            }
        }
    }

    fn on_result(&mut self, event: ResultEvent) {
        self.denied_tools.extend(event.permission_denials.iter().map(|it| it.tool_name.clone()));
        if let Some(mut error) = event.error() {
            error.resets_at = self.resets_at.or(error.resets_at);
            self.summary = None;
            self.failure = Some(error);
        } else {
            self.summary = event.result.as_deref().and_then(output::summary);
            self.failure = self.blocking_denial(&event);
        }
        self.is_capped = event.is_capped();
        self.finished_turns_usage = self.finished_turns_usage + event.turn_usage();
        self.open_turn_usage = Usage::default();
        if let Some(total) = event.total_cost_usd {
            self.cost_usd = Some(output::cost_since(total, self.earlier));
        }
        self.is_finished = true;
    }

    /// Claude Code exits with 0 even if its tools were denied. A denial is a failure unless the
    /// agent went on with an essential tool after it.
    fn blocking_denial(&self, event: &ResultEvent) -> Option<Failure> {
        let denial = event.permission_denials.iter().find(|denial| {
            self.last_call.as_ref().is_none_or(|call| *call == denial.tool_use_id)
        })?;
        let reason = format!("it was denied the tool {}", denial.tool_name);
        Some(Failure::new(FailureClass::Denied, reason))
    }
}
