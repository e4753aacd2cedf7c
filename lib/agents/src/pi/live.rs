//! The protocol that Pi speaks with `--mode rpc`.
//!
//! No event says that a turn is over for good, since a retry or a compaction can follow `agent_end`.
//! Pi announces those before it answers another request, so grid sends `get_state` and decides when
//! the answer comes.

use serde_json::{Value, json};

use crate::json::{items, string};
use crate::output::OutputReader;
use crate::protocol::{AgentCommand, AgentEvent, Protocol, ToolCall};

/// The id of the `get_state` request whose answer shows that Pi is ready.
const INITIALIZE_ID: &str = "hello";
/// The id of the `get_state` request that follows the apparent end of a turn.
const AFTER_TURN_ID: &str = "over";
/// The id of the `get_state` request that follows a slash command.
const AFTER_COMMAND_ID: &str = "command";

#[derive(Default)]
pub(super) struct PiProtocol {
    turn: Turn,
    /// The agent's latest message in this turn.
    last_text: Option<String>,
    /// Whether the prompt is a slash command, which an extension may carry out without a turn.
    is_slash_command: bool,
}

#[derive(Default, PartialEq)]
enum Turn {
    #[default]
    None,
    Requested,
    Running,
}

impl Protocol for PiProtocol {
    fn send(&mut self, command: AgentCommand) -> Vec<AgentEvent> {
        let message = match command {
            AgentCommand::Initialize => get_state(INITIALIZE_ID),
            AgentCommand::Prompt(text) => {
                self.turn = Turn::Requested;
                self.last_text = None;
                self.is_slash_command = text.starts_with('/');
                json!({ "id": "prompt", "type": "prompt", "message": text })
            }
            AgentCommand::Steer { id, text } => {
                json!({ "id": id, "type": "steer", "message": text })
            }
            AgentCommand::Interrupt => json!({ "type": "abort" }),
            AgentCommand::Reply { request, denial } => json!({
                "type": "extension_ui_response",
                "id": request,
                "confirmed": denial.is_none(),
            }),
        };
        vec![AgentEvent::Write(message)]
    }

    fn receive(&mut self, message: &Value, reader: &dyn OutputReader) -> Vec<AgentEvent> {
        let event = match string(&message["type"]) {
            "response" => self.on_response(message, reader),
            "agent_start" if self.turn == Turn::Requested => {
                self.turn = Turn::Running;
                Some(AgentEvent::TurnBegan)
            }
            "agent_end" | "compaction_end" => Some(AgentEvent::Write(get_state(AFTER_TURN_ID))),
            "message_end" if message["message"]["role"] == "assistant" => {
                let blocks = items(&message["message"]["content"]);
                let texts: Vec<_> = blocks.filter_map(|block| block["text"].as_str()).collect();
                self.last_text = Some(texts.join("\n"));
                None
            }
            "extension_ui_request" => on_dialog(message),
            _ => None,
        };
        Vec::from_iter(event)
    }
}

impl PiProtocol {
    fn on_response(&mut self, response: &Value, reader: &dyn OutputReader) -> Option<AgentEvent> {
        let refusal = (response["success"] == false).then(|| string(&response["error"]).to_owned());
        match string(&response["command"]) {
            "get_state" => self.on_state(response, reader),
            "prompt" if refusal.is_some() => {
                self.turn = Turn::None;
                Some(AgentEvent::TurnEnded { text: None, refusal })
            }
            "prompt" if self.is_slash_command => {
                Some(AgentEvent::Write(get_state(AFTER_COMMAND_ID)))
            }
            "steer" => Some(AgentEvent::Steered { id: string(&response["id"]).into(), refusal }),
            _ => None,
        }
    }

    fn on_state(&mut self, response: &Value, reader: &dyn OutputReader) -> Option<AgentEvent> {
        if response["id"] == INITIALIZE_ID {
            return Some(AgentEvent::Ready);
        }
        let is_command_done =
            response["id"] == AFTER_COMMAND_ID && response["data"]["isStreaming"] == false;
        let text = match self.turn {
            Turn::Running if reader.is_finished() => self.last_text.take(),
            Turn::Requested if is_command_done => None,
            _ => return None,
        };
        self.turn = Turn::None;
        Some(AgentEvent::TurnEnded { text, refusal: None })
    }
}

fn get_state(id: &str) -> Value {
    json!({ "id": id, "type": "get_state" })
}

/// Handles a dialog of one of the user's own extensions. Only a yes-or-no question can be answered.
fn on_dialog(request: &Value) -> Option<AgentEvent> {
    let id = string(&request["id"]);
    match string(&request["method"]) {
        "confirm" => {
            let question =
                format!("{}: {}", string(&request["title"]), string(&request["message"]));
            let call = ToolCall::new(&request["id"], "confirm", &question.into());
            Some(AgentEvent::ApprovalRequested { request: id.into(), call })
        }
        "select" | "input" | "editor" => {
            let cancel = json!({ "type": "extension_ui_response", "id": id, "cancelled": true });
            Some(AgentEvent::Write(cancel))
        }
        _ => None,
    }
}
