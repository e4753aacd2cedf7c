//! Any stretch of a conversation, with a summary of the whole.

use anyhow::{Result, bail};
use grid_model::Code;
use serde::{Deserialize, Serialize};

use crate::outline::Slot;
use crate::transcript::Transcript;
use crate::{Locator, Message, Role, Session, View};

#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct Options {
    include_subagents: Option<bool>,
    inline_media: Option<Media>,
    max_inline_media_bytes: Option<usize>,
    message_offset: Option<usize>,
    message_limit: Option<usize>,
    message_tail: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Media {
    Full,
    Metadata,
}

#[derive(Debug, Serialize)]
pub struct Windowed {
    pub session: Session,
    summary: Summary,
    window: Window,
}

#[derive(Debug, Serialize)]
struct Summary {
    end_of_turn: bool,
    first_message: Option<Message>,
    last_message: Option<Message>,
    first_assistant_message: Option<Message>,
    last_assistant_message: Option<Message>,
    last_assistant_text: Option<String>,
}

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

pub fn load_window(locator: &Locator, options: Options) -> Result<Windowed> {
    let Options { message_offset: offset, message_limit: limit, message_tail: tail, .. } = options;
    if tail.is_some() && offset.or(limit).is_some() {
        bail!(Code::BadUsage.error("message_tail cannot go with message_offset or message_limit"));
    }
    let most_media = match options.inline_media {
        Some(Media::Metadata) => Some(0),
        _ => options.max_inline_media_bytes,
    };
    let trim =
        |message: &mut Message| most_media.into_iter().for_each(|most| message.omit_media(most));
    let mut transcript = Transcript::open(locator, false)?;
    transcript.read(tail.or(offset).or(limit).or(most_media).is_none())?;

    let total = transcript.slots().len();
    let start = tail.map_or(offset.unwrap_or(0).min(total), |tail| total.saturating_sub(tail));
    let end = limit.map_or(total, |limit| start.saturating_add(limit).min(total));
    let mut session = transcript.session(start..end, &trim)?;
    if options.include_subagents != Some(false) {
        transcript.add_subagents(&mut session, View::WHOLE, &trim);
    }
    let window = Window {
        offset: start,
        returned: end - start,
        total_messages: total,
        has_more: end - start < total,
        has_older: start > 0,
        has_newer: end < total,
        older_items: start,
        newer_items: total - end,
    };
    Ok(Windowed { session, summary: summary(&mut transcript, &trim)?, window })
}

fn summary(transcript: &mut Transcript, trim: &dyn Fn(&mut Message)) -> Result<Summary> {
    let (slots, is_answer) = (transcript.slots(), |slot: &Slot| slot.shape.role == Role::Assistant);
    let [first, last, first_answer, last_answer, last_words] = [
        slots.first().map(|_| 0),
        slots.len().checked_sub(1),
        slots.iter().position(is_answer),
        slots.iter().rposition(is_answer),
        slots.iter().rposition(|slot| is_answer(slot) && slot.shape.has_text),
    ]
    .map(|at| at.map_or(Ok(Vec::new()), |at| transcript.messages(at..at + 1, trim)));
    let last_message = last?.pop();
    let is_final = |last: &Message| last.role == Role::Assistant && last.tool_calls.is_empty();
    Ok(Summary {
        end_of_turn: last_message.as_ref().is_some_and(is_final),
        first_message: first?.pop(),
        last_message,
        first_assistant_message: first_answer?.pop(),
        last_assistant_message: last_answer?.pop(),
        last_assistant_text: last_words?.pop().map(|message| message.text()),
    })
}
