//! The coding agents: how each is started, and what its output says about how it went.

mod choice;
mod claude;
mod codex;
mod command;
mod context;
mod failure;
mod home;
pub mod hooks;
mod live;
mod pi;
mod show;
mod stream;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use anyhow::Result;
use grid_model::report::Usage;
use grid_model::settings::AgentKind;
use grid_model::{AttemptId, Code, Job, template};
use grid_station::Station;
use grid_sys::Env;

pub use choice::Choice;
pub use context::{Exchange, TranscriptFormat};
pub use failure::{Failure, failure_at_start};
pub use live::{AgentCommand, AgentEvent, Protocol, ToolCall};
pub use show::subject;

const DEFAULT_PROMPT: &str = include_str!("prompt.md");

/// One kind of agent.
pub trait Agent: Sync {
    /// The program and its arguments.
    fn argv(&self, launch: &Launch) -> Vec<String>;

    /// The agent's own environment variables, passed on by exact name.
    fn variables(&self) -> &'static [&'static str];

    /// What to do when the program is missing.
    fn install_hint(&self) -> &'static str;

    /// Follows a headless run. `earlier` is what its conversation had used before it was resumed.
    fn reader(&self, earlier: Usage) -> Box<dyn OutputReader>;

    /// A line of headless output as a person would read it. Lines of no interest give nothing.
    fn show(&self, line: &str) -> Option<String>;

    /// The file that holds a conversation, if it is there. `env` is the agent's environment.
    fn transcript(&self, env: &Env, conversation: &str) -> Option<PathBuf>;

    /// Which credential a run with this environment is billed to. It never shows a secret.
    fn billing(&self, env: &Env) -> Option<String>;

    /// Speaks with a live run. `resume` is the conversation that it goes on with.
    fn protocol(&self, _resume: Option<&str>) -> Option<Box<dyn Protocol>> {
        None
    }

    fn hooks(&self) -> Option<&'static dyn hooks::Hooks> {
        None
    }

    fn transcript_format(&self) -> Option<&'static dyn TranscriptFormat> {
        None
    }
}

/// One start of an agent.
pub struct Launch<'a> {
    pub choice: &'a Choice,
    pub attempt: AttemptId,
    /// The conversation to go on with.
    pub resume: Option<&'a str>,
    /// What this run may cost, for an agent that can stop itself there.
    pub max_usd: f64,
    /// Set for the agent's own screen, which reads its prompt from this file. A headless run gets
    /// the prompt on stdin.
    pub screen_prompt: Option<&'a Path>,
    /// Whether a headless run speaks its [`Protocol`].
    pub is_live: bool,
    /// The arguments that give it grid's hooks.
    pub hooks: &'a [String],
    /// The folders outside the worktree that a commit or a request writes to.
    pub writable: &'a [&'a Path],
}

impl Launch<'_> {
    /// The program, and after it `fixed`, which is split at blanks.
    fn start(&self, fixed: &str) -> Vec<String> {
        let fixed = fixed.split_whitespace().map(String::from);
        self.choice.command.iter().cloned().chain(fixed).chain(self.hooks.iter().cloned()).collect()
    }
}

/// Follows one attempt's stdout.
pub trait OutputReader: Send {
    fn line(&mut self, line: &str);

    /// Reads what the agent has used from its own files, where its output does not tell as it goes.
    fn read_transcript_usage(&mut self, _env: &Env) {}
    /// Whether the agent has said its last word, whether or not it exits.
    fn is_finished(&self) -> bool;

    fn report(&self) -> RunReport;
}

/// What an agent's output says about its run. Its exit status is judged apart from this.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunReport {
    /// A failure that the agent told of.
    pub failure: Option<Failure>,
    /// Whether that failure is a limit on this run, rather than on the account.
    pub is_capped: bool,
    /// Whether an agent that always ends with a result gave none.
    pub cut_short: bool,
    /// Whether the model answered at all. A resume that crashed before it did is started afresh.
    pub has_begun: bool,
    pub summary: Option<String>,
    /// The agent's own name for the conversation.
    pub session: Option<String>,
    /// The id that its latest message has in the transcript, where that is written later than the output.
    pub last_row: Option<String>,
    /// What this run alone used.
    pub usage: Option<Usage>,
}

pub fn agent(kind: AgentKind) -> &'static dyn Agent {
    match kind {
        AgentKind::Claude => &claude::Claude,
        AgentKind::Codex => &codex::Codex,
        AgentKind::Pi => &pi::Pi,
        AgentKind::Command => &command::Command,
    }
}

/// The prompt for a job, from the repository's template or the default one.
pub fn prompt(station: &Station, job: &Job) -> Result<String> {
    let mut prompt = template::render("agent.prompt", &prompt_template(station)?, job)?;
    // It is added whatever the template says, since no round can be done without it.
    if let Some(evidence) =
        job.key::<serde_json::Value>("round").as_ref().and_then(|round| round["evidence"].as_str())
    {
        prompt = format!("{}\n\n{evidence}", prompt.trim_end());
    }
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
    Ok(grid_sys::store::read_text(&station.repository.root.join(file)).map_err(unreadable)?)
}
