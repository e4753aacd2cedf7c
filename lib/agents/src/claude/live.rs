//! The protocol that Claude Code speaks with `--input-format=stream-json`.

use std::collections::HashMap;

use grid_model::AttemptId;
use serde_json::{Value, json};

use crate::json::string;
use crate::output::OutputReader;
use crate::protocol::{AgentCommand, AgentEvent, Protocol, ToolCall, UNSUPPORTED_REQUEST};

const INITIALIZE_ID: &str = "hello";

#[derive(Default)]
pub(super) struct ClaudeProtocol {
    /// The prompt that is under way.
    turn: Option<Turn>,
    /// grid's id for each steer that has not begun, by the uuid of its message. A steer that comes too
    /// late for its turn gets a result of its own.
    pending_steers: HashMap<String, String>,
    /// Whether a `command_lifecycle` event has come. Older versions do not report on each input.
    reports_inputs: bool,
}

struct Turn {
    prompt_uuid: String,
    has_begun: bool,
}

impl Protocol for ClaudeProtocol {
    fn send(&mut self, command: AgentCommand) -> Vec<AgentEvent> {
        match command {
            AgentCommand::Initialize => {
                vec![control_request(INITIALIZE_ID, json!({ "subtype": "initialize" }))]
            }
            AgentCommand::Prompt(text) => {
                let uuid = new_uuid();
                let write = user_message(&uuid, text);
                self.turn = Some(Turn { prompt_uuid: uuid, has_begun: false });
                vec![write]
            }
            AgentCommand::Steer { id, text } => {
                let uuid = new_uuid();
                let mut events = vec![user_message(&uuid, text)];
                if self.reports_inputs {
                    self.pending_steers.insert(uuid, id.into());
                } else {
                    events.push(AgentEvent::Steered { id: id.into(), refusal: None });
                }
                events
            }
            AgentCommand::Interrupt => {
                let request = json!({ "subtype": "interrupt", "cancel_queued": true });
                vec![control_request("interrupt", request)]
            }
            AgentCommand::Reply { request, denial } => {
                let decision = match denial {
                    Some(reason) => json!({ "behavior": "deny", "message": reason }),
                    None => json!({ "behavior": "allow" }),
                };
                let response =
                    json!({ "subtype": "success", "request_id": request, "response": decision });
                vec![control_response(response)]
            }
        }
    }

    fn receive(&mut self, message: &Value, _: &dyn OutputReader) -> Vec<AgentEvent> {
        let event = match string(&message["type"]) {
            "control_response" if message["response"]["request_id"] == INITIALIZE_ID => {
                Some(AgentEvent::Ready)
            }
            "control_request" => Some(on_control_request(message)),
            "control_cancel_request" => {
                Some(AgentEvent::ApprovalWithdrawn(message["request_id"].clone()))
            }
            "command_lifecycle" => self.on_input_state(message),
            "system" if message["subtype"] == "init" && !self.reports_inputs => self.begin_turn(),
            "result" => self.on_result(message),
            // A result has its type near the end of its line, so a line that was cut off has none.
            "" if message["total_cost_usd"].is_number() => self.on_result(message),
            _ => None,
        };
        Vec::from_iter(event)
    }
}

impl ClaudeProtocol {
    fn begin_turn(&mut self) -> Option<AgentEvent> {
        let turn = self.turn.as_mut()?;
        if turn.has_begun {
            return None;
        }
        turn.has_begun = true;
        Some(AgentEvent::TurnBegan)
    }

    /// Handles a report on the progress of a prompt or a steer.
    fn on_input_state(&mut self, message: &Value) -> Option<AgentEvent> {
        self.reports_inputs = true;
        let uuid = string(&message["command_uuid"]);
        let state = string(&message["state"]);
        if state == "queued" {
            return None;
        }
        if self.turn.as_ref().is_some_and(|turn| turn.prompt_uuid == uuid) {
            return self.begin_turn();
        }
        let id = self.pending_steers.remove(uuid)?;
        let refusal = (state == "cancelled").then(|| "its turn was cancelled".into());
        Some(AgentEvent::Steered { id, refusal })
    }

    fn on_result(&mut self, message: &Value) -> Option<AgentEvent> {
        let turn = self.turn.as_ref()?;
        // A background task can cause a turn that nobody asked for, before the prompt has begun.
        let is_of_another_turn = self.reports_inputs && !turn.has_begun;
        if is_of_another_turn || !self.pending_steers.is_empty() {
            return None;
        }
        self.turn = None;
        let text = message["result"].as_str().map(String::from);
        Some(AgentEvent::TurnEnded { text, refusal: None })
    }
}

fn on_control_request(message: &Value) -> AgentEvent {
    let id = &message["request_id"];
    let request = &message["request"];
    if request["subtype"] != "can_use_tool" {
        let error = json!({ "subtype": "error", "request_id": id, "error": UNSUPPORTED_REQUEST });
        return control_response(error);
    }
    let call =
        ToolCall::new(&request["tool_use_id"], string(&request["tool_name"]), &request["input"]);
    AgentEvent::ApprovalRequested { request: id.clone(), call }
}

fn new_uuid() -> String {
    AttemptId::generate().as_uuid()
}

fn user_message(uuid: &str, text: &str) -> AgentEvent {
    AgentEvent::Write(json!({
        "type": "user",
        "uuid": uuid,
        "message": { "role": "user", "content": text },
        "parent_tool_use_id": null,
    }))
}

fn control_request(id: &str, request: Value) -> AgentEvent {
    AgentEvent::Write(json!({ "type": "control_request", "request_id": id, "request": request }))
}

fn control_response(response: Value) -> AgentEvent {
    AgentEvent::Write(json!({ "type": "control_response", "response": response }))
}
