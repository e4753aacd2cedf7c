//! Where a supervisor runs. Custody, exits, logs and the mailbox are the same in each place.

mod subprocess;
mod tmux;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use grid_core::record::word;
use grid_core::settings::{AgentKind, ProviderKind};
use grid_core::{Env, Problem, Station};
use serde::Serialize;

pub(crate) trait Provider {
    /// Fails unless the provider can be used here.
    fn check(&self, station: &Station) -> Result<()>;

    /// Starts a supervisor on the folder `staging`, with the agent's environment. Returns once it has
    /// started the agent and named the folder `numbered`, or has gone.
    fn launch(&self, station: &Station, staging: &Path, numbered: &Path, env: Env) -> Result<()>;

    /// Whether sessions have a screen.
    fn has_screen(&self) -> bool;

    /// The command that joins an attempt's screen.
    fn attach(&self, station: &Station, attempt: &Path) -> Result<Command>;

    /// The text on that screen, and above it.
    fn screen(&self, station: &Station, attempt: &Path) -> Option<String>;
}

pub(crate) fn of(kind: ProviderKind) -> &'static dyn Provider {
    match kind {
        ProviderKind::Subprocess => &subprocess::Subprocess,
        ProviderKind::Tmux => &tmux::Tmux,
    }
}

/// What a provider can do here.
#[derive(Debug, Serialize)]
pub struct Capabilities {
    pub provider: ProviderKind,
    pub available: bool,
    /// Why it is not available.
    pub reason: Option<String>,
    /// Whether the settings choose it.
    pub default: bool,
    pub verbs: Vec<&'static str>,
    pub modes: Vec<&'static str>,
    /// What each kind of agent can be asked in a long-lived session.
    pub agents: BTreeMap<String, Vec<&'static str>>,
}

fn abilities(kind: AgentKind) -> (String, Vec<&'static str>) {
    let agent = grid_agents::agent(kind);
    let (has_turns, has_hooks) = (agent.protocol(None).is_some(), agent.hooks().is_some());
    let all = [
        ("submit", true),
        ("interrupt", true),
        ("close", true),
        ("fork", true),
        ("turns", has_turns),
        ("steer", has_turns),
        ("approvals", has_hooks),
        ("hooks", has_hooks),
        ("context", agent.memory().is_some()),
    ];
    (word(kind), all.into_iter().filter_map(|(name, can)| can.then_some(name)).collect())
}

pub fn capabilities(station: &Station) -> Vec<Capabilities> {
    let describe = |kind| {
        let reason = of(kind).check(station).err().map(|error| Problem::of(&error).message);
        let with_screen = |word| of(kind).has_screen().then_some(word);
        let verbs =
            ["start", "wait", "run", "stop", "interrupt", "send", "peek", "logs", "events", "list"];
        Capabilities {
            provider: kind,
            available: reason.is_none(),
            reason,
            default: kind == station.settings.spawn.provider,
            verbs: verbs.into_iter().chain(with_screen("attach")).collect(),
            agents: [AgentKind::Claude, AgentKind::Codex, AgentKind::Pi, AgentKind::Command]
                .map(abilities)
                .into(),
            modes: ["one_turn", "long_lived"]
                .into_iter()
                .chain(with_screen("interactive"))
                .collect(),
        }
    };
    [ProviderKind::Subprocess, ProviderKind::Tmux].map(describe).into()
}
