//! Where a supervisor runs. Custody, exits, logs and the mailbox are the same in each place.

pub(crate) mod slurm;
mod subprocess;
mod tmux;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, bail};
use grid_model::report::word;
use grid_model::settings::{AgentKind, ProviderKind};
use grid_model::{Code, Problem};
use grid_station::Station;
use grid_sys::Env;
use serde::Serialize;

pub(crate) trait Provider {
    /// Fails unless the provider can be used here.
    fn check(&self, station: &Station) -> Result<()>;

    /// Starts a supervisor on the folder `staging`, with the agent's environment. Returns once the
    /// folder is named `numbered` and the agent runs or is queued, or once the supervisor has gone.
    fn launch(
        &self,
        station: &Station,
        exe: &Path,
        staging: &Path,
        numbered: &Path,
        env: Env,
    ) -> Result<()>;

    /// Whether sessions have a screen.
    fn has_screen(&self) -> bool {
        false
    }

    /// The command that joins an attempt's screen.
    fn attach(&self, _station: &Station, _attempt: &Path) -> Result<Command> {
        bail!(Code::Unsupported.error("only a tmux session has a screen").hint(
            "use `grid-spawn logs --follow`, or set spawn.provider = \"tmux\" for later sessions"
        ))
    }

    /// The text on that screen, and above it.
    fn screen(&self, _station: &Station, _attempt: &Path) -> Option<String> {
        None
    }
}

pub(crate) fn of(kind: ProviderKind) -> &'static dyn Provider {
    match kind {
        ProviderKind::Subprocess => &subprocess::Subprocess,
        ProviderKind::Tmux => &tmux::Tmux,
        ProviderKind::Slurm => &slurm::Slurm,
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
        ("context", agent.transcript_format().is_some()),
    ];
    (word(kind), all.into_iter().filter_map(|(name, can)| can.then_some(name)).collect())
}

/// Fails unless the provider that the settings choose can be used here.
pub fn check_provider(station: &Station) -> Result<()> {
    of(station.settings.spawn.provider).check(station)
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
    [ProviderKind::Subprocess, ProviderKind::Tmux, ProviderKind::Slurm].map(describe).into()
}
