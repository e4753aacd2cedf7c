//! The messages of `codex app-server`, and their translation into the events of `codex exec`.
//!
//! With the translation, one reader serves both kinds of run.

use serde_json::{Value, json};

use crate::json::{self, string};

/// The id of the `initialize` request.
pub(super) const INITIALIZE_ID: &str = "hello";
/// The id of the request that starts or resumes the thread, which is Codex's word for a conversation.
pub(super) const THREAD_ID: &str = "thread";

pub(super) fn request(id: &str, method: &str, params: Value) -> Value {
    json!({ "id": id, "method": method, "params": params })
}

/// The request that begins the handshake.
pub(super) fn initialize() -> Value {
    let client = json!({ "name": "grid", "version": env!("CARGO_PKG_VERSION") });
    request(INITIALIZE_ID, "initialize", json!({ "clientInfo": client }))
}

/// The notification that ends the handshake.
pub(super) fn initialized() -> Value {
    json!({ "method": "initialized" })
}

/// Parses a line of output, if it is a message of the server.
pub(super) fn parse_message(line: &str) -> Option<Value> {
    // Every event of `exec` begins like this, and need not be parsed here.
    if line.starts_with(r#"{"type""#) {
        return None;
    }
    let message: Value = json::parse(line)?;
    let is_rpc = message.get("method").is_some() || message.get("id").is_some();
    is_rpc.then_some(message)
}

/// The event that `exec` would print in place of the server's message, if any.
///
/// Given `own_thread`, the notifications of other threads are ignored. Those belong to subagents.
pub(super) fn to_exec_event(message: &Value, own_thread: Option<&str>) -> Option<Value> {
    let method = string(&message["method"]);
    if method.is_empty() {
        return translate_response(message);
    }
    let params = &message["params"];
    if own_thread.is_some_and(|thread| params["threadId"] != thread) {
        return None;
    }
    match method {
        "turn/started" => Some(json!({ "type": "turn.started" })),
        "turn/completed" => Some(translate_turn_end(&params["turn"])),
        "error" => Some(json!({ "type": "error", "message": params["error"]["message"] })),
        "item/started" | "item/completed" => {
            let item = translate_item(&params["item"])?;
            Some(json!({ "type": method.replace('/', "."), "item": item }))
        }
        _ => None,
    }
}

fn translate_response(response: &Value) -> Option<Value> {
    if response["id"] == THREAD_ID && response["result"].is_object() {
        Some(json!({ "type": "thread.started", "thread_id": response["result"]["thread"]["id"] }))
    } else if response["error"].is_object() {
        Some(json!({ "type": "error", "message": response["error"]["message"] }))
    } else {
        None
    }
}

fn translate_turn_end(turn: &Value) -> Value {
    if turn["status"] == "completed" {
        return json!({ "type": "turn.completed" });
    }
    let reason = turn["error"]["message"].as_str().unwrap_or("its turn was interrupted");
    json!({ "type": "turn.failed", "error": { "message": reason } })
}

fn translate_item(item: &Value) -> Option<Value> {
    let exec_type = match string(&item["type"]) {
        "agentMessage" => "agent_message",
        "commandExecution" => "command_execution",
        "mcpToolCall" => "mcp_tool_call",
        "webSearch" => "web_search",
        "fileChange" => "file_change",
        _ => return None,
    };
    let mut item = item.clone();
    item["type"] = exec_type.into();
    item["aggregated_output"] = item["aggregatedOutput"].take();
    if let Some(changes) = item["changes"].as_array_mut() {
        for change in changes.iter_mut().filter(|change| change.is_object()) {
            change["kind"] = change["kind"]["type"].clone();
        }
    }
    Some(item)
}
