//! The wire format of Google's Gemini API.

use serde_json::{Value, json};

use super::script::{Event, Step};
use super::{INPUT_TOKENS, OUTPUT_TOKENS, items};
use crate::http::Response;

pub fn conversation(request: &Value) -> Vec<Event<'_>> {
    let mut events = Vec::new();
    for content in items(&request["contents"]).filter(|content| content["role"] == "user") {
        for part in items(&content["parts"]) {
            events.extend(part["text"].as_str().map(Event::Prompt));
            events.extend(part.get("functionResponse").map(|_| Event::ToolResult));
        }
    }
    events
}

pub fn answer(step: &Step) -> Response {
    let call = |name: &str, args: Value| json!({ "functionCall": { "name": name, "args": args } });
    let (part, reason) = match step {
        Step::Status(status) => return error(*status),
        Step::Background(_) | Step::Delegate(_) => return error(400),
        Step::Shell(command) => (call("run_shell_command", json!({ "command": command })), "STOP"),
        Step::Tool(name, input) => (call(name, serde_json::from_str(input).unwrap()), "STOP"),
        Step::Say(text) => (json!({ "text": text }), "STOP"),
        Step::CutOff(text) => (json!({ "text": text }), "MAX_TOKENS"),
    };
    let chunk = json!({
        "candidates": [{ "content": { "role": "model", "parts": [part] }, "finishReason": reason }],
        "usageMetadata": {
            "promptTokenCount": INPUT_TOKENS,
            "candidatesTokenCount": OUTPUT_TOKENS,
            "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
        },
    });
    Response::new(200, "text/event-stream", format!("data: {chunk}\n\n"))
}

pub fn error(status: u16) -> Response {
    Response::json(status, json!({ "error": { "code": status, "message": "The request failed." } }))
}
