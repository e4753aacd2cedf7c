//! Pi's format: a header, and then a tree of entries.

use grid_model::report::Usage;
use serde::Deserialize;

use super::blocks::{self, Blocks, Str};
use super::row::{Effect, IdHash, Parent, Row, RowKind, inserted_message, non_empty};
use crate::message::{Message, Role};

/// The types of row that hold the conversation. Such a row is corrupt if it cannot be parsed.
pub(super) const KNOWN_TYPES: &[&str] =
    &["session", "message", "compaction", "branch_summary", "custom_message", "context_edit"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Entry<'a> {
    r#type: Str<'a>,
    id: Str<'a>,
    #[serde(deserialize_with = "blocks::present")]
    parent_id: Option<Str<'a>>,
    timestamp: Str<'a>,
    cwd: Str<'a>,
    #[serde(alias = "branchedFrom")]
    parent_session: Str<'a>,
    model_id: Str<'a>,
    name: Str<'a>,
    summary: Str<'a>,
    first_kept_entry_id: Str<'a>,
    first_kept_entry_index: Option<usize>,
    target_id: Str<'a>,
    replacement: Option<Blocks<'a>>,
    usage: Option<Tokens>,
    content: Blocks<'a>,
    message: Option<StoredMessage<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct StoredMessage<'a> {
    role: Str<'a>,
    content: Blocks<'a>,
    model: Str<'a>,
    usage: Option<Tokens>,
    stop_reason: Str<'a>,
    error_message: Str<'a>,
    tool_call_id: Str<'a>,
    tool_name: Str<'a>,
    is_error: Option<bool>,
    command: Str<'a>,
    output: Str<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Tokens {
    input: u64,
    output: u64,
    cache_read: u64,
    cache_write: u64,
    cost: Cost,
}

#[derive(Default, Deserialize)]
struct Cost {
    total: Option<f64>,
}

impl Tokens {
    fn usage(self) -> Usage {
        Usage {
            input_tokens: self.input.saturating_add(self.cache_write),
            cached_tokens: self.cache_read,
            output_tokens: self.output,
            cost_usd: self.cost.total,
        }
    }
}

pub(super) fn parse_row(line: &str) -> Option<Row<'_>> {
    let entry: Entry = serde_json::from_str(line).ok()?;
    let mut row = Row::default();
    match &*entry.r#type {
        "session" => {
            row.facts.id = entry.id.0;
            row.facts.cwd = entry.cwd.0;
            row.facts.forked_from = entry.parent_session.0;
            row.facts.model = entry.model_id.0;
            return Some(row);
        }
        "message" => {
            let stored = entry.message?;
            row.facts.model = stored.model.0.clone();
            // The system prompt is context, and no part of the conversation.
            if &*stored.role != "system" {
                match convert_message(stored) {
                    Some(message) => row.messages.push(message),
                    None => row.kind = RowKind::NotUnderstood,
                }
            }
        }
        "custom_message" => row.messages.push(extension_message(entry.content)),
        "branch_summary" => {
            row.messages.push(inserted_message(Role::User, "branch_summary", entry.summary));
        }
        "compaction" => {
            let by_place = entry.first_kept_entry_index.map(IdHash::of_place);
            row.effect = Effect::Compaction {
                keep_from: IdHash::of(&entry.first_kept_entry_id).or(by_place),
            };
            row.messages.push(inserted_message(Role::User, "compaction", entry.summary));
        }
        "context_edit" => {
            row.effect = Effect::Edit { target: IdHash::of(&entry.target_id)? };
            row.messages
                .extend(entry.replacement.map(|content| content.into_message(Role::System)));
        }
        "model_change" => row.facts.model = entry.model_id.0,
        "session_info" => row.facts.user_title = entry.name.0,
        _ if entry.message.is_some() => row.kind = RowKind::NotUnderstood,
        _ => {}
    }
    row.other_usage = entry.usage.map(Tokens::usage);
    row.id = IdHash::of(&entry.id);
    // The first version of the format has no ids.
    if row.id.is_none() && row.kind == RowKind::Usual {
        row.kind = RowKind::Numbered;
    }
    row.parent = Parent::of(entry.parent_id.as_deref());
    // Pi takes its last entry for the leaf, whatever its type.
    row.is_leaf = row.id.is_some();
    row.set_meta("pi_id", &entry.id);
    row.set_meta("timestamp", &entry.timestamp);
    Some(row)
}

fn extension_message(content: Blocks) -> Message {
    let mut message = content.into_message(Role::System);
    message.set_meta("kind", "extension");
    message
}

fn convert_message(stored: StoredMessage) -> Option<Message> {
    Some(match &*stored.role {
        "user" => stored.content.into_message(Role::User),
        "assistant" => {
            let mut answer = stored.content.into_message(Role::Assistant);
            answer.set_meta("model", stored.model);
            answer.set_meta("stop_reason", stored.stop_reason);
            answer.set_meta("error", stored.error_message);
            answer.usage = stored.usage.map(Tokens::usage);
            answer
        }
        "toolResult" => Message {
            name: non_empty(&stored.tool_name),
            ..stored.content.into_tool_result(stored.tool_call_id, stored.is_error)
        },
        "bashExecution" => inserted_message(
            Role::User,
            "shell",
            format!("$ {}\n{}", &*stored.command, &*stored.output),
        ),
        "custom" | "hookMessage" => extension_message(stored.content),
        _ => return None,
    })
}
