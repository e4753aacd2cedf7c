//! Printing replies and events, as text for a person or as JSON Lines.

use anyhow::Result;
use grid_cli::{Listing, Tool};
use grid_model::report::word;
use grid_model::{text, time};
use grid_service::{DiscoveredSession, FollowEvent, Reply};
use grid_transcripts::{
    Change, Content, Message, Part, Reduced, ReductionReceipt, Role, Session, SnapshotReason,
    TurnState,
};
use jiff::Timestamp;
use serde::Serialize;

/// How much of a tool's input or output is shown on a terminal.
const MAX_TOOL_BYTES: usize = 600;
const MAX_TITLE_BYTES: usize = 60;
const COLUMNS: [&str; 6] = ["ID", "AGENT", "BEAD", "STATE", "AGE", "TITLE"];

#[derive(Clone, Copy)]
pub(crate) struct Printer<'a> {
    pub(crate) tool: &'a Tool,
    pub(crate) listing: Listing,
}

#[derive(Serialize)]
struct JsonLine<'a, T> {
    v: u8,
    #[serde(skip_serializing_if = "Option::is_none")]
    session_id: Option<&'a str>,
    #[serde(flatten)]
    record: &'a T,
}

impl Printer<'_> {
    pub(crate) fn reply(self, reply: Reply) -> Result<()> {
        match reply {
            Reply::Discovered { sessions, unreadable, .. } => {
                if unreadable > 0 {
                    let warning =
                        format!("{unreadable} of the files and folders could not be read");
                    self.tool.say(&warning);
                }
                let rows = sessions.iter().map(|session| (session, table_row(session))).collect();
                self.listing.records(self.tool, COLUMNS, rows)
            }
            Reply::Loaded { session } => self.session(&session),
            Reply::Following { initial, .. } => self.follow_event(&initial),
            other => self.json(None, &other),
        }
    }

    pub(crate) fn follow_event(self, event: &FollowEvent) -> Result<()> {
        if !self.listing.is_table() {
            return self.json(None, event);
        }
        match event {
            FollowEvent::RuntimeState { state, .. } => self.note(&word(state)),
            FollowEvent::Change { change, .. } => self.change(change),
        }
    }

    fn change(self, change: &Change) -> Result<()> {
        match change {
            Change::SessionSnapshot { reason, session } => {
                if *reason != SnapshotReason::Initial {
                    self.note("earlier messages have changed")?;
                }
                self.session(session)
            }
            Change::MessagesAppended { messages, .. } => {
                self.text(&messages.iter().map(format_message).collect::<String>())
            }
            Change::WatchError { message, .. } => self.note(message),
        }
    }

    /// Prints the prompt of a reduced conversation, and says on stderr what the reduction saved.
    pub(crate) fn prompt(self, reduced: &Reduced) -> Result<()> {
        let ReductionReceipt { source_bytes, reduced_bytes, sidecar_path, .. } = &reduced.receipt;
        self.text(&reduced.bootstrap_prompt)?;
        self.tool.say(&format!(
            "{source_bytes} bytes became {reduced_bytes}; what was cut is in {sidecar_path}"
        ));
        Ok(())
    }

    /// Prints a conversation, and then those of its subagents.
    fn session(self, session: &Session) -> Result<()> {
        let id = &session.session_id;
        if self.listing.is_table() {
            self.text(&format_heading(session))?;
            for message in &session.messages {
                self.text(&format_message(message))?;
            }
        } else {
            for message in &session.messages {
                self.json(Some(id), message)?;
            }
        }
        let unreadable = session.parse_error_lines;
        if unreadable > 0 {
            self.tool
                .say(&format!("{id}: {unreadable} of its lines could not be read or understood"));
        }
        if session.messages.is_empty() {
            self.tool.say(&format!("{id}: it has no message that grid can read"));
        }
        for subagent in &session.subagents {
            self.session(subagent)?;
        }
        Ok(())
    }

    /// Prints a remark between messages.
    fn note(self, note: &str) -> Result<()> {
        self.text(&format!("[{note}]\n\n"))
    }

    fn text(self, text: &str) -> Result<()> {
        self.tool.write(text::inert(text).as_bytes())
    }

    fn json(self, session_id: Option<&str>, record: &impl Serialize) -> Result<()> {
        self.tool.print(&JsonLine { v: 1, session_id, record })
    }
}

fn table_row(DiscoveredSession { descriptor, activity }: &DiscoveredSession) -> [String; 6] {
    let updated_at = Timestamp::from_millisecond(descriptor.updated_at_ms).unwrap_or_default();
    [
        descriptor.locator.session_id.clone(),
        word(descriptor.locator.harness.agent()),
        descriptor.bead.as_ref().map_or("-".into(), ToString::to_string),
        if activity.turn == TurnState::Unknown {
            word(activity.presence)
        } else {
            word(activity.turn)
        },
        time::roughly(time::since(updated_at, Timestamp::now())),
        text::head(descriptor.title.as_deref().unwrap_or(""), MAX_TITLE_BYTES).into(),
    ]
}

fn format_heading(session: &Session) -> String {
    let kind = if session.agent_id.is_some() { "subagent" } else { "conversation" };
    let facts = [
        Some(format!("{kind} {}", session.session_id)),
        session.bead.as_ref().map(ToString::to_string),
        session.model.clone(),
        session.cwd.clone(),
        session.usage.map(|usage| usage.to_string()),
    ];
    let known: Vec<_> = facts.into_iter().flatten().collect();
    format!("== {}\n\n", text::one_line(&known.join(", ")))
}

/// Only the role starts at the margin, so that no text can pass for another message.
fn format_message(message: &Message) -> String {
    let mut formatted = word(message.role);
    if let Some(kind) = message.meta("kind") {
        formatted += &format!(" ({kind})");
    } else if message.meta("is_error").is_some() {
        formatted += " (failed)";
    }
    formatted.push('\n');
    for line in message_body(message).iter().flat_map(|paragraph| paragraph.lines()) {
        formatted.extend(["  ", line, "\n"]);
    }
    formatted.push('\n');
    formatted
}

fn message_body(message: &Message) -> Vec<String> {
    let text = message.text();
    let mut body = vec![if message.role == Role::Tool { shorten(&text) } else { text }];
    if let Some(Content::Parts(parts)) = &message.content {
        for part in parts {
            if !matches!(part, Part::Text { .. }) {
                body.push("[media]".into());
            }
        }
    }
    for call in &message.tool_calls {
        body.push(format!("> {} {}", call.name, shorten(&call.arguments)));
    }
    if let Some(error) = message.meta("error") {
        body.push(format!("! {error}"));
    }
    body
}

fn shorten(text: &str) -> String {
    let head = text::head(text, MAX_TOOL_BYTES);
    match text.len() - head.len() {
        0 => text.into(),
        omitted => format!("{head} [{omitted} more bytes]"),
    }
}
