//! The requests before the first prompt: the greeting, the session, its mode and its model.

use std::collections::VecDeque;
use std::path::PathBuf;

use agent_client_protocol_schema::ProtocolVersion;
use agent_client_protocol_schema::v1::{
    ClientCapabilities, Implementation, InitializeRequest, InitializeResponse, LoadSessionRequest,
    LoadSessionResponse, NewSessionRequest, SessionConfigOptionCategory,
    SetSessionConfigOptionRequest, SetSessionModeRequest,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::protocol::ProtocolSetup;

const INITIALIZE: &str = "initialize";
const NEW: &str = "session/new";
const LOAD: &str = "session/load";

/// The modes in which agents ask before they act. Rules see only the calls that are asked about.
const ASKING_MODES: [&str; 2] = ["default", "approve"];
const MAX_ID_BYTES: usize = 256;

/// Only one request of a method is open at a time, so the method is also its id.
pub(super) fn request(method: &str, params: impl Serialize) -> Value {
    json!({ "jsonrpc": "2.0", "id": method, "method": method, "params": params })
}

pub(super) struct Handshake {
    /// The session that is to be loaded, and later the one that is open.
    pub(super) session: Option<String>,
    pub(super) is_resumed: bool,
    pub(super) dir: PathBuf,
    model: Option<String>,
    unsent: VecDeque<Value>,
}

impl Handshake {
    pub(super) fn new(setup: &ProtocolSetup) -> Self {
        Self {
            session: setup.resume.map(String::from),
            is_resumed: false,
            dir: setup.dir.into(),
            model: setup.model.map(String::from),
            unsent: VecDeque::new(),
        }
    }

    /// grid offers no files and no terminal, so the agent uses its own, inside its sandbox.
    pub(super) fn first_request() -> Value {
        let mut capabilities = ClientCapabilities::default();
        // Only with this does goose report what each request has used.
        capabilities.meta =
            json!({ "goose": { "customNotifications": true } }).as_object().cloned();
        let greeting = InitializeRequest::new(ProtocolVersion::V1)
            .client_capabilities(capabilities)
            .client_info(Implementation::new("grid", env!("CARGO_PKG_VERSION")));
        request(INITIALIZE, greeting)
    }

    /// Takes the result of a request. Returns the next one, or `None` once a prompt can follow.
    pub(super) fn advance(
        &mut self,
        method: &str,
        result: &Value,
    ) -> Result<Option<Value>, String> {
        let unreadable = |error| format!("its answer to {method} cannot be read: {error}");
        match method {
            INITIALIZE => {
                self.open_session(&InitializeResponse::deserialize(result).map_err(unreadable)?)?;
            }
            NEW | LOAD => {
                if method == NEW {
                    let id = result["sessionId"].as_str().filter(|id| id.len() <= MAX_ID_BYTES);
                    self.session = Some(id.ok_or("its new session has no usable id")?.into());
                }
                // The two answers have the same modes and options.
                let session =
                    Option::<LoadSessionResponse>::deserialize(result).map_err(unreadable)?;
                self.configure(session.unwrap_or_default());
            }
            _ => {}
        }
        Ok(self.unsent.pop_front())
    }

    fn open_session(&mut self, agent: &InitializeResponse) -> Result<(), String> {
        if agent.protocol_version != ProtocolVersion::V1 {
            return Err(format!(
                "it speaks version {} of ACP, and grid version 1",
                agent.protocol_version
            ));
        }
        self.unsent.push_back(match &self.session {
            Some(id) if agent.agent_capabilities.load_session => {
                self.is_resumed = true;
                request(LOAD, LoadSessionRequest::new(id.clone(), &self.dir))
            }
            _ => request(NEW, NewSessionRequest::new(&self.dir)),
        });
        Ok(())
    }

    fn configure(&mut self, session: LoadSessionResponse) {
        let id = self.session.clone().unwrap_or_default();
        if let Some(modes) = session.modes
            && let Some(asking) =
                modes.available_modes.iter().find(|mode| ASKING_MODES.contains(&&*mode.id.0))
            && asking.id != modes.current_mode_id
        {
            let params = SetSessionModeRequest::new(id.clone(), asking.id.clone());
            self.unsent.push_back(request("session/set_mode", params));
        }
        let Some(model) = self.model.as_deref() else { return };
        let mut options = session.config_options.into_iter().flatten();
        self.unsent.push_back(
            match options.find(|it| it.category == Some(SessionConfigOptionCategory::Model)) {
                Some(option) => request(
                    "session/set_config_option",
                    SetSessionConfigOptionRequest::new(id, option.id, model),
                ),
                // Gemini CLI has no options, and takes this request from a draft of the protocol.
                None => request("session/set_model", json!({ "sessionId": id, "modelId": model })),
            },
        );
    }
}
