//! The wire format of Anthropic's Messages API.

use serde_json::{Value, json};

use super::script::{Event, Step};
use super::{INPUT_TOKENS, OUTPUT_TOKENS, event_stream, items};
use crate::http::Response;

pub fn conversation(request: &Value) -> Vec<Event<'_>> {
    let mut events = Vec::new();
    for message in items(&request["messages"]).filter(|message| message["role"] == "user") {
        let content = &message["content"];
        events.extend(content.as_str().map(Event::Prompt));
        events.extend(items(content).filter_map(|block| match block["type"].as_str()? {
            "text" => block["text"].as_str().map(Event::Prompt),
            "tool_result" => Some(Event::ToolResult),
            _ => None,
        }));
    }
    events
}

/// Answer with the step. `serial` keeps the ids apart, as agents merge messages that share one.
pub fn answer(request: &Value, step: &Step, serial: usize) -> Response {
    let call = |name: &str, input: Value| {
        let id = format!("toolu_{serial:08}");
        (json!({ "type": "tool_use", "id": id, "name": name, "input": input }), "tool_use")
    };
    let (block, stop_reason) = match step {
        Step::Status(status) => return error(*status),
        Step::Say(text) => (json!({ "type": "text", "text": text }), "end_turn"),
        Step::Shell(command) => call(shell_tool(request), json!({ "command": command })),
        Step::CutOff(text) => (json!({ "type": "text", "text": text }), "max_tokens"),
        Step::Background(command) => {
            call("Bash", json!({ "command": command, "run_in_background": true }))
        }
        Step::Tool(name, input) => call(name, serde_json::from_str(input).unwrap()),
        Step::Delegate(prompt) => call(
            "Agent",
            json!({ "description": "Help", "prompt": prompt, "run_in_background": false }),
        ),
    };
    let message = json!({
        "type": "message",
        "id": format!("msg_{serial:08}"),
        "role": "assistant",
        "model": request["model"],
        "content": [block],
        "stop_reason": stop_reason,
        "stop_sequence": null,
        "usage": { "input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS },
    });
    if request["stream"] == true { stream(message) } else { Response::json(200, message) }
}

pub fn token_count() -> Response {
    Response::json(200, json!({ "input_tokens": INPUT_TOKENS }))
}

pub fn error(status: u16) -> Response {
    let (kind, message) = match status {
        401 => ("authentication_error", "invalid x-api-key"),
        402 => ("billing_error", "Payment required"),
        403 => ("permission_error", "Permission denied"),
        404 => ("not_found_error", "Not found"),
        413 => ("request_too_large", "Request exceeds the maximum size"),
        429 => ("rate_limit_error", "This request would exceed your rate limit"),
        504 => ("timeout_error", "Request timed out"),
        529 => ("overloaded_error", "Overloaded"),
        500.. => ("api_error", "Internal server error"),
        _ => ("invalid_request_error", "Invalid request"),
    };
    let body = json!({
        "type": "error",
        "error": { "type": kind, "message": message },
        "request_id": "req_scripted",
    });
    Response::json(status, body)
}

fn stream(mut message: Value) -> Response {
    let mut block = message["content"][0].take();
    let delta = if block["type"] == "text" {
        let text = std::mem::replace(&mut block["text"], json!(""));
        json!({ "type": "text_delta", "text": text })
    } else {
        let input = std::mem::replace(&mut block["input"], json!({}));
        json!({ "type": "input_json_delta", "partial_json": input.to_string() })
    };
    let stop_reason = message["stop_reason"].take();
    message["content"] = json!([]);
    message["usage"]["output_tokens"] = json!(1);

    event_stream(&[
        json!({ "type": "message_start", "message": message }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({
            "type": "message_delta",
            "delta": { "stop_reason": stop_reason, "stop_sequence": null },
            "usage": { "output_tokens": OUTPUT_TOKENS },
        }),
        json!({ "type": "message_stop" }),
    ])
}

/// Pi spells it in lower case.
fn shell_tool(request: &Value) -> &str {
    if items(&request["tools"]).any(|tool| tool["name"] == "bash") { "bash" } else { "Bash" }
}
