//! Pi's RPC mode.

use serde_json::{Value, json};

use super::{AgentCommand, AgentEvent, Protocol, ToolCall};
use crate::OutputReader;
use crate::show::{items, string};

#[derive(Default)]
pub(crate) struct Talk {
    /// Whether a prompt is under way, and if so whether it has begun.
    turn: Option<bool>,
    text: Option<String>,
    /// An extension's command may be done without a turn.
    is_command: bool,
}

impl Protocol for Talk {
    fn send(&mut self, said: AgentCommand) -> Vec<AgentEvent> {
        vec![AgentEvent::Write(match said {
            AgentCommand::Initialize => json!({ "id": "hello", "type": "get_state" }),
            AgentCommand::Prompt(text) => {
                (self.turn, self.text, self.is_command) =
                    (Some(false), None, text.starts_with('/'));
                json!({ "id": "prompt", "type": "prompt", "message": text })
            }
            AgentCommand::Steer { id, text } => {
                json!({ "id": id, "type": "steer", "message": text })
            }
            AgentCommand::Interrupt => json!({ "type": "abort" }),
            AgentCommand::Reply { request, denial } => {
                json!({ "type": "extension_ui_response", "id": request, "confirmed": denial.is_none() })
            }
        })]
    }

    fn receive(&mut self, event: &Value, reader: &dyn OutputReader) -> Vec<AgentEvent> {
        let (id, refusal) = (
            string(&event["id"]),
            (event["success"] == false).then(|| string(&event["error"]).to_owned()),
        );
        let heard =
            match (string(&event["type"]), string(&event["command"]), string(&event["method"])) {
                ("response", "get_state", _) if id == "hello" => AgentEvent::Ready,
                // A retry or a compaction is announced before this answer can come.
                ("agent_end" | "compaction_end", ..) => {
                    AgentEvent::Write(json!({ "id": "over", "type": "get_state" }))
                }
                ("response", "get_state", _) if reader.is_finished() && self.turn == Some(true) => {
                    self.turn = None;
                    AgentEvent::TurnEnded { text: self.text.take(), refusal: None }
                }
                ("response", "prompt", _) if refusal.is_some() => {
                    self.turn = None;
                    AgentEvent::TurnEnded { text: None, refusal }
                }
                ("response", "prompt", _) if self.is_command => {
                    AgentEvent::Write(json!({ "id": "command", "type": "get_state" }))
                }
                ("response", "get_state", _)
                    if id == "command"
                        && self.turn == Some(false)
                        && event["data"]["isStreaming"] == false =>
                {
                    self.turn = None;
                    AgentEvent::TurnEnded { text: None, refusal: None }
                }
                ("response", "steer", _) => AgentEvent::Steered { id: id.into(), refusal },
                ("agent_start", ..) if self.turn == Some(false) => {
                    self.turn = Some(true);
                    AgentEvent::TurnBegan
                }
                ("message_end", ..) if event["message"]["role"] == "assistant" => {
                    let texts: Vec<_> = items(&event["message"]["content"])
                        .filter_map(|block| block["text"].as_str())
                        .collect();
                    self.text = Some(texts.join("\n"));
                    return Vec::new();
                }
                // These come from the user's own extensions.
                ("extension_ui_request", _, "confirm") => {
                    let question =
                        format!("{}: {}", string(&event["title"]), string(&event["message"]));
                    AgentEvent::ApprovalRequested {
                        request: id.into(),
                        call: ToolCall::new(&event["id"], "confirm", &question.into()),
                    }
                }
                ("extension_ui_request", _, "select" | "input" | "editor") => AgentEvent::Write(
                    json!({ "type": "extension_ui_response", "id": id, "cancelled": true }),
                ),
                _ => return Vec::new(),
            };
        vec![heard]
    }
}
