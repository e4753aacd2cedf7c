//! Deciding which messages of a conversation are shortened or left out.

use std::ops::Range;

use grid_model::text;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::message::{Message, Role};

/// How much stays of an earlier message of the user's or the model's.
const TEXT_BYTES: usize = 2000;
/// How much stays of an earlier input or output of a tool.
const TOOL_BYTES: usize = 300;
/// The most that the earlier messages may come to. Beyond it, the oldest after the first are left out.
const EARLIER_BYTES: usize = 48 << 10;
/// A cut that saves no more than this is not worth the note that marks it.
const MIN_SAVED_BYTES: usize = 100;

/// Says that one message of the reduced conversation stands for the next messages of the sidecar.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Reduction {
    /// The message's index in the reduced conversation.
    #[serde(rename = "at")]
    pub(super) index: usize,
    /// How many original messages it stands for.
    pub(super) count: usize,
}

#[derive(Default)]
pub(super) struct Plan<'a> {
    /// The reduced conversation.
    pub(super) messages: Vec<Message>,
    pub(super) reductions: Vec<Reduction>,
    /// The original messages that were shortened or left out, which go into the sidecar.
    pub(super) replaced: Vec<&'a Message>,
}

impl<'a> Plan<'a> {
    /// Plans a reduction that leaves at least the last `keep_last` messages whole.
    pub(super) fn new(original: &'a [Message], keep_last: usize) -> Self {
        let latest_start = original.len().saturating_sub(keep_last);
        let first_whole =
            (0..=latest_start).rfind(|index| can_cut_before(&original[*index])).unwrap_or(0);
        let omitted = omitted_range(&original[..first_whole]);

        let mut plan = Self::default();
        let mut index = 0;
        while index < original.len() {
            let mut count = 1;
            let message = if omitted.contains(&index) {
                count = omitted.len();
                Message::with_text(Role::System, format!("[{count} messages are left out]"))
            } else if index < first_whole {
                shortened(&original[index])
            } else {
                original[index].clone()
            };
            plan.push(message, &original[index..index + count]);
            index += count;
        }
        plan
    }

    /// Adds a message that stands for `originals`.
    fn push(&mut self, mut message: Message, originals: &'a [Message]) {
        if message != originals[0] {
            // Lines count from 1, and the sidecar's first line is its header.
            let sidecar_line = self.replaced.len() + 2;
            message.set_meta("sidecar_line", sidecar_line.to_string());
            self.reductions.push(Reduction { index: self.messages.len(), count: originals.len() });
            self.replaced.extend(originals);
        }
        self.messages.push(message);
    }
}

/// The result of a tool must stay with its call.
fn can_cut_before(message: &Message) -> bool {
    message.role != Role::Tool
}

/// The earlier messages that do not fit even when they are shortened. The first one always stays.
fn omitted_range(earlier: &[Message]) -> Range<usize> {
    let mut bytes = 0;
    for index in (1..earlier.len()).rev() {
        bytes += json_bytes(&shortened(&earlier[index]));
        if bytes > EARLIER_BYTES {
            let first_kept =
                (index + 1..earlier.len()).find(|index| can_cut_before(&earlier[*index]));
            return 1..first_kept.unwrap_or(earlier.len());
        }
    }
    0..0
}

pub(super) fn json_bytes(message: &Message) -> usize {
    serde_json::to_vec(message).map_or(0, |bytes| bytes.len())
}

/// A copy of the message without media and reasoning, and with only the ends of long texts.
fn shortened(message: &Message) -> Message {
    let max_bytes = if message.role == Role::Tool { TOOL_BYTES } else { TEXT_BYTES };
    let mut short = message.clone();
    short.omit_media(0);
    short.metadata.retain(|(key, _)| *key != "reasoning");
    for text in short.texts_mut() {
        if let Some(ends) = without_middle(text, max_bytes) {
            *text = ends;
        }
    }
    for call in &mut short.tool_calls {
        if let Some(ends) = without_middle(&call.arguments, TOOL_BYTES) {
            call.arguments = json!({ "truncated": ends }).to_string();
        }
    }
    short
}

/// Keeps `max_bytes` of the start and the end of a text. Returns `None` if that saves too little.
fn without_middle(whole: &str, max_bytes: usize) -> Option<String> {
    let head = text::head(whole, max_bytes * 2 / 3);
    let tail = text::tail(whole, max_bytes / 3);
    let left_out = whole.len().saturating_sub(head.len() + tail.len());
    if left_out <= MIN_SAVED_BYTES {
        return None;
    }
    Some(format!("{head}\n[{left_out} bytes are left out]\n{tail}"))
}
