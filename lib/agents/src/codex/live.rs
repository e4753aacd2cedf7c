//! The protocol of `codex app-server`, which is JSON-RPC.

use serde_json::{Value, json};

use super::app_server::{self, INITIALIZE_ID, THREAD_ID, request};
use crate::json::{items, string};
use crate::output::OutputReader;
use crate::protocol::{AgentCommand, AgentEvent, Protocol, ToolCall, UNSUPPORTED_REQUEST};

/// The id of the request that starts a turn.
const TURN_ID: &str = "turn";
/// The id of a request that steers a turn is this prefix, and then grid's id for the steer.
const STEER_ID_PREFIX: &str = "steer ";
const METHOD_NOT_FOUND: i32 = -32601;

#[derive(Default)]
pub(super) struct CodexProtocol {
    /// The conversation to continue.
    resume: Option<String>,
    /// The server's id for the thread, or null before the thread has started.
    thread: Value,
    /// The server's id for the latest turn.
    turn: Value,
    /// The agent's latest message in this turn.
    last_text: Option<String>,
    /// The paths of the latest file change, one on each line. The request to approve it omits them.
    changed_paths: String,
}

impl Protocol for CodexProtocol {
    fn send(&mut self, command: AgentCommand) -> Vec<AgentEvent> {
        let message = match command {
            AgentCommand::Initialize => app_server::initialize(),
            AgentCommand::Prompt(text) => {
                let params = json!({ "threadId": self.thread, "input": text_input(text) });
                request(TURN_ID, "turn/start", params)
            }
            AgentCommand::Steer { id, text } => {
                let params = json!({
                    "threadId": self.thread,
                    "expectedTurnId": self.turn,
                    "input": text_input(text),
                });
                request(&format!("{STEER_ID_PREFIX}{id}"), "turn/steer", params)
            }
            AgentCommand::Interrupt => {
                let params = json!({ "threadId": self.thread, "turnId": self.turn });
                request("interrupt", "turn/interrupt", params)
            }
            AgentCommand::Reply { request, denial } => {
                let decision = if denial.is_some() { "decline" } else { "accept" };
                json!({ "id": request, "result": { "decision": decision } })
            }
        };
        vec![AgentEvent::Write(message)]
    }

    fn receive(&mut self, message: &Value, _: &dyn OutputReader) -> Vec<AgentEvent> {
        let id = &message["id"];
        let params = &message["params"];
        match string(&message["method"]) {
            "" => self.on_response(message),
            "item/commandExecution/requestApproval" => {
                let command = without_shell_wrapper(string(&params["command"]));
                vec![approval_request(message, "Bash", command)]
            }
            "item/fileChange/requestApproval" => {
                vec![approval_request(message, "apply_patch", &self.changed_paths)]
            }
            method if id.is_null() => Vec::from_iter(self.on_notification(method, params)),
            _ => {
                let error = json!({ "code": METHOD_NOT_FOUND, "message": UNSUPPORTED_REQUEST });
                vec![AgentEvent::Write(json!({ "id": id, "error": error }))]
            }
        }
    }
}

impl CodexProtocol {
    pub(super) fn new(resume: Option<&str>) -> Self {
        Self { resume: resume.map(String::from), ..Self::default() }
    }

    fn on_response(&mut self, response: &Value) -> Vec<AgentEvent> {
        let id = string(&response["id"]);
        let error = response["error"]["message"].as_str().map(String::from);
        if let Some(steer) = id.strip_prefix(STEER_ID_PREFIX) {
            return vec![AgentEvent::Steered { id: steer.into(), refusal: error }];
        }
        match (id, error) {
            (INITIALIZE_ID | THREAD_ID, Some(error)) => vec![AgentEvent::Broken(error)],
            (INITIALIZE_ID, None) => vec![
                AgentEvent::Write(app_server::initialized()),
                AgentEvent::Write(self.thread_request()),
            ],
            (THREAD_ID, None) => {
                self.thread = response["result"]["thread"]["id"].clone();
                vec![AgentEvent::Ready]
            }
            (TURN_ID, Some(error)) => {
                vec![AgentEvent::TurnEnded { text: None, refusal: Some(error) }]
            }
            _ => Vec::new(),
        }
    }

    /// The request names no folder, since Codex would mark that as trusted in the user's settings.
    fn thread_request(&self) -> Value {
        match &self.resume {
            Some(thread) => request(THREAD_ID, "thread/resume", json!({ "threadId": thread })),
            None => request(THREAD_ID, "thread/start", json!({})),
        }
    }

    fn on_notification(&mut self, method: &str, params: &Value) -> Option<AgentEvent> {
        let item = &params["item"];
        // Subagents have threads of their own. Their approvals matter here, and their turns do not.
        let is_own_thread = params["threadId"] == self.thread;
        match method {
            "serverRequest/resolved" => {
                Some(AgentEvent::ApprovalWithdrawn(params["requestId"].clone()))
            }
            "item/started" if item["type"] == "fileChange" => {
                let paths: Vec<_> =
                    items(&item["changes"]).map(|change| string(&change["path"])).collect();
                self.changed_paths = paths.join("\n");
                None
            }
            "turn/started" if is_own_thread => {
                self.turn = params["turn"]["id"].clone();
                self.last_text = Some(String::new());
                Some(AgentEvent::TurnBegan)
            }
            "item/completed" if is_own_thread && item["type"] == "agentMessage" => {
                self.last_text = item["text"].as_str().map(String::from);
                None
            }
            "turn/completed" if is_own_thread => {
                Some(AgentEvent::TurnEnded { text: self.last_text.take(), refusal: None })
            }
            _ => None,
        }
    }
}

fn text_input(text: &str) -> Value {
    json!([{ "type": "text", "text": text }])
}

fn approval_request(message: &Value, tool: &str, subject: &str) -> AgentEvent {
    let params = &message["params"];
    let call = ToolCall {
        id: string(&params["itemId"]).into(),
        tool: tool.into(),
        subject: subject.into(),
        input: json!({
            "command": params["command"],
            "cwd": params["cwd"],
            "reason": params["reason"],
        }),
    };
    AgentEvent::ApprovalRequested { request: message["id"].clone(), call }
}

/// Turns `/bin/bash -lc 'make'` into `make`, which is how a hook gets the same command. A command
/// stays whole unless the wrapper can be removed with certainty.
fn without_shell_wrapper(command: &str) -> &str {
    match single_quoted_script(command) {
        Some(script) if !script.contains('\'') => script,
        _ => command,
    }
}

fn single_quoted_script(command: &str) -> Option<&str> {
    let command = command.strip_prefix("/usr").unwrap_or(command);
    let arguments = ["/bin/bash", "/bin/sh", "/bin/zsh"]
        .iter()
        .find_map(|shell| command.strip_prefix(shell))?;
    let quoted = arguments.strip_prefix(" -c '").or(arguments.strip_prefix(" -lc '"))?;
    quoted.strip_suffix('\'')
}
