//! One turn of an ACP agent: joining its fragments, following its calls, and judging its end.

use std::collections::HashMap;
use std::path::PathBuf;

use agent_client_protocol_schema::v1::{self as acp, StopReason, ToolCallStatus, ToolCallUpdate};
use grid_model::report::FailureClass;
use grid_model::text;

use super::calls;
use super::profile::Profile;
use super::record::Record;
use crate::failure::{self, Failure};
use crate::output;
use crate::protocol::ToolCall;

/// The most that is kept of a message, and that one record holds.
const TEXT_BYTES: usize = 64 << 10;
const MOST_OPEN_CALLS: usize = 1000;

/// Text that comes in fragments, and is recorded by paragraphs.
#[derive(Default)]
struct Paragraphs(String);

impl Paragraphs {
    fn add(&mut self, fragment: &str) -> Option<String> {
        self.0 += text::head(fragment, TEXT_BYTES);
        if self.0.len() >= TEXT_BYTES {
            return self.rest();
        }
        if !fragment.contains('\n') {
            return None;
        }
        let unfinished = self.0.split_off(self.0.rfind("\n\n")?);
        let whole = std::mem::replace(&mut self.0, unfinished.trim_start_matches('\n').into());
        if whole.is_empty() { None } else { Some(whole) }
    }

    fn rest(&mut self) -> Option<String> {
        if self.0.is_empty() { None } else { Some(std::mem::take(&mut self.0)) }
    }
}

struct OpenCall {
    call: acp::ToolCall,
    is_recorded: bool,
}

pub(super) struct Turn {
    /// What has happened, and is still to be logged.
    pub(super) records: Vec<Record>,
    pub(super) is_cancelled: bool,
    profile: &'static Profile,
    dir: PathBuf,
    text: Paragraphs,
    thought: Paragraphs,
    /// What the agent has said since its last call.
    message: String,
    /// The failure that its latest fragment stands for.
    failure: Option<Failure>,
    calls: HashMap<acp::ToolCallId, OpenCall>,
    /// The tool of its latest call, if that was denied.
    denied: Option<String>,
}

impl Turn {
    pub(super) fn new(profile: &'static Profile, dir: PathBuf) -> Self {
        Self {
            records: Vec::new(),
            is_cancelled: false,
            profile,
            dir,
            text: Paragraphs::default(),
            thought: Paragraphs::default(),
            message: String::new(),
            failure: None,
            calls: HashMap::new(),
            denied: None,
        }
    }

    pub(super) fn add_text(&mut self, fragment: &str) {
        if self.profile.failure_phrases.iter().any(|phrase| fragment.contains(phrase)) {
            self.failure = Some(failure::classify(None, fragment));
            return;
        }
        self.failure = None;
        self.message += text::head(fragment, TEXT_BYTES - self.message.len());
        self.records.extend(self.text.add(fragment).map(|text| Record::Text { text }));
    }

    pub(super) fn add_thought(&mut self, fragment: &str) {
        self.records.extend(self.thought.add(fragment).map(|text| Record::Thought { text }));
    }

    fn finish_texts(&mut self) {
        self.records.extend(self.thought.rest().map(|text| Record::Thought { text }));
        self.records.extend(self.text.rest().map(|text| Record::Text { text }));
    }

    fn begin_call(&mut self, id: acp::ToolCallId) -> OpenCall {
        self.finish_texts();
        self.message.clear();
        self.failure = None;
        self.denied = None;
        OpenCall { call: acp::ToolCall::new(id, ""), is_recorded: false }
    }

    /// Takes in news of a call, and returns the call as it is known now. A call is recorded once it is
    /// asked about or has begun, since its input may be missing until then.
    pub(super) fn update_call(&mut self, update: ToolCallUpdate, is_question: bool) -> ToolCall {
        let id = update.tool_call_id;
        let mut open = match self.calls.remove(&id) {
            Some(open) => open,
            None => self.begin_call(id.clone()),
        };
        open.call.update(update.fields);
        let status = open.call.status;
        let call = calls::named(&open.call, &self.dir);
        if !open.is_recorded && (is_question || status != ToolCallStatus::Pending) {
            open.is_recorded = true;
            let subject = text::head(&call.subject, TEXT_BYTES).into();
            self.records.push(Record::Call { tool: call.tool.clone(), subject });
        }
        if matches!(status, ToolCallStatus::Completed | ToolCallStatus::Failed) {
            let text = text::head(&calls::output_of(&open.call), TEXT_BYTES).into();
            self.records.push(Record::Output { text, failed: status == ToolCallStatus::Failed });
        } else if self.calls.len() < MOST_OPEN_CALLS {
            self.calls.insert(id, open);
        }
        call
    }

    pub(super) fn note_denial(&mut self, tool: String) {
        self.denied = Some(tool.clone());
        self.records.push(Record::Denied { tool });
    }

    /// Records how the turn has ended, and returns its closing message.
    pub(super) fn end(&mut self, outcome: Result<StopReason, Failure>) -> Option<String> {
        self.finish_texts();
        let summary = output::summary(&self.message);
        let failure = self.failure_of(outcome);
        self.records.push(match failure {
            Some(failure) => failure.into(),
            None => Record::Done { summary: summary.clone() },
        });
        summary
    }

    fn failure_of(&mut self, outcome: Result<StopReason, Failure>) -> Option<Failure> {
        let reason = match outcome {
            // opencode ends a cancelled turn as if it were done.
            _ if self.is_cancelled => "its turn was cancelled",
            Err(failure) => return Some(failure),
            Ok(StopReason::EndTurn | StopReason::Cancelled)
                if self.denied.is_some() && !self.asks() =>
            {
                let reason = format!("it stopped after a {} call was denied", self.denied.take()?);
                return Some(Failure::new(FailureClass::Denied, reason));
            }
            Ok(StopReason::EndTurn) => return self.failure.take(),
            Ok(StopReason::MaxTokens) => "its answer was cut off at the limit on tokens",
            Ok(StopReason::MaxTurnRequests) => "it reached its own limit on the requests of a turn",
            Ok(StopReason::Refusal) => "its model refused to go on",
            Ok(_) => "its turn was cancelled",
        };
        Some(Failure::new(FailureClass::Crash, reason))
    }

    /// A question for a person says more than the denial that led to it.
    fn asks(&self) -> bool {
        self.message.contains("BLOCKED")
    }
}
