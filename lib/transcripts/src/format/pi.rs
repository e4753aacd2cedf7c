//! Pi: a header, and then a tree of entries.

use grid_model::report::Usage;
use serde::Deserialize;

use super::blocks::{self, Blocks, Str};
use super::{Effect, Key, Parent, Row, inserted};
use crate::{Message, Role};

pub(super) const TYPES: &[&str] =
    &["session", "message", "compaction", "branch_summary", "custom_message"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Entry<'a> {
    r#type: Str<'a>,
    id: Str<'a>,
    #[serde(deserialize_with = "blocks::present")]
    parent_id: Option<Str<'a>>,
    timestamp: Str<'a>,
    cwd: Str<'a>,
    parent_session: Str<'a>,
    model_id: Str<'a>,
    name: Str<'a>,
    summary: Str<'a>,
    first_kept_entry_id: Str<'a>,
    content: Blocks<'a>,
    message: Option<Said<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Said<'a> {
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

pub(super) fn row(line: &str) -> Option<Row<'_>> {
    let entry: Entry = serde_json::from_str(line).ok()?;
    let mut row = Row::default();
    match &*entry.r#type {
        "session" => {
            (row.facts.id, row.facts.cwd) = (entry.id.0, entry.cwd.0);
            row.facts.forked_from = entry.parent_session.0;
            return Some(row);
        }
        "message" => {
            let said = entry.message?;
            row.facts.model = said.model.0.clone();
            row.messages.extend(message(said));
        }
        "custom_message" => row.messages.push(of_extension(entry.content)),
        "branch_summary" => {
            row.messages.push(inserted(Role::User, "branch_summary", entry.summary))
        }
        "compaction" => {
            row.effect = Effect::Compaction { keep_from: Key::of(&entry.first_kept_entry_id) };
            row.messages.push(inserted(Role::User, "compaction", entry.summary));
        }
        "model_change" => row.facts.model = entry.model_id.0,
        "session_info" => row.facts.name = entry.name.0,
        _ => {}
    }
    (row.id, row.parent) = (Key::of(&entry.id), Parent::of(&entry.parent_id));
    // Pi takes its last entry for the leaf, whatever its type.
    row.moves = row.id.is_some();
    row.note("pi_id", &entry.id);
    row.note("timestamp", &entry.timestamp);
    Some(row)
}

fn of_extension(content: Blocks) -> Message {
    let mut message = content.message(Role::System, &mut Vec::new());
    message.note("kind", "extension");
    message
}

fn message(said: Said) -> Option<Message> {
    Some(match &*said.role {
        "user" => said.content.message(Role::User, &mut Vec::new()),
        "assistant" => {
            let mut answer = said.content.message(Role::Assistant, &mut Vec::new());
            answer.note("model", said.model);
            answer.note("stop_reason", said.stop_reason);
            answer.note("error", said.error_message);
            answer.usage = said.usage.map(|tokens| Usage {
                input_tokens: tokens.input.saturating_add(tokens.cache_write),
                cached_tokens: tokens.cache_read,
                output_tokens: tokens.output,
                cost_usd: tokens.cost.total,
            });
            answer
        }
        "toolResult" => Message {
            name: super::known(&said.tool_name),
            ..said.content.result(said.tool_call_id, said.is_error)
        },
        "bashExecution" => {
            inserted(Role::User, "shell", format!("$ {}\n{}", &*said.command, &*said.output))
        }
        "custom" | "hookMessage" => of_extension(said.content),
        _ => return None,
    })
}
