//! The wire format of OpenAI's Chat Completions, as goose speaks it.

use serde_json::{Value, json};

use super::script::{Event, Step};
use super::{INPUT_TOKENS, OUTPUT_TOKENS, items, openai};
use crate::http::Response;

pub fn conversation(request: &Value) -> Vec<Event<'_>> {
    let mut events = Vec::new();
    for message in items(&request["messages"]) {
        let content = &message["content"];
        if message["role"] == "tool" {
            events.push(Event::ToolResult);
        } else if message["role"] == "user" {
            let texts = items(content).filter_map(|block| block["text"].as_str());
            events.extend(texts.chain(content.as_str()).map(Event::Prompt));
        }
    }
    events
}

/// Answer with the step. A text comes a few letters at a time. `serial` keeps the ids apart.
pub fn answer(step: &Step, serial: usize) -> Response {
    let call = |name: &str, arguments: String| {
        let function = json!({ "name": name, "arguments": arguments });
        let call = json!({ "index": 0, "id": format!("call_{serial}"), "type": "function", "function": function });
        vec![json!({ "role": "assistant", "tool_calls": [call] })]
    };
    let say = |text: &str| {
        let letters = Vec::from_iter(text.chars());
        Vec::from_iter(
            letters
                .chunks(4)
                .map(|few| json!({ "role": "assistant", "content": String::from_iter(few) })),
        )
    };
    let (deltas, reason) = match step {
        Step::Status(status) => return openai::error(*status),
        Step::Background(_) | Step::Delegate(_) => return openai::error(400),
        Step::Shell(command) => {
            (call("shell", json!({ "command": command }).to_string()), "tool_calls")
        }
        Step::Tool(name, input) => (call(name, input.clone()), "tool_calls"),
        Step::Say(text) => (say(text), "stop"),
        Step::CutOff(text) => (say(text), "length"),
    };
    let mut chunks = Vec::from_iter(
        deltas.iter().map(|delta| json!({ "choices": [{ "index": 0, "delta": delta }] })),
    );
    chunks.push(json!({
        "choices": [{ "index": 0, "delta": {}, "finish_reason": reason }],
        "usage": { "prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS, "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS },
    }));
    let mut stream = String::new();
    for mut chunk in chunks {
        chunk["id"] = format!("chat_{serial}").into();
        chunk["model"] = "scripted".into();
        stream += &format!("data: {chunk}\n\n");
    }
    Response::new(200, "text/event-stream", stream + "data: [DONE]\n\n")
}
