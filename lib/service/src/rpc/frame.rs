//! The frames that the server sends: responses, errors and notifications.

use grid_model::{Code, Problem, text};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::reply::{Notification, Reply, operation_name};

pub(super) const PARSE_ERROR: i32 = -32700;
pub(super) const INVALID_REQUEST: i32 = -32600;
pub(super) const METHOD_NOT_FOUND: i32 = -32601;
const INVALID_PARAMS: i32 = -32602;
const UNSUPPORTED_ACTION: i32 = -32020;
const SERVER_ERROR: i32 = -32000;

/// An error's message may quote the request, which can have any length.
const MAX_MESSAGE_BYTES: usize = 2000;

/// What a response repeats of its request.
#[derive(Default)]
pub(super) struct RequestHeader {
    /// The id exactly as the client spelled it.
    pub(super) id: Option<Box<RawValue>>,
    pub(super) method: String,
}

#[derive(Serialize)]
pub(super) struct RpcError {
    code: i32,
    message: String,
    /// The protocol's name for this kind of error, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'static str>,
    /// The operation that failed. Only an error with a name has this.
    #[serde(skip_serializing_if = "Option::is_none")]
    operation: Option<String>,
    /// grid's own code and hint.
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Box<Value>>,
}

impl RpcError {
    pub(super) fn new(code: i32, message: impl ToString) -> Self {
        let message = text::head(&message.to_string(), MAX_MESSAGE_BYTES).into();
        Self { code, message, name: None, operation: None, data: None }
    }
}

impl From<Problem> for RpcError {
    fn from(problem: Problem) -> Self {
        let (code, name) = match problem.code {
            Code::BadUsage => (INVALID_PARAMS, Some("invalid_argument")),
            Code::Unsupported | Code::SessionOneTurn => {
                (UNSUPPORTED_ACTION, Some("unsupported_action"))
            }
            Code::Busy | Code::NoSlot | Code::AgentRunning | Code::TooManyRequests => {
                (SERVER_ERROR, Some("busy"))
            }
            _ => (SERVER_ERROR, None),
        };
        let data = json!({ "code": problem.code.name(), "hint": problem.hint });
        Self { name, data: Some(Box::new(data)), ..Self::new(code, problem.message) }
    }
}

#[derive(Serialize)]
pub(super) struct ResponseFrame {
    jsonrpc: &'static str,
    id: Option<Box<RawValue>>,
    #[serde(flatten)]
    outcome: Outcome,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Result(Reply),
    Error(RpcError),
}

impl ResponseFrame {
    pub(super) fn new(header: RequestHeader, result: Result<Reply, RpcError>) -> Self {
        let outcome = match result {
            Ok(reply) => Outcome::Result(reply),
            Err(mut error) => {
                if error.name.is_some() {
                    error.operation = Some(operation_name(&header.method).into());
                }
                Outcome::Error(error)
            }
        };
        Self { jsonrpc: "2.0", id: header.id, outcome }
    }
}

#[derive(Serialize)]
pub(super) struct NotificationFrame {
    jsonrpc: &'static str,
    method: String,
    params: Notification,
}

impl NotificationFrame {
    pub(super) fn new(notification: Notification) -> Self {
        Self { jsonrpc: "2.0", method: notification.method(), params: notification }
    }
}
