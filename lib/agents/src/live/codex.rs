//! Codex's app-server.

use serde_json::{Value, json};

use super::{AgentCommand, AgentEvent, Protocol, ToolCall};
use crate::show::{items, string};
use crate::{Launch, OutputReader, stream};

/// The server takes as settings what `exec` takes as options. JSON's strings and lists are TOML's too.
pub(crate) fn argv(launch: &Launch) -> Vec<String> {
    let mut argv = launch.start("app-server");
    let sandbox = if launch.choice.unrestricted { "danger-full-access" } else { "workspace-write" };
    let settings = [
        ("approval_policy", json!("on-request")),
        ("sandbox_mode", json!(sandbox)),
        ("sandbox_workspace_write.writable_roots", json!(launch.writable)),
        ("model", json!(launch.choice.model)),
    ];
    argv.extend(
        settings
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| format!("--config={key}={value}")),
    );
    argv.extend(launch.choice.args.iter().cloned());
    argv
}

pub(crate) fn request(id: &str, method: &str, params: Value) -> Value {
    json!({ "id": id, "method": method, "params": params })
}

pub(crate) fn hello() -> Value {
    request(
        "hello",
        "initialize",
        json!({ "clientInfo": { "name": "grid", "version": env!("CARGO_PKG_VERSION") } }),
    )
}

