//! Which agent works on a bead, with which model and arguments.

use grid_model::report::word;
use grid_model::settings::{self, AgentKind, Program};
use grid_model::{Bead, Code, Problem};

const KINDS: [AgentKind; 4] =
    [AgentKind::Claude, AgentKind::Codex, AgentKind::Pi, AgentKind::Command];

#[derive(Clone, Debug, PartialEq)]
pub struct Choice {
    pub kind: AgentKind,
    /// The program and its first arguments. For a named agent it is never empty.
    pub command: Vec<String>,
    pub model: Option<String>,
    pub args: Vec<String>,
    /// Whether the user has lifted the agent's sandbox and permission checks.
    pub unrestricted: bool,
}

impl Choice {
    /// The settings, unless the bead has a label `agent:KIND` or `model:NAME`.
    pub fn of(settings: &settings::Agent, bead: &Bead) -> Result<Self, Problem> {
        let kind = match label(bead, "agent:")? {
            None => settings.kind(),
            Some(name) => *KINDS.iter().find(|kind| word(kind) == name).ok_or_else(|| {
                Code::AgentMissing
                    .error(format!("the label agent:{name} names no agent"))
                    .hint("the agents are claude, codex, pi and command")
            })?,
        };
        let own = match kind {
            AgentKind::Claude => settings.claude.clone(),
            AgentKind::Codex => settings.codex.clone(),
            AgentKind::Pi => settings.pi.clone(),
            AgentKind::Command => Program::default(),
        };
        // What stands directly under [agent] was written for the station's usual agent.
        let usual = if kind == settings.kind() { settings } else { &settings::Agent::default() };
        let named = (kind != AgentKind::Command).then(|| vec![word(kind)]);
        Ok(Self {
            kind,
            command: [own.command, usual.command.clone()]
                .into_iter()
                .find(|command| !command.is_empty())
                .or(named)
                .unwrap_or_default(),
            model: label(bead, "model:")?.map(String::from).or(own.model).or(usual.model.clone()),
            args: [&usual.args[..], &own.args].concat(),
            unrestricted: settings.unrestricted,
        })
    }

    /// A command that was given on the command line.
    pub fn command(command: &[String]) -> Self {
        Self {
            kind: AgentKind::Command,
            command: command.into(),
            model: None,
            args: Vec::new(),
            unrestricted: false,
        }
    }
}

fn label<'a>(bead: &'a Bead, prefix: &str) -> Result<Option<&'a str>, Problem> {
    match bead
        .labels()
        .filter_map(|label| label.strip_prefix(prefix))
        .map(str::trim)
        .collect::<Vec<_>>()[..]
    {
        [] => Ok(None),
        [one] if !one.starts_with('-') && !one.is_empty() => Ok(Some(one)),
        _ => Err(Code::AgentMissing
            .error(format!("the bead's {prefix} labels do not name exactly one"))
            .hint("keep one of them")),
    }
}
