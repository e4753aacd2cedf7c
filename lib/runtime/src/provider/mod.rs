//! Where a supervisor runs. Custody, exits, logs and the mailbox are the same in each place.

mod interface;
mod slurm;
mod subprocess;
mod tmux;

use std::collections::BTreeMap;

use anyhow::Result;
use grid_model::Problem;
use grid_model::report::word;
use grid_model::settings::{AgentKind, ProviderKind};
use grid_station::Station;
use serde::Serialize;

use self::interface::Provider;

pub(crate) fn of(kind: ProviderKind) -> &'static dyn Provider {
    match kind {
        ProviderKind::Subprocess => &subprocess::Subprocess,
        ProviderKind::Tmux => &tmux::Tmux,
        ProviderKind::Slurm => &slurm::Slurm,
    }
}

/// Fails unless the provider that the settings choose can be used here.
pub fn check_provider(station: &Station) -> Result<()> {
    of(station.settings.spawn.provider).check(station)
}

/// What a provider can do here.
#[derive(Debug, Serialize)]
pub struct Capabilities {
    pub provider: ProviderKind,
    pub available: bool,
    /// Why the provider is not available.
    pub reason: Option<String>,
    /// Whether the settings choose this provider.
    pub default: bool,
    pub verbs: Vec<&'static str>,
    pub modes: Vec<&'static str>,
    /// What each kind of agent can be asked in a long-lived session.
    pub agents: BTreeMap<String, Vec<&'static str>>,
}

pub fn capabilities(station: &Station) -> Vec<Capabilities> {
    let kinds = [ProviderKind::Subprocess, ProviderKind::Tmux, ProviderKind::Slurm];
    kinds.map(|kind| provider_capabilities(station, kind)).into()
}

fn provider_capabilities(station: &Station, kind: ProviderKind) -> Capabilities {
    let reason = of(kind).check(station).err().map(|error| Problem::of(&error).message);
    let mut verbs =
        vec!["start", "wait", "run", "stop", "interrupt", "send", "peek", "logs", "events", "list"];
    let mut modes = vec!["one_turn", "long_lived"];
    if of(kind).has_screen() {
        verbs.push("attach");
        modes.push("interactive");
    }
    let agents =
        [AgentKind::Claude, AgentKind::Codex, AgentKind::Pi, AgentKind::Acp, AgentKind::Command];
    Capabilities {
        provider: kind,
        available: reason.is_none(),
        reason,
        default: kind == station.settings.spawn.provider,
        verbs,
        modes,
        agents: agents.map(|agent| (word(agent), agent_capabilities(agent))).into(),
    }
}

fn agent_capabilities(kind: AgentKind) -> Vec<&'static str> {
    let agent = grid_agents::agent(kind);
    let mut all = vec!["submit", "interrupt", "close", "fork"];
    if agent.has_only_its_protocol() {
        all.extend(["turns", "approvals"]);
    } else if kind != AgentKind::Command {
        all.extend(["turns", "steer"]);
    }
    if agent.hooks().is_some() {
        all.extend(["approvals", "hooks"]);
    }
    if agent.transcript_format().is_some() {
        all.push("context");
    }
    all
}
