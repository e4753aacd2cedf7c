//! The exchange with an ACP agent, which is JSON-RPC.

use agent_client_protocol_schema::v1::{
    CancelNotification, Error, PermissionOption, PermissionOptionKind, PromptRequest,
    RequestPermissionOutcome, RequestPermissionRequest, RequestPermissionResponse,
    SelectedPermissionOutcome, SessionUpdate, StopReason,
};
use grid_model::report::{FailureClass, Usage};
use grid_model::text;
use serde::Deserialize;
use serde_json::{Value, json};

use super::calls::text_of;
use super::handshake::{Handshake, request};
use super::profile::Profile;
use super::record::Record;
use super::turn::Turn;
use super::usage::Tally;
use crate::failure::{self, Failure};
use crate::json::string;
use crate::output::OutputReader;
use crate::protocol::{AgentCommand, AgentEvent, Protocol, ProtocolSetup};

/// An edit comes with its whole file, before and after.
pub const MAX_LINE_BYTES: usize = 32 << 20;

const PROMPT: &str = "session/prompt";
const AUTH_REQUIRED: i64 = -32000;
/// Some agents greet on stdout before they speak the protocol.
const MOST_GREETING_LINES: usize = 20;
const SHOWN_BYTES: usize = 300;

enum Phase {
    /// A session that is loaded is replayed meanwhile, which is not recorded again.
    Starting {
        awaited: Value,
        stray_lines: usize,
    },
    Idle,
    InTurn(Box<Turn>),
    Broken,
}

/// A request for permission that has no answer yet.
struct Question {
    request: Value,
    tool: String,
    options: Vec<PermissionOption>,
}

pub(super) struct AcpProtocol {
    profile: &'static Profile,
    phase: Phase,
    handshake: Handshake,
    questions: Vec<Question>,
    tally: Tally,
    recorded_usage: Usage,
    events: Vec<AgentEvent>,
}

impl Protocol for AcpProtocol {
    fn send(&mut self, command: AgentCommand) -> Vec<AgentEvent> {
        match command {
            AgentCommand::Initialize => self.ask(Handshake::first_request()),
            AgentCommand::Prompt(text) => self.begin_turn(text),
            AgentCommand::Steer { id, .. } => {
                let refusal =
                    Some("ACP cannot add to a turn; submit the text, or cancel first".into());
                self.events.push(AgentEvent::Steered { id: id.into(), refusal });
            }
            AgentCommand::Interrupt => self.cancel(),
            AgentCommand::Reply { request, denial } => self.reply(request, denial.is_none()),
        }
        self.take_events()
    }

    fn line(&mut self, line: &str, reader: &dyn OutputReader) -> Vec<AgentEvent> {
        match serde_json::from_str::<Value>(line) {
            _ if matches!(self.phase, Phase::Broken) || line.trim().is_empty() => {}
            Ok(message) if message["jsonrpc"] == "2.0" => return self.receive(&message, reader),
            // The cut may have taken the start of a character too.
            _ if line.len() + 4 > MAX_LINE_BYTES => {
                self.give_up(crash(format!(
                    "it printed a line of over {} MiB",
                    MAX_LINE_BYTES >> 20
                )));
            }
            _ => self.on_stray_line(text::head(line, SHOWN_BYTES)),
        }
        self.take_events()
    }

    fn receive(&mut self, message: &Value, _: &dyn OutputReader) -> Vec<AgentEvent> {
        let id = &message["id"];
        match string(&message["method"]) {
            "" => self.on_response(message),
            "session/request_permission" => self.on_question(id, &message["params"]),
            "session/update" | "_goose/unstable/session/update" => {
                self.on_update(&message["params"]["update"]);
            }
            _ if id.is_null() => {}
            _ => self.refuse(id, Error::method_not_found()),
        }
        self.take_events()
    }
}

fn crash(reason: String) -> Failure {
    Failure::new(FailureClass::Crash, reason)
}

