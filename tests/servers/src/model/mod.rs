//! A model service that follows the script in its prompt.

mod anthropic;
mod script;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::http::{Handler, Request, Response, Server};
pub use script::{Step, script};

const API_KEY: &str = "made-up-model-key";

/// A scripted model. Its answers depend only on the request, so many agents can share it.
pub struct Model {
    address: SocketAddr,
    routes: Arc<Routes>,
    _server: Server,
}

impl Model {
    pub fn start() -> Self {
        let routes = Arc::new(Routes::default());
        let (server, address) = Server::on_loopback(routes.clone());
        Self { address, routes, _server: server }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// List the bodies of the message requests seen so far, oldest first.
    pub fn requests(&self) -> Vec<Value> {
        self.routes.requests.lock().unwrap().clone()
    }

    /// Give the variables that make Claude Code talk to this model and to nothing else.
    pub fn claude_env(&self, config_dir: &Path) -> Vec<(String, String)> {
        std::fs::create_dir_all(config_dir).expect("make Claude Code's folder");
        let config_dir = config_dir.to_str().expect("the path is UTF-8");
        [
            ("ANTHROPIC_API_KEY", API_KEY),
            ("ANTHROPIC_BASE_URL", &self.url()),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
            ("CLAUDE_CODE_MAX_RETRIES", "0"),
            ("CLAUDE_CODE_TMPDIR", config_dir),
            ("CLAUDE_CONFIG_DIR", config_dir),
            ("DISABLE_AUTOUPDATER", "1"),
            ("DISABLE_ERROR_REPORTING", "1"),
            ("DISABLE_TELEMETRY", "1"),
        ]
        .map(|(name, value)| (name.into(), value.into()))
        .into()
    }
}

#[derive(Default)]
struct Routes {
    requests: Mutex<Vec<Value>>,
}

impl Routes {
    /// Keep the body and return its serial number.
    fn record(&self, body: &Value) -> usize {
        let mut requests = self.requests.lock().unwrap();
        requests.push(body.clone());
        requests.len()
    }
}

impl Handler for Routes {
    fn handle(&self, request: &Request) -> Response {
        match request.path.as_str() {
            "/v1/messages" => {
                let serial = self.record(&request.body);
                if request.header("x-api-key") != Some(API_KEY) {
                    return anthropic::error(401);
                }
                let step = script::next_step(&anthropic::conversation(&request.body));
                anthropic::answer(&request.body, &step, serial)
            }
            "/v1/messages/count_tokens" => anthropic::token_count(),
            _ => anthropic::error(404),
        }
    }
}
