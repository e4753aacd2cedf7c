//! Claude Code's stream-json.

use std::collections::HashMap;

use grid_model::AttemptId;
use serde_json::{Value, json};

use super::{AgentCommand, AgentEvent, Protocol, ToolCall};
use crate::OutputReader;
use crate::show::string;

#[derive(Default)]
pub(crate) struct Talk {
    /// The uuid of the prompt that is under way, and whether it has begun.
    turn: Option<(String, bool)>,
    /// The steers that have not begun, by uuid. One that comes too late gets a result of its own.
    steers: HashMap<String, String>,
    /// Older versions say nothing of each input.
    tells_of_inputs: bool,
}

fn input(text: &str) -> (String, AgentEvent) {
    let uuid = AttemptId::generate().as_uuid();
    let line = json!({ "type": "user", "uuid": uuid, "message": { "role": "user", "content": text }, "parent_tool_use_id": null });
    (uuid, AgentEvent::Write(line))
}

fn control(id: &str, request: Value) -> AgentEvent {
    AgentEvent::Write(json!({ "type": "control_request", "request_id": id, "request": request }))
}

fn respond(response: Value) -> AgentEvent {
    AgentEvent::Write(json!({ "type": "control_response", "response": response }))
}

impl Talk {
    fn begin(&mut self) -> Vec<AgentEvent> {
        let is_new =
            self.turn.as_mut().is_some_and(|(_, has_begun)| !std::mem::replace(has_begun, true));
        is_new.then_some(AgentEvent::TurnBegan).into_iter().collect()
    }
}

impl Protocol for Talk {
    fn send(&mut self, said: AgentCommand) -> Vec<AgentEvent> {
        match said {
            AgentCommand::Initialize => vec![control("hello", json!({ "subtype": "initialize" }))],
            AgentCommand::Prompt(text) => {
                let (uuid, line) = input(text);
                self.turn = Some((uuid, false));
                vec![line]
            }
            AgentCommand::Steer { id, text } => {
                let (uuid, line) = input(text);
                self.steers.extend(self.tells_of_inputs.then(|| (uuid, id.into())));
                let taken = (!self.tells_of_inputs)
                    .then(|| AgentEvent::Steered { id: id.into(), refusal: None });
                [line].into_iter().chain(taken).collect()
            }
            AgentCommand::Interrupt => {
                vec![control("interrupt", json!({ "subtype": "interrupt", "cancel_queued": true }))]
            }
            AgentCommand::Reply { request, denial } => {
                let verdict = denial.map_or(
                    json!({ "behavior": "allow" }),
                    |why| json!({ "behavior": "deny", "message": why }),
                );
                vec![respond(
                    json!({ "subtype": "success", "request_id": request, "response": verdict }),
                )]
            }
        }
    }

    fn receive(&mut self, event: &Value, _: &dyn OutputReader) -> Vec<AgentEvent> {
        let (request, id) = (&event["request"], &event["request_id"]);
        match string(&event["type"]) {
            "control_response" if event["response"]["request_id"] == "hello" => {
                vec![AgentEvent::Ready]
            }
            "control_request" if request["subtype"] == "can_use_tool" => {
                let call = ToolCall::new(
                    &request["tool_use_id"],
                    string(&request["tool_name"]),
                    &request["input"],
                );
                vec![AgentEvent::ApprovalRequested { request: id.clone(), call }]
            }
            "control_request" => vec![respond(
                json!({ "subtype": "error", "request_id": id, "error": "grid does not serve this" }),
            )],
            "control_cancel_request" => vec![AgentEvent::ApprovalWithdrawn(id.clone())],
            "command_lifecycle" => {
                self.tells_of_inputs = true;
                let (uuid, state) = (string(&event["command_uuid"]), string(&event["state"]));
                match state {
                    "queued" => Vec::new(),
                    _ if self.turn.as_ref().is_some_and(|(own, _)| own == uuid) => self.begin(),
                    _ => {
                        let refusal =
                            (state == "cancelled").then(|| "its turn was cancelled".into());
                        self.steers
                            .remove(uuid)
                            .map(|id| AgentEvent::Steered { id, refusal })
                            .into_iter()
                            .collect()
                    }
                }
            }
            "system" if event["subtype"] == "init" && !self.tells_of_inputs => self.begin(),
            // A long result has lost its type. A background task can make a turn that nobody asked for.
            kind if kind == "result" || kind.is_empty() && event["total_cost_usd"].is_number() => {
                let is_over = self.steers.is_empty()
                    && self
                        .turn
                        .take_if(|(_, has_begun)| *has_begun || !self.tells_of_inputs)
                        .is_some();
                let ended = AgentEvent::TurnEnded {
                    text: event["result"].as_str().map(String::from),
                    refusal: None,
                };
                is_over.then_some(ended).into_iter().collect()
            }
            _ => Vec::new(),
        }
    }
}
