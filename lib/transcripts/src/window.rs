//! Loading any range of a conversation's messages, with a summary of the whole.

use std::ops::Range;

use anyhow::{Result, bail};
use grid_model::Code;
use serde::{Deserialize, Serialize};

use crate::homes::Locator;
use crate::load::{add_subagents, session_in_range};
use crate::message::{Message, Role};
use crate::outline::{Compacted, MessageRef};
use crate::session::{Session, View};
use crate::transcript::{Caching, Transcript, Trim};

/// The `options` of `sessions.load`.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct WindowOptions {
    include_subagents: Option<bool>,
    inline_media: Option<InlineMedia>,
    max_inline_media_bytes: Option<usize>,
    message_offset: Option<usize>,
    message_limit: Option<usize>,
    message_tail: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum InlineMedia {
    Full,
    Metadata,
}

#[derive(Debug, Serialize)]
pub struct Windowed {
    pub session: Session,
    summary: Summary,
    window: Window,
}

/// Facts about the whole conversation, whatever the window.
#[derive(Debug, Serialize)]
struct Summary {
    end_of_turn: bool,
    first_message: Option<Message>,
    last_message: Option<Message>,
    first_assistant_message: Option<Message>,
    last_assistant_message: Option<Message>,
    last_assistant_text: Option<String>,
}

/// Where the returned messages lie in the conversation.
#[derive(Debug, Serialize)]
struct Window {
    offset: usize,
    returned: usize,
    total_messages: usize,
    has_more: bool,
    has_older: bool,
    has_newer: bool,
    older_items: usize,
    newer_items: usize,
}

impl WindowOptions {
    fn max_media_bytes(&self) -> Option<usize> {
        if self.inline_media == Some(InlineMedia::Metadata) {
            Some(0)
        } else {
            self.max_inline_media_bytes
        }
    }

    /// The wanted messages of a conversation that has `total` of them.
    fn range(&self, total: usize) -> Range<usize> {
        let start = match self.message_tail {
            Some(tail) => total.saturating_sub(tail),
            None => self.message_offset.unwrap_or(0).min(total),
        };
        match self.message_limit {
            Some(limit) => start..start.saturating_add(limit).min(total),
            None => start..total,
        }
    }
}

impl Window {
    fn new(range: Range<usize>, total: usize) -> Self {
        Self {
            offset: range.start,
            returned: range.len(),
            total_messages: total,
            has_more: range.len() < total,
            has_older: range.start > 0,
            has_newer: range.end < total,
            older_items: range.start,
            newer_items: total - range.end,
        }
    }
}

pub fn load_window(locator: &Locator, options: WindowOptions) -> Result<Windowed> {
    let has_tail = options.message_tail.is_some();
    let has_offset_or_limit = options.message_offset.is_some() || options.message_limit.is_some();
    if has_tail && has_offset_or_limit {
        bail!(Code::BadUsage.error("message_tail cannot go with message_offset or message_limit"));
    }
    let max_media_bytes = options.max_media_bytes();
    let trim: Trim = &|message| {
        if let Some(max_bytes) = max_media_bytes {
            message.omit_media(max_bytes);
        }
    };
    let wants_all = !has_tail && !has_offset_or_limit && max_media_bytes.is_none();
    let caching = if wants_all { Caching::All } else { Caching::None };
    let mut transcript = Transcript::read(locator, Compacted::Drop, caching)?;

    let total = transcript.message_count();
    let range = options.range(total);
    let mut session = session_in_range(&mut transcript, range.clone(), trim)?;
    if options.include_subagents != Some(false) {
        add_subagents(&mut session, &transcript, View::WHOLE, trim);
    }
    let summary = summarize(&mut transcript, trim)?;
    Ok(Windowed { session, summary, window: Window::new(range, total) })
}

fn summarize(transcript: &mut Transcript, trim: Trim) -> Result<Summary> {
    let refs = transcript.message_refs();
    let is_answer = |message: &MessageRef| message.info.role == Role::Assistant;
    let first = if refs.is_empty() { None } else { Some(0) };
    let last = refs.len().checked_sub(1);
    let first_answer = refs.iter().position(is_answer);
    let last_answer = refs.iter().rposition(is_answer);
    let last_answer_with_text =
        refs.iter().rposition(|message| is_answer(message) && message.info.has_text);

    let mut read = |index: Option<usize>| -> Result<Option<Message>> {
        let Some(index) = index else { return Ok(None) };
        Ok(transcript.messages(index..index + 1, trim)?.pop())
    };
    let last_message = read(last)?;
    let ends_turn = |last: &Message| last.role == Role::Assistant && last.tool_calls.is_empty();
    Ok(Summary {
        end_of_turn: last_message.as_ref().is_some_and(ends_turn),
        first_message: read(first)?,
        last_message,
        first_assistant_message: read(first_answer)?,
        last_assistant_message: read(last_answer)?,
        last_assistant_text: read(last_answer_with_text)?.map(|message| message.text()),
    })
}
