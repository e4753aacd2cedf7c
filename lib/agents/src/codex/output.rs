//! The events that `codex exec --json` prints.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};

use grid_model::report::Usage;
use grid_sys::Env;
use serde::Deserialize;
use serde_json::Value;

use super::{app_server, transcript};
use crate::json::{self, items, string};
use crate::output::{self, OutputReader, RunReport};
use crate::{failure, show};

/// A transcript's line with a count of tokens is short. A longer line is skipped in pieces this long.
const MAX_COUNT_LINE_BYTES: u64 = 16 << 10;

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

/// The tokens of the whole conversation, including the runs that this one resumed.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Tokens {
    /// This count includes the cached tokens.
    input_tokens: u64,
    cached_input_tokens: u64,
    output_tokens: u64,
}

impl Tokens {
    fn usage(&self) -> Usage {
        Usage {
            input_tokens: self.input_tokens.saturating_sub(self.cached_input_tokens),
            cached_tokens: self.cached_input_tokens,
            output_tokens: self.output_tokens,
            cost_usd: None,
        }
    }
}

pub(super) struct CodexReader {
    /// What the conversation had used before this run.
    earlier: Usage,
    report: RunReport,
    /// The transcript once it has been found, positioned after the lines that have been read.
    transcript: Option<BufReader<File>>,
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

    // Codex prints its tokens only when a turn has ended well.
    fn read_transcript_usage(&mut self, env: &Env) {
        let Some(mut transcript) = self.transcript.take().or_else(|| self.open_transcript(env))
        else {
            return;
        };
        let mut line = Vec::new();
        while let Ok(length @ 1..) =
            transcript.by_ref().take(MAX_COUNT_LINE_BYTES).read_until(b'\n', &mut line)
        {
            let is_still_being_written =
                !line.ends_with(b"\n") && (length as u64) < MAX_COUNT_LINE_BYTES;
            if is_still_being_written {
                let _ = transcript.seek_relative(-(length as i64));
                break;
            }
            self.on_transcript_line(&line);
            line.clear();
        }
        self.transcript = Some(transcript);
    }

    fn is_finished(&self) -> bool {
        !self.report.cut_short
    }

    fn report(&self) -> RunReport {
        let mut report = self.report.clone();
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
        Self { earlier, report, transcript: None }
    }

    fn parse_event(&self, line: &str) -> Option<ExecEvent> {
        let Some(message) = app_server::parse_message(line) else { return json::parse(line) };
        let event = app_server::to_exec_event(&message, self.report.session.as_deref())?;
        ExecEvent::deserialize(event).ok()
    }

    fn open_transcript(&self, env: &Env) -> Option<BufReader<File>> {
        let path = transcript::find(env, self.report.session.as_ref()?)?;
        File::open(path).ok().map(BufReader::new)
    }

    fn on_transcript_line(&mut self, line: &[u8]) {
        let row: Value = serde_json::from_slice(line).unwrap_or_default();
        let Ok(total) = Tokens::deserialize(&row["payload"]["info"]["total_token_usage"]) else {
            return;
        };
        // Counts from before a resume are below `earlier`, and have been paid for.
        let used = total.usage().beyond(self.earlier);
        if used.tokens() > self.report.usage.unwrap_or_default().tokens() {
            self.report.usage = Some(used);
        }
    }
}
