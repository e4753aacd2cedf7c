//! Claude Code's format: a tree of rows, with one row for each block of an answer, among much
//! bookkeeping.

use std::path::Path;

use grid_model::report::Usage;
use serde::Deserialize;

use super::blocks::{self, Blocks, Str};
use super::row::{Effect, IdHash, Parent, Row, RowKind, UNKNOWN_BLOCK};
use crate::message::{Content, Message, Role};

/// The types of row that hold the conversation. Such a row is corrupt if it cannot be parsed.
pub(super) const KNOWN_TYPES: &[&str] = &["user", "assistant"];

/// The model named in messages that Claude Code makes up itself, such as an API error.
const SYNTHETIC_MODEL: &str = "<synthetic>";

/// The prefixes of text that Claude Code inserts in the user's role, each with its `metadata.kind`.
const INSERTED_PREFIXES: [(&str, &str); 5] = [
    ("[Request interrupted by user", "interrupt"),
    ("<command-", "command"),
    ("<local-command-", "command"),
    ("<bash-", "shell"),
    ("<task-notification>", "notification"),
];

const CONTEXT_TAGS: [(&str, &str); 3] = [
    ("<ide_opened_file>", "</ide_opened_file>"),
    ("<ide_selection>", "</ide_selection>"),
    ("<system-reminder>", "</system-reminder>"),
];

/// Whether a file of Claude Code's is the transcript of a subagent.
pub(crate) fn is_subagent(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"agent-"))
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Record<'a> {
    r#type: Str<'a>,
    subtype: Str<'a>,
    uuid: Str<'a>,
    #[serde(deserialize_with = "blocks::present")]
    parent_uuid: Option<Str<'a>>,
    logical_parent_uuid: Option<Str<'a>>,
    session_id: Str<'a>,
    cwd: Str<'a>,
    timestamp: Str<'a>,
    is_sidechain: Option<bool>,
    is_meta: Option<bool>,
    is_compact_summary: Option<bool>,
    message: Option<StoredMessage<'a>>,
    attachment: Option<Attachment<'a>>,
    compact_metadata: Option<Compaction<'a>>,
    #[serde(rename = "totalCostUSD")]
    cost: Option<f64>,
    custom_title: Str<'a>,
    #[serde(alias = "summary")]
    ai_title: Str<'a>,
    leaf_uuid: Str<'a>,
    role: Str<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct StoredMessage<'a> {
    id: Str<'a>,
    model: Str<'a>,
    content: Blocks<'a>,
    stop_reason: Str<'a>,
    usage: Option<Tokens>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Attachment<'a> {
    r#type: Str<'a>,
    prompt: Blocks<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Compaction<'a> {
    preserved_segment: Option<Segment<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Segment<'a> {
    head_uuid: Str<'a>,
}

#[derive(Deserialize)]
struct Tokens {
    input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    output_tokens: Option<u64>,
}

impl Tokens {
    fn usage(self) -> Usage {
        let cache_writes = self.cache_creation_input_tokens.unwrap_or(0);
        Usage {
            input_tokens: self.input_tokens.unwrap_or(0).saturating_add(cache_writes),
            cached_tokens: self.cache_read_input_tokens.unwrap_or(0),
            output_tokens: self.output_tokens.unwrap_or(0),
            cost_usd: None,
        }
    }
}

pub(super) fn parse_row(line: &str, is_subagent: bool) -> Option<Row<'_>> {
    let record: Record = serde_json::from_str(line).ok()?;
    let parent = Parent::of(record.parent_uuid.as_deref());
    let mut row = Row { id: IdHash::of(&record.uuid), parent, ..Row::default() };
    // Early versions wrote a subagent's rows among those of its parent.
    if record.is_sidechain == Some(true) && !is_subagent {
        row.kind = RowKind::OfSubagent;
        return Some(row);
    }
    row.facts.cwd = record.cwd.0;
    if is_subagent {
        row.facts.parent = record.session_id.0;
    }
    match &*record.r#type {
        "user" if record.is_compact_summary == Some(true) => {
            row.messages = user_messages(record.message?.content);
            row.set_meta("kind", "compaction");
            row.effect = Effect::Summary;
        }
        "user" if record.is_meta != Some(true) => {
            row.messages = user_messages(record.message?.content);
        }
        "assistant" => read_answer_block(record.message?, &mut row),
        "attachment" => {
            // A queued command is input that came in the middle of a turn.
            if let Some(attachment) = record.attachment
                && &*attachment.r#type == "queued_command"
            {
                row.messages = user_messages(attachment.prompt);
            }
        }
        "system" if &*record.subtype == "compact_boundary" => {
            let kept = record.compact_metadata.and_then(|metadata| metadata.preserved_segment);
            let keep_from = kept.and_then(|segment| IdHash::of(&segment.head_uuid));
            row.effect = Effect::Compaction { keep_from };
            row.parent = Parent::of(record.logical_parent_uuid.as_deref());
        }
        "cost-state" => row.total_cost = record.cost,
        "custom-title" => row.facts.user_title = record.custom_title.0,
        "ai-title" | "summary" => {
            row.facts.agent_title = record.ai_title.0;
            row.title_of = IdHash::of(&record.leaf_uuid);
        }
        // A blob is a copy of what was sent to the model.
        "user" | "api-request-blob" => {}
        _ if record.message.is_some() || !record.role.is_empty() => {
            row.kind = RowKind::NotUnderstood;
        }
        _ => {}
    }
    row.set_meta("claude_uuid", &record.uuid);
    row.set_meta("timestamp", &record.timestamp);
    Some(row)
}

/// The messages of a row in the user's role: the results of tools, and then any input.
fn user_messages(content: Blocks) -> Vec<Message> {
    let mut messages = Vec::with_capacity(1);
    let mut input = Message::new(Role::User);
    content.add_to(&mut input, &mut messages);
    drop_added_context(&mut input);
    let text = input.texts().next().unwrap_or("");
    if let Some((_, kind)) = INSERTED_PREFIXES.iter().find(|(prefix, _)| text.starts_with(prefix)) {
        input.set_meta("kind", *kind);
    }
    if input.has_text()
        || matches!(input.content, Some(Content::Parts(_)))
        || input.meta(UNKNOWN_BLOCK).is_some()
    {
        messages.push(input);
    }
    messages
}

/// Takes away what an editor or Claude Code itself has put before the prompt.
fn drop_added_context(input: &mut Message) {
    for text in input.texts_mut() {
        while let Some((_, end)) = CONTEXT_TAGS.iter().find(|(start, _)| text.starts_with(start))
            && let Some((_, rest)) = text.split_once(end)
        {
            *text = rest.trim_start().into();
        }
    }
}

fn read_answer_block<'a>(stored: StoredMessage<'a>, row: &mut Row<'a>) {
    let mut block = stored.content.into_message(Role::Assistant);
    if &*stored.model != SYNTHETIC_MODEL {
        block.set_meta("model", &*stored.model);
        row.facts.model = stored.model.0;
    }
    block.set_meta("stop_reason", stored.stop_reason);
    block.usage = stored.usage.map(Tokens::usage);
    if block.content.is_none() && block.tool_calls.is_empty() {
        row.effect = Effect::Reasoning;
    }
    row.answer = IdHash::of(&stored.id);
    row.messages = vec![block];
}
