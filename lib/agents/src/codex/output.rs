//! The events that `codex exec --json` prints.

use grid_model::report::Usage;
use grid_sys::Env;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::app_server;
use super::usage::{Tokens, Transcripts};
use crate::json::{self, items, string};
use crate::output::{self, OutputReader, RunReport};
use crate::{failure, show};

pub(super) fn show_line(line: &str) -> Option<String> {
    match app_server::parse_message(line) {
        Some(message) => show::join(show_event(&app_server::to_exec_event(&message, None)?)),
        None => show::line(line, show_event),
    }
}

fn show_event(event: &Value) -> Vec<String> {
    let item = &event["item"];
    match string(&event["type"]) {
        "item.started" => match string(&item["type"]) {
            "command_execution" => vec![show::command(&item["command"])],
            "mcp_tool_call" => vec![show::call(string(&item["tool"]), &item["arguments"])],
            _ => Vec::new(),
        },
        "item.completed" => show_completed_item(item),
        // `turn.failed` is not shown, since it repeats the last of these.
        "error" => vec![show::warning(string(&event["message"]))],
        _ => Vec::new(),
    }
}

fn show_completed_item(item: &Value) -> Vec<String> {
    let has_failed = item["status"] == "failed" || item["status"] == "declined";
    match string(&item["type"]) {
        "agent_message" => vec![show::message(&item["text"])],
        "command_execution" => vec![show::result(&item["aggregated_output"], has_failed)],
        "mcp_tool_call" => vec![show::result(&item["result"]["content"], has_failed)],
        "web_search" => vec![show::call("search", &item["query"])],
        "file_change" => {
            let mut parts: Vec<_> = items(&item["changes"])
                .map(|change| show::call(string(&change["kind"]), &change["path"]))
                .collect();
            parts.push(show::result(&Value::Null, has_failed));
            parts
        }
        "error" => vec![show::warning(string(&item["message"]))],
        _ => Vec::new(),
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ExecEvent {
    r#type: String,
    thread_id: String,
    item: Item,
    error: TurnError,
    usage: Option<Tokens>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Item {
    r#type: String,
    text: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TurnError {
    message: String,
}

pub(super) struct CodexReader {
    /// What the conversation had used before this run.
    earlier: Usage,
    report: RunReport,
    transcripts: Transcripts,
}

impl OutputReader for CodexReader {
    fn line(&mut self, line: &str) {
        let Some(event) = self.parse_event(line) else { return };
        let report = &mut self.report;
        match event.r#type.as_str() {
            "thread.started" => report.session = output::safe_conversation_id(&event.thread_id),
            "turn.started" => {
                report.cut_short = true;
                report.failure = None;
            }
            // Codex's own warnings are items too, but no sign that the model has answered.
            "item.started" | "item.completed" if event.item.r#type == "error" => {}
            "item.started" => report.has_begun = true,
            "item.completed" => {
                report.has_begun = true;
                if event.item.r#type == "agent_message" {
                    report.summary = output::summary(&event.item.text);
                }
            }
            "turn.completed" => {
                report.has_begun = true;
                report.cut_short = false;
                if let Some(total) = event.usage {
                    report.usage = Some(output::tokens_since(total.usage(), self.earlier));
                }
            }
            "turn.failed" => {
                report.cut_short = false;
                report.failure = Some(failure::classify(None, &event.error.message));
            }
            _ => {}
        }
    }

    // Codex prints its tokens only when a turn has ended well, and never those of its subagents.
    fn read_transcript_usage(&mut self, env: &Env) {
        let Some(conversation) = &self.report.session else { return };
        self.transcripts.read_on(env, conversation);
    }

    fn spends_silently(&self) -> bool {
        self.report.cut_short || self.transcripts.has_subagents()
    }

    fn is_finished(&self) -> bool {
        !self.report.cut_short
    }

    fn report(&self) -> RunReport {
        let mut report = self.report.clone();
        // The transcript is the better count, since `earlier` may hold what subagents used.
        let own = self.transcripts.own_usage().or(report.usage);
        report.usage = own.map(|own| own + self.transcripts.subagents_usage());
        // The latest message is a summary only if the turn ended well.
        if report.cut_short || report.failure.is_some() {
            report.summary = None;
        }
        report
    }
}

impl CodexReader {
    pub(super) fn new(earlier: Usage) -> Self {
        let report = RunReport { cut_short: true, ..RunReport::default() };
        Self { earlier, report, transcripts: Transcripts::since(Timestamp::now()) }
    }

    fn parse_event(&self, line: &str) -> Option<ExecEvent> {
        let Some(message) = app_server::parse_message(line) else { return json::parse(line) };
        let event = app_server::to_exec_event(&message, self.report.session.as_deref())?;
        ExecEvent::deserialize(event).ok()
    }
}
