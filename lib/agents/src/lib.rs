//! The coding agents: how each is started, and what its output says about its run.
//!
//! [`Agent`] is the interface. Each of `claude`, `codex`, `pi`, `acp` and `command` implements it,
//! and the other modules hold what they share.

pub mod acp;
mod agent;
mod choice;
mod claude;
mod codex;
mod command;
mod credentials;
mod environment;
mod failure;
pub mod hooks;
mod json;
pub mod needs;
mod output;
mod pi;
mod prompt;
mod protocol;
mod reset_time;
mod show;
#[cfg(test)]
mod tests;
mod transcript;

use grid_model::settings::AgentKind;

pub use agent::{Agent, Launch};
pub use choice::Choice;
pub use credentials::{Credentials, FILE_VARIABLES, ProviderSetup, is_providers_variable};
pub use failure::{Failure, failure_at_start};
pub use output::{OutputReader, RunReport};
pub use prompt::{SANDBOX_PROMPT, prompt, prompt_template};
pub use protocol::{AgentCommand, AgentEvent, Protocol, ProtocolSetup, ToolCall};
pub use show::subject;
pub use transcript::{Exchange, TranscriptFormat};

/// Returns the implementation for a kind of agent.
pub fn agent(kind: AgentKind) -> &'static dyn Agent {
    match kind {
        AgentKind::Claude => &claude::Claude,
        AgentKind::Codex => &codex::Codex,
        AgentKind::Pi => &pi::Pi,
        AgentKind::Acp => &acp::Acp,
        AgentKind::Command => &command::Command,
    }
}
