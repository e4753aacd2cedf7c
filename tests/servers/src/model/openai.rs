//! The wire format of OpenAI's Responses API, as Codex speaks it.

use serde_json::{Value, json};

use super::script::{Event, Step};
use super::{INPUT_TOKENS, OUTPUT_TOKENS, event_stream, items};
use crate::http::Response;

pub fn conversation(request: &Value) -> Vec<Event<'_>> {
    let mut events = Vec::new();
    for item in items(&request["input"]) {
        if item["type"] == "function_call_output" {
            events.push(Event::ToolResult);
        } else if item["role"] == "user" || item["type"] == "agent_message" {
            // A subagent's task is passed on as the model wrote it.
            let texts = items(&item["content"])
                .filter_map(|block| block["text"].as_str().or(block["encrypted_content"].as_str()));
            events.extend(texts.map(Event::Prompt));
        }
    }
    events
}

/// Answer with the step. `serial` keeps the ids apart.
pub fn answer(step: &Step, serial: usize) -> Response {
    let item = match step {
        Step::Status(status) => return error(*status),
        Step::Background(_) | Step::CutOff(_) | Step::Tool(..) => return error(400),
        Step::Say(text) => json!({
            "type": "message",
            "id": format!("msg_{serial:08}"),
            "role": "assistant",
            "content": [{ "type": "output_text", "text": text }],
        }),
        // A login shell would read the machine's profile. The wait is the longest that Codex
        // allows; after it, the next step runs beside the command.
        Step::Shell(command) => json!({
            "type": "function_call",
            "id": format!("fc_{serial:08}"),
            "call_id": format!("call_{serial:08}"),
            "name": "exec_command",
            "arguments": json!({ "cmd": command, "login": false, "yield_time_ms": 30_000 }).to_string(),
        }),
        Step::Delegate(prompt) => json!({
            "type": "function_call",
            "id": format!("fc_{serial:08}"),
            "call_id": format!("call_{serial:08}"),
            "namespace": "collaboration",
            "name": "spawn_agent",
            "arguments": json!({ "task_name": "help", "message": prompt, "fork_turns": "none" }).to_string(),
        }),
    };
    let id = format!("resp_{serial:08}");
    let usage = json!({
        "input_tokens": INPUT_TOKENS,
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    });
    event_stream(&[
        json!({ "type": "response.created", "response": { "id": id } }),
        json!({ "type": "response.output_item.done", "output_index": 0, "item": item }),
        json!({ "type": "response.completed", "response": { "id": id, "usage": usage } }),
    ])
}

pub fn error(status: u16) -> Response {
    let (code, message) = match status {
        401 => ("invalid_api_key", "Incorrect API key provided"),
        429 => ("rate_limit_exceeded", "Rate limit reached"),
        500.. => ("server_error", "The server had an error"),
        _ => ("invalid_request_error", "Invalid request"),
    };
    Response::json(status, json!({ "error": { "type": code, "code": code, "message": message } }))
}
