//! A model service that follows the script in its prompt.

mod anthropic;
mod chat;
mod gemini;
mod openai;
mod script;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::http::{Handler, Request, Response, Server};
pub use script::{Step, script};

const API_KEY: &str = "made-up-model-key";

/// What every answer is said to have used.
const INPUT_TOKENS: u32 = 100;
const OUTPUT_TOKENS: u32 = 20;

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

    /// Count the scripted prompts in the latest request: 1 in a new conversation, 2 in one that was
    /// resumed once, and 0 before any request.
    pub fn prompts_in_last_request(&self) -> usize {
        let requests = self.routes.requests.lock().unwrap();
        requests.last().map_or(0, |request| {
            script::prompts(&anthropic::conversation(request))
                + script::prompts(&openai::conversation(request))
                + script::prompts(&gemini::conversation(request))
        })
    }

    /// Give the variables that make Claude Code talk to this model and to nothing else.
    pub fn claude_env(&self, config_dir: &Path) -> Vec<(String, String)> {
        let config_dir = configure(config_dir, &[]);
        variables(&[
            ("ANTHROPIC_API_KEY", API_KEY),
            ("ANTHROPIC_BASE_URL", &self.url()),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
            ("CLAUDE_CODE_MAX_RETRIES", "0"),
            ("CLAUDE_CODE_TMPDIR", config_dir),
            ("CLAUDE_CONFIG_DIR", config_dir),
            ("DISABLE_AUTOUPDATER", "1"),
            ("DISABLE_ERROR_REPORTING", "1"),
            ("DISABLE_TELEMETRY", "1"),
        ])
    }

    /// Give the variables that make Codex talk to this model and to nothing else.
    ///
    /// Its sandbox leaves out the temporary folders, so that it holds a scratch repository as it
    /// would a real one.
    pub fn codex_env(&self, config_dir: &Path) -> Vec<(String, String)> {
        let config = format!("{}base_url = \"{}/v1\"\n", include_str!("codex.toml"), self.url());
        let config_dir = configure(config_dir, &[("config.toml", config)]);
        variables(&[("CODEX_API_KEY", API_KEY), ("CODEX_HOME", config_dir)])
    }

    /// Give the variables that make Pi talk to this model and to nothing else. It retries once.
    pub fn pi_env(&self, config_dir: &Path) -> Vec<(String, String)> {
        let models = json!({ "providers": { "anthropic": { "baseUrl": self.url() } } });
        let settings = json!({
            "defaultProvider": "anthropic",
            "defaultModel": "claude-sonnet-4-5",
            "retry": { "maxRetries": 1, "baseDelayMs": 10, "provider": { "maxRetries": 0 } },
        });
        let files = [("models.json", models.to_string()), ("settings.json", settings.to_string())];
        variables(&[
            ("ANTHROPIC_API_KEY", API_KEY),
            ("PI_CODING_AGENT_DIR", configure(config_dir, &files)),
            ("PI_OFFLINE", "1"),
            ("PI_SKIP_VERSION_CHECK", "1"),
            ("PI_TELEMETRY", "0"),
        ])
    }

    /// Give the variables that make Gemini CLI talk to this model and to nothing else. It never retries.
    pub fn gemini_env(&self, home: &Path) -> Vec<(String, String)> {
        let settings = json!({
            "general": { "enableAutoUpdate": false, "maxAttempts": 1 },
            "privacy": { "usageStatisticsEnabled": false },
            "telemetry": { "enabled": false },
        });
        configure(&home.join(".gemini"), &[("settings.json", settings.to_string())]);
        variables(&[("GEMINI_API_KEY", API_KEY), ("GOOGLE_GEMINI_BASE_URL", &self.url())])
    }

    /// Give the variables that make goose talk to this model and to nothing else.
    pub fn goose_env(&self, home: &Path) -> Vec<(String, String)> {
        let config = "GOOSE_PROVIDER: openai\nGOOSE_MODEL: scripted\n";
        configure(&home.join(".config/goose"), &[("config.yaml", config.into())]);
        variables(&[
            ("GOOSE_DISABLE_KEYRING", "1"),
            ("GOOSE_DISABLE_SESSION_NAMING", "true"),
            ("GOOSE_PROVIDER_SKIP_BACKOFF", "true"),
            ("GOOSE_TELEMETRY_OFF", "1"),
            ("OPENAI_API_KEY", API_KEY),
            ("OPENAI_HOST", &self.url()),
        ])
    }
}

/// Make an agent's folder with these files in it, and give its path as text.
fn configure<'a>(dir: &'a Path, files: &[(&str, String)]) -> &'a str {
    std::fs::create_dir_all(dir).expect("make the agent's folder");
    for (name, content) in files {
        std::fs::write(dir.join(name), content).expect("write the agent's settings");
    }
    dir.to_str().expect("the path is UTF-8")
}

fn variables(pairs: &[(&str, &str)]) -> Vec<(String, String)> {
    pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect()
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
            "/v1/responses" => {
                let serial = self.record(&request.body);
                if request.header("authorization") != Some(&format!("Bearer {API_KEY}")) {
                    return openai::error(401);
                }
                openai::answer(&script::next_step(&openai::conversation(&request.body)), serial)
            }
            "/v1/chat/completions" => {
                let serial = self.record(&request.body);
                if request.header("authorization") != Some(&format!("Bearer {API_KEY}")) {
                    return openai::error(401);
                }
                chat::answer(&script::next_step(&chat::conversation(&request.body)), serial)
            }
            path if path.ends_with(":streamGenerateContent") => {
                self.record(&request.body);
                if request.header("x-goog-api-key") != Some(API_KEY) {
                    return gemini::error(401);
                }
                gemini::answer(&script::next_step(&gemini::conversation(&request.body)))
            }
            _ => anthropic::error(404),
        }
    }
}

fn event_stream(events: &[Value]) -> Response {
    let frames = events.iter().map(|event| {
        let name = event["type"].as_str().unwrap_or_default();
        format!("event: {name}\ndata: {event}\n\n")
    });
    Response::new(200, "text/event-stream", frames.collect())
}

fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}
