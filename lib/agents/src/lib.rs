//! The coding agents: how each is started, and what its output says about how it went.

mod claude;
mod command;

use anyhow::Result;
use grid_core::record::FailureClass;
use grid_core::settings::{self, AgentKind};
use grid_core::{AttemptId, Code, Job, Station, template, text};

const DEFAULT_PROMPT: &str = include_str!("prompt.md");

/// One kind of agent. It gets its prompt on stdin.
pub trait Agent: Sync {
    /// The program and its arguments.
    fn argv(&self, settings: &settings::Agent, attempt: AttemptId) -> Vec<String>;

    /// The agent's own environment variables, passed on by exact name.
    fn variables(&self) -> &'static str;

    /// What to do when the program is missing.
    fn install_hint(&self) -> &'static str;

    fn reader(&self) -> Box<dyn Reader>;
}

/// Follows one attempt's stdout.
pub trait Reader: Send {
    fn line(&mut self, line: &str);

    /// Whether the agent has said its last word, whether or not it exits.
    fn is_finished(&self) -> bool;

    fn report(&self) -> Report;
}

/// What an agent's output says about its run. Its exit status is judged apart from this.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    /// A failure that the agent told of.
    pub failure: Option<(FailureClass, String)>,
    /// Whether an agent that always ends with a result gave none.
    pub cut_short: bool,
    pub summary: Option<String>,
    pub session: Option<String>,
}

pub fn agent(kind: AgentKind) -> &'static dyn Agent {
    match kind {
        AgentKind::Claude => &claude::Claude,
        AgentKind::Command => &command::Command,
    }
}

/// The prompt for a job, from the repository's template or the default one.
pub fn prompt(station: &Station, job: &Job) -> Result<String> {
    let mut prompt = template::render("agent.prompt", &prompt_template(station)?, job)?;
    if !prompt.ends_with('\n') {
        prompt.push('\n');
    }
    Ok(prompt)
}

/// It is read from the root checkout, like the settings: an agent could edit its worktree's copy.
fn prompt_template(station: &Station) -> Result<String> {
    let Some(file) = &station.settings.agent.prompt else { return Ok(DEFAULT_PROMPT.into()) };
    let unreadable = |error| {
        Code::TemplateFailed
            .error(format!("{error:#}"))
            .hint("agent.prompt names a file, from the root checkout")
    };
    Ok(text::read_file(&station.repository.root.join(file)).map_err(unreadable)?)
}
