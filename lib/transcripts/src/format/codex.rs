//! Codex: a log of what the model saw, with events that repeat it for the screen.

use grid_model::report::Usage;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::blocks::{Blocks, Str};
use super::{Effect, Row, inserted};
use crate::{Message, Role, ToolCall};

pub(super) const TYPES: &[&str] = &["session_meta", "response_item", "compacted"];

/// How the context begins that Codex adds in the user's role, in versions that do not label it.
const CONTEXT: [&str; 7] = [
    "<environment_context>",
    "<user_instructions>",
    "# AGENTS.md instructions",
    "<turn_aborted>",
    "<skill>",
    "<subagent_notification>",
    "<permissions instructions>",
];

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Record<'a> {
    r#type: Str<'a>,
    timestamp: Str<'a>,
    ordinal: Option<u64>,
    payload: Payload<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Payload<'a> {
    r#type: Str<'a>,
    id: Str<'a>,
    cwd: Str<'a>,
    model: Str<'a>,
    parent_thread_id: Str<'a>,
    forked_from_id: Str<'a>,
    source: Option<&'a RawValue>,
    base_instructions: Option<&'a RawValue>,
    subagent_history_start_ordinal: Option<u64>,

    role: Str<'a>,
    author: Str<'a>,
    content: Blocks<'a>,
    summary: Blocks<'a>,
    #[serde(rename = "internal_chat_message_metadata_passthrough")]
    labels: Option<Labels<'a>>,
    call_id: Str<'a>,
    name: Str<'a>,
    arguments: Str<'a>,
    input: Str<'a>,
    action: Option<&'a RawValue>,
    output: Blocks<'a>,

    message: Str<'a>,
    replacement_history: Option<Vec<Payload<'a>>>,
    info: Option<Info>,
    num_turns: u32,
    reason: Str<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Labels<'a> {
    content_item_kinds: Option<Vec<Str<'a>>>,
}

#[derive(Deserialize)]
struct Info {
    total_token_usage: Option<Tokens>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tokens {
    /// It includes the cached ones.
    input_tokens: u64,
    cached_input_tokens: u64,
    output_tokens: u64,
}

pub(super) fn row(line: &str) -> Option<Row<'_>> {
    let Record { r#type, timestamp, ordinal, payload } = serde_json::from_str(line).ok()?;
    let mut row = Row { ordinal, ..Row::default() };
    match (&*r#type, &*payload.r#type) {
        ("session_meta", _) => header(payload, &mut row),
        ("turn_context" | "token_usage_record", _) => row.facts.model = payload.model.0,
        ("response_item", kind) => {
            row.effect = if kind == "reasoning" { Effect::Lead } else { Effect::None };
            row.messages.extend(item(payload));
        }
        ("compacted", _) => {
            let kept = payload.replacement_history.into_iter().flatten().filter_map(item);
            let is_summary = |one: &Message| one.texts().eq([&*payload.message]);
            row.messages.extend(kept.filter(|one| !is_summary(one)));
            row.messages.push(inserted(Role::User, "compaction", payload.message));
            row.effect = Effect::Compaction { keep_from: None };
        }
        ("event_msg", "token_count") => {
            row.total = payload.info.and_then(|info| info.total_token_usage).map(|tokens| Usage {
                input_tokens: tokens.input_tokens.saturating_sub(tokens.cached_input_tokens),
                cached_tokens: tokens.cached_input_tokens,
                output_tokens: tokens.output_tokens,
                cost_usd: None,
            });
        }
        ("event_msg", "turn_aborted") => {
            let words = format!("[Turn aborted: {}]", &*payload.reason);
            row.messages.push(inserted(Role::User, "interrupt", words));
        }
        ("event_msg", "thread_rolled_back") => row.effect = Effect::Rollback(payload.num_turns),
        _ => {}
    }
    row.note("timestamp", &timestamp);
    Some(row)
}

fn header<'a>(meta: Payload<'a>, row: &mut Row<'a>) {
    let source: Option<Value> = meta.source.and_then(|raw| serde_json::from_str(raw.get()).ok());
    let spawner = source
        .as_ref()
        .and_then(|source| source.pointer("/subagent/thread_spawn/parent_thread_id")?.as_str());
    let facts = &mut row.facts;
    facts.parent = spawner.map_or(meta.parent_thread_id.0, |id| id.to_owned().into());
    (facts.id, facts.cwd, facts.forked_from) = (meta.id.0, meta.cwd.0, meta.forked_from_id.0);
    facts.instructions = meta.base_instructions.map_or("", RawValue::get).into();
    facts.own_from = meta.subagent_history_start_ordinal.unwrap_or(0);
}

fn item(item: Payload) -> Option<Message> {
    let call = |id: Str, name: &str, arguments: String| Message {
        tool_calls: vec![ToolCall { id: id.into(), name: name.into(), arguments }],
        ..Message::new(Role::Assistant)
    };
    Some(match (&*item.r#type, &*item.role) {
        ("message", "assistant") => item.content.message(Role::Assistant, &mut Vec::new()),
        ("message", "user") => {
            let said = item.content.message(Role::User, &mut Vec::new());
            let kinds = item.labels.and_then(|labels| labels.content_item_kinds);
            let is_added = |text: &str| CONTEXT.iter().any(|start| text.starts_with(start));
            let is_said = match kinds.filter(|kinds| !kinds.is_empty()) {
                Some(kinds) => {
                    kinds.iter().any(|one| one.starts_with("user.") || &**one == "unknown")
                }
                None => !said.texts().next().is_some_and(is_added),
            };
            is_said.then_some(said)?
        }
        ("agent_message", _) => {
            let mut said = item.content.message(Role::User, &mut Vec::new());
            said.note("author", item.author);
            said
        }
        ("reasoning", _) => item.summary.message(Role::Assistant, &mut Vec::new()),
        ("function_call", _) => call(item.call_id, &item.name, item.arguments.into()),
        // Its input is a script or a patch, and arguments are JSON.
        ("custom_tool_call", _) => {
            call(item.call_id, &item.name, json!({ "input": &*item.input }).to_string())
        }
        ("local_shell_call" | "web_search_call", _) => {
            let id = if item.call_id.is_empty() { item.id } else { item.call_id };
            let name = item.r#type.trim_end_matches("_call");
            call(id, name, item.action.map_or("{}", RawValue::get).into())
        }
        ("function_call_output" | "custom_tool_call_output", _) => {
            item.output.result(item.call_id, None)
        }
        _ => return None,
    })
}
