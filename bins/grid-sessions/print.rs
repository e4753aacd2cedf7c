//! Replies and events as text for a person, or as JSON Lines.

use anyhow::Result;
use grid_cli::{Listing, Tool};
use grid_model::report::word;
use grid_model::{text, time};
use grid_service::{Followed, Found, Reply};
use grid_transcripts::{Change, Content, Message, Part, Reason, Reduced, Role, Session, Turn};
use jiff::Timestamp;
use serde::Serialize;

/// How much of a tool's input or output a terminal gets.
const TOOL_BYTES: usize = 600;
const TITLE_BYTES: usize = 60;

#[derive(Clone, Copy)]
pub(crate) struct Printer<'a> {
    pub(crate) tool: &'a Tool,
    pub(crate) listing: Listing,
}

#[derive(Serialize)]
struct Line<'a, T> {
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
                    self.tool
                        .say(&format!("{unreadable} of the files and folders could not be read"));
                }
                let rows = sessions.iter().map(|found| (found, cells(found))).collect();
                self.listing.records(
                    self.tool,
                    ["ID", "AGENT", "BEAD", "STATE", "AGE", "TITLE"],
                    rows,
                )
            }
            Reply::Loaded { session } => self.session(&session),
            Reply::Following { initial, .. } => self.followed(&initial),
            other => self.line(None, &other),
        }
    }

    pub(crate) fn followed(self, event: &Followed) -> Result<()> {
        if !self.listing.is_table() {
            return self.line(None, event);
        }
        match event {
            Followed::RuntimeState { state, .. } => self.text(&format!("[{}]\n\n", word(state))),
            Followed::Change { change, .. } => match change {
                Change::SessionSnapshot { reason: Reason::Initial, session } => {
                    self.session(session)
                }
                Change::SessionSnapshot { session, .. } => self
                    .text("[earlier messages have changed]\n\n")
                    .and_then(|()| self.session(session)),
                Change::MessagesAppended { messages, .. } => {
                    self.text(&messages.iter().map(shown).collect::<String>())
                }
                Change::WatchError { message, .. } => self.text(&format!("[{message}]\n\n")),
            },
        }
    }

    pub(crate) fn prompt(self, reduced: &Reduced) -> Result<()> {
        let [before, after] = ["source_bytes", "reduced_bytes"].map(|key| &reduced.receipt[key]);
        let sidecar = reduced.receipt["sidecar_path"].as_str().unwrap_or("");
        self.text(&reduced.bootstrap_prompt)?;
        self.tool.say(&format!("{before} bytes became {after}; what was cut is in {sidecar}"));
        Ok(())
    }

    fn session(self, session: &Session) -> Result<()> {
        let id = &*session.session_id;
        if self.listing.is_table() {
            let kind = if session.agent_id.is_some() { "subagent" } else { "conversation" };
            let (bead, usage) = (
                session.bead.as_ref().map(ToString::to_string),
                session.usage.map(|used| used.to_string()),
            );
            let facts = [
                Some(format!("{kind} {id}")),
                bead,
                session.model.clone(),
                session.cwd.clone(),
                usage,
            ];
            self.text(&format!(
                "== {}\n\n",
                text::one_line(&Vec::from_iter(facts.into_iter().flatten()).join(", "))
            ))?;
            session.messages.iter().try_for_each(|message| self.text(&shown(message)))?;
        } else {
            session.messages.iter().try_for_each(|message| self.line(Some(id), message))?;
        }
        if session.parse_error_lines > 0 {
            self.tool.say(&format!(
                "{id}: {} of its lines could not be read",
                session.parse_error_lines
            ));
        }
        session.subagents.iter().try_for_each(|subagent| self.session(subagent))
    }

    fn text(self, text: &str) -> Result<()> {
        self.tool.write(text::inert(text).as_bytes())
    }

    fn line(self, session_id: Option<&str>, record: &impl Serialize) -> Result<()> {
        self.tool.print(&Line { v: 1, session_id, record })
    }
}

fn cells(Found { descriptor, activity }: &Found) -> [String; 6] {
    let updated = Timestamp::from_millisecond(descriptor.updated_at_ms).unwrap_or_default();
    [
        descriptor.locator.session_id.clone(),
        word(descriptor.locator.harness.agent()),
        descriptor.bead.as_ref().map_or("-".into(), ToString::to_string),
        if activity.turn == Turn::Unknown { activity.presence.into() } else { word(activity.turn) },
        time::roughly(time::since(updated, Timestamp::now())),
        text::head(descriptor.title.as_deref().unwrap_or(""), TITLE_BYTES).into(),
    ]
}

/// Only a heading starts at the margin, so no text can pass for another message.
fn shown(message: &Message) -> String {
    let cut = |whole: &str| match text::head(whole, TOOL_BYTES) {
        head if head.len() < whole.len() => {
            format!("{head} [{} more bytes]", whole.len() - head.len())
        }
        whole => whole.into(),
    };
    let mut body =
        vec![if message.role == Role::Tool { cut(&message.text()) } else { message.text() }];
    if let Some(Content::Parts(parts)) = &message.content {
        body.extend(
            parts
                .iter()
                .filter(|part| !matches!(part, Part::Text { .. }))
                .map(|_| "[media]".into()),
        );
    }
    body.extend(
        message.tool_calls.iter().map(|call| format!("> {} {}", call.name, cut(&call.arguments))),
    );
    body.extend(message.meta("error").map(|error| format!("! {error}")));
    let note = message.meta("kind").or(message.meta("is_error").and(Some("failed")));
    let lines: String =
        body.iter().flat_map(|part| part.lines()).map(|line| format!("  {line}\n")).collect();
    format!(
        "{}{}\n{lines}\n",
        word(message.role),
        note.map(|note| format!(" ({note})")).unwrap_or_default()
    )
}