/// Agents put the model's HTTP status into the code, into the message or into the data.
fn failure_of(error: &Value) -> Failure {
    let message = match &error["data"] {
        Value::Null => string(&error["message"]).into(),
        data => match data["details"].as_str() {
            Some(details) => details.into(),
            None => format!("{} {data}", string(&error["message"])),
        },
    };
    let status = match error["code"].as_i64() {
        Some(AUTH_REQUIRED) => Some(401),
        Some(code @ 400..600) => Some(code as u16),
        _ => None,
    };
    failure::classify(status, &message)
}

impl AcpProtocol {
    pub(super) fn new(setup: &ProtocolSetup) -> Self {
        let profile = Profile::of(setup.command);
        Self {
            profile,
            phase: Phase::Starting { awaited: Value::Null, stray_lines: 0 },
            handshake: Handshake::new(setup),
            questions: Vec::new(),
            tally: Tally::new(profile.counting, setup.earlier),
            recorded_usage: Usage::default(),
            events: Vec::new(),
        }
    }

    /// What has happened comes first, so that the reader knows of it before anybody acts on it.
    fn take_events(&mut self) -> Vec<AgentEvent> {
        let mut events = Vec::new();
        let usage = self.tally.total();
        if usage != self.recorded_usage {
            self.recorded_usage = usage;
            events.push(Record::Usage { usage }.into());
        }
        if let Phase::InTurn(turn) = &mut self.phase {
            events.extend(turn.records.drain(..).map(AgentEvent::from));
        }
        events.append(&mut self.events);
        events
    }

    fn session(&self) -> String {
        self.handshake.session.clone().unwrap_or_default()
    }

    fn ask(&mut self, request: Value) {
        self.phase = Phase::Starting { awaited: request["id"].clone(), stray_lines: 0 };
        self.events.push(AgentEvent::Write(request));
    }

    fn refuse(&mut self, id: &Value, error: Error) {
        self.events.push(AgentEvent::Write(json!({ "jsonrpc": "2.0", "id": id, "error": error })));
    }

    fn give_up(&mut self, failure: Failure) {
        self.phase = Phase::Broken;
        let broken = AgentEvent::Broken(failure.reason.clone());
        self.events.extend([Record::from(failure).into(), broken]);
    }

    fn on_stray_line(&mut self, line: &str) {
        self.events.push(Record::Stray { text: line.into() }.into());
        if let Phase::Starting { stray_lines, .. } = &mut self.phase {
            *stray_lines += 1;
            if *stray_lines > MOST_GREETING_LINES {
                self.give_up(crash(format!("it does not speak ACP, and prints {line:?}")));
            }
        }
    }

    fn on_response(&mut self, response: &Value) {
        let method = string(&response["id"]);
        let error = &response["error"];
        match &self.phase {
            Phase::InTurn(_) if method == PROMPT => self.end_turn(response),
            Phase::Starting { awaited, .. } if *awaited != response["id"] => {}
            Phase::Starting { .. } if !error.is_null() => {
                let failure = failure_of(error);
                self.give_up(Failure {
                    reason: format!("it refused {method}: {}", failure.reason),
                    ..failure
                });
            }
            Phase::Starting { .. } => match self.handshake.advance(method, &response["result"]) {
                Ok(Some(request)) => self.ask(request),
                Ok(None) => {
                    if !self.handshake.is_resumed {
                        self.tally.earlier = Usage::default();
                    }
                    self.phase = Phase::Idle;
                    self.events
                        .extend([Record::Session { id: self.session() }.into(), AgentEvent::Ready]);
                }
                Err(reason) => self.give_up(crash(reason)),
            },
            Phase::InTurn(_) | Phase::Idle | Phase::Broken => {}
        }
    }

    fn begin_turn(&mut self, text: &str) {
        let mut turn = Turn::new(self.profile, self.handshake.dir.clone());
        let prompt = text::head(text.lines().next().unwrap_or(""), SHOWN_BYTES).into();
        turn.records.push(Record::Turn { prompt });
        self.phase = Phase::InTurn(Box::new(turn));
        let prompt = request(PROMPT, PromptRequest::new(self.session(), vec![text.into()]));
        self.events.extend([AgentEvent::Write(prompt), AgentEvent::TurnBegan]);
    }

