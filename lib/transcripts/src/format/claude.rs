//! Claude Code: a tree of rows, one for each block of an answer, among much bookkeeping.

use std::path::Path;

use grid_model::report::Usage;
use serde::Deserialize;

use super::blocks::{self, Blocks, Str};
use super::{Effect, Key, Parent, Row};
use crate::{Message, Role};

pub(super) const TYPES: &[&str] = &["user", "assistant"];

/// The model named in messages that Claude Code makes up itself, such as an API error.
const NO_MODEL: &str = "<synthetic>";

/// How the rows begin that have the user's role and were not said to the model by the user.
const NOTICES: [(&str, &str); 5] = [
    ("[Request interrupted by user", "interrupt"),
    ("<command-", "command"),
    ("<local-command-", "command"),
    ("<bash-", "shell"),
    ("<task-notification>", "notification"),
];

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
    message: Option<Said<'a>>,
    attachment: Option<Attachment<'a>>,
    compact_metadata: Option<Compaction<'a>>,
    #[serde(rename = "totalCostUSD")]
    cost: Option<f64>,
    custom_title: Str<'a>,
    #[serde(alias = "summary")]
    ai_title: Str<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Said<'a> {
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

pub(super) fn row(line: &str, is_subagent: bool) -> Option<Row<'_>> {
    let record: Record = serde_json::from_str(line).ok()?;
    let mut row = Row::default();
    // Early versions wrote a subagent's rows among those of its parent.
    if record.is_sidechain == Some(true) && !is_subagent {
        return Some(row);
    }
    (row.id, row.parent) = (Key::of(&record.uuid), Parent::of(&record.parent_uuid));
    row.facts.cwd = record.cwd.0;
    if is_subagent {
        row.facts.parent = record.session_id.0;
    }
    match &*record.r#type {
        "user" if record.is_compact_summary == Some(true) => {
            row.messages = of_user(record.message?.content);
            row.note("kind", "compaction");
            row.effect = Effect::Summary;
        }
        "user" if record.is_meta != Some(true) => row.messages = of_user(record.message?.content),
        "assistant" => answer(record.message?, &mut row),
        "attachment" => {
            // Input that came in the middle of a turn.
            let queued = record.attachment.filter(|one| &*one.r#type == "queued_command");
            row.messages = queued.map(|one| of_user(one.prompt)).unwrap_or_default();
        }
        "system" if &*record.subtype == "compact_boundary" => {
            let kept = record.compact_metadata.and_then(|about| about.preserved_segment);
            let keep_from = kept.and_then(|segment| Key::of(&segment.head_uuid));
            row.effect = Effect::Compaction { keep_from };
            row.parent = Parent::of(&record.logical_parent_uuid);
        }
        "cost-state" => row.cost = record.cost,
        "custom-title" => row.facts.name = record.custom_title.0,
        "ai-title" | "summary" => row.facts.title = record.ai_title.0,
        _ => {}
    }
    row.note("claude_uuid", &record.uuid);
    row.note("timestamp", &record.timestamp);
    Some(row)
}

fn of_user(content: Blocks) -> Vec<Message> {
    let mut messages = Vec::with_capacity(1);
    let mut said = content.message(Role::User, &mut messages);
    let opening = said.texts().next().unwrap_or("");
    if let Some((_, kind)) = NOTICES.iter().find(|(start, _)| opening.starts_with(start)) {
        said.note("kind", *kind);
    }
    messages.extend(said.content.is_some().then_some(said));
    messages
}

fn answer<'a>(said: Said<'a>, row: &mut Row<'a>) {
    let mut block = said.content.message(Role::Assistant, &mut Vec::new());
    if &*said.model != NO_MODEL {
        block.note("model", &*said.model);
        row.facts.model = said.model.0;
    }
    block.note("stop_reason", said.stop_reason);
    block.usage = said.usage.map(|tokens| Usage {
        input_tokens: (tokens.input_tokens.unwrap_or(0))
            .saturating_add(tokens.cache_creation_input_tokens.unwrap_or(0)),
        cached_tokens: tokens.cache_read_input_tokens.unwrap_or(0),
        output_tokens: tokens.output_tokens.unwrap_or(0),
        cost_usd: None,
    });
    if block.content.is_none() && block.tool_calls.is_empty() {
        row.effect = Effect::Lead;
    }
    (row.answer, row.messages) = (Key::of(&said.id), vec![block]);
}
