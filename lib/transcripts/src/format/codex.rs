//! Codex's format: a log of what the model saw, with events that repeat it for the screen.

use grid_model::report::Usage;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::blocks::{Blocks, Str};
use super::row::{Effect, Facts, HistoryBase, Row, RowKind, inserted_message};
use crate::message::{Message, Part, Role, ToolCall};

/// The types of row that hold the conversation. Such a row is corrupt if it cannot be parsed.
pub(super) const KNOWN_TYPES: &[&str] = &["session_meta", "response_item", "compacted"];

/// The prefixes of context that Codex adds in the user's role, for versions that do not label it.
const CONTEXT_PREFIXES: [&str; 7] = [
    "<environment_context>",
    "<user_instructions>",
    "# AGENTS.md instructions",
    "<turn_aborted>",
    "<skill>",
    "<subagent_notification>",
    "<permissions instructions>",
];

/// The types of item that hold nothing for a person to read.
const SILENT_ITEMS: [&str; 8] = [
    "additional_tools",
    "compaction",
    "compaction_summary",
    "compaction_trigger",
    "configuration_update",
    "context_compaction",
    "ghost_snapshot",
    "other",
];

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Record<'a> {
    r#type: Str<'a>,
    timestamp: Str<'a>,
    ordinal: Option<u64>,
    payload: Option<Payload<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Payload<'a> {
    r#type: Str<'a>,

    // The fields of the header, and of a turn's context.
    id: Str<'a>,
    cwd: Str<'a>,
    model: Str<'a>,
    parent_thread_id: Str<'a>,
    forked_from_id: Str<'a>,
    source: Option<&'a RawValue>,
    base_instructions: Option<&'a RawValue>,
    subagent_history_start_ordinal: Option<u64>,
    history_base: Option<HistoryBase>,

    // The fields of an item that the model saw.
    role: Str<'a>,
    author: Str<'a>,
    content: Blocks<'a>,
    summary: Blocks<'a>,
    #[serde(rename = "internal_chat_message_metadata_passthrough")]
    labels: Option<Labels<'a>>,
    call_id: Str<'a>,
    name: Str<'a>,
    /// A string that holds JSON or, in a search for tools, the JSON itself.
    arguments: Option<&'a RawValue>,
    input: Str<'a>,
    action: Option<&'a RawValue>,
    output: Blocks<'a>,
    tools: Option<&'a RawValue>,
    revised_prompt: Str<'a>,
    result: Str<'a>,

    // The fields of compactions and of events.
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
    /// This count includes the cached tokens.
    input_tokens: u64,
    cached_input_tokens: u64,
    output_tokens: u64,
}

impl Tokens {
    fn usage(self) -> Usage {
        Usage {
            input_tokens: self.input_tokens.saturating_sub(self.cached_input_tokens),
            cached_tokens: self.cached_input_tokens,
            output_tokens: self.output_tokens,
            cost_usd: None,
        }
    }
}

pub(super) fn parse_row(line: &str) -> Option<Row<'_>> {
    let Record { r#type, timestamp, ordinal, payload } = serde_json::from_str(line).ok()?;
    let mut row = Row { ordinal, ..Row::default() };
    let Some(payload) = payload else { return parse_bare_row(line) };
    match &*r#type {
        "session_meta" => read_header(payload, &mut row.facts),
        "turn_context" | "token_usage_record" => row.facts.model = payload.model.0,
        "response_item" => read_item(payload, &mut row),
        "compacted" => {
            // The summary must come last, wherever the replacement history has it.
            let kept = payload.replacement_history.into_iter().flatten().filter_map(item_message);
            let is_summary = |message: &Message| message.texts().eq([&*payload.message]);
            row.messages.extend(kept.filter(|message| !is_summary(message)));
            row.messages.push(inserted_message(Role::User, "compaction", payload.message));
            row.effect = Effect::Compaction { keep_from: None };
        }
        "event_msg" => read_event(payload, &mut row),
        _ if !payload.role.is_empty() => row.kind = RowKind::NotUnderstood,
        _ => {}
    }
    row.set_meta("timestamp", &timestamp);
    Some(row)
}

/// Until September 2025, the header and the items were lines of their own, with nothing around them.
fn parse_bare_row(line: &str) -> Option<Row<'_>> {
    let item: Payload = serde_json::from_str(line).ok()?;
    let mut row = Row::default();
    if item.r#type.is_empty() && item.role.is_empty() {
        row.facts.id = item.id.0;
    } else {
        read_item(item, &mut row);
    }
    Some(row)
}