    fn end_turn(&mut self, response: &Value) {
        let Phase::InTurn(mut turn) = std::mem::replace(&mut self.phase, Phase::Idle) else {
            return;
        };
        let result = &response["result"];
        self.tally.end_turn(&result["usage"]);
        self.questions.clear();
        let text = turn.end(match &response["error"] {
            Value::Null => StopReason::deserialize(&result["stopReason"]).map_err(|_| {
                crash(format!("its turn ended for the reason {}", result["stopReason"]))
            }),
            error => Err(failure_of(error)),
        });
        self.events.extend(turn.records.into_iter().map(AgentEvent::from));
        self.events.push(AgentEvent::TurnEnded { text, refusal: None });
    }

    fn on_update(&mut self, update: &Value) {
        let Phase::InTurn(turn) = &mut self.phase else { return };
        if update["sessionUpdate"] == "message_usage" {
            return self.tally.add_request(&update["usage"]);
        }
        self.tally.add_request(&update["_meta"]["usage"]);
        match SessionUpdate::deserialize(update) {
            Ok(SessionUpdate::AgentMessageChunk(chunk)) => turn.add_text(text_of(&chunk.content)),
            Ok(SessionUpdate::AgentThoughtChunk(chunk)) => {
                turn.add_thought(text_of(&chunk.content));
            }
            Ok(SessionUpdate::ToolCall(call)) => drop(turn.update_call(call.into(), false)),
            Ok(SessionUpdate::ToolCallUpdate(update)) => drop(turn.update_call(update, false)),
            Ok(SessionUpdate::UsageUpdate(update)) => self.tally.add_update(&update),
            // The protocol grows, and each agent adds kinds of its own.
            Ok(_) | Err(_) => {}
        }
    }

    fn on_question(&mut self, id: &Value, params: &Value) {
        match (RequestPermissionRequest::deserialize(params), &mut self.phase) {
            (Ok(question), Phase::InTurn(turn)) if !turn.is_cancelled => {
                let call = turn.update_call(question.tool_call, true);
                let tool = call.tool.clone();
                self.questions.push(Question {
                    request: id.clone(),
                    tool,
                    options: question.options,
                });
                self.events.push(AgentEvent::ApprovalRequested { request: id.clone(), call });
            }
            (Ok(_), _) => self.answer(id, RequestPermissionOutcome::Cancelled),
            (Err(_), _) => self.refuse(id, Error::invalid_params()),
        }
    }

    /// An option that would decide later calls too is never chosen, since the rules would not see those.
    fn reply(&mut self, request: &Value, is_allowed: bool) {
        let Some(at) = self.questions.iter().position(|it| it.request == *request) else { return };
        let Question { tool, options, .. } = self.questions.remove(at);
        let kind = if is_allowed {
            PermissionOptionKind::AllowOnce
        } else {
            PermissionOptionKind::RejectOnce
        };
        let option = options.into_iter().find(|option| option.kind == kind);
        if (!is_allowed || option.is_none())
            && let Phase::InTurn(turn) = &mut self.phase
        {
            turn.note_denial(tool);
        }
        let outcome = match option {
            Some(option) => {
                RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(option.option_id))
            }
            None => RequestPermissionOutcome::Cancelled,
        };
        self.answer(request, outcome);
    }

    fn answer(&mut self, id: &Value, outcome: RequestPermissionOutcome) {
        let result = RequestPermissionResponse::new(outcome);
        self.events
            .push(AgentEvent::Write(json!({ "jsonrpc": "2.0", "id": id, "result": result })));
    }

    fn cancel(&mut self) {
        let Phase::InTurn(turn) = &mut self.phase else { return };
        turn.is_cancelled = true;
        let params = CancelNotification::new(self.session());
        let cancel = json!({ "jsonrpc": "2.0", "method": "session/cancel", "params": params });
        self.events.push(AgentEvent::Write(cancel));
        for question in std::mem::take(&mut self.questions) {
            self.answer(&question.request, RequestPermissionOutcome::Cancelled);
        }
    }
}
