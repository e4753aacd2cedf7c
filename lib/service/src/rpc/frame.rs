//! JSON-RPC's envelopes: a line becomes a request, and a reply or a fault becomes a line.

use grid_model::{Code, Problem, text};
use grid_transcripts::Harness;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::reply::{VERSION, operation};
use crate::request::METHODS;
use crate::{Event, Reply, Request};

pub(super) const INVALID_REQUEST: i32 = -32600;
const PARSE_ERROR: i32 = -32700;
const NO_METHOD: i32 = -32601;
const MESSAGE_BYTES: usize = 2000;

/// Methods that the protocol is known to have, and grid does not serve.
const UNSERVED: &str = "runtimes.terminal_instructions runtimes.acquire_control runtimes.heartbeat runtimes.detach \
    sessions.branch sessions.export sessions.message sessions.inbox harnesses.settings harnesses.configure";

/// Whom to answer, and what about. The id is kept as it was spelled.
#[derive(Default)]
pub(super) struct Caller {
    id: Option<Box<RawValue>>,
    method: String,
}

#[derive(Serialize)]
pub(super) struct Fault {
    code: i32,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    operation: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Box<Value>>,
}

impl Fault {
    /// A message may quote the request, at any length.
    pub(super) fn new(code: i32, message: impl ToString) -> Self {
        let message = text::head(&message.to_string(), MESSAGE_BYTES).into();
        Self { code, message, name: None, operation: None, data: None }
    }
}

impl From<Problem> for Fault {
    fn from(Problem { code: ours, message, hint }: Problem) -> Self {
        let (code, name) = match ours {
            Code::BadUsage => (-32602, Some("invalid_argument")),
            Code::Unsupported | Code::SessionOneTurn => (-32020, Some("unsupported_action")),
            Code::Busy | Code::NoSlot | Code::AgentRunning | Code::TooManyRequests => {
                (-32000, Some("busy"))
            }
            _ => (-32000, None),
        };
        Self {
            name,
            data: Some(json!({ "code": ours.name(), "hint": hint }).into()),
            ..Self::new(code, message)
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Result(Reply),
    Error(Fault),
}

impl Caller {
    pub(super) fn response(self, result: Result<Reply, Fault>) -> impl Serialize {
        #[derive(Serialize)]
        struct Response {
            jsonrpc: &'static str,
            id: Option<Box<RawValue>>,
            #[serde(flatten)]
            outcome: Outcome,
        }
        let named = |fault: Fault| Fault {
            operation: fault.name.map(|_| operation(&self.method).into()),
            ..fault
        };
        let outcome = result.map_err(named).map_or_else(Outcome::Error, Outcome::Result);
        Response { jsonrpc: "2.0", id: self.id, outcome }
    }
}

pub(super) fn notification(params: Event) -> impl Serialize {
    #[derive(Serialize)]
    struct Notification {
        jsonrpc: &'static str,
        method: String,
        params: Event,
    }
    Notification { jsonrpc: "2.0", method: format!("{VERSION}.{}", params.method()), params }
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    jsonrpc: Option<&'a RawValue>,
    id: Option<&'a RawValue>,
    method: Option<&'a RawValue>,
    params: Option<&'a RawValue>,
}

pub(super) fn parse(line: &[u8]) -> (Caller, Result<Request, Fault>) {
    let mut caller = Caller::default();
    let request = read(line, &mut caller);
    (caller, request)
}

fn read(line: &[u8], caller: &mut Caller) -> Result<Request, Fault> {
    let invalid = |why: &str| Fault::new(INVALID_REQUEST, why);
    let whole = serde_json::from_slice::<&RawValue>(line);
    let whole = whole
        .map_err(|error| {
            Fault::new(PARSE_ERROR, format!("a request is one line of JSON: {error}"))
        })?
        .get();
    if !whole.starts_with('{') {
        return Err(invalid("a request is one object, and batches are not taken"));
    }
    let Envelope { jsonrpc, id, method, params } =
        serde_json::from_str(whole).map_err(|error| invalid(&error.to_string()))?;
    if id.is_some_and(|id| id.get().starts_with(['{', '[', 't', 'f'])) {
        return Err(invalid("an id is a string or a number"));
    }
    caller.id = id.map(RawValue::to_owned);
    let string = |raw: Option<&RawValue>| serde_json::from_str::<String>(raw?.get()).ok();
    if string(jsonrpc).as_deref() != Some("2.0") {
        return Err(invalid(r#""jsonrpc" must be "2.0""#));
    }
    let full = string(method).ok_or_else(|| invalid(r#""method" must be a string"#))?;
    let method = full.strip_prefix(VERSION).and_then(|rest| rest.strip_prefix('.')).unwrap_or("");
    let is_among = |names: &str| names.split_whitespace().any(|name| name == method);
    if !is_among(METHODS) && !is_among(UNSERVED) && method != "capabilities" {
        return Err(Fault::new(
            NO_METHOD,
            format!("there is no method {full}; {VERSION}.capabilities lists them"),
        ));
    }
    caller.method = method.into();
    if is_among(UNSERVED) {
        return Err(Code::Unsupported.error(format!("grid does not serve {full}")).into());
    }
    Ok(request(method, params.map_or("{}", RawValue::get))?)
}

fn request(method: &str, params: &str) -> Result<Request, Problem> {
    let bad = |why: String| Code::BadUsage.error(why);
    let mut params: Value =
        serde_json::from_str(params).map_err(|error| bad(format!("params: {error}")))?;
    if !params.is_object() {
        return Err(bad("params must be an object".into()));
    }
    drop_nulls(&mut params);
    // An agent that only the protocol has is no mistake of the client's.
    for place in ["/harness", "/target_harness", "/locator/harness"] {
        params.pointer(place).and_then(Value::as_str).map(Harness::named).transpose()?;
    }
    let request =
        serde_path_to_error::deserialize(Value::from_iter([(method, params)])).map_err(|error| {
            let path = error.path().to_string();
            bad(format!("params{}: {}", path.strip_prefix(method).unwrap_or(""), error.inner()))
        });
    request.map(|mut request| {
        if let Request::Load(load) | Request::Follow(load) = &mut request {
            load.view = load.view.map(|view| view.clamped());
        }
        request
    })
}

/// Many clients write null for what they leave out.
fn drop_nulls(value: &mut Value) {
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
        // An answer to an agent is in that agent's own words.
        fields
            .iter_mut()
            .filter(|(name, _)| *name != "response")
            .for_each(|(_, value)| drop_nulls(value));
    }
}