fn read_item(item: Payload, row: &mut Row) {
    match &*item.r#type {
        "image_generation_call" => {
            let arguments = json!({ "prompt": &*item.revised_prompt }).to_string();
            let mut image = Blocks::default().into_tool_result(Str(item.id.0.clone()), None);
            if !item.result.is_empty() {
                image.content = None;
                image.push(Part::ImageUrl {
                    image_url: format!("data:image/png;base64,{}", &*item.result),
                });
            }
            row.messages = vec![call_message(item.id, "image_generation", arguments), image];
        }
        "message" if ["user", "developer", "system"].contains(&&*item.role) => {
            // The oldest form names its folder only in the context that it gives the model.
            if let Some(folder) = item.content.text_between("<cwd>", "</cwd>") {
                row.facts.cwd = folder.to_owned().into();
            }
            row.messages.extend(item_message(item));
        }
        kind if SILENT_ITEMS.contains(&kind) => {}
        kind => {
            if kind == "reasoning" {
                row.effect = Effect::Reasoning;
            }
            match item_message(item) {
                Some(message) => row.messages.push(message),
                None => row.kind = RowKind::NotUnderstood,
            }
        }
    }
}

fn read_header<'a>(header: Payload<'a>, facts: &mut Facts<'a>) {
    facts.parent = match header.source.and_then(spawning_thread) {
        Some(id) => id.into(),
        None => header.parent_thread_id.0,
    };
    facts.id = header.id.0;
    facts.cwd = header.cwd.0;
    facts.forked_from = header.forked_from_id.0;
    facts.instructions = header.base_instructions.map_or("", RawValue::get).into();
    facts.base = header.history_base;
    facts.first_own_ordinal = header.subagent_history_start_ordinal.unwrap_or(0);
}

/// The thread that started a subagent, from the header's `source`.
fn spawning_thread(source: &RawValue) -> Option<String> {
    let source: Value = serde_json::from_str(source.get()).ok()?;
    source.pointer("/subagent/thread_spawn/parent_thread_id")?.as_str().map(String::from)
}

fn read_event(event: Payload, row: &mut Row) {
    match &*event.r#type {
        "token_count" => {
            row.total_usage = event.info.and_then(|info| info.total_token_usage).map(Tokens::usage);
        }
        "turn_aborted" => {
            let text = format!("[Turn aborted: {}]", &*event.reason);
            row.messages.push(inserted_message(Role::User, "interrupt", text));
        }
        "thread_rolled_back" => row.effect = Effect::Rollback { turns: event.num_turns },
        _ => {}
    }
}

/// Converts an item that the model saw. Context that Codex added gives no message.
fn item_message(item: Payload) -> Option<Message> {
    Some(match &*item.r#type {
        "message" if &*item.role == "assistant" => item.content.into_message(Role::Assistant),
        "message" if &*item.role == "user" => {
            let message = item.content.into_message(Role::User);
            if is_added_context(&message, item.labels) {
                return None;
            }
            message
        }
        "agent_message" => {
            let mut message = item.content.into_message(Role::User);
            message.set_meta("author", item.author);
            message
        }
        "reasoning" => item.summary.into_message(Role::Assistant),
        "function_call" | "tool_search_call" => {
            let json = item.arguments.map_or("{}", RawValue::get);
            let name = if item.name.is_empty() { "tool_search" } else { &item.name };
            let arguments =
                if json.starts_with('"') { serde_json::from_str(json).ok()? } else { json.into() };
            call_message(item.call_id, name, arguments)
        }
        "tool_search_output" => Message {
            tool_call_id: Some(item.call_id.into()),
            ..Message::with_text(Role::Tool, item.tools.map_or("", RawValue::get))
        },
        "custom_tool_call" => {
            // The input is a script or a patch, and arguments have to be JSON.
            let arguments = json!({ "input": &*item.input }).to_string();
            call_message(item.call_id, &item.name, arguments)
        }
        "local_shell_call" | "web_search_call" => {
            let id = if item.call_id.is_empty() { item.id } else { item.call_id };
            let name = item.r#type.trim_end_matches("_call");
            call_message(id, name, item.action.map_or("{}", RawValue::get).into())
        }
        "function_call_output" | "custom_tool_call_output" => {
            item.output.into_tool_result(item.call_id, None)
        }
        _ => return None,
    })
}

fn call_message(id: Str, name: &str, arguments: String) -> Message {
    let call = ToolCall { id: id.into(), name: name.into(), arguments };
    Message { tool_calls: vec![call], ..Message::new(Role::Assistant) }
}

/// Whether Codex itself added a message in the user's role.
fn is_added_context(message: &Message, labels: Option<Labels>) -> bool {
    let kinds = labels.and_then(|labels| labels.content_item_kinds).unwrap_or_default();
    if kinds.is_empty() {
        let text = message.texts().next().unwrap_or("");
        return CONTEXT_PREFIXES.iter().any(|prefix| text.starts_with(prefix));
    }
    !kinds.iter().any(|kind| kind.starts_with("user.") || &**kind == "unknown")
}
