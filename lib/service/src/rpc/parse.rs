//! Parsing a line from the client into a request.

use grid_model::{Code, Problem};
use grid_transcripts::{Harness, View};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::frame::{INVALID_REQUEST, METHOD_NOT_FOUND, PARSE_ERROR, RequestHeader, RpcError};
use crate::reply::VERSION;
use crate::request::{METHODS, Request};

/// Methods that the protocol is known to have, and that grid does not serve.
const UNSUPPORTED_METHODS: &[&str] = &[
    "runtimes.terminal_instructions",
    "runtimes.acquire_control",
    "runtimes.heartbeat",
    "runtimes.detach",
    "sessions.branch",
    "sessions.export",
    "sessions.message",
    "sessions.inbox",
    "harnesses.settings",
    "harnesses.configure",
];

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    jsonrpc: Option<&'a RawValue>,
    id: Option<&'a RawValue>,
    method: Option<&'a RawValue>,
    params: Option<&'a RawValue>,
}

/// Parses a line. `header` is filled in as far as the line is valid, so that an error can be answered
/// under the request's id.
pub(super) fn parse_request(line: &[u8], header: &mut RequestHeader) -> Result<Request, RpcError> {
    let envelope = parse_envelope(line)?;
    header.id = envelope.id.map(RawValue::to_owned);
    if as_string(envelope.jsonrpc).as_deref() != Some("2.0") {
        return Err(RpcError::new(INVALID_REQUEST, r#""jsonrpc" must be "2.0""#));
    }
    let Some(full_name) = as_string(envelope.method) else {
        return Err(RpcError::new(INVALID_REQUEST, r#""method" must be a string"#));
    };
    let method =
        full_name.strip_prefix(VERSION).and_then(|rest| rest.strip_prefix('.')).unwrap_or("");
    let is_unsupported = UNSUPPORTED_METHODS.contains(&method);
    if !is_unsupported && !METHODS.contains(&method) && method != "capabilities" {
        let message = format!("there is no method {full_name}; {VERSION}.capabilities lists them");
        return Err(RpcError::new(METHOD_NOT_FOUND, message));
    }
    header.method = method.into();
    if is_unsupported {
        return Err(Code::Unsupported.error(format!("grid does not serve {full_name}")).into());
    }
    Ok(parse_params(method, envelope.params.map_or("{}", RawValue::get))?)
}

fn parse_envelope(line: &[u8]) -> Result<Envelope<'_>, RpcError> {
    let json: &RawValue = serde_json::from_slice(line).map_err(|error| {
        RpcError::new(PARSE_ERROR, format!("a request is one line of JSON: {error}"))
    })?;
    if !json.get().starts_with('{') {
        let message = "a request is one object, and batches are not taken";
        return Err(RpcError::new(INVALID_REQUEST, message));
    }
    let envelope: Envelope =
        serde_json::from_str(json.get()).map_err(|error| RpcError::new(INVALID_REQUEST, error))?;
    // These characters begin an object, a list, `true` and `false`.
    if envelope.id.is_some_and(|id| id.get().starts_with(['{', '[', 't', 'f'])) {
        return Err(RpcError::new(INVALID_REQUEST, "an id is a string or a number"));
    }
    Ok(envelope)
}

fn as_string(json: Option<&RawValue>) -> Option<String> {
    serde_json::from_str(json?.get()).ok()
}

fn parse_params(method: &str, params: &str) -> Result<Request, Problem> {
    let mut params: Value = serde_json::from_str(params)
        .map_err(|error| Code::BadUsage.error(format!("params: {error}")))?;
    if !params.is_object() {
        return Err(Code::BadUsage.error("params must be an object"));
    }
    remove_nulls(&mut params);
    // An agent that the protocol knows and grid does not is unsupported. Deserializing would report it
    // as the client's mistake.
    for pointer in ["/harness", "/target_harness", "/locator/harness"] {
        if let Some(name) = params.pointer(pointer).and_then(Value::as_str) {
            Harness::named(name)?;
        }
    }
    let tagged = Value::from_iter([(method, params)]);
    let mut request = serde_path_to_error::deserialize(tagged).map_err(|error| {
        let path = error.path().to_string();
        let field = path.strip_prefix(method).unwrap_or("");
        Code::BadUsage.error(format!("params{field}: {}", error.inner()))
    })?;
    if let Request::Load(load) | Request::Follow(load) = &mut request {
        load.view = load.view.map(View::clamped);
    }
    Ok(request)
}

/// Removes the fields that are null, since many clients write null for what they leave out.
fn remove_nulls(value: &mut Value) {
    let Some(fields) = value.as_object_mut() else { return };
    fields.retain(|_, value| !value.is_null());
    for (name, value) in fields {
        // A response to an agent is in that agent's own format, in which a null may matter.
        if name != "response" {
            remove_nulls(value);
        }
    }
}
