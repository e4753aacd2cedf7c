//! Which agent works on a bead, with which model and arguments.

use grid_model::report::word;
use grid_model::settings::{self, AgentKind, Program};
use grid_model::{Bead, Code, Problem};

const KINDS: [AgentKind; 5] =
    [AgentKind::Claude, AgentKind::Codex, AgentKind::Pi, AgentKind::Acp, AgentKind::Command];

/// The agent that was chosen for a bead, and how to run it.
#[derive(Clone, Debug, PartialEq)]
pub struct Choice {
    pub kind: AgentKind,
    /// The program and its first arguments. Only the kinds `acp` and `command` can leave this empty.
    pub command: Vec<String>,
    pub model: Option<String>,
    pub args: Vec<String>,
    /// Whether the user has lifted the agent's sandbox and permission checks.
    pub unrestricted: bool,
}

impl Choice {
    /// Chooses by the settings. A bead's label `agent:KIND` or `model:NAME` overrides them.
    pub fn of(settings: &settings::Agent, bead: &Bead) -> Result<Self, Problem> {
        let kind = match single_label(bead, "agent:")? {
            Some(name) => kind_named(name)?,
            None => settings.kind(),
        };
        let specific = match kind {
            AgentKind::Claude => settings.claude.clone(),
            AgentKind::Codex => settings.codex.clone(),
            AgentKind::Pi => settings.pi.clone(),
            AgentKind::Acp => settings.acp.clone(),
            AgentKind::Command => Program::default(),
        };
        // The keys directly under [agent] were written for the station's usual agent, so another
        // agent does not get them.
        let general = if kind == settings.kind() { settings } else { &settings::Agent::default() };
        let command = if !specific.command.is_empty() {
            specific.command
        } else if !general.command.is_empty() {
            general.command.clone()
        } else if matches!(kind, AgentKind::Acp | AgentKind::Command) {
            Vec::new()
        } else {
            vec![word(kind)]
        };
        let labelled_model = single_label(bead, "model:")?.map(String::from);
        Ok(Self {
            kind,
            command,
            model: labelled_model.or(specific.model).or(general.model.clone()),
            args: [&general.args[..], &specific.args].concat(),
            unrestricted: settings.unrestricted,
        })
    }

    /// The words with which a person goes on with one of the agent's conversations, if they are known.
    pub fn resuming(&self, conversation: &str) -> Option<Vec<String>> {
        let option = match self.kind {
            AgentKind::Claude => "--resume",
            AgentKind::Codex => "resume",
            AgentKind::Pi => "--session",
            AgentKind::Acp | AgentKind::Command => return None,
        };
        Some([&self.command[..], &[option.into(), conversation.into()]].concat())
    }

    /// Chooses a command that was given on the command line.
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

fn kind_named(name: &str) -> Result<AgentKind, Problem> {
    KINDS.into_iter().find(|kind| word(kind) == name).ok_or_else(|| {
        Code::AgentMissing
            .error(format!("the label agent:{name} names no agent"))
            .hint("the agents are claude, codex, pi, acp and command")
    })
}

/// The value of the bead's only label with this prefix. A value that looks like an option is refused.
fn single_label<'a>(bead: &'a Bead, prefix: &str) -> Result<Option<&'a str>, Problem> {
    let values: Vec<_> =
        bead.labels().filter_map(|label| label.strip_prefix(prefix)).map(str::trim).collect();
    match values[..] {
        [] => Ok(None),
        [value] if !value.starts_with('-') && !value.is_empty() => Ok(Some(value)),
        _ => Err(Code::AgentMissing
            .error(format!("the bead's {prefix} labels do not name exactly one"))
            .hint("keep one of them")),
    }
}
