//! The requests that a client can make.

use std::path::PathBuf;

use anyhow::{Result, bail};
use grid_model::Code;
use grid_transcripts::{Harness, Homes, Locator, Query, View, WindowOptions};
use serde::Deserialize;
use serde_json::{Map, Value, json};

/// A request, deserialized from `{METHOD: PARAMS}`.
#[derive(Debug, Deserialize)]
pub enum Request {
    #[serde(rename = "capabilities")]
    Capabilities { client_capabilities: Option<Vec<String>> },
    #[serde(rename = "sessions.discover")]
    Discover(Query),
    #[serde(rename = "sessions.load")]
    Load(Load),
    #[serde(rename = "sessions.follow")]
    Follow(Load),
    #[serde(rename = "sessions.unfollow")]
    Unfollow { subscription: String },
    #[serde(rename = "sessions.activity.subscribe")]
    WatchActivity { locators: Vec<Locator>, homes: Option<Homes> },
    #[serde(rename = "sessions.activity.unsubscribe")]
    UnwatchActivity { subscription: String },
    #[serde(rename = "sessions.index.subscribe")]
    WatchIndex(Query),
    #[serde(rename = "sessions.index.resize")]
    ResizeIndex(Resize),
    #[serde(rename = "sessions.index.unsubscribe")]
    UnwatchIndex { subscription: String },
    #[serde(rename = "sessions.reduce")]
    Reduce(Reduce),
    #[serde(rename = "runtimes.capabilities")]
    RuntimeCapabilities(Open),
    #[serde(rename = "runtimes.start")]
    Start(Open),
    #[serde(rename = "runtimes.resume", alias = "runtimes.attach")]
    Resume(Open),
    #[serde(rename = "runtimes.attach_existing")]
    Join(Open),
    #[serde(rename = "runtimes.send_input")]
    SendInput { connection: String, text: String, image_urls: Option<Vec<String>> },
    #[serde(rename = "runtimes.steer")]
    Steer { connection: String, text: String },
    #[serde(rename = "runtimes.interrupt")]
    Interrupt { connection: String },
    #[serde(rename = "runtimes.respond")]
    Respond { connection: String, request_id: Value, response: Value },
    #[serde(rename = "runtimes.close")]
    Close { connection: Option<String>, runtime_id: Option<String> },
    #[serde(rename = "approvals.list")]
    Approvals { harness: Option<Harness>, session: Option<String> },
    #[serde(rename = "approvals.resolve")]
    Resolve { id: String, decision: Option<String>, option_id: Option<String> },
}

/// The method names of [`Request`], except `capabilities`.
pub(crate) const METHODS: &[&str] = &[
    "sessions.discover",
    "sessions.load",
    "sessions.follow",
    "sessions.unfollow",
    "sessions.activity.subscribe",
    "sessions.activity.unsubscribe",
    "sessions.index.subscribe",
    "sessions.index.resize",
    "sessions.index.unsubscribe",
    "sessions.reduce",
    "runtimes.capabilities",
    "runtimes.start",
    "runtimes.resume",
    "runtimes.attach",
    "runtimes.attach_existing",
    "runtimes.send_input",
    "runtimes.steer",
    "runtimes.interrupt",
    "runtimes.respond",
    "runtimes.close",
    "approvals.list",
    "approvals.resolve",
];

/// The parameters for loading or following a conversation.
#[derive(Debug, Deserialize)]
pub struct Load {
    pub(crate) locator: Locator,
    pub(crate) view: Option<View>,
    pub(crate) options: Option<WindowOptions>,
    #[serde(default)]
    fidelity: Fidelity,
}

impl Load {
    /// Takes the view as it is. The protocol's bounds apply only to requests that come as JSON-RPC.
    pub fn of(locator: Locator, view: View) -> Self {
        Self { locator, view: Some(view), options: None, fidelity: Fidelity::Semantic }
    }

    /// The view to load. Fails if the client asked for a fidelity that grid does not give.
    pub(crate) fn checked_view(&self) -> Result<View> {
        if self.fidelity != Fidelity::Semantic {
            bail!(
                Code::Unsupported
                    .error("only the fidelity semantic is given")
                    .hint("the locator names the file itself")
            );
        }
        Ok(self.view.unwrap_or(View::WHOLE))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Fidelity {
    ByteLossless,
    ValueLossless,
    #[default]
    Semantic,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Resize {
    pub(crate) subscription: String,
    pub(crate) limit: usize,
}

/// The parameters for reducing a conversation.
#[derive(Debug, Deserialize)]
pub struct Reduce {
    pub locator: Locator,
    pub target_harness: Harness,
    pub keep_last: Option<usize>,
}

/// The parameters for starting, resuming or joining a runtime.
#[derive(Debug, Deserialize)]
pub struct Open {
    pub(crate) harness: Harness,
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) runtime_id: Option<String>,
    pub(crate) model: Option<String>,
    #[serde(default)]
    pub(crate) policy: Policy,
    #[serde(flatten)]
    other_params: Map<String, Value>,
}

/// Parameters that the protocol has for a runtime, and that grid refuses rather than ignores.
const UNSUPPORTED_PARAMS: [&str; 5] =
    ["protocol", "launch", "base_url", "mcp_servers", "approval_policy"];

impl Open {
    pub(crate) fn validate(&self) -> Result<()> {
        for name in UNSUPPORTED_PARAMS {
            if self.other_params.get(name).is_some_and(|value| *value != json!([])) {
                let hint = "the agent's own settings, and [agent] and [approvals] in grid.toml, say how it runs";
                bail!(Code::Unsupported.error(format!("grid does not take {name}")).hint(hint));
            }
        }
        if self.model.as_ref().is_some_and(|model| model.is_empty() || model.starts_with('-')) {
            bail!(Code::BadUsage.error("model: that is no model's name"));
        }
        Ok(())
    }
}

/// What happens to a runtime's calls that no approval rule decides.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Policy {
    /// The client is asked, unless the settings say otherwise.
    #[default]
    Default,
    /// They are allowed, unless the settings deny them.
    Yolo,
}
