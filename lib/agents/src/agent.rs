//! The interface that every kind of agent implements.

use std::path::{Path, PathBuf};

use grid_model::AttemptId;
use grid_model::report::Usage;
use grid_sys::Env;

use crate::choice::Choice;
use crate::credentials::{Credentials, ProviderSetup};
use crate::hooks::Hooks;
use crate::needs::{Needs, NeedsSetup};
use crate::output::OutputReader;
use crate::protocol::{Protocol, ProtocolSetup};
use crate::transcript::TranscriptFormat;

/// One kind of agent.
pub trait Agent: Sync {
    /// The program and its arguments.
    fn argv(&self, launch: &Launch) -> Vec<String>;

    /// The agent's own environment variables, which are passed on by exact name.
    fn variables(&self, choice: &Choice) -> &'static [&'static str];

    /// The variables that make it ask before each call, if it has neither hooks nor a mode for that.
    fn asking_variables(&self, _choice: &Choice) -> &'static [(&'static str, &'static str)] {
        &[]
    }

    /// The keys and endpoints of model providers that the agent needs.
    fn credentials(&self, setup: &ProviderSetup) -> Credentials;

    /// What it needs inside a sandbox, beside its providers' hosts.
    fn needs(&self, _setup: &NeedsSetup) -> Needs {
        Needs::default()
    }

    /// Advice for a user whose machine lacks the program.
    fn install_hint(&self) -> &'static str;

    /// A reader for the output of a headless run. `earlier` is what the conversation had used before
    /// it was resumed.
    fn reader(&self, earlier: Usage) -> Box<dyn OutputReader>;

    /// Formats a line of headless output for a person. Returns `None` for a line of no interest.
    fn show(&self, line: &str) -> Option<String>;

    /// The file that holds a conversation, if it exists. `env` is the agent's environment.
    fn transcript(&self, env: &Env, conversation: &str) -> Option<PathBuf>;

    /// Describes the credential that a run with this environment is billed to, and shows no secret.
    fn billing(&self, env: &Env) -> Option<String>;

    /// The key that is not passed on unless the settings name it, since the agent has a login.
    fn spared_key(&self, _env: &Env) -> Option<&'static str> {
        None
    }

    /// Whether a run with this environment is on a subscription, so that its dollars are notional.
    fn is_on_subscription(&self, _env: &Env) -> bool {
        false
    }

    /// The protocol by which the agent takes turns, if it has one.
    fn protocol(&self, _setup: &ProtocolSetup) -> Option<Box<dyn Protocol>> {
        None
    }

    /// Whether even a single turn takes that protocol. Such an agent's log has the protocol's
    /// [records](crate::AgentEvent::Record) in the place of its stdout.
    fn has_only_its_protocol(&self) -> bool {
        false
    }

    /// How the agent is given grid's hooks, if it supports hooks.
    fn hooks(&self) -> Option<&'static dyn Hooks> {
        None
    }

    /// How the agent's transcripts are split and written, if a child can inherit its conversation.
    fn transcript_format(&self) -> Option<&'static dyn TranscriptFormat> {
        None
    }
}

/// The parameters of one start of an agent.
pub struct Launch<'a> {
    pub choice: &'a Choice,
    pub attempt: AttemptId,
    /// The conversation to continue.
    pub resume: Option<&'a str>,
    /// The most that this run may cost, for an agent that can enforce a limit itself.
    pub max_usd: f64,
    /// The prompt's file, if the agent runs with its own interactive screen. A headless run gets the
    /// prompt on stdin.
    pub screen_prompt: Option<&'a Path>,
    /// Whether a headless run uses the agent's [`Protocol`].
    pub speaks_protocol: bool,
    /// The arguments that give the agent grid's hooks.
    pub hooks: &'a [String],
    /// The folders outside the worktree that a commit or a mailbox request writes to.
    pub writable: &'a [&'a Path],
}

impl Launch<'_> {
    /// The start of a command line: the program, the arguments that select its mode, and the hooks.
    pub(crate) fn base_argv(&self, mode: &[&str]) -> Vec<String> {
        let mut argv = self.choice.command.clone();
        argv.extend(mode.iter().copied().map(String::from));
        argv.extend_from_slice(self.hooks);
        argv
    }
}
