//! What a client can ask. Each is read from its method's name and its parameters.

use std::path::PathBuf;

use grid_transcripts::{Harness, Homes, Locator, Options, Query, View};
use serde::Deserialize;
use serde_json::{Map, Value};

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

/// The names above, but for `capabilities`.
pub(crate) const METHODS: &str = "sessions.discover sessions.load sessions.follow sessions.unfollow \
    sessions.activity.subscribe sessions.activity.unsubscribe sessions.index.subscribe \
    sessions.index.resize sessions.index.unsubscribe sessions.reduce runtimes.capabilities \
    runtimes.start runtimes.resume runtimes.attach runtimes.attach_existing runtimes.send_input \
    runtimes.steer runtimes.interrupt runtimes.respond runtimes.close approvals.list approvals.resolve";

#[derive(Debug, Deserialize)]
pub struct Load {
    pub(crate) locator: Locator,
    pub(crate) view: Option<View>,
    pub(crate) options: Option<Options>,
    #[serde(default)]
    pub(crate) fidelity: Fidelity,
}

impl Load {
    /// The view is taken as it is. The protocol's bounds are for the protocol's requests.
    pub fn of(locator: Locator, view: View) -> Self {
        Self { locator, view: Some(view), options: None, fidelity: Fidelity::Semantic }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Fidelity {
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

#[derive(Debug, Deserialize)]
pub struct Reduce {
    pub locator: Locator,
    pub target_harness: Harness,
    pub keep_last: Option<usize>,
}

#[derive(Debug, Deserialize)]
pub struct Open {
    pub(crate) harness: Harness,
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) runtime_id: Option<String>,
    pub(crate) model: Option<String>,
    #[serde(default)]
    pub(crate) policy: Policy,
    #[serde(flatten)]
    pub(crate) more: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Policy {
    #[default]
    Default,
    Yolo,
}