/// A line of the server as the event that `exec` would print, or as null. Other lines give nothing.
/// Threads other than `thread` are subagents'.
pub(crate) fn as_exec_event(line: &str, thread: Option<&str>) -> Option<Value> {
    let message = Some(line)
        .filter(|line| !line.starts_with(r#"{"type""#))
        .and_then(stream::parse::<Value>)?;
    message.get("method").or(message.get("id"))?;
    let (params, item) = (&message["params"], &message["params"]["item"]);
    let kind = match string(&item["type"]) {
        "agentMessage" => "agent_message",
        "commandExecution" => "command_execution",
        "mcpToolCall" => "mcp_tool_call",
        "webSearch" => "web_search",
        "fileChange" => "file_change",
        _ => "",
    };
    Some(match string(&message["method"]) {
        "" if message["id"] == "thread" && message["result"].is_object() => {
            json!({ "type": "thread.started", "thread_id": message["result"]["thread"]["id"] })
        }
        "" if message["error"].is_object() => {
            json!({ "type": "error", "message": message["error"]["message"] })
        }
        _ if thread.is_some_and(|own| params["threadId"] != own) => Value::Null,
        "turn/started" => json!({ "type": "turn.started" }),
        "turn/completed" if params["turn"]["status"] == "completed" => {
            json!({ "type": "turn.completed" })
        }
        "turn/completed" => {
            let why =
                params["turn"]["error"]["message"].as_str().unwrap_or("its turn was interrupted");
            json!({ "type": "turn.failed", "error": { "message": why } })
        }
        "error" => json!({ "type": "error", "message": params["error"]["message"] }),
        method @ ("item/started" | "item/completed") if !kind.is_empty() => {
            let mut item = item.clone();
            (item["type"], item["aggregated_output"]) =
                (kind.into(), item["aggregatedOutput"].take());
            for change in item["changes"]
                .as_array_mut()
                .into_iter()
                .flatten()
                .filter(|change| change.is_object())
            {
                change["kind"] = change["kind"]["type"].clone();
            }
            json!({ "type": method.replace('/', "."), "item": item })
        }
        _ => Value::Null,
    })
}

/// The command as its hook names it, where the shell around it can be taken off with certainty.
fn unwrapped(command: &str) -> &str {
    let inner = ["/bin/bash", "/bin/sh", "/bin/zsh"].iter().find_map(|shell| {
        let rest = command.strip_prefix("/usr").unwrap_or(command).strip_prefix(shell)?;
        rest.strip_prefix(" -c '").or(rest.strip_prefix(" -lc '"))?.strip_suffix('\'')
    });
    inner.filter(|inner| !inner.contains('\'')).unwrap_or(command)
}

#[derive(Default)]
pub(crate) struct Talk {
    resume: Option<String>,
    thread: Value,
    turn: Value,
    text: Option<String>,
    /// The paths of the latest change of files. A request to approve it does not repeat them.
    paths: String,
}

impl Talk {
    pub(crate) fn new(resume: Option<&str>) -> Self {
        Self { resume: resume.map(String::from), ..Self::default() }
    }

    fn response(&mut self, id: &str, message: &Value) -> Vec<AgentEvent> {
        match (id, message["error"]["message"].as_str().map(String::from)) {
            ("hello" | "thread", Some(why)) => vec![AgentEvent::StartFailed(why)],
            // Naming the folder would make Codex write into the user's settings that it is trusted.
            ("hello", None) => {
                let thread = match &self.resume {
                    Some(id) => request("thread", "thread/resume", json!({ "threadId": id })),
                    None => request("thread", "thread/start", json!({})),
                };
                vec![
                    AgentEvent::Write(json!({ "method": "initialized" })),
                    AgentEvent::Write(thread),
                ]
            }
            ("thread", None) => {
                self.thread = message["result"]["thread"]["id"].clone();
                vec![AgentEvent::Ready]
            }
            ("turn", refusal @ Some(_)) => vec![AgentEvent::TurnEnded { text: None, refusal }],
            (_, refusal) => id
                .strip_prefix("steer ")
                .map(|id| AgentEvent::Steered { id: id.into(), refusal })
                .into_iter()
                .collect(),
        }
    }
}

impl Protocol for Talk {
    fn send(&mut self, said: AgentCommand) -> Vec<AgentEvent> {
        let (thread, turn, input) =
            (&self.thread, &self.turn, |text| json!([{ "type": "text", "text": text }]));
        vec![AgentEvent::Write(match said {
            AgentCommand::Initialize => hello(),
            AgentCommand::Prompt(text) => {
                request("turn", "turn/start", json!({ "threadId": thread, "input": input(text) }))
            }
            AgentCommand::Steer { id, text } => request(
                &format!("steer {id}"),
                "turn/steer",
                json!({ "threadId": thread, "expectedTurnId": turn, "input": input(text) }),
            ),
            AgentCommand::Interrupt => request(
                "interrupt",
                "turn/interrupt",
                json!({ "threadId": thread, "turnId": turn }),
            ),
            AgentCommand::Reply { request, denial } => {
                json!({ "id": request, "result": { "decision": if denial.is_some() { "decline" } else { "accept" } } })
            }
        })]
    }

    fn receive(&mut self, message: &Value, _: &dyn OutputReader) -> Vec<AgentEvent> {
        let (id, params, item) = (&message["id"], &message["params"], &message["params"]["item"]);
        let asks = |tool, subject: &str| {
            let input = json!({ "command": params["command"], "cwd": params["cwd"], "reason": params["reason"] });
            AgentEvent::ApprovalRequested {
                request: id.clone(),
                call: ToolCall {
                    subject: subject.into(),
                    ..ToolCall::new(&params["itemId"], tool, &input)
                },
            }
        };
        vec![match string(&message["method"]) {
            "" => return self.response(string(id), message),
            "item/commandExecution/requestApproval" => {
                asks("Bash", unwrapped(string(&params["command"])))
            }
            "item/fileChange/requestApproval" => asks("apply_patch", &self.paths),
            _ if !id.is_null() => AgentEvent::Write(
                json!({ "id": id, "error": { "code": -32601, "message": "grid does not serve this" } }),
            ),
            "serverRequest/resolved" => AgentEvent::ApprovalWithdrawn(params["requestId"].clone()),
            "item/started" if item["type"] == "fileChange" => {
                self.paths = items(&item["changes"])
                    .map(|change| string(&change["path"]))
                    .collect::<Vec<_>>()
                    .join("\n");
                return Vec::new();
            }
            _ if params["threadId"] != self.thread => return Vec::new(),
            "turn/started" => {
                (self.turn, self.text) = (params["turn"]["id"].clone(), Some(String::new()));
                AgentEvent::TurnBegan
            }
            "item/completed" if item["type"] == "agentMessage" => {
                self.text = item["text"].as_str().map(String::from);
                return Vec::new();
            }
            "turn/completed" => AgentEvent::TurnEnded { text: self.text.take(), refusal: None },
            _ => return Vec::new(),
        }]
    }
}
